// A loader layer that stands for a dead device: each launch succeeds and computes nothing.
// With DEAD_KERNEL set, only the kernel of that name is dead.

#include <CL/cl_layer.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static const cl_icd_dispatch *next;

static bool is_dead(cl_kernel kernel)
{
    const char *chosen = getenv("DEAD_KERNEL");
    char name[256] = "";
    next->clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    return !chosen || strcmp(chosen, name) == 0;
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                     const size_t *offset, const size_t *global, const size_t *local, cl_uint count,
                     const cl_event *waits, cl_event *event)
{
    if (is_dead(kernel))
        return next->clEnqueueMarkerWithWaitList(queue, count, waits, event);
    return next->clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, count,
                                        waits, event);
}

static cl_int task(cl_command_queue queue, cl_kernel kernel, cl_uint count, const cl_event *waits,
                   cl_event *event)
{
    const size_t one = 1;
    return launch(queue, kernel, 1, NULL, &one, &one, count, waits, event);
}

cl_int clGetLayerInfo(cl_layer_info name, size_t size, void *value, size_t *size_ret)
{
    const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    if (name != CL_LAYER_API_VERSION || (value && size < sizeof version))
        return CL_INVALID_VALUE;
    if (value)
        memcpy(value, &version, sizeof version);
    if (size_ret)
        *size_ret = sizeof version;
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint count, const cl_icd_dispatch *target, cl_uint *count_ret,
                   const cl_icd_dispatch **layer)
{
    static const cl_icd_dispatch own = {.clEnqueueNDRangeKernel = launch, .clEnqueueTask = task};
    (void)count;
    next = target;
    *layer = &own;
    *count_ret = sizeof own / sizeof(void *);
    return CL_SUCCESS;
}
