// Opening a device and running kernels on it, in OpenCL 1.2. Every failure ends the program.
#pragma once

#include "common/check.h"

struct device {
    cl_platform_id platform;
    cl_device_id id;
    cl_context context;
    cl_command_queue queue; // in order
};

// The first platform that has a device.
cl_platform_id find_platform(void);

// That platform's first device, in a context of its own.
struct device open_device(void);
void close_device(const struct device *device);

// Builds for all of the context's devices, and prints the log on failure.
cl_program build_program(cl_context context, const char *source, const char *options);

// The kernel holds the only reference to its program.
cl_kernel build_kernel(cl_context context, const char *source, const char *name);

// Enqueues a one-dimensional range, and leaves the local size to the driver.
void launch(cl_command_queue queue, cl_kernel kernel, size_t items);

#define SET_ARG(kernel, index, value) CHECK(clSetKernelArg(kernel, index, sizeof(value), &(value)))

// The answer of a clGet*Info function, where it has a fixed size.
#define QUERY(type, function, ...)                                                                 \
    __extension__({                                                                                \
        type answer_;                                                                              \
        CHECK(function(__VA_ARGS__, sizeof answer_, &answer_, NULL));                              \
        answer_;                                                                                   \
    })

// clang-format off
#define RELEASE(object)                                                                            \
    CHECK(_Generic(object,                                                                         \
        cl_command_queue: clReleaseCommandQueue,                                                   \
        cl_context: clReleaseContext,                                                              \
        cl_device_id: clReleaseDevice,                                                             \
        cl_event: clReleaseEvent,                                                                  \
        cl_kernel: clReleaseKernel,                                                                \
        cl_mem: clReleaseMemObject,                                                                \
        cl_program: clReleaseProgram,                                                              \
        cl_sampler: clReleaseSampler)(object))
// clang-format on

#define RELEASE_ALL(array)                                                                         \
    for (size_t index_ = 0; index_ < COUNT(array); index_++)                                       \
    RELEASE((array)[index_])
