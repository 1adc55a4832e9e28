// A driver with a deliberate bug: clEnqueueNDRangeKernel dies of SIGSEGV while the live buffers
// total more than 640 MB.

#include <stdatomic.h>
#include <stdint.h>

#include "drivers/front.h"

enum { CEILING_BYTES = 640 * 1000 * 1000 };

static atomic_size_t live_bytes;

static void CL_CALLBACK forget_buffer(cl_mem buffer, void *size)
{
    (void)buffer;
    live_bytes -= (uintptr_t)size;
}

static cl_mem count_buffer(cl_mem buffer, size_t size)
{
    if (buffer) {
        live_bytes += size;
        real.clSetMemObjectDestructorCallback(buffer, forget_buffer, (void *)(uintptr_t)size);
    }
    return buffer;
}

static cl_mem CL_API_CALL create_buffer(cl_context context, cl_mem_flags flags, size_t size,
                                        void *host, cl_int *status)
{
    return count_buffer(real.clCreateBuffer(context, flags, size, host, status), size);
}

static cl_mem CL_API_CALL create_buffer_with_properties(cl_context context,
                                                        const cl_mem_properties *properties,
                                                        cl_mem_flags flags, size_t size, void *host,
                                                        cl_int *status)
{
    return count_buffer(
        real.clCreateBufferWithProperties(context, properties, flags, size, host, status), size);
}

static cl_int CL_API_CALL enqueue_kernel(cl_command_queue queue, cl_kernel kernel,
                                         cl_uint dimensions, const size_t *offset,
                                         const size_t *global, const size_t *local, cl_uint waits,
                                         const cl_event *wait_list, cl_event *event)
{
    if (live_bytes > CEILING_BYTES) {
        // A true fault: a signal from raise() could be handled and survived.
        volatile int *volatile nowhere = NULL;
        *nowhere = 0;
    }
    return real.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, waits,
                                       wait_list, event);
}

void change_slots(cl_icd_dispatch *table)
{
    table->clCreateBuffer = create_buffer;
    table->clCreateBufferWithProperties = create_buffer_with_properties;
    table->clEnqueueNDRangeKernel = enqueue_kernel;
}
