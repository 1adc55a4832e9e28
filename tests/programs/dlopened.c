// A small job in a program that does not link OpenCL: `dlopened [LIBRARY]` opens the loader by
// that name or path. A preloaded library sees none of these calls.

#include <dlfcn.h>

#include "common/block.h"

static void *loader;

static void *find(const char *name)
{
    void *function = dlsym(loader, name);
    if (!function)
        fail("%s", dlerror());
    return function;
}

#define CL(function) ((__typeof__(function) *)find(#function))

static cl_device_id find_device(void)
{
    cl_platform_id platforms[16];
    cl_uint count;
    CHECK(CL(clGetPlatformIDs)(COUNT(platforms), platforms, &count));
    for (cl_uint i = 0; i < count && i < COUNT(platforms); i++) {
        cl_device_id device;
        if (CL(clGetDeviceIDs)(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL) == CL_SUCCESS)
            return device;
    }
    fail("no OpenCL device");
}

int main(int argc, char **argv)
{
    if (argc > 2)
        fail("usage: %s [LIBRARY]", argv[0]);
    if (!(loader = dlopen(argc == 2 ? argv[1] : "libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL)))
        fail("%s", dlerror());

    cl_device_id device = find_device();
    cl_context context = CREATE(CL(clCreateContext), NULL, 1, &device, NULL, NULL);
    cl_command_queue queue = CREATE(CL(clCreateCommandQueue), context, device, 0);
    const char *source = stir_source;
    cl_program program = CREATE(CL(clCreateProgramWithSource), context, 1, &source, NULL);
    CHECK(CL(clBuildProgram)(program, 0, NULL, NULL, NULL, NULL));
    cl_kernel kernel = CREATE(CL(clCreateKernel), program, "stir");

    struct block data = noise(1);
    cl_uint salt = 1;
    size_t items = WORDS;
    cl_mem buffer = CREATE(CL(clCreateBuffer), context, CL_MEM_COPY_HOST_PTR, BYTES, &data);
    CHECK(CL(clSetKernelArg)(kernel, 0, sizeof buffer, &buffer));
    CHECK(CL(clSetKernelArg)(kernel, 1, sizeof salt, &salt));
    CHECK(CL(clEnqueueNDRangeKernel)(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
    CHECK(CL(clEnqueueReadBuffer)(queue, buffer, CL_TRUE, 0, BYTES, &data, 0, NULL, NULL));
    verify_block(&data, stirred(noise(1), salt));

    CHECK(CL(clReleaseMemObject)(buffer));
    CHECK(CL(clReleaseKernel)(kernel));
    CHECK(CL(clReleaseProgram)(program));
    CHECK(CL(clReleaseCommandQueue)(queue));
    CHECK(CL(clReleaseContext)(context));
    print_digest("dlopened");
}
