// A graph's 300 MiB edge list would fit the device, but one allocation may take only 256 MiB.
// The program hopes that CL_MEM_ALLOC_HOST_PTR lifts the limit, which it does not. The corrected
// twin splits the list into parts that the device accepts.

#include <stdio.h>
#include <stdlib.h>

#include "common/device.h"
#include "common/options.h"

static const char source[] = {
#include "apu_limit.cl.inc"
};

enum { GRAPH_BYTES = 300 * MIB, EDGES = GRAPH_BYTES / sizeof(cl_uint), SAMPLES = 256 };

static cl_mem allocate_edges(cl_context context, size_t bytes)
{
    cl_int status;
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, NULL, &status);
    if (status == CL_SUCCESS)
        return buffer;
    fprintf(stderr, "%zu bytes: %s; trying host memory\n", bytes, status_name(status));
    return CREATE(clCreateBuffer, context, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, bytes, NULL);
}

static void link_ring(cl_command_queue queue, cl_kernel kernel, cl_mem part, cl_uint first_edge,
                      cl_uint edges)
{
    cl_uint vertices = EDGES;
    SET_ARG(kernel, 0, part);
    SET_ARG(kernel, 1, first_edge);
    SET_ARG(kernel, 2, vertices);
    launch(queue, kernel, edges);

    cl_uint targets[SAMPLES], skipped = edges - SAMPLES;
    CHECK(clEnqueueReadBuffer(queue, part, CL_TRUE, skipped * sizeof *targets, sizeof targets,
                              targets, 0, NULL, NULL));
    for (cl_uint i = 0; i < SAMPLES; i++)
        EXPECT(targets[i] == (first_edge + skipped + i + 1) % vertices);
}

int main(int argc, char **argv)
{
    bool fixed = wants_fixed(argc, argv);
    struct device device = open_device();

    cl_uint count = 1;
    if (fixed) {
        cl_ulong limit = QUERY(cl_ulong, clGetDeviceInfo, device.id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
        while (GRAPH_BYTES / count > limit)
            count *= 2;
    }
    cl_mem *parts = allocate(count * sizeof *parts);
    for (cl_uint i = 0; i < count; i++)
        parts[i] = allocate_edges(device.context, GRAPH_BYTES / count);

    cl_kernel kernel = build_kernel(device.context, source, "link_ring");
    for (cl_uint i = 0; i < count; i++)
        link_ring(device.queue, kernel, parts[i], i * (EDGES / count), EDGES / count);
    printf("linked %d edges in %u x %u bytes\n", EDGES, count, GRAPH_BYTES / count);

    RELEASE(kernel);
    for (cl_uint i = 0; i < count; i++)
        RELEASE(parts[i]);
    free(parts);
    close_device(&device);
}
