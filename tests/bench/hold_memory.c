// Takes device memory in buffers and in a private array, and holds it for a while, to set the
// analyzer's prediction beside a card's own figure. It touches only a few bytes of each buffer.

#include <stdio.h>
#include <unistd.h>

#include "common/device.h"

static const char source[] =
    "kernel void touch(global uint *data, uint seed)\n"
    "{\n"
    "    volatile uint cells[CELLS];\n"
    "    for (uint i = 0; i < CELLS; i++)\n"
    "        cells[i] = i * seed;\n"
    "    data[get_global_id(0)] = cells[seed % CELLS];\n"
    "}\n";

int main(int argc, char **argv)
{
    if (argc != 5)
        fail("usage: %s BUFFERS MIB_EACH PRIVATE_BYTES SECONDS", argv[0]);
    size_t count = parse_number(argv[1]), size = parse_number(argv[2]) * MIB;
    char options[32];
    snprintf(options, sizeof options, "-DCELLS=%lu", parse_number(argv[3]) / sizeof(cl_uint));

    struct device device = open_device();
    cl_program program = build_program(device.context, source, options);
    cl_kernel touch = CREATE(clCreateKernel, program, "touch");
    cl_mem *buffers = allocate(count * sizeof *buffers);
    for (cl_uint i = 0; i < count; i++) {
        buffers[i] = CREATE(clCreateBuffer, device.context, CL_MEM_READ_WRITE, size, NULL);
        SET_ARG(touch, 0, buffers[i]);
        SET_ARG(touch, 1, i);
        size_t items = 16, group = 1;
        CHECK(clEnqueueNDRangeKernel(device.queue, touch, 1, NULL, &items, &group, 0, NULL, NULL));
        CHECK(clFinish(device.queue));
    }
    puts("holding");
    fflush(stdout);
    sleep(parse_number(argv[4]));

    for (size_t i = 0; i < count; i++)
        RELEASE(buffers[i]);
    RELEASE(touch);
    RELEASE(program);
    close_device(&device);
}
