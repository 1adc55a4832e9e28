// Someone else's layer.

#include <CL/cl_layer.h>
#include <stdio.h>
#include <string.h>

static cl_icd_dispatch next, own;

static cl_context create_context(const cl_context_properties *properties, cl_uint count,
                                 const cl_device_id *devices,
                                 void (*notify)(const char *, const void *, size_t, void *),
                                 void *data, cl_int *status)
{
    fputs("a neighbour saw clCreateContext\n", stderr);
    return next.clCreateContext(properties, count, devices, notify, data, status);
}

cl_int clGetLayerInfo(cl_layer_info name, size_t size, void *value, size_t *size_ret)
{
    if (name != CL_LAYER_API_VERSION || size < sizeof(cl_layer_api_version) || size_ret)
        return CL_INVALID_VALUE;
    *(cl_layer_api_version *)value = CL_LAYER_API_VERSION_100;
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint slots, const cl_icd_dispatch *target, cl_uint *slots_ret,
                   const cl_icd_dispatch **dispatch_ret)
{
    cl_uint known = sizeof next / sizeof(void *);
    *slots_ret = slots < known ? slots : known;
    memcpy(&next, target, *slots_ret * sizeof(void *));
    own = next;
    own.clCreateContext = create_context;
    *dispatch_ret = &own;
    return CL_SUCCESS;
}
