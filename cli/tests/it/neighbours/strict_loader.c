// `strict_loader LAYER` treats a layer as Khronos's loader does, with a table that is short and
// has gaps. It makes two calls through the layer, the second after unloading it.

#define _GNU_SOURCE
#include <CL/cl_layer.h>
#include <assert.h>
#include <dlfcn.h>
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

// The table ends with clFlush, where an unreadable page begins.
enum { SLOTS = offsetof(cl_icd_dispatch, clFlush) / sizeof(void *) + 1 };

typedef cl_int init_function(cl_uint, const cl_icd_dispatch *, cl_uint *, const cl_icd_dispatch **,
                             const cl_properties *);

static cl_int flush(cl_command_queue queue)
{
    return CL_OUT_OF_RESOURCES;
}

int main(int argc, char **argv)
{
    void *layer = dlopen(argv[1], RTLD_NOW);
    assert(layer);
    pfn_clGetLayerInfo get_info = dlsym(layer, "clGetLayerInfo");
    init_function *init = dlsym(layer, "clInitLayerWithProperties");
    assert(get_info && init);
    cl_layer_api_version version;
    assert(get_info(CL_LAYER_API_VERSION, sizeof version, &version, NULL) == CL_SUCCESS);
    assert(version == CL_LAYER_API_VERSION_100);

    size_t page = getpagesize();
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert(mprotect(pages + page, page, PROT_NONE) == 0);
    cl_icd_dispatch *own = (cl_icd_dispatch *)(pages + page - SLOTS * sizeof(void *));
    own->clFlush = flush;

    cl_uint slots;
    const cl_icd_dispatch *table;
    assert(init(SLOTS, own, &slots, &table, NULL) == CL_SUCCESS);
    assert(slots == SLOTS && !table->clCreateBuffer);
    assert(table->clFlush(NULL) == CL_OUT_OF_RESOURCES);
    assert(dlclose(layer) == 0);
    assert(table->clFlush(NULL) == CL_OUT_OF_RESOURCES);
}
