// How commands are ordered, and how a program learns that they are done. OpenCL 1.2.

#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include "common/fixture.h"
#include "common/pages.h"

static sem_t called_back;

static void await_callback(void)
{
    while (sem_wait(&called_back) != 0)
        continue;
}

// Learning of a read

static const char slow_source[] =
    "kernel void slow(global uint *data, uint rounds)\n"
    "{\n"
    "    uint word = data[0];\n"
    "    while (rounds--)\n"
    "        word = (word ^ word >> 15) * 69069 + 1;\n"
    "    data[0] = word;\n"
    "}\n";

// A non-blocking read behind a kernel that outlasts the next few calls.
struct slow_read {
    cl_mem buffer;
    cl_command_queue other_queue;
    cl_event done;
    struct block destination, expected;
};

static void consume(struct slow_read *read)
{
    verify_block(&read->destination, read->expected);
    scrub(&read->destination, BYTES);
}

// `learn` consumes the destination as soon as it knows that the read is done. Only that knowledge
// orders the next write behind the read, so a replay that does not wait reads the wrong data.
static void learn_of_read(void (*learn)(struct slow_read *))
{
    cl_uint rounds = 300000;
    struct slow_read read = {.buffer = buffer_of(noise(1)), .expected = noise(1)};
    read.other_queue = new_queue(0);
    for (cl_uint round = 0, *word = read.expected.words; round < rounds; round++)
        *word = (*word ^ *word >> 15) * 69069 + 1;

    cl_kernel slow = build_kernel(device.context, slow_source, "slow");
    SET_ARG(slow, 0, read.buffer);
    SET_ARG(slow, 1, rounds);
    CHECK(clEnqueueTask(device.queue, slow, NO_EVENTS));
    read.done = start_read(device.queue, read.buffer, &read.destination, NULL);
    learn(&read);

    struct block next = noise(2);
    await(start_write(read.other_queue, read.buffer, &next, NULL));
    verify_and_release(read.buffer, next);
    RELEASE(read.done);
    RELEASE(read.other_queue);
    RELEASE(slow);
}

static void by_wait(struct slow_read *read)
{
    CHECK(clWaitForEvents(1, &read->done));
    consume(read);
}

static void by_finish(struct slow_read *read)
{
    CHECK(clFinish(device.queue));
    consume(read);
}

static void by_blocking_command(struct slow_read *read)
{
    cl_mem unrelated = buffer_of(noise(3));
    verify_buffer(unrelated, noise(3));
    consume(read);
    RELEASE(unrelated);
}

static void by_dependent_event(struct slow_read *read)
{
    cl_event marker;
    CHECK(clFlush(device.queue));
    CHECK(clEnqueueMarkerWithWaitList(read->other_queue, 1, &read->done, &marker));
    CHECK(clWaitForEvents(1, &marker));
    consume(read);
    RELEASE(marker);
}

static void by_polling(struct slow_read *read)
{
    CHECK(clFlush(device.queue));
    poll_event(read->done);
    consume(read);
}

static void CL_CALLBACK consume_in_callback(cl_event event, cl_int status, void *data)
{
    struct slow_read *read = data;
    EXPECT(event == read->done && status == CL_COMPLETE);
    consume(read);
    sem_post(&called_back);
}

static void by_callback(struct slow_read *read)
{
    CHECK(clSetEventCallback(read->done, CL_COMPLETE, consume_in_callback, read));
    CHECK(clFlush(device.queue));
    await_callback();
}

#define LEARN(way)                                                                                 \
    static void learn_##way(void)                                                                  \
    {                                                                                              \
        learn_of_read(way);                                                                        \
    }
LEARN(by_wait)
LEARN(by_finish)
LEARN(by_blocking_command)
LEARN(by_dependent_event)
LEARN(by_polling)
LEARN(by_callback)

// Ordering

// Stirs two buffers side by side, three times over. Only `separate` keeps the rounds apart.
static void stir_out_of_order(void (*separate)(cl_command_queue, const cl_event[2]))
{
    cl_command_queue queue = new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    struct block expected[] = {noise(1), noise(2)};
    cl_mem buffers[] = {buffer_of(expected[0]), buffer_of(expected[1])};
    // Only the first round is gated, so the others would overtake it.
    cl_event gate = new_gate();
    for (cl_uint round = 0; round < 3; round++) {
        cl_event stirs[COUNT(buffers)];
        for (size_t i = 0; i < COUNT(buffers); i++) {
            stirs[i] = start_stir(queue, buffers[i], round, round == 0 ? gate : NULL);
            expected[i] = stirred(expected[i], round);
        }
        separate(queue, stirs);
        RELEASE_ALL(stirs);
    }
    open_gate(gate);
    CHECK(clFinish(queue));
    for (size_t i = 0; i < COUNT(buffers); i++)
        verify_and_release(buffers[i], expected[i]);
    RELEASE(queue);
}

static void barrier(cl_command_queue queue, const cl_event stirs[2])
{
    (void)stirs;
    CHECK(clEnqueueBarrierWithWaitList(queue, NO_EVENTS));
}

static void barrier_after_marker(cl_command_queue queue, const cl_event stirs[2])
{
    cl_event marker;
    CHECK(clEnqueueMarkerWithWaitList(queue, 2, stirs, &marker));
    CHECK(clEnqueueBarrierWithWaitList(queue, 1, &marker, NULL));
    RELEASE(marker);
}

static void barrier_1_1(cl_command_queue queue, const cl_event stirs[2])
{
    (void)stirs;
    CHECK(clEnqueueBarrier(queue));
}

static void barrier_after_marker_1_1(cl_command_queue queue, const cl_event stirs[2])
{
    (void)stirs;
    cl_event marker;
    CHECK(clEnqueueMarker(queue, &marker));
    CHECK(clEnqueueBarrierWithWaitList(queue, 1, &marker, NULL));
    RELEASE(marker);
}

static void wait_for_marker_1_1(cl_command_queue queue, const cl_event stirs[2])
{
    (void)stirs;
    cl_event marker;
    CHECK(clEnqueueMarker(queue, &marker));
    CHECK(clEnqueueWaitForEvents(queue, 1, &marker));
    RELEASE(marker);
}

static void out_of_order(void)
{
    stir_out_of_order(barrier);
    stir_out_of_order(barrier_after_marker);
}

static void out_of_order_1_1(void)
{
    stir_out_of_order(barrier_1_1);
    stir_out_of_order(barrier_after_marker_1_1);
}

static void enqueue_wait_1_1(void)
{
    require(!platform_version_has("PoCL"), "clEnqueueWaitForEvents, which PoCL lacks");
    stir_out_of_order(wait_for_marker_1_1);
}

// Gates open against the order of enqueueing, and any wait that a tool adds before then deadlocks.
static void user_events(void)
{
    cl_command_queue other_queue = new_queue(0);
    cl_mem early = buffer_of(noise(1)), late = buffer_of(noise(2));
    struct block early_result, late_result;
    cl_event early_gate = new_gate(), late_gate = new_gate();
    RELEASE(start_stir(other_queue, late, 3, late_gate));
    cl_event late_read = start_read(other_queue, late, &late_result, NULL);
    RELEASE(start_stir(device.queue, early, 4, early_gate));
    cl_event early_read = start_read(device.queue, early, &early_result, NULL);

    open_gate(early_gate);
    await(early_read);
    verify_block(&early_result, stirred(noise(1), 4));
    EXPECT(QUERY(cl_int, clGetEventInfo, late_read, CL_EVENT_COMMAND_EXECUTION_STATUS) >
           CL_RUNNING);
    open_gate(late_gate);
    await(late_read);
    verify_block(&late_result, stirred(noise(2), 3));
    RELEASE(early);
    RELEASE(late);
    RELEASE(other_queue);
}

// The last reference to a buffer goes while a gate holds the commands that use it.
static void released_behind_gate(void)
{
    struct block result;
    cl_mem buffer = buffer_of(noise(1));
    cl_event gate = new_gate();
    RELEASE(start_stir(device.queue, buffer, 2, gate));
    cl_event read = start_read(device.queue, buffer, &result, NULL);
    RELEASE(buffer);
    open_gate(gate);
    await(read);
    verify_block(&result, stirred(noise(1), 2));
}

// Releasing a queue is the only flush that its command gets, and the command outlives it.
static void released_queue(void)
{
    cl_command_queue queue = new_queue(0);
    cl_mem buffer = buffer_of(noise(1));
    cl_event first = start_stir(queue, buffer, 2, NULL);
    RELEASE(queue);
    await(start_stir(device.queue, buffer, 3, first));
    RELEASE(first);
    verify_and_release(buffer, stirred(stirred(noise(1), 2), 3));
}

// A recorder that times commands must not let that show on a queue without profiling.
static void profiling(void)
{
    cl_command_queue timed_queue = new_queue(CL_QUEUE_PROFILING_ENABLE);
    cl_mem buffer = buffer_of(noise(1));
    cl_event timed = start_stir(timed_queue, buffer, 2, NULL);
    CHECK(clFinish(timed_queue));
    EXPECT(QUERY(cl_ulong, clGetEventProfilingInfo, timed, CL_PROFILING_COMMAND_START) <=
           QUERY(cl_ulong, clGetEventProfilingInfo, timed, CL_PROFILING_COMMAND_END));

    cl_event untimed = start_stir(device.queue, buffer, 3, NULL);
    verify_and_release(buffer, stirred(stirred(noise(1), 2), 3));
    cl_ulong time;
    EXPECT(clGetEventProfilingInfo(untimed, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL) ==
           CL_PROFILING_INFO_NOT_AVAILABLE);
    EXPECT(QUERY(cl_bitfield, clGetCommandQueueInfo, device.queue, CL_QUEUE_PROPERTIES) == 0);
    RELEASE(timed);
    RELEASE(untimed);
    RELEASE(timed_queue);
}

// Callbacks

struct continuation {
    cl_command_queue queue;
    cl_mem buffer;
    cl_event gate;
};

static void CL_CALLBACK continue_work(cl_event event, cl_int status, void *data)
{
    (void)event;
    const struct continuation *next = data;
    CHECK(status);
    RELEASE(start_stir(next->queue, next->buffer, 3, NULL));
    CHECK(clFlush(next->queue));
    CHECK(clSetUserEventStatus(next->gate, CL_COMPLETE));
    sem_post(&called_back);
}

// The callback runs on a driver's thread, or inside clSetEventCallback if the event is complete.
static void continue_in_callback(bool complete)
{
    struct continuation next = {new_queue(0), buffer_of(noise(1)), new_gate()};
    cl_event start = new_gate(), first = start_stir(device.queue, next.buffer, 2, start);
    if (complete) {
        open_gate(start);
        CHECK(clWaitForEvents(1, &first));
    }
    CHECK(clSetEventCallback(first, CL_COMPLETE, continue_work, &next));
    if (!complete)
        open_gate(start);
    CHECK(clFlush(device.queue));

    await(next.gate);
    await_callback();
    CHECK(clFinish(next.queue));
    verify_and_release(next.buffer, stirred(stirred(noise(1), 2), 3));
    RELEASE(first);
    RELEASE(next.queue);
}

static void callback_calls(void)
{
    continue_in_callback(false);
}

static void callback_calls_inline(void)
{
    continue_in_callback(true);
}

static void CL_CALLBACK note_build(cl_program program, void *built)
{
    *(cl_program *)built = program;
    sem_post(&called_back);
}

// The link's callback may see the new program before clLinkProgram has returned it.
static void build_callbacks(void)
{
    const char *source = stir_source;
    cl_program seen, whole = CREATE(clCreateProgramWithSource, device.context, 1, &source, NULL);
    CHECK(clBuildProgram(whole, 0, NULL, NULL, note_build, &seen));
    await_callback();
    EXPECT(seen == whole);

    cl_program part = CREATE(clCreateProgramWithSource, device.context, 1, &source, NULL);
    CHECK(clCompileProgram(part, 0, NULL, NULL, 0, NULL, NULL, note_build, &seen));
    await_callback();
    EXPECT(seen == part);
    cl_program linked =
        CREATE(clLinkProgram, device.context, 0, NULL, NULL, 1, &part, note_build, &seen);
    await_callback();
    EXPECT(seen == linked);

    cl_program programs[] = {whole, linked};
    for (cl_uint i = 0; i < COUNT(programs); i++) {
        cl_kernel kernel = CREATE(clCreateKernel, programs[i], "stir");
        cl_mem buffer = buffer_of(noise(i));
        await(start_kernel(device.queue, kernel, buffer, 2, NULL));
        verify_and_release(buffer, stirred(noise(i), 2));
        RELEASE(kernel);
    }
    RELEASE_ALL(programs);
    RELEASE(part);
}

static void CL_CALLBACK reclaim(cl_mem buffer, void *host)
{
    (void)buffer;
    forbid(host, BYTES);
    sem_post(&called_back);
}

// A reference that the recorder keeps, to the buffer or to an event, makes this wait for ever.
static void destructor_callback(void)
{
    struct block *host = map_pages(BYTES);
    *host = noise(1);
    cl_mem buffer = CREATE(clCreateBuffer, device.context, CL_MEM_USE_HOST_PTR, BYTES, host);
    CHECK(clSetMemObjectDestructorCallback(buffer, reclaim, host));
    struct block result;
    stir(buffer, 2);
    CHECK(clEnqueueReadBuffer(device.queue, buffer, CL_FALSE, 0, BYTES, &result, NO_EVENTS));
    RELEASE(buffer);
    CHECK(clFinish(device.queue));
    await_callback();
    verify_block(&result, stirred(noise(1), 2));

    buffer = buffer_of(noise(3));
    stir(buffer, 4);
    verify_and_release(buffer, stirred(noise(3), 4));
}

// Threads

// Does some work of its own first, which a replay that blocks never gets to.
static void *unblock(void *gate)
{
    usleep(100 * 1000);
    struct block result;
    cl_command_queue queue = new_queue(0);
    cl_mem buffer = buffer_of(noise(2));
    await(start_read(queue, buffer, &result, NULL));
    verify_block(&result, noise(2));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clFinish(queue));
    RELEASE(buffer);
    RELEASE(queue);
    return NULL;
}

// A replay that makes one call after another never returns from `block`.
static void get_unblocked(void (*block)(cl_mem, struct block *result, cl_event gate))
{
    struct block result;
    cl_mem buffer = buffer_of(noise(1));
    cl_event gate = new_gate();
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, unblock, gate) == 0);
    block(buffer, &result, gate);
    verify_block(&result, noise(1));
    scrub(&result, BYTES);
    EXPECT(pthread_join(thread, NULL) == 0);
    RELEASE(gate);
    RELEASE(buffer);
}

static void in_read(cl_mem buffer, struct block *result, cl_event gate)
{
    CHECK(clEnqueueReadBuffer(device.queue, buffer, CL_TRUE, 0, BYTES, result, 1, &gate, NULL));
}

static void in_finish(cl_mem buffer, struct block *result, cl_event gate)
{
    RELEASE(start_read(device.queue, buffer, result, gate));
    CHECK(clFinish(device.queue));
}

static void in_wait(cl_mem buffer, struct block *result, cl_event gate)
{
    await(start_read(device.queue, buffer, result, gate));
}

static void in_map(cl_mem buffer, struct block *result, cl_event gate)
{
    struct block *mapped = CREATE(clEnqueueMapBuffer, device.queue, buffer, CL_TRUE, CL_MAP_READ, 0,
                                  BYTES, 1, &gate, NULL);
    *result = *mapped;
    CHECK(clEnqueueUnmapMemObject(device.queue, buffer, mapped, NO_EVENTS));
}

#define UNBLOCKED(where)                                                                           \
    static void unblocked_##where(void)                                                            \
    {                                                                                              \
        get_unblocked(where);                                                                      \
    }
UNBLOCKED(in_read)
UNBLOCKED(in_finish)
UNBLOCKED(in_wait)
UNBLOCKED(in_map)

enum { THREADS = 4 };

struct worker {
    pthread_t thread;
    cl_program program;
    cl_command_queue shared_queue; // NULL where the worker makes its own
    cl_uint seed, rounds;
};

static void *work(void *data)
{
    const struct worker *worker = data;
    cl_command_queue queue = worker->shared_queue ? worker->shared_queue : new_queue(0);
    cl_kernel kernel = CREATE(clCreateKernel, worker->program, "stir");
    for (cl_uint round = 0; round < worker->rounds; round++) {
        struct block result;
        cl_mem buffer = buffer_of(noise(worker->seed));
        RELEASE(start_kernel(queue, kernel, buffer, round, NULL));
        await(start_read(queue, buffer, &result, NULL));
        verify_block(&result, stirred(noise(worker->seed), round));
        RELEASE(buffer);
    }
    RELEASE(kernel);
    if (!worker->shared_queue)
        RELEASE(queue);
    return NULL;
}

static void run_workers(cl_uint waves, cl_uint rounds, cl_command_queue shared_queue)
{
    cl_program program = build_program(device.context, stir_source, NULL);
    for (cl_uint wave = 0; wave < waves; wave++) {
        struct worker workers[THREADS];
        for (cl_uint i = 0; i < THREADS; i++) {
            workers[i] = (struct worker){.program = program,
                                         .shared_queue = shared_queue,
                                         .seed = wave * THREADS + i,
                                         .rounds = rounds};
            EXPECT(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
        }
        for (cl_uint i = 0; i < THREADS; i++)
            EXPECT(pthread_join(workers[i].thread, NULL) == 0);
    }
    RELEASE(program);
}

static void threads(void)
{
    run_workers(1, 25, NULL);
}

static void threads_one_queue(void)
{
    run_workers(1, 25, device.queue);
}

// Whatever a recorder keeps for each thread, it needs 200 times here.
static void short_lived_threads(void)
{
    run_workers(50, 1, NULL);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"learn-by-wait", learn_by_wait},
        {"learn-by-finish", learn_by_finish},
        {"learn-by-blocking-command", learn_by_blocking_command},
        {"learn-by-dependent-event", learn_by_dependent_event},
        {"learn-by-polling", learn_by_polling},
        {"learn-by-callback", learn_by_callback},
        {"out-of-order", out_of_order},
        {"out-of-order-1.1", out_of_order_1_1},
        {"enqueue-wait-1.1", enqueue_wait_1_1},
        {"user-events", user_events},
        {"released-behind-gate", released_behind_gate},
        {"released-queue", released_queue},
        {"profiling", profiling},
        {"callback-calls", callback_calls},
        {"callback-calls-inline", callback_calls_inline},
        {"build-callbacks", build_callbacks},
        {"destructor-callback", destructor_callback},
        {"unblocked-in-read", unblocked_in_read},
        {"unblocked-in-finish", unblocked_in_finish},
        {"unblocked-in-wait", unblocked_in_wait},
        {"unblocked-in-map", unblocked_in_map},
        {"threads", threads},
        {"threads-one-queue", threads_one_queue},
        {"short-lived-threads", short_lived_threads},
    };
    EXPECT(sem_init(&called_back, 0, 0) == 0);
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}
