// A driver with a deliberate bug: clEnqueueNDRangeKernel dies of SIGSEGV while the live buffers
// total more than 640 MB. Everything else is the work of a real driver, named by
// CEILING_REAL_DRIVER (default: PoCL).
//
// Every object of a driver points to one dispatch table. Changing three slots of the real
// driver's table therefore spares wrapping any object.

#include <CL/cl_icd.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CEILING_BYTES = 640 * 1000 * 1000 };

static void *(*real_lookup)(const char *name);
static cl_icd_dispatch real;
static atomic_size_t live_bytes;

static void CL_CALLBACK forget_buffer(cl_mem buffer, void *size)
{
    (void)buffer;
    live_bytes -= (uintptr_t)size;
}

static cl_mem count_buffer(cl_mem buffer, size_t size)
{
    if (buffer) {
        live_bytes += size;
        real.clSetMemObjectDestructorCallback(buffer, forget_buffer, (void *)(uintptr_t)size);
    }
    return buffer;
}

static cl_mem CL_API_CALL create_buffer(cl_context context, cl_mem_flags flags, size_t size,
                                        void *host, cl_int *status)
{
    return count_buffer(real.clCreateBuffer(context, flags, size, host, status), size);
}

static cl_mem CL_API_CALL create_buffer_with_properties(cl_context context,
                                                        const cl_mem_properties *properties,
                                                        cl_mem_flags flags, size_t size, void *host,
                                                        cl_int *status)
{
    return count_buffer(
        real.clCreateBufferWithProperties(context, properties, flags, size, host, status), size);
}

static cl_int CL_API_CALL enqueue_kernel(cl_command_queue queue, cl_kernel kernel,
                                         cl_uint dimensions, const size_t *offset,
                                         const size_t *global, const size_t *local, cl_uint waits,
                                         const cl_event *wait_list, cl_event *event)
{
    if (live_bytes > CEILING_BYTES) {
        // A true fault: a signal from raise() could be handled and survived.
        volatile int *volatile nowhere = NULL;
        *nowhere = 0;
    }
    return real.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, waits,
                                       wait_list, event);
}

// The real driver must implement OpenCL 3.0 and keep its table in writable memory, as PoCL does.
static void load_real_driver(void)
{
    const char *path = getenv("CEILING_REAL_DRIVER");
    if (!path || !*path)
        path = "libpocl.so.2";
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library || !(real_lookup = dlsym(library, "clGetExtensionFunctionAddress"))) {
        fprintf(stderr, "libceiling: %s\n", dlerror());
        return;
    }

    cl_platform_id platform;
    clIcdGetPlatformIDsKHR_fn get_platforms = real_lookup("clIcdGetPlatformIDsKHR");
    if (!get_platforms || get_platforms(1, &platform, NULL) != CL_SUCCESS) {
        fprintf(stderr, "libceiling: %s has no platform\n", path);
        real_lookup = NULL;
        return;
    }

    cl_icd_dispatch *table = *(cl_icd_dispatch **)platform;
    real = *table;
    table->clCreateBuffer = create_buffer;
    table->clCreateBufferWithProperties = create_buffer_with_properties;
    table->clEnqueueNDRangeKernel = enqueue_kernel;
}

// The one symbol that a loader needs; it asks this for the rest.
CL_API_ENTRY void *CL_API_CALL clGetExtensionFunctionAddress(const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_real_driver);
    if (!real_lookup)
        return NULL;
    return strcmp(name, "clGetPlatformInfo") == 0 ? real.clGetPlatformInfo : real_lookup(name);
}
