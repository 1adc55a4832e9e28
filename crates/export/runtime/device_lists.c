#include "device_lists.h"

struct device_list keep_distinct(cl_device_id *until_null)
{
    struct device_list list = {0, until_null};
    for (cl_device_id *next = until_null; *next; next++) {
        cl_uint same = 0;
        while (same < list.count && list.devices[same] != *next)
            same++;
        if (same == list.count)
            list.devices[list.count++] = *next;
    }
    return list;
}

void divide_device(cl_device_id device, const cl_device_partition_property *how, cl_uint count,
                   cl_device_id *parts)
{
    // A driver that divides no device may have nothing behind the function.
    cl_uint most = 0, made = 0;
    clGetDeviceInfo(device, CL_DEVICE_PARTITION_MAX_SUB_DEVICES, sizeof most, &most, NULL);
    cl_device_id *all = host_memory(most * sizeof *all);
    if (most == 0 || clCreateSubDevices(device, how, most, all, &made) != CL_SUCCESS)
        made = 0;
    if (made < count && !is_rerun)
        say("the device cannot be divided as recorded, so it stands in for its parts");
    for (cl_uint i = 0; i < count; i++)
        parts[i] = i < made ? all[i] : device;
    for (cl_uint i = made; i < count; i++)
        clRetainDevice(device);
    for (cl_uint i = count; i < made; i++)
        clReleaseDevice(all[i]);
}
