// A driver whose device never works in the host's memory: it copies a host_ptr, and maps a copy.
// With CLAIMS_UNIFIED set it says that it shares the host's memory all the same, as Mali's does.
// It serves one thread at a time, and its maps of buffers always block.

#include <stdlib.h>
#include <string.h>

#include "drivers/front.h"

static cl_int CL_API_CALL get_device_info(cl_device_id device, cl_device_info name, size_t room,
                                          void *value, size_t *size_ret)
{
    cl_int status = real.clGetDeviceInfo(device, name, room, value, size_ret);
    if (status == CL_SUCCESS && value && name == CL_DEVICE_TYPE)
        *(cl_device_type *)value = CL_DEVICE_TYPE_GPU;
    if (status == CL_SUCCESS && value && name == CL_DEVICE_HOST_UNIFIED_MEMORY)
        *(cl_bool *)value = getenv("CLAIMS_UNIFIED") != NULL;
    return status;
}

static cl_mem_flags copying(cl_mem_flags flags)
{
    return flags & CL_MEM_USE_HOST_PTR ? flags ^ (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR)
                                       : flags;
}

static cl_mem CL_API_CALL create_buffer(cl_context context, cl_mem_flags flags, size_t size,
                                        void *host, cl_int *status)
{
    return real.clCreateBuffer(context, copying(flags), size, host, status);
}

static cl_mem CL_API_CALL create_image(cl_context context, cl_mem_flags flags,
                                       const cl_image_format *format, const cl_image_desc *desc,
                                       void *host, cl_int *status)
{
    return real.clCreateImage(context, copying(flags), format, desc, host, status);
}

static struct copy {
    void *bytes;
    size_t offset, size;
    cl_map_flags flags;
} copies[64];

static struct copy *find_copy(const void *bytes)
{
    for (size_t i = 0; i < sizeof copies / sizeof *copies; i++)
        if (copies[i].bytes == bytes)
            return &copies[i];
    return NULL;
}

static void *CL_API_CALL map_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking,
                                    cl_map_flags flags, size_t offset, size_t size, cl_uint waits,
                                    const cl_event *wait_list, cl_event *event, cl_int *status)
{
    (void)blocking;
    struct copy *copy = find_copy(NULL);
    *copy = (struct copy){malloc(size), offset, size, flags};
    cl_int result = real.clEnqueueReadBuffer(queue, buffer, CL_TRUE, offset, size, copy->bytes,
                                             waits, wait_list, event);
    if (status)
        *status = result;
    return copy->bytes;
}

static cl_int CL_API_CALL unmap(cl_command_queue queue, cl_mem object, void *bytes, cl_uint waits,
                                const cl_event *wait_list, cl_event *event)
{
    struct copy *copy = find_copy(bytes);
    if (!copy)
        return real.clEnqueueUnmapMemObject(queue, object, bytes, waits, wait_list, event);
    cl_int status = copy->flags == CL_MAP_READ
                        ? real.clEnqueueMarkerWithWaitList(queue, waits, wait_list, event)
                        : real.clEnqueueWriteBuffer(queue, object, CL_TRUE, copy->offset,
                                                    copy->size, bytes, waits, wait_list, event);
    free(bytes);
    copy->bytes = NULL;
    return status;
}

void change_slots(cl_icd_dispatch *table)
{
    table->clGetDeviceInfo = get_device_info;
    table->clCreateBuffer = create_buffer;
    table->clCreateImage = create_image;
    table->clEnqueueMapBuffer = map_buffer;
    table->clEnqueueUnmapMemObject = unmap;
}
