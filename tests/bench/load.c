// `load SCENARIO COUNT` does one thing so many times, and prints the nanoseconds that each took.

#include <stdio.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/fixture.h"

enum { UPLOAD_BYTES = 4 << 20, PAGE_WORDS = 512, LAUNCHES_IN_ROUND = 1000, QUEUES = 64 };

static size_t count(void)
{
    return scenario_argument ? parse_number(scenario_argument) : 1;
}

static void time_each(void (*step)(size_t))
{
    // The first may compile a kernel, or commit memory.
    step(0);
    CHECK(clFinish(device.queue));
    double start = now_in_nanoseconds();
    for (size_t i = 1, steps = count(); i <= steps; i++)
        step(i);
    CHECK(clFinish(device.queue));
    printf("%.1f ns each\n", (now_in_nanoseconds() - start) / count());
}

static cl_mem buffer;
static uint64_t words[UPLOAD_BYTES / sizeof(uint64_t)];
static FILE *file;

// What most programs do: two arguments and a launch, and now and then a wait.
static void launch_with_arguments(size_t i)
{
    stir(buffer, i);
    if (i % LAUNCHES_IN_ROUND == 0)
        CHECK(clFinish(device.queue));
}

static void launch_again(size_t i)
{
    launch(device.queue, stir_kernel(), WORDS);
    if (i % LAUNCHES_IN_ROUND == 0)
        CHECK(clFinish(device.queue));
}

static void calls(void)
{
    buffer = buffer_of((struct block){0});
    time_each(launch_with_arguments);
}

static void launches(void)
{
    buffer = buffer_of((struct block){0});
    stir(buffer, 0);
    time_each(launch_again);
}

// A read past the end is the only call that fails.
static void failed_last(void)
{
    calls();
    EXPECT(clEnqueueReadBuffer(device.queue, buffer, CL_TRUE, BYTES, 4, words, NO_EVENTS) ==
           CL_INVALID_VALUE);
}

// Changes every page, so that no part of it has been seen before.
static void renew(size_t i)
{
    for (size_t at = 0; at < COUNT(words); at += PAGE_WORDS)
        words[at] = i * COUNT(words) + at;
}

static void upload(size_t i)
{
    if (i == 0) {
        buffer = CREATE(clCreateBuffer, device.context, CL_MEM_READ_WRITE, sizeof words, NULL);
        renew(i);
    }
    CHECK(clEnqueueWriteBuffer(device.queue, buffer, CL_TRUE, 0, sizeof words, words, NO_EVENTS));
}

static void upload_new(size_t i)
{
    renew(i);
    upload(i);
}

static void write_to_file(size_t i)
{
    renew(i);
    EXPECT(write(fileno(file), words, sizeof words) == sizeof words);
}

static void new_data(void)
{
    time_each(upload_new);
}

static void same_data(void)
{
    time_each(upload);
}

// The yardstick for new-data, in the working folder.
static void file_data(void)
{
    EXPECT((file = fopen("yardstick", "w")) && unlink("yardstick") == 0);
    time_each(write_to_file);
}

// Each differs from all others, and the sizes vary. Every thousandth is read back.
static void upload_little(size_t i)
{
    static struct block contents;
    size_t size = 64 + i % 3 * 4;
    fill_noise(&contents, size, i + 1);
    CHECK(clEnqueueWriteBuffer(device.queue, buffer, CL_TRUE, 0, size, &contents, NO_EVENTS));
    if (i % 1000 == 0)
        CHECK(clEnqueueReadBuffer(device.queue, buffer, CL_TRUE, 0, BYTES, words, NO_EVENTS));
}

static void small_uploads(void)
{
    buffer = buffer_of((struct block){0});
    time_each(upload_little);
}

// What a framework does that writes a kernel for each operation.
static void build_and_run(size_t i)
{
    char source[100];
    snprintf(source, sizeof source,
             "kernel void add(global int *data) { data[get_global_id(0)] += %zu; }", i);
    cl_kernel kernel = build_kernel(device.context, source, "add");
    SET_ARG(kernel, 0, buffer);
    launch(device.queue, kernel, 4);
    CHECK(clEnqueueReadBuffer(device.queue, buffer, CL_TRUE, 0, 16, words, NO_EVENTS));
    RELEASE(kernel);
}

static void programs(void)
{
    buffer = buffer_of((struct block){0});
    time_each(build_and_run);
}

static void keep_buffer(size_t i)
{
    cl_mem kept = CREATE(clCreateBuffer, device.context, CL_MEM_READ_WRITE, sizeof i, NULL);
    CHECK(clEnqueueWriteBuffer(device.queue, kept, CL_TRUE, 0, sizeof i, &i, NO_EVENTS));
}

static void keep_event(size_t i)
{
    start_stir(device.queue, buffer, i, NULL);
    if (i % LAUNCHES_IN_ROUND == 0)
        CHECK(clFinish(device.queue));
}

static void live_buffers(void)
{
    time_each(keep_buffer);
}

static void live_events(void)
{
    buffer = buffer_of((struct block){0});
    time_each(keep_event);
}

// Each launch waits for the one before, which is on another queue.
static void next_queue(size_t i)
{
    static cl_command_queue queues[QUEUES];
    static cl_event before;
    if (!queues[i % QUEUES])
        queues[i % QUEUES] = new_queue(0);
    cl_event done = start_stir(queues[i % QUEUES], buffer, i, before);
    if (before)
        RELEASE(before);
    before = done;
    if (i % LAUNCHES_IN_ROUND == 0 || i == count())
        CHECK(clWaitForEvents(1, &done));
}

static void queues(void)
{
    buffer = buffer_of((struct block){0});
    time_each(next_queue);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"calls", calls},
        {"launches", launches},
        {"failed-last", failed_last},
        {"programs", programs},
        {"small-uploads", small_uploads},
        {"new-data", new_data},
        {"same-data", same_data},
        {"file-data", file_data},
        {"live-buffers", live_buffers},
        {"live-events", live_events},
        {"queues", queues},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}
