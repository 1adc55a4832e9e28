// Programs on two devices that put data or work on the wrong one, and their innocent lookalikes.

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/fixture.h"

enum { DEVICES = 2, DATA_BYTES = 4 * MIB, ROUNDS = 8 };

static const char source[] =
    "kernel void bump(global uint *data) { data[0]++; }\n"
    "kernel void peek(global const uint *data) {}\n";

static cl_device_id devices[DEVICES];
static cl_context contexts[DEVICES];
static cl_command_queue queues[DEVICES];
static char host_data[DATA_BYTES];

static void list_devices(void)
{
    cl_platform_id platforms[DEVICES];
    cl_uint platform_count, count = 0, more;
    CHECK(clGetPlatformIDs(DEVICES, platforms, &platform_count));
    for (cl_uint i = 0; i < platform_count && i < DEVICES && count < DEVICES; i++)
        if (!clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, DEVICES - count, &devices[count],
                            &more))
            count += more;
    require(count >= DEVICES, "two devices, as with POCL_DEVICES=\"pthread pthread\"");
}

static void open_devices(bool share_context)
{
    list_devices();
    for (int i = 0; i < DEVICES; i++) {
        if (!share_context)
            contexts[i] = CREATE(clCreateContext, NULL, 1, &devices[i], NULL, NULL);
        else
            contexts[i] =
                i ? contexts[0] : CREATE(clCreateContext, NULL, DEVICES, devices, NULL, NULL);
        queues[i] = CREATE(clCreateCommandQueue, contexts[i], devices[i], 0);
    }
}

static void upload(int through, cl_mem buffer, size_t size)
{
    CHECK(clEnqueueWriteBuffer(queues[through], buffer, CL_TRUE, 0, size, host_data, NO_EVENTS));
}

static cl_mem uploaded(int through, size_t size)
{
    cl_mem buffer = CREATE(clCreateBuffer, contexts[through], CL_MEM_READ_WRITE, size, NULL);
    upload(through, buffer, size);
    return buffer;
}

static void run(const char *name, int on, cl_mem buffer)
{
    cl_kernel kernel = build_kernel(contexts[on], source, name);
    SET_ARG(kernel, 0, buffer);
    launch(queues[on], kernel, 1);
    CHECK(clFinish(queues[on]));
    RELEASE(kernel);
}

// Data on a device that never computes on it

static void many_small_strays(void)
{
    open_devices(true);
    for (int i = 0; i < 4; i++)
        run("bump", 1, uploaded(0, MIB / 4));
}

static void one_small_stray(void)
{
    open_devices(true);
    run("bump", 1, uploaded(0, MIB - 4));
}

static void stray_on_busy_device(void)
{
    open_devices(true);
    run("bump", 0, uploaded(0, DATA_BYTES));
    run("bump", 1, uploaded(0, DATA_BYTES));
}

static void copy_in_idle_context(void)
{
    open_devices(false);
    uploaded(0, DATA_BYTES);
    run("bump", 1, uploaded(1, DATA_BYTES));
}

static void initial_copy_in_idle_context(void)
{
    open_devices(false);
    uploaded(0, DATA_BYTES);
    cl_mem copy = CREATE(clCreateBuffer, contexts[1], CL_MEM_COPY_HOST_PTR, DATA_BYTES, host_data);
    run("bump", 1, copy);
}

static void own_contexts(void)
{
    open_devices(false);
    for (int i = 0; i < DEVICES; i++)
        run("bump", i, uploaded(i, DATA_BYTES));
}

static void second_device_only(void)
{
    open_devices(true);
    run("bump", 1, uploaded(1, DATA_BYTES));
}

// With `fixed`, the context has only the device that gets a queue.
static void wide_context(void)
{
    list_devices();
    int first = is_fixed();
    contexts[1] = CREATE(clCreateContext, NULL, DEVICES - first, &devices[first], NULL, NULL);
    queues[1] = CREATE(clCreateCommandQueue, contexts[1], devices[1], 0);
    run("bump", 1, uploaded(1, DATA_BYTES));
}

static void no_kernel(void)
{
    open_devices(false);
    uploaded(0, DATA_BYTES);
}

static void hand_over(void)
{
    open_devices(true);
    cl_mem buffer = uploaded(0, DATA_BYTES);
    run("bump", 0, buffer);
    run("bump", 1, buffer);
    run("bump", 0, buffer);
}

static void hand_over_by_copy(void)
{
    open_devices(true);
    cl_mem from = uploaded(0, DATA_BYTES), to = uploaded(1, DATA_BYTES);
    run("bump", 0, from);
    CHECK(clEnqueueCopyBuffer(queues[0], from, to, 0, 0, DATA_BYTES, NO_EVENTS));
    CHECK(clFinish(queues[0]));
    run("bump", 1, to);
}

// Devices that take turns

static void alternate(const char *kernel, cl_mem first, cl_mem second)
{
    for (int round = 0; round < ROUNDS; round++)
        run(kernel, round % DEVICES, round % DEVICES ? second : first);
}

static void bounce(void)
{
    open_devices(true);
    cl_mem buffer = uploaded(0, DATA_BYTES);
    alternate("bump", buffer, buffer);
}

static void shared_input(void)
{
    open_devices(true);
    cl_mem buffer = uploaded(0, DATA_BYTES);
    alternate("peek", buffer, buffer);
}

static void halves(void)
{
    open_devices(true);
    cl_mem whole = uploaded(0, DATA_BYTES);
    size_t half = DATA_BYTES / 2;
    alternate("bump", sub_buffer(whole, 0, half), sub_buffer(whole, half, half));
}

static void refilled(void)
{
    open_devices(true);
    cl_mem buffer = uploaded(0, DATA_BYTES);
    for (int round = 0; round < ROUNDS; round++) {
        upload(round % DEVICES, buffer, DATA_BYTES);
        run("bump", round % DEVICES, buffer);
    }
}

// Two processes

// The child works while the parent holds its memory.
static void share_machine(int parents_device, int childs_device, int ballast)
{
    int turn[2];
    char token = 0;
    EXPECT(pipe(turn) == 0);
    pid_t child = fork();
    EXPECT(child >= 0);
    if (!child) {
        close(turn[1]);
        EXPECT(read(turn[0], &token, 1) == 1);
    }
    int own = child ? parents_device : childs_device, status;
    open_devices(false);
    run("bump", own, uploaded(own, DATA_BYTES));
    for (int i = 0; i < ballast; i++)
        run("bump", own, CREATE(clCreateBuffer, contexts[own], 0, 205 * MIB, NULL));
    if (child)
        EXPECT(write(turn[1], &token, 1) == 1 && waitpid(child, &status, 0) == child && !status);
}

static void crowd(void)
{
    share_machine(0, 0, 0);
}

static void spread(void)
{
    share_machine(0, 1, 0);
}

// Each takes 60% of a device of 1 GiB: of the first, or with `fixed` of its own.
static void overfill(void)
{
    share_machine(0, is_fixed(), 3);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"many-small-strays", many_small_strays},
        {"one-small-stray", one_small_stray},
        {"stray-on-busy-device", stray_on_busy_device},
        {"copy-in-idle-context", copy_in_idle_context},
        {"initial-copy-in-idle-context", initial_copy_in_idle_context},
        {"own-contexts", own_contexts},
        {"second-device-only", second_device_only},
        {"wide-context", wide_context},
        {"no-kernel", no_kernel},
        {"hand-over", hand_over},
        {"hand-over-by-copy", hand_over_by_copy},
        {"bounce", bounce},
        {"shared-input", shared_input},
        {"halves", halves},
        {"refilled", refilled},
        {"crowd", crowd},
        {"spread", spread},
        {"overfill", overfill},
    };
    choose_scenario(argc, argv, scenarios, COUNT(scenarios))->run();
    return EXIT_SUCCESS;
}
