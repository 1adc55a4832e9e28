// A layer that hides all devices unless it can read the file LICENCE.

#include <CL/cl_layer.h>
#include <fcntl.h>
#include <string.h>

static cl_icd_dispatch own;

static cl_int no_devices(cl_platform_id platform, cl_device_type type, cl_uint room,
                         cl_device_id *devices, cl_uint *count)
{
    return CL_DEVICE_NOT_FOUND;
}

cl_int clGetLayerInfo(cl_layer_info name, size_t size, void *value, size_t *size_ret)
{
    if (name != CL_LAYER_API_VERSION)
        return CL_INVALID_VALUE;
    *(cl_layer_api_version *)value = CL_LAYER_API_VERSION_100;
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint slots, const cl_icd_dispatch *target, cl_uint *slots_ret,
                   const cl_icd_dispatch **dispatch_ret)
{
    cl_uint known = sizeof own / sizeof(void *);
    *slots_ret = slots < known ? slots : known;
    memcpy(&own, target, *slots_ret * sizeof(void *));
    if (open(LICENCE, O_RDONLY) < 0)
        own.clGetDeviceIDs = no_devices;
    *dispatch_ret = &own;
    return CL_SUCCESS;
}
