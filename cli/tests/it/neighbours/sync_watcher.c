// A preload that tells when a file is flushed to the disk inside clEnqueueNDRangeKernel.

#define _GNU_SOURCE
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#define NEXT(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

static _Thread_local bool in_launch;

int fdatasync(int file)
{
    if (in_launch)
        fputs("synced in a launch\n", stderr);
    return NEXT(fdatasync)(file);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                              const size_t *offset, const size_t *global, const size_t *local,
                              cl_uint waits, const cl_event *wait_list, cl_event *event)
{
    in_launch = true;
    cl_int status = NEXT(clEnqueueNDRangeKernel)(queue, kernel, dimensions, offset, global, local,
                                                 waits, wait_list, event);
    in_launch = false;
    return status;
}
