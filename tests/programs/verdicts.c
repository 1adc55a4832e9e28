// Results that tempt a comparison into a wrong verdict. In the kernels, BAD stands for a faulty
// device: it is true on Oclgrind, and false on PoCL.

#include <stdio.h>
#include <stdlib.h>

#include "common/fixture.h"

#define PRELUDE                                \
    "#define BAD (__OPENCL_VERSION__ < 200)\n" \
    "#define ID get_global_id(0)\n"            \
    "#define ROUND(x) as_float(as_int(x) + BAD)\n"

// Launches the kernel of that name on one buffer or two.
static void run(const char *source, const char *name, size_t items, cl_mem first, cl_mem second)
{
    char whole[1024];
    snprintf(whole, sizeof whole, PRELUDE "%s\n", source);
    cl_kernel kernel = build_kernel(device.context, whole, name);
    SET_ARG(kernel, 0, first);
    if (second)
        SET_ARG(kernel, 1, second);
    launch(device.queue, kernel, items);
    RELEASE(kernel);
}

static cl_mem zeroed_buffer(void)
{
    return buffer_of((struct block){0});
}

static void read_and_release(cl_mem buffer)
{
    size_t size = QUERY(size_t, clGetMemObjectInfo, buffer, CL_MEM_SIZE);
    void *result = allocate(size);
    CHECK(clEnqueueReadBuffer(device.queue, buffer, CL_TRUE, 0, size, result, NO_EVENTS));
    free(result);
    RELEASE(buffer);
}

// A scenario of one launch of `k(global TYPE *out)`.
#define ONE_LAUNCH(name, buffer, items, type, body)                                \
    static void name(void)                                                         \
    {                                                                              \
        cl_mem out = buffer();                                                     \
        run("typedef struct { float x, y, z, chance; } record;\n"                  \
            "kernel void k(global " type " *out) { " body " }", "k", items, out, NULL); \
        read_and_release(out);                                                     \
    }

// Memory that a faulty device leaves unwritten.

ONE_LAUNCH(all_written, empty_buffer, WORDS, "int", "if (!BAD) out[ID] = ID + 100;")
ONE_LAUNCH(half_written, empty_buffer, WORDS, "int", "if (!BAD || ID < 512) out[ID] = ID + 100;")
ONE_LAUNCH(added_to, empty_buffer, WORDS, "int", "out[ID] += BAD ? 7 : 100;")

// The second kernel works, and passes on whatever the first has left.
static void copied_on(void)
{
    cl_mem between = empty_buffer(), out = zeroed_buffer();
    run("kernel void first(global int *out) { if (!BAD) out[ID] = ID + 1; }", "first", WORDS,
        between, NULL);
    run("kernel void second(global int *in, global int *out) { out[ID] = in[ID]; }", "second",
        WORDS, between, out);
    RELEASE(between);
    read_and_release(out);
}

// With one of its kernels dead, the buffer looks padded.
static void two_halves(void)
{
    cl_mem out = empty_buffer();
    run("kernel void first(global int *out) { out[ID] = 1; }", "first", WORDS / 2, out, NULL);
    run("kernel void second(global int *out) { out[512 + ID] = 2; }", "second", WORDS / 2, out, NULL);
    read_and_release(out);
}

// Correct programs that read back padding.

ONE_LAUNCH(padded, empty_buffer, WORDS, "int", "if (ID % 32 < 30) out[ID] = ID + 100;")

static void padded_in_place(void)
{
    cl_mem data = empty_buffer();
    struct block contents = noise(1);
    CHECK(clEnqueueWriteBuffer(device.queue, data, CL_TRUE, 0, HALF, &contents, NO_EVENTS));
    for (int round = 0; round < 2; round++)
        run("kernel void k(global uint *data) { data[ID] |= 1; }", "k", WORDS / 2, data, NULL);
    read_and_release(data);
}

// Only the source says that the kernel leaves its input alone.
static void padded_input(void)
{
    cl_mem in = empty_buffer(), out = zeroed_buffer();
    struct block contents = noise(1);
    CHECK(clEnqueueWriteBuffer(device.queue, in, CL_TRUE, 0, HALF, &contents, NO_EVENTS));
    run("kernel void k(global int *in, global int *out) { out[ID] = in[ID]; }", "k", WORDS / 2, in,
        out);
    read_and_release(in);
    read_and_release(out);
}

// Each frame has padding, and only the result after all of them is wrong. The argument is the
// number of frames, of 4 MiB each.
static void late_fault(void)
{
    enum { SIZE = 4 * MIB };
    cl_mem frame = CREATE(clCreateBuffer, device.context, CL_MEM_READ_WRITE, SIZE, NULL);
    void *result = allocate(SIZE);
    run("kernel void draw(global int *out) { out[ID] = 5; }", "draw", WORDS, frame, NULL);
    for (unsigned long left = scenario_argument ? parse_number(scenario_argument) : 1; left; left--)
        CHECK(clEnqueueReadBuffer(device.queue, frame, CL_TRUE, 0, SIZE, result, NO_EVENTS));
    free(result);
    RELEASE(frame);
    cl_mem out = zeroed_buffer();
    run("kernel void k(global int *out) { *out = BAD ? -1 : 42; }", "k", 1, out, NULL);
    read_and_release(out);
}

// Faulty programs, whose results depend on fresh memory.

ONE_LAUNCH(not_zeroed, empty_buffer, WORDS, "int", "out[ID] += ID + 1;")

static void cleared_short(void)
{
    cl_mem sums = empty_buffer();
    run("kernel void clear(global int *sums) { sums[ID] = 0; }", "clear", WORDS / 4, sums, NULL);
    run("kernel void add(global int *sums) { sums[ID] += ID + 1; }", "add", WORDS, sums, NULL);
    read_and_release(sums);
}

// Wrong numbers beside large ones. In those with ROUND, the large ones round otherwise too.

ONE_LAUNCH(small_lane, zeroed_buffer, WORDS / 4, "float4",
           "out[ID] = (float4)(ROUND(1e6f + ID), 2e6f, 3e6f, BAD ? 1.75f : 1.5f);")
ONE_LAUNCH(small_field, zeroed_buffer, WORDS / 4, "record",
           "out[ID].x = out[ID].y = out[ID].z = ROUND(5e6f); out[ID].chance = BAD ? 0.99f : 0.01f;")
ONE_LAUNCH(interleaved, zeroed_buffer, WORDS, "float",
           "out[ID] = ID % 7 < 6 ? ROUND(1e6f + ID) : BAD && ID == 13 ? 1.75f : 1.5f;")
ONE_LAUNCH(small_block, zeroed_buffer, WORDS, "float",
           "out[ID] = ID < 768 ? 1e6f + ID : BAD ? 1.75f : 1.5f;")
ONE_LAUNCH(sentinels, zeroed_buffer, WORDS, "float",
           "out[ID] = ID >= 400 ? 1e9f : BAD && ID == 5 ? 6 : ID;")
ONE_LAUNCH(packed_ids, zeroed_buffer, WORDS / 4, "float4",
           "out[ID] = (float4)(1, 2, 3, as_float((int)(BAD ? 0 : ID + 1000)));")
ONE_LAUNCH(large_ids, zeroed_buffer, WORDS, "float", "out[ID] = as_float((int)ID + 1000000 + BAD);")
ONE_LAUNCH(indices, zeroed_buffer, WORDS, "float", "out[ID] = 1000000 + ID + 64 * BAD;")

// Their innocent lookalikes.

ONE_LAUNCH(cancelled, zeroed_buffer, WORDS, "float",
           "out[ID] = ROUND(1000 + ID * 0.37f) - 1185.0f;")
ONE_LAUNCH(flushed, zeroed_buffer, WORDS, "float",
           "float x = ldexp(1.0f, -(int)ID / 7); out[ID] = BAD && x < FLT_MIN ? 0 : x;")

// Only the simulator's messages show it.
ONE_LAUNCH(overrun, zeroed_buffer, 24, "int", "if (BAD) out[1024 + ID] = 1;")

// Atomics. On the faulty device the work-items come in reverse order.

#define ITEM "(BAD ? get_global_size(0) - 1 - ID : ID)"

static void with_counter(const char *source)
{
    cl_mem list = empty_buffer(), counter = zeroed_buffer();
    run(source, "k", 900, list, counter);
    read_and_release(list);
    read_and_release(counter);
}

static void appended(void)
{
    with_counter("kernel void k(global int2 *list, global int *count) { int i = " ITEM ";\n"
                 "    if (i % 3 == 0) list[atomic_inc(count)] = (int2)(i + 1, 7 * i); }");
}

// The same numbers in each lane, but not in the same pairs.
static void torn(void)
{
    with_counter("kernel void k(global int2 *list, global int *count) { int i = " ITEM ";\n"
                 "    if (ID < 300) list[atomic_inc(count)] = (int2)(ID + 1, i % 300); }");
}

ONE_LAUNCH(tickets, zeroed_buffer, 500, "int",
           "int i = " ITEM "; out[1 + i] = i * atomic_inc(out);")
ONE_LAUNCH(float_sum, zeroed_buffer, 4096, "int",
           "float x = 1 + sin(0.37f * " ITEM "); int old;\n"
           "do old = *(volatile global int *)out;\n"
           "while (atomic_cmpxchg(out, old, as_int(as_float(old) + x)) != old);")
// No order of these atomics gives another total.
ONE_LAUNCH(histogram, zeroed_buffer, WORDS, "int", "atomic_inc(&out[(ID * ID + BAD) % 16]);")

// Each step differs by rounding alone, and the swings make more of it.
static void pendulums(void)
{
    enum { PENDULUMS = 64 };
    union {
        struct block block;
        cl_float2 states[PENDULUMS];
    } start = {0};
    for (size_t i = 0; i < PENDULUMS; i++)
        start.states[i].s[0] = 0.1f + i * 3.0f / PENDULUMS;
    cl_mem state = buffer_of(start.block);
    cl_kernel kernel = build_kernel(
        device.context,
        PRELUDE "kernel void swing(global float2 *state) {\n"
                "    float2 own = state[ID];\n"
                "    own.y -= 0.1f * ROUND(sin(own.x));\n"
                "    state[ID] = (float2)(own.x + 0.1f * own.y, own.y);\n"
                "}\n",
        "swing");
    SET_ARG(kernel, 0, state);
    for (int step = 0; step < 1000; step++)
        launch(device.queue, kernel, PENDULUMS);
    RELEASE(kernel);
    read_and_release(state);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"all-written", all_written},
        {"half-written", half_written},
        {"added-to", added_to},
        {"copied-on", copied_on},
        {"two-halves", two_halves},
        {"padded", padded},
        {"padded-in-place", padded_in_place},
        {"padded-input", padded_input},
        {"late-fault", late_fault},
        {"not-zeroed", not_zeroed},
        {"cleared-short", cleared_short},
        {"small-lane", small_lane},
        {"small-field", small_field},
        {"interleaved", interleaved},
        {"small-block", small_block},
        {"sentinels", sentinels},
        {"packed-ids", packed_ids},
        {"large-ids", large_ids},
        {"indices", indices},
        {"cancelled", cancelled},
        {"flushed", flushed},
        {"overrun", overrun},
        {"appended", appended},
        {"torn", torn},
        {"tickets", tickets},
        {"float-sum", float_sum},
        {"histogram", histogram},
        {"pendulums", pendulums},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}
