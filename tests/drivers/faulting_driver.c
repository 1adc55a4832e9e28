// A driver that outlives a kernel's fault, as NVIDIA's does: the launch is accepted, and every
// later wait fails. FAULT_AT is the launch's number. With FAULT_REFUSES, later launches fail too.

#include <stdbool.h>
#include <stdlib.h>

#include "drivers/front.h"

#define EVENT_PARAMETERS cl_uint waits, const cl_event *wait_list, cl_event *event
#define EVENTS waits, wait_list, event

static bool has_faulted;

static cl_int CL_API_CALL enqueue_kernel(cl_command_queue queue, cl_kernel kernel,
                                         cl_uint dimensions, const size_t *offset,
                                         const size_t *global, const size_t *local,
                                         EVENT_PARAMETERS)
{
    static int launches;
    if (has_faulted && getenv("FAULT_REFUSES"))
        return CL_OUT_OF_RESOURCES;
    has_faulted |= ++launches == atoi(getenv("FAULT_AT"));
    if (has_faulted)
        return real.clEnqueueMarkerWithWaitList(queue, EVENTS);
    return real.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, EVENTS);
}

static cl_int CL_API_CALL read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking,
                                      size_t offset, size_t size, void *host, EVENT_PARAMETERS)
{
    cl_int status = real.clEnqueueReadBuffer(queue, buffer, blocking, offset, size, host, EVENTS);
    return has_faulted ? CL_OUT_OF_RESOURCES : status;
}

static cl_int CL_API_CALL finish(cl_command_queue queue)
{
    cl_int status = real.clFinish(queue);
    return has_faulted ? CL_OUT_OF_RESOURCES : status;
}

void change_slots(cl_icd_dispatch *table)
{
    table->clEnqueueNDRangeKernel = enqueue_kernel;
    table->clEnqueueReadBuffer = read_buffer;
    table->clFinish = finish;
}
