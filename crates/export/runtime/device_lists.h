// For a recording with more devices, or parts of devices, than there may be here.

#ifndef DEVICE_LISTS_H
#define DEVICE_LISTS_H

#include "repro.h"

// Two arguments: a count and a list, in which devices that are one and the same here come once.
#define DISTINCT(...)                                        \
    keep_distinct((cl_device_id[]){__VA_ARGS__, NULL}).count, \
        keep_distinct((cl_device_id[]){__VA_ARGS__, NULL}).devices

struct device_list {
    cl_uint count;
    cl_device_id *devices;
};
struct device_list keep_distinct(cl_device_id *until_null);

// clCreateSubDevices, with the device standing in for the parts that it cannot make.
void divide_device(cl_device_id device, const cl_device_partition_property *how, cl_uint count,
                   cl_device_id *parts);

#endif
