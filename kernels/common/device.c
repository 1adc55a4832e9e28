#include "common/device.h"

#include <stdio.h>
#include <stdlib.h>

cl_platform_id find_platform(void)
{
    cl_platform_id platforms[16];
    cl_uint count = 0;
    if (clGetPlatformIDs(COUNT(platforms), platforms, &count) != CL_SUCCESS)
        fail("no OpenCL platform");
    for (cl_uint i = 0; i < count && i < COUNT(platforms); i++) {
        cl_uint devices = 0;
        if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 0, NULL, &devices) == CL_SUCCESS &&
            devices > 0)
            return platforms[i];
    }
    fail("no OpenCL device");
}

struct device open_device(void)
{
    struct device device = {.platform = find_platform()};
    CHECK(clGetDeviceIDs(device.platform, CL_DEVICE_TYPE_ALL, 1, &device.id, NULL));
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                          (cl_context_properties)device.platform, 0};
    device.context = CREATE(clCreateContext, properties, 1, &device.id, NULL, NULL);
    device.queue = CREATE(clCreateCommandQueue, device.context, device.id, 0);
    return device;
}

void close_device(const struct device *device)
{
    CHECK(clFinish(device->queue));
    RELEASE(device->queue);
    RELEASE(device->context);
}

static void print_build_log(cl_program program)
{
    cl_device_id devices[64];
    CHECK(clGetProgramInfo(program, CL_PROGRAM_DEVICES, sizeof devices, devices, NULL));
    size_t size;
    CHECK(clGetProgramBuildInfo(program, devices[0], CL_PROGRAM_BUILD_LOG, 0, NULL, &size));
    char *log = allocate(size);
    CHECK(clGetProgramBuildInfo(program, devices[0], CL_PROGRAM_BUILD_LOG, size, log, NULL));
    fprintf(stderr, "%s\n", log);
    free(log);
}

cl_program build_program(cl_context context, const char *source, const char *options)
{
    cl_program program = CREATE(clCreateProgramWithSource, context, 1, &source, NULL);
    cl_int status = clBuildProgram(program, 0, NULL, options, NULL, NULL);
    if (status == CL_BUILD_PROGRAM_FAILURE)
        print_build_log(program);
    check_status(status, "clBuildProgram", __FILE__, __LINE__);
    return program;
}

cl_kernel build_kernel(cl_context context, const char *source, const char *name)
{
    cl_program program = build_program(context, source, NULL);
    cl_kernel kernel = CREATE(clCreateKernel, program, name);
    RELEASE(program);
    return kernel;
}

void launch(cl_command_queue queue, cl_kernel kernel, size_t items)
{
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
}
