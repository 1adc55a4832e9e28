// A correct solver with 23 buffers of 3.5 million doubles: 644 MB, well within the device. The
// driver in drivers/ceiling_driver.c dies on any launch above 640 MB. The twin works around that
// by solving half of the cells at a time.

#include <stdio.h>

#include "common/device.h"
#include "common/options.h"

static const char source[] = {
#include "ceiling.cl.inc"
};

enum { FIELDS = 22, BUFFERS = 1 + FIELDS, CELLS = 3500000, SAMPLES = 256 };

// Buffer 0 takes the total of the others.
static void solve(cl_command_queue queue, cl_kernel couple, const cl_mem *buffers, size_t cells)
{
    for (cl_uint field = 1; field <= FIELDS; field++) {
        cl_double value = field;
        CHECK(clEnqueueFillBuffer(queue, buffers[field], &value, sizeof value, 0,
                                  cells * sizeof value, 0, NULL, NULL));
    }
    CHECK(clFinish(queue));

    for (cl_uint i = 0; i < BUFFERS; i++)
        SET_ARG(couple, i, buffers[i]);
    launch(queue, couple, cells);

    cl_double totals[SAMPLES];
    CHECK(clEnqueueReadBuffer(queue, buffers[0], CL_TRUE, (cells - SAMPLES) * sizeof *totals,
                              sizeof totals, totals, 0, NULL, NULL));
    for (size_t i = 0; i < SAMPLES; i++)
        EXPECT(totals[i] == FIELDS * (FIELDS + 1) / 2);
}

int main(int argc, char **argv)
{
    size_t cells_at_once = wants_fixed(argc, argv) ? CELLS / 2 : CELLS;
    size_t bytes = cells_at_once * sizeof(cl_double);

    struct device device = open_device();
    cl_kernel couple = build_kernel(device.context, source, "couple");
    cl_mem buffers[BUFFERS];
    for (size_t i = 0; i < BUFFERS; i++)
        buffers[i] = CREATE(clCreateBuffer, device.context, CL_MEM_READ_WRITE, bytes, NULL);

    for (size_t done = 0; done < CELLS; done += cells_at_once)
        solve(device.queue, couple, buffers, cells_at_once);
    printf("solved %d cells in %zu bytes\n", CELLS, BUFFERS * bytes);

    RELEASE_ALL(buffers);
    RELEASE(couple);
    close_device(&device);
}
