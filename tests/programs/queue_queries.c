// Prints all that would show a program that its queues are being profiled, for each way to create
// a queue. One kernel runs on each of the six.

#include <stdio.h>

#include "common/fixture.h"

static void describe(const char *label, cl_command_queue queue)
{
    printf("%s: flags %#lx, list", label,
           QUERY(cl_bitfield, clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES));
    cl_queue_properties list[16];
    size_t size;
    CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, sizeof list, list, &size));
    for (size_t i = 0; i < size / sizeof *list; i++)
        printf(" %#lx", list[i]);

    cl_mem buffer = buffer_of(noise(1));
    cl_event done = start_stir(queue, buffer, 2, NULL);
    CHECK(clFinish(queue));
    cl_ulong end;
    cl_int status = clGetEventProfilingInfo(done, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
    printf(", times %s\n", status_name(status));
    RELEASE(done);
    RELEASE(buffer);
    RELEASE(queue);
}

static cl_command_queue from_list(const cl_queue_properties *list)
{
    return CREATE(clCreateCommandQueueWithProperties, device.context, device.id, list);
}

int main(void)
{
    open_fixture();
    require_version(3, 0);
    describe("no flags", new_queue(0));
    describe("profiling flag", new_queue(CL_QUEUE_PROFILING_ENABLE));
    describe("no list", from_list(NULL));
    describe("empty list", from_list((cl_queue_properties[]){0}));
    describe("out-of-order list",
             from_list((cl_queue_properties[]){CL_QUEUE_PROPERTIES,
                                               CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 0}));
    describe("profiling list",
             from_list((cl_queue_properties[]){CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0}));
    close_fixture();
}
