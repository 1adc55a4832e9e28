// Kernel arguments whose bytes do not say what they are. OpenCL 1.2.

#include <stdint.h>

#include "common/fixture.h"
#include "common/pages.h"

// PoCL gives argument info unless there are build options that do not ask for it.
static cl_kernel build_without_argument_info(const char *source)
{
    cl_program program = build_program(device.context, source, "-DNO_ARGUMENT_INFO");
    cl_kernel kernel = CREATE(clCreateKernel, program, "test");
    RELEASE(program);
    return kernel;
}

// Runs the kernel with a block of noise(1) as its first argument.
static void run(cl_kernel kernel, const size_t *local_size, struct block expected)
{
    size_t items = WORDS;
    cl_mem data = buffer_of(noise(1));
    SET_ARG(kernel, 0, data);
    CHECK(clEnqueueNDRangeKernel(device.queue, kernel, 1, NULL, &items, local_size, NO_EVENTS));
    verify_and_release(data, expected);
}

static struct block noise_plus(cl_uint addend)
{
    struct block block = noise(1);
    for (size_t i = 0; i < WORDS; i++)
        block.words[i] += addend;
    return block;
}

// The kernel compares the scalar with an uploaded copy. That gives the same result in every run,
// unless a replay takes the scalar for a handle and puts its own buffer's in its place.
static void scalar_like_handle(void)
{
    cl_kernel kernel = build_without_argument_info(
        "typedef ulong token;\n"
        "kernel void test(global uint *data, global const ulong *copy, ulong plain, token named)\n"
        "{\n"
        "    data[get_global_id(0)] += (plain == *copy) + 2 * (named == *copy);\n"
        "}\n");
    cl_mem copy = CREATE(clCreateBuffer, device.context, CL_MEM_READ_ONLY, sizeof(cl_ulong), NULL);
    cl_ulong scalar = (uintptr_t)copy;
    CHECK(clEnqueueWriteBuffer(device.queue, copy, CL_TRUE, 0, sizeof scalar, &scalar, NO_EVENTS));
    SET_ARG(kernel, 1, copy);
    SET_ARG(kernel, 2, scalar);
    SET_ARG(kernel, 3, scalar);
    run(kernel, NULL, noise_plus(3));
    RELEASE(copy);
    RELEASE(kernel);
}

// A null buffer looks like local memory in one spelling, and like a zero in the other.
static void null_buffers(void)
{
    cl_kernel kernel = build_without_argument_info(
        "kernel void test(global uint *data, global uint *a, global uint *b, ulong zero)\n"
        "{\n"
        "    data[get_global_id(0)] += !a + 2 * !b + 4 * !zero;\n"
        "}\n");
    cl_mem none = NULL, some = buffer_of(noise(2));
    cl_ulong zero = 0;
    SET_ARG(kernel, 1, some);
    SET_ARG(kernel, 2, none);
    SET_ARG(kernel, 3, zero);
    run(kernel, NULL, noise_plus(6));
    CHECK(clSetKernelArg(kernel, 1, sizeof(cl_mem), NULL));
    run(kernel, NULL, noise_plus(7));
    RELEASE(some);
    RELEASE(kernel);
}

// One local argument has the size of a handle.
static void locals(void)
{
    cl_kernel kernel = build_without_argument_info(
        "kernel void test(global uint *data, local uint *group, local ulong *first)\n"
        "{\n"
        "    size_t i = get_local_id(0);\n"
        "    group[i] = data[get_global_id(0)];\n"
        "    if (i == 0)\n"
        "        *first = group[0];\n"
        "    barrier(CLK_LOCAL_MEM_FENCE);\n"
        "    data[get_global_id(0)] = group[get_local_size(0) - 1 - i] + *first;\n"
        "}\n");
    const size_t group = 32;
    CHECK(clSetKernelArg(kernel, 1, group * sizeof(cl_uint), NULL));
    CHECK(clSetKernelArg(kernel, 2, sizeof(cl_ulong), NULL));
    struct block input = noise(1), expected;
    for (size_t first = 0; first < WORDS; first += group)
        for (size_t i = 0; i < group; i++)
            expected.words[first + i] = input.words[first + group - 1 - i] + input.words[first];
    run(kernel, &group, expected);
    RELEASE(kernel);
}

// The value ends at an unreadable page, and belongs to the program again after the call.
static void set_guarded(cl_kernel kernel, cl_uint index, const void *value, size_t size)
{
    void *copy = guarded_copy(value, size);
    CHECK(clSetKernelArg(kernel, index, size, copy));
    scrub(copy, size);
}

// A vector of three takes the room of four.
static void vectors(void)
{
    cl_kernel kernel = build_without_argument_info(
        "kernel void test(global uint *data, uchar a, short3 b, float2 c, int3 d, ulong16 e)\n"
        "{\n"
        "    data[get_global_id(0)] += a + b.z + (uint)c.y + d.z + (uint)e.sf;\n"
        "}\n");
    set_guarded(kernel, 1, &(cl_uchar){1}, sizeof(cl_uchar));
    set_guarded(kernel, 2, &(cl_short3){.s = {7, 7, 20}}, sizeof(cl_short3));
    set_guarded(kernel, 3, &(cl_float2){.s = {7, 300}}, sizeof(cl_float2));
    set_guarded(kernel, 4, &(cl_int3){.s = {7, 7, 4000}}, sizeof(cl_int3));
    set_guarded(kernel, 5, &(cl_ulong16){.s[15] = 50000}, sizeof(cl_ulong16));
    run(kernel, NULL, noise_plus(54321));
    RELEASE(kernel);
}

// One struct has the size of a handle, and the other has padding.
static void structs(void)
{
    cl_kernel kernel = build_without_argument_info(
        "struct pair { uint low, high; };\n"
        "typedef struct { uchar tag; ulong wide; ushort table[37]; } record;\n"
        "kernel void test(global uint *data, struct pair p, record r)\n"
        "{\n"
        "    data[get_global_id(0)] += p.low + p.high + r.tag + (uint)r.wide + r.table[36];\n"
        "}\n");
    static const struct {
        cl_uint low, high;
    } pair = {1, 20};
    static const struct {
        cl_uchar tag;
        cl_ulong wide;
        cl_ushort table[37];
    } record = {200, 4000, {[36] = 50000}};
    set_guarded(kernel, 1, &pair, sizeof pair);
    set_guarded(kernel, 2, &record, sizeof record);
    run(kernel, NULL, noise_plus(54221));
    RELEASE(kernel);
}

// A launch keeps the arguments that it was enqueued with, and the kernel keeps them for the next.
static void changed_while_pending(void)
{
    cl_mem first = buffer_of(noise(1)), second = buffer_of(noise(2));
    cl_event gate = new_gate();
    RELEASE(start_stir(device.queue, first, 3, gate));
    SET_ARG(stir_kernel(), 0, second);
    launch(device.queue, stir_kernel(), WORDS);
    open_gate(gate);
    verify_and_release(first, stirred(noise(1), 3));
    verify_and_release(second, stirred(noise(2), 3));
}

static void offset_range(void)
{
    cl_kernel kernel = build_without_argument_info(
        "kernel void test(global uint *data)\n"
        "{\n"
        "    size_t at = get_global_id(2) * 128 + get_global_id(1) * 16 + get_global_id(0);\n"
        "    data[at] += get_local_id(0) + 4 * get_local_id(1) + 1;\n"
        "}\n");
    const size_t offset[] = {3, 2, 1}, global[] = {8, 4, 5}, local[] = {4, 2, 1};
    struct block expected = noise(1);
    cl_mem data = buffer_of(expected);
    SET_ARG(kernel, 0, data);
    CHECK(clEnqueueNDRangeKernel(device.queue, kernel, 3, offset, global, local, NO_EVENTS));
    for (size_t z = 0; z < global[2]; z++)
        for (size_t y = 0; y < global[1]; y++)
            for (size_t x = 0; x < global[0]; x++)
                expected.words[(offset[2] + z) * 128 + (offset[1] + y) * 16 + offset[0] + x] +=
                    x % local[0] + 4 * (y % local[1]) + 1;
    verify_and_release(data, expected);
    RELEASE(kernel);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"scalar-like-handle", scalar_like_handle},
        {"null-buffers", null_buffers},
        {"locals", locals},
        {"vectors", vectors},
        {"structs", structs},
        {"changed-while-pending", changed_while_pending},
        {"offset-range", offset_range},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}
