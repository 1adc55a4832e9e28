// A loader layer that stands for another vendor's compiler.
//
//   COMPILER_PLATFORM     the platform's name
//   COMPILER_OPTION       a build fails unless its options hold this text, which is taken out
//   COMPILER_GROUP_LIMIT  each kernel's own limit; larger groups run out of resources

#include <CL/cl_layer.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static const cl_icd_dispatch *next;

static cl_int get_platform_info(cl_platform_id platform, cl_platform_info name, size_t room,
                                void *value, size_t *size_ret)
{
    const char *own = getenv("COMPILER_PLATFORM");
    if (!own || name != CL_PLATFORM_NAME)
        return next->clGetPlatformInfo(platform, name, room, value, size_ret);
    if (value && room <= strlen(own))
        return CL_INVALID_VALUE;
    if (value)
        strcpy(value, own);
    if (size_ret)
        *size_ret = strlen(own) + 1;
    return CL_SUCCESS;
}

static cl_int build(cl_program program, cl_uint count, const cl_device_id *devices,
                    const char *options, void(CL_CALLBACK *callback)(cl_program, void *),
                    void *data)
{
    const char *own = getenv("COMPILER_OPTION");
    if (!own)
        return next->clBuildProgram(program, count, devices, options, callback, data);
    if (!options || !strstr(options, own))
        return CL_INVALID_BUILD_OPTIONS;
    char *others = strdup(options);
    memset(strstr(others, own), ' ', strlen(own));
    cl_int status = next->clBuildProgram(program, count, devices, others, callback, data);
    free(others);
    return status;
}

static size_t group_limit(void)
{
    const char *limit = getenv("COMPILER_GROUP_LIMIT");
    return limit ? strtoul(limit, NULL, 10) : SIZE_MAX;
}

static cl_int get_group_info(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name,
                             size_t room, void *value, size_t *size_ret)
{
    cl_int status = next->clGetKernelWorkGroupInfo(kernel, device, name, room, value, size_ret);
    size_t *limit = status == CL_SUCCESS && name == CL_KERNEL_WORK_GROUP_SIZE ? value : NULL;
    if (limit && *limit > group_limit())
        *limit = group_limit();
    return status;
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                     const size_t *offset, const size_t *global, const size_t *local, cl_uint count,
                     const cl_event *waits, cl_event *event)
{
    size_t items = 1;
    for (cl_uint i = 0; local && i < dimensions; i++)
        items *= local[i];
    if (items > group_limit())
        return CL_OUT_OF_RESOURCES;
    return next->clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, count,
                                        waits, event);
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
    static const cl_icd_dispatch own = {.clGetPlatformInfo = get_platform_info,
                                        .clBuildProgram = build,
                                        .clGetKernelWorkGroupInfo = get_group_info,
                                        .clEnqueueNDRangeKernel = launch};
    (void)count;
    next = target;
    *layer = &own;
    *count_ret = sizeof own / sizeof(void *);
    return CL_SUCCESS;
}
