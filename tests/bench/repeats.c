// `repeats SCENARIO COUNT` makes one call so many times, and prints the nanoseconds that each took.

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/fixture.h"
#include "common/scribbler.h"

static size_t count(void)
{
    return scenario_argument ? parse_number(scenario_argument) : 1;
}

static void report(double start)
{
    printf("%.1f ns each\n", (now_in_nanoseconds() - start) / count());
    fflush(stdout);
}

static cl_int status_of(cl_event event)
{
    return QUERY(cl_int, clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS);
}

static cl_event poll_gate(void)
{
    cl_event gate = new_gate();
    double start = now_in_nanoseconds();
    for (size_t left = count(); left > 0; left--)
        EXPECT(status_of(gate) == CL_SUBMITTED);
    report(start);
    return gate;
}

static void poll(void)
{
    open_gate(poll_gate());
}

static void poll_and_die(void)
{
    poll_gate();
    raise(SIGKILL);
}

// The last call differs from the others only in where its answer goes, which is nowhere.
static void poll_and_crash(void)
{
    cl_int *nowhere = (cl_int *)16;
    clGetEventInfo(poll_gate(), CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof *nowhere, nowhere, NULL);
}

// Two events in turn, with a flush. The program learns of the read's end only by polling.
static void poll_two(void)
{
    struct block found;
    cl_mem buffer = buffer_of(noise(1));
    cl_event gate = new_gate(), read = start_read(device.queue, buffer, &found, gate);
    double start = now_in_nanoseconds();
    for (size_t left = count(); left > 0; left--) {
        EXPECT(status_of(gate) > CL_COMPLETE && status_of(read) > CL_COMPLETE);
        CHECK(clFlush(device.queue));
    }
    report(start);
    open_gate(gate);
    poll_event(read);
    verify_block(&found, noise(1));
    RELEASE(read);
    RELEASE(buffer);
}

// The same bytes each time, but for one word of the last upload, which is then read back.
static void upload_again(size_t size, size_t noise_size, cl_bool blocks)
{
    cl_uint *words = allocate(size), found, *changed = &words[size / sizeof *words / 3];
    fill_noise(words, noise_size, 1);
    cl_mem buffer = CREATE(clCreateBuffer, device.context, CL_MEM_READ_WRITE, size, NULL);
    double start = 0;
    for (size_t i = 0; i <= count(); i++) {
        *changed += i == count();
        CHECK(clEnqueueWriteBuffer(device.queue, buffer, blocks, 0, size, words, NO_EVENTS));
        CHECK(clFinish(device.queue));
        // The first commits the memory, and is stored.
        if (i == 0)
            start = now_in_nanoseconds();
    }
    report(start);
    size_t at = (size_t)(changed - words) * sizeof found;
    CHECK(clEnqueueReadBuffer(device.queue, buffer, CL_TRUE, at, sizeof found, &found, NO_EVENTS));
    verify(&found, changed, sizeof found);
    RELEASE(buffer);
    free(words);
}

static void upload(void)
{
    upload_again(256 * MIB, 256 * MIB, CL_TRUE);
}

static void upload_and_finish(void)
{
    upload_again(256 * MIB, 256 * MIB, CL_FALSE);
}

// Most of it is zeros, and its last block has only a few bytes.
static void short_upload(void)
{
    upload_again(16 * MIB + 8, BYTES, CL_FALSE);
}

// Zeros again and again. All bytes change before the last upload, or one word during it.
static void upload_with_change(bool is_race)
{
    size_t size = 16 * MIB;
    cl_uint *words = allocate(size);
    cl_mem buffer = CREATE(clCreateBuffer, device.context, CL_MEM_READ_WRITE, size, NULL);
    for (size_t i = 0; i <= count(); i++) {
        if (i == count() && !is_race)
            memset(words, 1, size);
        CHECK(clEnqueueWriteBuffer(device.queue, buffer, CL_FALSE, 0, size, words, NO_EVENTS));
        words[size / sizeof *words / 3] += i == count() && is_race;
        CHECK(clFinish(device.queue));
    }
    RELEASE(buffer);
    free(words);
}

static void upload_anew(void)
{
    upload_with_change(false);
}

static void upload_and_race(void)
{
    upload_with_change(true);
}

// Another thread changes the source all the while.
static void upload_while_written(void)
{
    void *bytes = allocate(MIB);
    cl_mem buffer = CREATE(clCreateBuffer, device.context, CL_MEM_READ_WRITE, MIB, NULL);
    struct scribbler writer;
    start_scribbling(&writer, bytes, MIB);
    for (int round = 0; round < 50; round++) {
        CHECK(clEnqueueWriteBuffer(device.queue, buffer, CL_FALSE, 0, MIB, bytes, NO_EVENTS));
        CHECK(clFinish(device.queue));
    }
    stop_scribbling(&writer);
    RELEASE(buffer);
}

// A slow kernel crashes while the second upload waits for it.
static void upload_and_crash(void)
{
    const char *source =
        "kernel void wild_write(global uint *data, ulong address)\n"
        "{\n"
        "    uint word = data[0];\n"
        "    for (uint round = 0; round < 50000000; round++)\n"
        "        word = (word ^ word >> 15) * 69069 + 1;\n"
        "    *(volatile global uint *)address = word;\n"
        "}\n";
    size_t size = 16 * MIB;
    cl_ulong address = 16;
    void *zeros = allocate(size);
    cl_mem buffer = CREATE(clCreateBuffer, device.context, CL_MEM_READ_WRITE, size, NULL);
    cl_kernel kernel = build_kernel(device.context, source, "wild_write");
    SET_ARG(kernel, 0, buffer);
    SET_ARG(kernel, 1, address);
    for (;;) {
        CHECK(clEnqueueWriteBuffer(device.queue, buffer, CL_TRUE, 0, size, zeros, NO_EVENTS));
        launch(device.queue, kernel, 1);
    }
}

// Each step uploads 4 MiB of fresh data, works on it, and reads a little back.
static void stream(void)
{
    enum { SIZE = 4 * MIB, PAGE_WORDS = 1024 };
    cl_uint *words = allocate(SIZE);
    cl_mem buffer = CREATE(clCreateBuffer, device.context, CL_MEM_READ_WRITE, SIZE, NULL);
    double start = 0;
    for (cl_uint i = 0; i <= count(); i++) {
        for (cl_uint at = 0; at < SIZE / sizeof *words; at += PAGE_WORDS)
            words[at] = i, words[at + 1] = at;
        struct block found;
        CHECK(clEnqueueWriteBuffer(device.queue, buffer, CL_FALSE, 0, SIZE, words, NO_EVENTS));
        SET_ARG(stir_kernel(), 0, buffer);
        SET_ARG(stir_kernel(), 1, i);
        launch(device.queue, stir_kernel(), SIZE / sizeof *words);
        CHECK(clEnqueueReadBuffer(device.queue, buffer, CL_TRUE, 0, BYTES, &found, NO_EVENTS));
        if (i == 0)
            start = now_in_nanoseconds();
    }
    report(start);
    RELEASE(buffer);
    free(words);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"poll", poll},
        {"poll-and-die", poll_and_die},
        {"poll-and-crash", poll_and_crash},
        {"poll-two", poll_two},
        {"upload", upload},
        {"upload-and-finish", upload_and_finish},
        {"short-upload", short_upload},
        {"upload-anew", upload_anew},
        {"upload-and-race", upload_and_race},
        {"upload-and-crash", upload_and_crash},
        {"upload-while-written", upload_while_written},
        {"stream", stream},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}
