#include "zero_copy.h"

// Transfers go through this, since a driver may refuse the object's own memory as their other end.
static void *staging(size_t size)
{
    static void *bytes;
    free(bytes);
    return bytes = allocate(size);
}

// Returns the first device of the object's context.
static cl_device_id home_of(cl_mem object, cl_context *context)
{
    CHECK(clGetMemObjectInfo(object, CL_MEM_CONTEXT, sizeof *context, context, NULL));
    return first_device_of(*context);
}

// The program's queues may be busy, or gone.
static cl_command_queue queue_for(cl_mem object)
{
    cl_context context;
    cl_device_id device = home_of(object, &context);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    if (!queue)
        give_up("cannot create a queue to reach the device's memory");
    return queue;
}

const void *fetch_bytes(cl_mem buffer, size_t offset, size_t size, const void *host)
{
    cl_command_queue queue = queue_for(buffer);
    void *bytes = staging(size);
    cl_int code = clEnqueueReadBuffer(queue, buffer, CL_TRUE, offset, size, bytes, 0, NULL, NULL);
    finish_and_release(queue);
    return code == CL_SUCCESS ? bytes : host;
}

const void *fetch_pixels(cl_mem image, const size_t *origin, const size_t *region, size_t size,
                         const void *host)
{
    cl_command_queue queue = queue_for(image);
    void *bytes = staging(size);
    cl_int code =
        clEnqueueReadImage(queue, image, CL_TRUE, origin, region, 0, 0, bytes, 0, NULL, NULL);
    finish_and_release(queue);
    return code == CL_SUCCESS ? bytes : host;
}

// Flags may keep the host out. Then only a device that works in its memory gets the bytes.
void hand_over_bytes(cl_mem buffer, size_t offset, size_t size, const void *host)
{
    cl_command_queue queue = queue_for(buffer);
    void *bytes = memcpy(staging(size), host, size);
    clEnqueueWriteBuffer(queue, buffer, CL_TRUE, offset, size, bytes, 0, NULL, NULL);
    finish_and_release(queue);
}

void hand_over_pixels(cl_mem image, const size_t *origin, const size_t *region, size_t size,
                      const void *host)
{
    cl_command_queue queue = queue_for(image);
    void *bytes = memcpy(staging(size), host, size);
    clEnqueueWriteImage(queue, image, CL_TRUE, origin, region, 0, 0, bytes, 0, NULL, NULL);
    finish_and_release(queue);
}

bool is_kept_as_recorded(cl_mem object)
{
    cl_context context;
    cl_device_id device = home_of(object, &context);
    cl_device_type type = 0;
    cl_bool is_unified = CL_FALSE;
    clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, NULL);
    clGetDeviceInfo(device, CL_DEVICE_HOST_UNIFIED_MEMORY, sizeof is_unified, &is_unified, NULL);
    return on_recorded_platform && (is_unified || type & CL_DEVICE_TYPE_CPU);
}
