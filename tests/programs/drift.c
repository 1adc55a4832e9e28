// Results that differ between devices: by rounding, which is no fault, and by more.

#include "common/fixture.h"

enum { ITEMS = 256 };

// DRIVER differs between PoCL, Oclgrind and NVIDIA. OTHER is 1 on the last two.
#define PRELUDE                                           \
    "#ifdef __NV_CL_C_VERSION\n"                          \
    "#define DRIVER 1u\n"                                 \
    "#else\n"                                             \
    "#define DRIVER ((uint)__OPENCL_VERSION__)\n"         \
    "#endif\n"                                            \
    "#define OTHER (DRIVER != 300)\n"                     \
    "#define ID get_global_id(0)\n"

// Any options at all make PoCL 3.1 withhold argument info.
static cl_kernel kernel_of(const char *source, const char *name)
{
    cl_program program = build_program(device.context, source, "-cl-mad-enable");
    cl_int error;
    cl_kernel kernel = clCreateKernel(program, name, &error);
    CHECK(error);
    RELEASE(program);
    return kernel;
}

static void read_and_release(cl_mem buffer)
{
    struct block result;
    await(start_read(device.queue, buffer, &result, NULL));
    RELEASE(buffer);
}

// Runs `kernel void k(global T *data)` on a buffer of zeros, and reads a copy of that back.
static void run_once(const char *source, size_t items)
{
    struct block zeros = {0};
    cl_mem buffer = buffer_of(zeros), copy = empty_buffer();
    cl_kernel kernel = kernel_of(source, "k");
    SET_ARG(kernel, 0, buffer);
    launch(device.queue, kernel, items);
    CHECK(clEnqueueCopyBuffer(device.queue, buffer, copy, 0, 0, sizeof zeros, NO_EVENTS));
    read_and_release(copy);
    RELEASE(kernel);
    RELEASE(buffer);
}

// A thousand launches, of which those named touch the driver, and one read at the very end.
static void chain(cl_uint first, cl_uint second, cl_event gate)
{
    cl_kernel kernel = kernel_of(
        PRELUDE "kernel void advance(global uint *data, uint round, uint planted) {\n"
                "    data[ID] = data[ID] * 3 + round + (planted && ID % 8 == 5 ? DRIVER : 0);\n"
                "}\n",
        "advance");
    cl_mem buffer = buffer_of(noise(1));
    SET_ARG(kernel, 0, buffer);
    if (gate)
        CHECK(clEnqueueBarrierWithWaitList(device.queue, 1, &gate, NULL));
    for (cl_uint round = 0; round < 1000; round++) {
        cl_uint planted = round == first || round == second;
        SET_ARG(kernel, 1, round);
        SET_ARG(kernel, 2, planted);
        launch(device.queue, kernel, 32);
    }
    if (gate)
        open_gate(gate);
    read_and_release(buffer);
    RELEASE(kernel);
}

static void planted(void)
{
    chain(617, 617, NULL);
}

static void planted_twice(void)
{
    chain(200, 800, NULL);
}

static void planted_behind_gate(void)
{
    chain(617, 617, new_gate());
}

// Each device has its own last bits for these functions, and may or may not fuse the sums.
static void rounding(void)
{
    cl_kernel kernel = kernel_of(
        PRELUDE "kernel void relax(global float *data, float phase) {\n"
                "    float x = ID * 0.37f + phase, sum = 0;\n"
                "    for (int term = 1; term <= 8; term++)\n"
                "        sum += sin(x * term) * exp(-0.3f * term) / sqrt(1.0f + term);\n"
                "    data[ID] = 0.5f * data[ID] + sum * pow(1.5f, cos(x));\n"
                "}\n",
        "relax");
    struct block zeros = {0};
    cl_mem buffer = buffer_of(zeros);
    SET_ARG(kernel, 0, buffer);
    for (int round = 0; round < 20; round++) {
        cl_float phase = round / 7.0f;
        SET_ARG(kernel, 1, phase);
        launch(device.queue, kernel, ITEMS);
    }
    read_and_release(buffer);
    RELEASE(kernel);
}

static void three_ulps(void)
{
    run_once(PRELUDE "kernel void k(global float *data) {\n"
                     "    data[ID] = as_float(as_uint(1.0f + ID) + 3 * OTHER);\n"
                     "}\n",
             ITEMS);
}

// The same bits as integers, which must be equal.
static void three_units(void)
{
    run_once(PRELUDE "kernel void k(global int *data) {\n"
                     "    data[ID] = as_int(1.0f + ID) + 3 * OTHER;\n"
                     "}\n",
             ITEMS);
}

static void outliers(void)
{
    run_once(PRELUDE "kernel void k(global float *data) {\n"
                     "    data[ID] = 2 + OTHER * (ID == 7 ? 0.5f : ID == 90 ? 4.0f : 0);\n"
                     "}\n",
             ITEMS);
}

// The launch after the writer takes the buffer for integers, and promises only to read it.
static void read_as_integers(void)
{
    cl_kernel kernels[] = {
        kernel_of(PRELUDE "kernel void k(global float *data) { *data = as_float(1 << 30 | OTHER); }",
                  "k"),
        kernel_of("kernel void peek(global const uint *data) {}", "peek"),
    };
    cl_mem buffer = buffer_of(noise(1));
    for (size_t at = 0; at < COUNT(kernels); at++) {
        SET_ARG(kernels[at], 0, buffer);
        launch(device.queue, kernels[at], 1);
        RELEASE(kernels[at]);
    }
    read_and_release(buffer);
}

static void special_values(void)
{
    run_once(PRELUDE "kernel void k(global float *data) {\n"
                     "    data[ID] = as_float((ID % 2 ? 0x7fc00000u : 0) | (uint)OTHER << 31);\n"
                     "}\n",
             ITEMS);
}

static void doubles(void)
{
    run_once("#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n"
             "kernel void k(global double *data) { *data = 1.0 / 3; }\n",
             1);
}

// Only the source says what these names stand for.
#define PARTICLE "typedef float real;\ntypedef struct { char kind; real at[2]; int id; } particle;\n"

static void struct_rounding(void)
{
    run_once(PRELUDE PARTICLE "kernel void k(global particle *data) {\n"
                              "    data[ID].at[1] = as_float(as_uint(1.0f + ID) + OTHER);\n"
                              "}\n",
             16);
}

static void struct_integer(void)
{
    run_once(PRELUDE PARTICLE "kernel void k(global particle *data) {\n"
                              "    data[ID].id = 1000000000 + (ID == 2 && OTHER);\n"
                              "}\n",
             16);
}

// On a CPU driver the first launch differs in every run, and must not be blamed for the second.
static void unstable_then_planted(void)
{
    run_once("kernel void k(global ulong *data) { *data = (ulong)data; }\n", 1);
    chain(5, 5, NULL);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"planted", planted},
        {"planted-twice", planted_twice},
        {"planted-behind-gate", planted_behind_gate},
        {"rounding", rounding},
        {"three-ulps", three_ulps},
        {"three-units", three_units},
        {"outliers", outliers},
        {"read-as-integers", read_as_integers},
        {"special-values", special_values},
        {"doubles", doubles},
        {"struct-rounding", struct_rounding},
        {"struct-integer", struct_integer},
        {"unstable-then-planted", unstable_then_planted},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}
