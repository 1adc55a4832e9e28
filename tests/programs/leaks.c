// Objects and memory that pile up, or only seem to. With `fixed`, a leak releases as it goes.

#include "common/fixture.h"

enum { MANY = 2000, EVENTS = 10000, ROUNDS = 12 };

static cl_mem new_buffer(size_t size)
{
    cl_mem buffer = CREATE(clCreateBuffer, device.context, CL_MEM_READ_WRITE, size, NULL);
    CHECK(clEnqueueFillBuffer(device.queue, buffer, &(cl_uint){1}, 4, 0, BYTES, NO_EVENTS));
    return buffer;
}

static cl_mem worked_on(cl_mem buffer)
{
    stir(buffer, 1);
    CHECK(clFinish(device.queue));
    return buffer;
}

static cl_event finished_marker(void)
{
    cl_event event;
    CHECK(clEnqueueMarkerWithWaitList(device.queue, 0, NULL, &event));
    CHECK(clWaitForEvents(1, &event));
    return event;
}

// Leaks

static void events_until_exit(void)
{
    static cl_event events[EVENTS];
    for (size_t i = 0; i < EVENTS; i++) {
        events[i] = finished_marker();
        if (is_fixed())
            RELEASE(events[i]);
    }
    if (!is_fixed())
        RELEASE_ALL(events);
}

// Each round releases everything but its events, and so no context ever dies.
static void events_of_each_context(void)
{
    for (int round = 0; round < 3; round++) {
        close_fixture();
        open_fixture();
        cl_mem buffer = buffer_of(noise(1));
        cl_event done = start_stir(device.queue, buffer, 2, NULL);
        verify_and_release(buffer, stirred(noise(1), 2));
        if (is_fixed())
            RELEASE(done);
    }
}

// One of each round's two buffers, beside a far larger one that is meant to last.
static void buffer_of_each_round(void)
{
    cl_mem lasting = new_buffer(128 * MIB);
    for (int round = 0; round < ROUNDS; round++) {
        cl_mem input = new_buffer(BYTES), output = new_buffer(MIB);
        worked_on(lasting);
        worked_on(output);
        RELEASE(input);
        if (is_fixed())
            RELEASE(output);
    }
    RELEASE(lasting);
}

static void kernel_of_each_call(void)
{
    cl_program program = build_program(device.context, stir_source, NULL);
    for (size_t i = 0; i < MANY; i++) {
        cl_kernel kernel = CREATE(clCreateKernel, program, "stir");
        if (is_fixed())
            RELEASE(kernel);
    }
    RELEASE(program);
}

static void buffer_at_exit(void)
{
    cl_mem buffer = worked_on(new_buffer(BYTES));
    if (is_fixed())
        RELEASE(buffer);
}

// Lookalikes

static void pool(void)
{
    static cl_mem buffers[MANY];
    for (size_t i = 0; i < MANY; i++)
        buffers[i] = new_buffer(4 * BYTES);
    for (size_t i = 0; i < MANY; i += 20)
        worked_on(buffers[i]);
    RELEASE_ALL(buffers);
}

// Each round is larger than the last, so the peak comes at the very end.
static void batches(void)
{
    static cl_event events[MANY];
    for (size_t size = MANY / 4; size <= MANY; size *= 2) {
        for (size_t i = 0; i < size; i++)
            events[i] = finished_marker();
        for (size_t i = 0; i < size; i++)
            RELEASE(events[i]);
    }
}

static void growing_buffer(void)
{
    cl_mem buffer = new_buffer(MIB);
    for (size_t round = 2; round <= ROUNDS; round++) {
        cl_mem larger = new_buffer(round * MIB);
        RELEASE(buffer);
        buffer = worked_on(larger);
    }
    RELEASE(buffer);
}

// It keeps each round's result for a last pass, and never cleans up.
static void results_kept(void)
{
    CHECK(clRetainContext(device.context));
    cl_mem results[ROUNDS];
    for (int round = 0; round < ROUNDS; round++)
        results[round] = worked_on(new_buffer(MIB));
    for (int round = 0; round < ROUNDS; round++)
        worked_on(results[round]);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"events-until-exit", events_until_exit},
        {"events-of-each-context", events_of_each_context},
        {"buffer-of-each-round", buffer_of_each_round},
        {"kernel-of-each-call", kernel_of_each_call},
        {"buffer-at-exit", buffer_at_exit},
        {"pool", pool},
        {"batches", batches},
        {"growing-buffer", growing_buffer},
        {"results-kept", results_kept},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}
