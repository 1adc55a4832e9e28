// Someone else's preload, which passes a call on in the usual way.

#define _GNU_SOURCE
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>

cl_context clCreateContext(const cl_context_properties *properties, cl_uint count,
                           const cl_device_id *devices,
                           void (*notify)(const char *, const void *, size_t, void *), void *data,
                           cl_int *status)
{
    __typeof__(clCreateContext) *next = dlsym(RTLD_NEXT, "clCreateContext");
    fputs("a neighbour saw clCreateContext\n", stderr);
    return next(properties, count, devices, notify, data, status);
}
