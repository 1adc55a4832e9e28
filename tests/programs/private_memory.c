// Kernels with large private arrays, however the source declares them, and their lookalikes.

#include <stdio.h>
#include <stdlib.h>

#include "common/fixture.h"

// A store and a load at places that no compiler can know keep all of the array.
#define USE(array, length)                                                                         \
    "    for (uint i = 0; i < " length "; i++) " array                                             \
    "[i] = out[0] + i;\n"                                                                          \
    "    out[1] = " array "[out[2] % " length "];\n"

static const char by_option[] =
    "kernel void k(global uint *out)\n"
    "{\n"
    "    uint table[N];\n" USE("table", "N") "}\n";

static void run_program(cl_program program, size_t items, const size_t *local_size)
{
    cl_kernel kernel = CREATE(clCreateKernel, program, "k");
    cl_mem buffer = buffer_of(noise(1));
    SET_ARG(kernel, 0, buffer);
    CHECK(clEnqueueNDRangeKernel(device.queue, kernel, 1, NULL, &items, local_size, NO_EVENTS));
    CHECK(clFinish(device.queue));
    RELEASE(buffer);
    RELEASE(kernel);
    RELEASE(program);
}

static void run_source(const char *source, const char *options)
{
    run_program(build_program(device.context, source, options), 1, NULL);
}

static void at_threshold(void)
{
    run_source(by_option, "-D N=2048");
}

static void below_threshold(void)
{
    run_source(by_option, "-D N=2047");
}

static void in_helper(void)
{
    run_source("typedef struct { uint cells[3000]; } Grid;\n"
               "void fill(global uint *out)\n"
               "{\n"
               "    Grid grid; // \x1b[2J\n" USE("grid.cells", "3000") "}\n"
               "kernel void k(global uint *out) { fill(out); }\n",
               NULL);
}

static void not_private(void)
{
    run_source("constant uint weights[4096] = {1};\n"
               "kernel void other(global uint *out)\n"
               "{\n"
               "    uint table[4096];\n" USE("table", "4096") "}\n"
               "kernel void k(global uint *out)\n"
               "{\n"
               "    local uint tile[4096];\n" USE("tile", "4096")
               "    out[3] = weights[out[4] % 4096];\n"
               "}\n",
               NULL);
}

static cl_program unbuilt(const char *source)
{
    return CREATE(clCreateProgramWithSource, device.context, 1, &source, NULL);
}

// The missing function stands in for a compiler that gives up on the array.
static void failed_build(void)
{
    cl_program program = unbuilt(
        "void missing(uint *table);\n"
        "kernel void k(void) { uint table[N]; missing(table); }\n");
    EXPECT(clBuildProgram(program, 0, NULL, "-DN=82001", NULL, NULL) == CL_BUILD_PROGRAM_FAILURE);
    RELEASE(program);
}

static void linked(void)
{
    cl_program parts[] = {
        unbuilt("void fill(global uint *out);\nkernel void k(global uint *out) { fill(out); }\n"),
        unbuilt("void fill(global uint *out)\n{\n    uint table[N];\n" USE("table", "N") "}\n"),
    };
    for (size_t i = 0; i < COUNT(parts); i++)
        CHECK(clCompileProgram(parts[i], 0, NULL, "-DN=4000", 0, NULL, NULL, NULL, NULL));
    run_program(
        CREATE(clLinkProgram, device.context, 0, NULL, NULL, COUNT(parts), parts, NULL, NULL), 1,
        NULL);
    RELEASE_ALL(parts);
}

static const char *binary_path(void)
{
    return scenario_argument ? scenario_argument : "private_memory.bin";
}

static void save_binary(void)
{
    cl_program program = build_program(device.context, by_option, "-D N=5000");
    size_t size = QUERY(size_t, clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES);
    unsigned char *binary = allocate(size);
    CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    FILE *file = fopen(binary_path(), "wb");
    EXPECT(file && fwrite(binary, size, 1, file) == 1 && fclose(file) == 0);
    free(binary);
    RELEASE(program);
}

static void run_binary(void)
{
    static unsigned char binary[4 * MIB];
    FILE *file = fopen(binary_path(), "rb");
    EXPECT(file);
    size_t size = fread(binary, 1, sizeof binary, file);
    EXPECT(feof(file) && fclose(file) == 0);
    cl_program program = CREATE(clCreateProgramWithBinary, device.context, 1, &device.id, &size,
                                &(const unsigned char *){binary}, NULL);
    CHECK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    run_program(program, 1, NULL);
}

// 64 KiB for each work-item. Without an argument, the driver chooses the local size.
static void stack(void)
{
    size_t local_size = scenario_argument ? parse_number(scenario_argument) : 0;
    cl_program program = build_program(device.context, by_option, "-D N=16384");
    run_program(program, local_size ? local_size : 4096, local_size ? &local_size : NULL);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"at-threshold", at_threshold},
        {"below-threshold", below_threshold},
        {"in-helper", in_helper},
        {"not-private", not_private},
        {"failed-build", failed_build},
        {"linked", linked},
        {"save-binary", save_binary},
        {"run-binary", run_binary},
        {"stack", stack},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}
