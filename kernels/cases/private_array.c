// Every work-item has a private array of 22,400 bytes. Some GPUs hang on that and some refuse to
// build it. PoCL puts a whole work-group's arrays on one thread's stack, which --local-size 1024
// overflows. The corrected twin keeps the arrays in a global scratch buffer.

#include <stdio.h>
#include <string.h>

#include "common/device.h"

static const char faulty_source[] = {
#include "private_array.cl.inc"
};

static const char fixed_source[] = {
#include "private_array_fixed.cl.inc"
};

enum { ITEMS = 1024, CELLS = 70 * 80, STEPS = 8192, GRIDS_BYTES = ITEMS * CELLS * sizeof(cl_uint) };

static cl_uint visits_to_first_cell(cl_uint item)
{
    cl_uint state = item, visits = 0;
    for (cl_uint step = 0; step < STEPS; step++) {
        state = state * 1664525 + 1013904223;
        visits += (state >> 8) % CELLS == 0;
    }
    return visits;
}

int main(int argc, char **argv)
{
    bool fixed = false;
    size_t items = ITEMS, local_size = 16;
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--fixed") == 0)
            fixed = true;
        else if (strcmp(argv[i], "--local-size") == 0 && i + 1 < argc)
            local_size = parse_number(argv[++i]);
        else
            fail("usage: %s [--fixed] [--local-size N]", argv[0]);
    }

    struct device device = open_device();
    cl_kernel walk = build_kernel(device.context, fixed ? fixed_source : faulty_source, "walk");
    cl_mem grids = CREATE(clCreateBuffer, device.context, CL_MEM_WRITE_ONLY, GRIDS_BYTES, NULL);
    cl_uint steps = STEPS;
    SET_ARG(walk, 0, grids);
    SET_ARG(walk, 1, steps);
    cl_mem scratch = NULL;
    if (fixed) {
        scratch = CREATE(clCreateBuffer, device.context, CL_MEM_READ_WRITE, GRIDS_BYTES, NULL);
        SET_ARG(walk, 2, scratch);
    }
    CHECK(clEnqueueNDRangeKernel(device.queue, walk, 1, NULL, &items, &local_size, 0, NULL, NULL));
    CHECK(clFinish(device.queue));

    cl_uint first_cells[ITEMS];
    CHECK(clEnqueueReadBuffer(device.queue, grids, CL_TRUE, 0, sizeof first_cells, first_cells, 0,
                              NULL, NULL));
    for (cl_uint item = 0; item < ITEMS; item++)
        EXPECT(first_cells[item] == visits_to_first_cell(item));
    printf("%d walks of %d steps, in groups of %zu\n", ITEMS, STEPS, local_size);

    if (scratch)
        RELEASE(scratch);
    RELEASE(grids);
    RELEASE(walk);
    close_device(&device);
}
