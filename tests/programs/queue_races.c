// Commands that touch the same bytes. The scenarios named race-* leave them unordered, and do not
// look at the result. The others are their correct twins and lookalikes.
#include <pthread.h>
#include <semaphore.h>

#include "common/fixture.h"

#define OUT_OF_ORDER CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE

static const char source[] =
    "kernel void produce(global uint *data) { data[get_global_id(0)] = get_global_id(0); }\n"
    "kernel void consume(global const uint *data, global uint *out)\n"
    "{ out[get_global_id(0)] = data[get_global_id(0)]; }\n"
    "kernel void careless(global uint *data, global uint *out)\n"
    "{ out[get_global_id(0)] = data[get_global_id(0)]; }\n"
    "kernel void set(global uint *data, uint value) { data[get_global_id(0)] = value; }\n"
    "kernel void clear_from(global uint *data, uint first)\n"
    "{ data[first + get_global_id(0)] = 0; }\n";

static cl_command_queue first, second;
static cl_program program;
static cl_mem data, out;

static cl_event start(cl_command_queue queue, const char *name, cl_mem to, cl_event after)
{
    cl_kernel kernel = CREATE(clCreateKernel, program, name);
    cl_event done;
    SET_ARG(kernel, 0, data);
    if (to)
        SET_ARG(kernel, 1, to);
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){WORDS}, NULL, AFTER(after),
                                 &done));
    RELEASE(kernel);
    return done;
}

static cl_event produce(void)
{
    return start(first, "produce", NULL, NULL);
}

static void consume(cl_event after)
{
    RELEASE(start(second, "consume", out, after));
}

static void finish(void)
{
    CHECK(clFinish(first));
    CHECK(clFinish(second));
}

static void verify_consumed(void)
{
    struct block expected;
    for (cl_uint i = 0; i < WORDS; i++)
        expected.words[i] = i;
    finish();
    verify_buffer(out, expected);
}

static void share_one_queue(cl_command_queue_properties properties)
{
    RELEASE(first);
    RELEASE(second);
    first = second = new_queue(properties);
    CHECK(clRetainCommandQueue(first));
}

static void clear(cl_command_queue queue, cl_mem buffer, size_t offset, size_t size)
{
    CHECK(clEnqueueFillBuffer(queue, buffer, &(cl_uint){0}, 4, offset, size, NO_EVENTS));
}

static void verify_cleared(void)
{
    finish();
    verify_buffer(data, (struct block){0});
}

// One queue launches a buffer's writer and another its reader. A flush is no wait.
static void race_two_queues(void)
{
    RELEASE(produce());
    CHECK(clFlush(first));
    consume(NULL);
}

static void event(void)
{
    cl_event produced = produce();
    consume(produced);
    RELEASE(produced);
    verify_consumed();
}

static void race_repeated(void)
{
    for (int round = 0; round < 10; round++) {
        race_two_queues();
        finish();
    }
}

static void race_out_of_order(void)
{
    share_one_queue(OUT_OF_ORDER);
    race_two_queues();
}

// A marker waits for what is before it, but holds nothing back.
static void race_marker(void)
{
    share_one_queue(OUT_OF_ORDER);
    RELEASE(produce());
    CHECK(clEnqueueMarkerWithWaitList(first, NO_EVENTS));
    consume(NULL);
}

static void barrier(void)
{
    share_one_queue(OUT_OF_ORDER);
    RELEASE(produce());
    CHECK(clEnqueueBarrierWithWaitList(first, NO_EVENTS));
    consume(NULL);
    verify_consumed();
}

static void through_markers(void)
{
    cl_command_queue third = new_queue(OUT_OF_ORDER);
    cl_event marks[2];
    RELEASE(produce());
    CHECK(clEnqueueMarkerWithWaitList(first, 0, NULL, &marks[0]));
    CHECK(clEnqueueMarkerWithWaitList(third, 1, &marks[0], &marks[1]));
    CHECK(clEnqueueBarrierWithWaitList(second, 1, &marks[1], NULL));
    consume(NULL);
    verify_consumed();
    RELEASE_ALL(marks);
    RELEASE(third);
}

// The event is that of an earlier command.
static void race_stale_event(void)
{
    cl_event stale = produce();
    RELEASE(produce());
    consume(stale);
    RELEASE(stale);
}

static void post(cl_event event, cl_int status, void *semaphore)
{
    (void)event, (void)status;
    sem_post(semaphore);
}

// Each round learns of the writer's end in another way.
static void host_waits(void)
{
    static sem_t called_back;
    sem_init(&called_back, 0, 0);
    for (int way = 0; way < 5; way++) {
        cl_event produced = produce();
        cl_uint word;
        CHECK(clFlush(first));
        if (way == 0)
            CHECK(clFinish(first));
        if (way == 1)
            CHECK(clWaitForEvents(1, &produced));
        if (way == 2)
            CHECK(clEnqueueReadBuffer(first, data, CL_TRUE, 0, sizeof word, &word, NO_EVENTS));
        if (way == 3)
            poll_event(produced);
        if (way == 4) {
            CHECK(clSetEventCallback(produced, CL_COMPLETE, post, &called_back));
            sem_wait(&called_back);
        }
        consume(NULL);
        verify_consumed();
        RELEASE(produced);
    }
}

// The reader is enqueued first, and let go after a wait for the writer.
static void gate_after_wait(void)
{
    cl_event gate = new_gate();
    consume(gate);
    await(produce());
    open_gate(gate);
    verify_consumed();
}

static void race_gate_before_wait(void)
{
    cl_event gate = new_gate();
    consume(gate);
    cl_event produced = produce();
    open_gate(gate);
    await(produced);
}

static void *produce_in_thread(void *waits)
{
    RELEASE(produce());
    if (waits)
        CHECK(clFinish(first));
    return NULL;
}

static void consume_after_thread(bool waits)
{
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, produce_in_thread, waits ? &waits : NULL) == 0);
    pthread_join(thread, NULL);
    consume(NULL);
}

static void race_threads(void)
{
    consume_after_thread(false);
}

static void threads(void)
{
    consume_after_thread(true);
    verify_consumed();
}

static void *clear_often(void *unused)
{
    for (int round = 0; round < 200; round++)
        clear(first, data, 0, BYTES);
    return unused;
}

// Calls that overlap have no known order, but one in-order queue keeps their commands apart.
static void threads_on_one_queue(void)
{
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, clear_often, NULL) == 0);
    clear_often(NULL);
    pthread_join(thread, NULL);
    verify_cleared();
}

// One reader is `const`, and two only happen not to write.
static void readers(void)
{
    cl_mem others[] = {empty_buffer(), empty_buffer()};
    await(produce());
    RELEASE(start(first, "careless", others[0], NULL));
    RELEASE(start(second, "careless", others[1], NULL));
    consume(NULL);
    verify_consumed();
    RELEASE_ALL(others);
}

static void race_ranges(void)
{
    clear(first, data, 0, HALF + 4);
    clear(second, data, HALF, HALF);
}

static void ranges(void)
{
    clear(first, data, 0, HALF);
    clear(second, data, HALF, HALF);
    verify_cleared();
}

static void write_columns(size_t second_start)
{
    static const struct block zeros;
    const size_t pitch = 64, region[] = {pitch / 2, BYTES / pitch, 1}, corner[3] = {0};
    CHECK(clEnqueueWriteBufferRect(first, data, CL_FALSE, corner, corner, region, pitch, 0, 0, 0,
                                   &zeros, NO_EVENTS));
    CHECK(clEnqueueWriteBufferRect(second, data, CL_FALSE, (size_t[3]){second_start}, corner,
                                   region, pitch, 0, 0, 0, &zeros, NO_EVENTS));
}

static void race_rectangles(void)
{
    write_columns(31);
}

static void rectangles(void)
{
    write_columns(32);
    verify_cleared();
}

// Clears half of the buffer's size, from where the global offset or the argument says.
static void clear_half(cl_command_queue queue, cl_mem buffer, size_t offset, cl_uint from)
{
    cl_kernel kernel = CREATE(clCreateKernel, program, "clear_from");
    SET_ARG(kernel, 0, buffer);
    SET_ARG(kernel, 1, from);
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, &offset, &(size_t){WORDS / 2}, NULL, NO_EVENTS));
    RELEASE(kernel);
}

static void clear_sub_buffers(size_t second_start)
{
    cl_mem parts[] = {sub_buffer(data, 0, HALF), sub_buffer(data, second_start, HALF)};
    clear_half(first, parts[0], 0, 0);
    clear_half(second, parts[1], 0, 0);
    finish();
    RELEASE_ALL(parts);
}

static void race_sub_buffers(void)
{
    clear_sub_buffers(QUARTER);
}

static void sub_buffers(void)
{
    clear_sub_buffers(HALF);
    verify_cleared();
}

static void race_offsets(void)
{
    clear_half(first, data, 0, 0);
    clear_half(second, data, WORDS / 4, 0);
}

// Both launches are given all of the buffer, and keep to their halves.
static void offsets(void)
{
    clear_half(first, data, 0, 0);
    clear_half(second, data, WORDS / 2, 0);
    verify_cleared();
}

// The launches cover little of the buffer and differ in a number, which is no offset.
static void race_values(void)
{
    cl_kernel kernel = CREATE(clCreateKernel, program, "set");
    SET_ARG(kernel, 0, data);
    for (cl_uint value = 1; value <= 2; value++) {
        SET_ARG(kernel, 1, value);
        launch(value == 1 ? first : second, kernel, 16);
    }
    RELEASE(kernel);
}

// Each queue uploads, computes and downloads its own half, which an argument names.
static void pipeline(void)
{
    struct block input = noise(2), result;
    for (size_t at = 0; at < BYTES; at += HALF) {
        cl_command_queue queue = at ? second : first;
        CHECK(clEnqueueWriteBuffer(queue, data, CL_FALSE, at, HALF, input.bytes + at, NO_EVENTS));
        clear_half(queue, data, 0, at / 4);
        CHECK(clEnqueueReadBuffer(queue, data, CL_FALSE, at, HALF, result.bytes + at, NO_EVENTS));
    }
    finish();
    verify_block(&result, (struct block){0});
}

// That the read blocks does not make it wait for another queue.
static void race_read_back(void)
{
    cl_uint word;
    RELEASE(produce());
    CHECK(clEnqueueReadBuffer(second, data, CL_TRUE, HALF, sizeof word, &word, NO_EVENTS));
}

static void write_through_map(void)
{
    cl_uint *words =
        CREATE(clEnqueueMapBuffer, first, data, CL_TRUE, CL_MAP_WRITE, 0, BYTES, NO_EVENTS);
    for (cl_uint i = 0; i < WORDS; i++)
        words[i] = i;
    CHECK(clEnqueueUnmapMemObject(first, data, words, NO_EVENTS));
}

static void race_unmap(void)
{
    write_through_map();
    consume(NULL);
}

static void unmap(void)
{
    write_through_map();
    CHECK(clFinish(first));
    consume(NULL);
    verify_consumed();
}

static void race_host_memory(void)
{
    struct block staging = {0};
    RELEASE(start_read(first, data, &staging, NULL));
    RELEASE(start_write(second, out, &staging, NULL));
    finish();
}

static void copy_within_svm(size_t filled)
{
    require(svm_capabilities(), "SVM");
    char *shared = clSVMAlloc(device.context, CL_MEM_READ_WRITE, BYTES, 0);
    CHECK(clEnqueueSVMMemFill(first, shared, &(cl_uint){1}, 4, BYTES, NO_EVENTS));
    finish();
    CHECK(clEnqueueSVMMemFill(first, shared + filled, &(cl_uint){2}, 4, QUARTER, NO_EVENTS));
    CHECK(clEnqueueSVMMemcpy(second, CL_FALSE, shared + HALF, shared, QUARTER, NO_EVENTS));
    finish();
    clSVMFree(device.context, shared);
}

static void race_svm(void)
{
    copy_within_svm(0);
}

static void svm(void)
{
    copy_within_svm(QUARTER);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"race-two-queues", race_two_queues},
        {"event", event},
        {"race-repeated", race_repeated},
        {"race-out-of-order", race_out_of_order},
        {"race-marker", race_marker},
        {"barrier", barrier},
        {"through-markers", through_markers},
        {"race-stale-event", race_stale_event},
        {"host-waits", host_waits},
        {"gate-after-wait", gate_after_wait},
        {"race-gate-before-wait", race_gate_before_wait},
        {"race-threads", race_threads},
        {"threads", threads},
        {"threads-on-one-queue", threads_on_one_queue},
        {"readers", readers},
        {"race-ranges", race_ranges},
        {"ranges", ranges},
        {"race-rectangles", race_rectangles},
        {"rectangles", rectangles},
        {"race-sub-buffers", race_sub_buffers},
        {"sub-buffers", sub_buffers},
        {"race-offsets", race_offsets},
        {"offsets", offsets},
        {"race-values", race_values},
        {"pipeline", pipeline},
        {"race-read-back", race_read_back},
        {"race-unmap", race_unmap},
        {"unmap", unmap},
        {"race-host-memory", race_host_memory},
        {"race-svm", race_svm},
        {"svm", svm},
    };
    const struct scenario *scenario = choose_scenario(argc, argv, scenarios, COUNT(scenarios));
    open_fixture();
    first = new_queue(0), second = new_queue(0);
    // Given options, PoCL keeps no argument info.
    program = build_program(device.context, source, scenario_argument);
    data = buffer_of(noise(1)), out = empty_buffer();

    scenario->run();

    finish();
    RELEASE(data);
    RELEASE(out);
    RELEASE(program);
    RELEASE(first);
    RELEASE(second);
    close_fixture();
    print_digest(scenario->name);
}
