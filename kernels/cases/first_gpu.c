// A task meant for the second of two devices uploads its input through the first one's queue, so
// the data takes up memory on a device that never computes on it. The corrected twin uploads
// through the queue that runs the kernel.

#include <stdio.h>
#include <stdlib.h>

#include "common/device.h"
#include "common/options.h"

static const char source[] = {
#include "first_gpu.cl.inc"
};

enum { COLUMNS = 512, ROWS = 4096, TABLE_BYTES = ROWS * COLUMNS * sizeof(cl_uint) };

static cl_mem upload_table(cl_context context, cl_command_queue queue)
{
    // Equal rows keep the trace small.
    cl_uint *table = allocate(TABLE_BYTES);
    for (size_t i = 0; i < ROWS * COLUMNS; i++)
        table[i] = i % COLUMNS;
    cl_mem buffer = CREATE(clCreateBuffer, context, CL_MEM_READ_ONLY, TABLE_BYTES, NULL);
    CHECK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, TABLE_BYTES, table, 0, NULL, NULL));
    CHECK(clFinish(queue));
    free(table);
    return buffer;
}

static void sum_columns(cl_context context, cl_command_queue queue, cl_mem table)
{
    cl_uint rows = ROWS, sums[COLUMNS];
    cl_mem result = CREATE(clCreateBuffer, context, CL_MEM_WRITE_ONLY, sizeof sums, NULL);
    cl_kernel kernel = build_kernel(context, source, "sum_columns");
    SET_ARG(kernel, 0, table);
    SET_ARG(kernel, 1, rows);
    SET_ARG(kernel, 2, result);
    launch(queue, kernel, COLUMNS);
    CHECK(clEnqueueReadBuffer(queue, result, CL_TRUE, 0, sizeof sums, sums, 0, NULL, NULL));
    for (cl_uint column = 0; column < COLUMNS; column++)
        EXPECT(sums[column] == column * ROWS);
    RELEASE(kernel);
    RELEASE(result);
}

int main(int argc, char **argv)
{
    int uploader = wants_fixed(argc, argv) ? 1 : 0;

    cl_device_id devices[2];
    cl_uint count;
    CHECK(clGetDeviceIDs(find_platform(), CL_DEVICE_TYPE_ALL, COUNT(devices), devices, &count));
    require(count >= COUNT(devices), "two devices, as with POCL_DEVICES=\"pthread pthread\"");
    cl_context context = CREATE(clCreateContext, NULL, COUNT(devices), devices, NULL, NULL);
    cl_command_queue queues[COUNT(devices)];
    for (size_t i = 0; i < COUNT(devices); i++)
        queues[i] = CREATE(clCreateCommandQueue, context, devices[i], 0);

    cl_mem table = upload_table(context, queues[uploader]);
    sum_columns(context, queues[1], table);
    printf("uploaded %d bytes through device %d, summed them on device 1\n", TABLE_BYTES, uploader);

    RELEASE(table);
    RELEASE_ALL(queues);
    RELEASE(context);
}
