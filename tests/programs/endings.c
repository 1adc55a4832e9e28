// Programs that die, hang or leave work undone. Their traces must survive that.

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/fixture.h"

// Dying after an exact number of calls. These scenarios stay clear of the fixture, so that every
// call passes through COUNTED.

enum { DEFAULT_CALLS = 100, THREADS = 4 };

static unsigned long call_limit;
static atomic_ulong calls_begun, calls_ended;
static void (*die)(void);

// A thread that finds all calls taken waits for the one that ends the last of them.
static void begin_call(void)
{
    if (++calls_begun > call_limit)
        for (;;)
            pause();
}

static void end_call(void)
{
    if (++calls_ended == call_limit)
        die();
}

#define COUNTED(call)                                                                              \
    __extension__({                                                                                \
        begin_call();                                                                              \
        __auto_type result_ = call;                                                                \
        end_call();                                                                                \
        result_;                                                                                   \
    })

static void find_device(void)
{
    cl_platform_id platforms[16];
    cl_uint count;
    CHECK(COUNTED(clGetPlatformIDs(COUNT(platforms), platforms, &count)));
    for (cl_uint i = 0; i < count && i < COUNT(platforms); i++)
        if (COUNTED(clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device.id, NULL)) ==
            CL_SUCCESS)
            return;
    fail("no OpenCL device");
}

// Mostly queries, so that a million calls take little time.
static noreturn void *keep_calling(void *unused)
{
    (void)unused;
    cl_command_queue queue = COUNTED(CREATE(clCreateCommandQueue, device.context, device.id, 0));
    cl_mem buffer = COUNTED(empty_buffer());
    for (cl_uint round = 0;; round++) {
        cl_uint echo;
        CHECK(COUNTED(
            clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, sizeof round, &round, NO_EVENTS)));
        CHECK(
            COUNTED(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof echo, &echo, NO_EVENTS)));
        EXPECT(echo == round);
        for (int i = 0; i < 30; i++)
            EXPECT(COUNTED(QUERY(size_t, clGetMemObjectInfo, buffer, CL_MEM_SIZE)) == BYTES);
    }
}

static void die_after_calls(void (*ending)(void), int threads)
{
    die = ending;
    call_limit = scenario_argument ? parse_number(scenario_argument) : DEFAULT_CALLS;
    if (call_limit == 0)
        die();
    find_device();
    device.context = COUNTED(CREATE(clCreateContext, NULL, 1, &device.id, NULL, NULL));
    for (int i = 1; i < threads; i++)
        EXPECT(pthread_create(&(pthread_t){0}, NULL, keep_calling, NULL) == 0);
    keep_calling(NULL);
}

static void get_killed(void)
{
    raise(SIGKILL);
}

static void fault(void)
{
    volatile int *volatile nowhere = NULL;
    *nowhere = 0;
}

static void killed(void)
{
    die_after_calls(get_killed, 1);
}

static void segv(void)
{
    die_after_calls(fault, 1);
}

static void killed_with_threads(void)
{
    die_after_calls(get_killed, THREADS);
}

// Ending with work in flight

// Does some work that succeeds, and returns the buffer for the work that does not.
static cl_mem warm_up(void)
{
    open_fixture();
    cl_mem buffer = buffer_of(noise(1));
    stir(buffer, 2);
    verify_buffer(buffer, stirred(noise(1), 2));
    print_digest("so far");
    return buffer;
}

static void finish_kernel(const char *source, const char *name, cl_ulong argument)
{
    cl_mem buffer = warm_up();
    cl_program program = build_program(device.context, source, scenario_argument);
    cl_kernel kernel = CREATE(clCreateKernel, program, name);
    RELEASE(program);
    SET_ARG(kernel, 0, buffer);
    SET_ARG(kernel, 1, argument);
    launch(device.queue, kernel, 1);
    CHECK(clFinish(device.queue));
    fail("%s ended normally", name);
}

// The loop gives the host time to enter clFinish.
static void kernel_crash(void)
{
    finish_kernel(
        "kernel void wild_write(global uint *data, ulong address)\n"
        "{\n"
        "    uint word = data[0];\n"
        "    for (uint round = 0; round < 50000000; round++)\n"
        "        word = (word ^ word >> 15) * 69069 + 1;\n"
        "    *(volatile global uint *)address = word;\n"
        "}\n",
        "wild_write", 16);
}

// No 32-bit word equals the argument, which the compiler cannot know.
static void hang(void)
{
    finish_kernel(
        "kernel void endless(volatile global uint *data, ulong goal)\n"
        "{\n"
        "    while (data[0] != goal)\n"
        "        data[0]++;\n"
        "}\n",
        "endless", CL_ULONG_MAX);
}

static cl_event start_gated_work(void)
{
    static struct block result;
    cl_mem buffer = warm_up();
    RELEASE(start_stir(device.queue, buffer, 3, new_gate()));
    return start_read(device.queue, buffer, &result, NULL);
}

static void shut_gate(void)
{
    await(start_gated_work());
    fail("the gate opened");
}

static void exit_pending(void)
{
    start_gated_work();
}

// The 18th of 40 launches writes far outside its buffer. Three launches come before them.
static void wild_launch(void)
{
    static struct block result;
    cl_mem buffer = warm_up();
    cl_program program =
        build_program(device.context,
                      "kernel void good(global int *a, int s) { a[get_global_id(0)] += s; }\n"
                      "kernel void bad(global int *a, int s) { a[get_global_id(0) * s] = 1; }\n",
                      NULL);
    cl_kernel good = CREATE(clCreateKernel, program, "good");
    cl_kernel bad = CREATE(clCreateKernel, program, "bad");
    for (int i = -2; i < 40; i++) {
        cl_kernel kernel = i % 4 == 1 ? bad : good;
        cl_int step = i == 17 ? 1 << 24 : 1;
        SET_ARG(kernel, 0, buffer);
        SET_ARG(kernel, 1, step);
        launch(device.queue, kernel, WORDS);
        if (i == -1)
            CHECK(clFinish(device.queue));
    }
    CHECK(clEnqueueReadBuffer(device.queue, buffer, CL_TRUE, 0, BYTES, &result, NO_EVENTS));
}

// Each device has room for its buffer, but the process has not. PoCL 3.1 aborts.
static void host_limit(void)
{
    enum { MOST = 4, ALL_MIB = 800, ROOM_MIB = 700 };
    cl_device_id devices[MOST];
    cl_context contexts[MOST];
    cl_command_queue queues[MOST];
    cl_uint count;
    CHECK(clGetDeviceIDs(find_platform(), CL_DEVICE_TYPE_ALL, MOST, devices, &count));
    for (cl_uint i = 0; i < MOST; i++) {
        contexts[i] = CREATE(clCreateContext, NULL, 1, &devices[i % count], NULL, NULL);
        queues[i] = CREATE(clCreateCommandQueue, contexts[i], devices[i % count], 0);
    }
    unsigned long pages;
    FILE *sizes = fopen("/proc/self/statm", "r");
    EXPECT(sizes && fscanf(sizes, "%lu", &pages) == 1);
    rlim_t room = pages * (rlim_t)getpagesize() + ROOM_MIB * MIB;
    EXPECT(setrlimit(RLIMIT_AS, &(struct rlimit){room, room}) == 0);
    for (cl_uint i = 0; i < MOST; i++) {
        cl_mem buffer = CREATE(clCreateBuffer, contexts[i], 0, ALL_MIB / MOST * MIB, NULL);
        CHECK(clEnqueueWriteBuffer(queues[i], buffer, CL_TRUE, 0, sizeof i, &i, NO_EVENTS));
    }
}

// Ending with all work done

// The driver's compiler may have set a handler.
static void idle_signal(void)
{
    warm_up();
    int number = (int)parse_number(scenario_argument);
    signal(number, SIG_DFL);
    raise(number);
}

static void idle_hang(void)
{
    warm_up();
    for (;;)
        pause();
}

// On a CPU the kernel overwrites the pointer behind its buffer, which the program then follows.
static void overrun(void)
{
    enum { BEYOND = 64 };
    struct {
        struct block data;
        volatile cl_uint *volatile next;
        cl_uint rest[WORDS];
    } *heap = aligned_alloc(BYTES, 3 * BYTES);
    heap->next = heap->rest;
    RELEASE(warm_up());
    cl_mem buffer = CREATE(clCreateBuffer, device.context, CL_MEM_USE_HOST_PTR, BYTES, heap);
    cl_kernel kernel = build_kernel(
        device.context, "kernel void smear(global uint *out) { out[get_global_id(0)] = ~0; }",
        "smear");
    SET_ARG(kernel, 0, buffer);
    launch(device.queue, kernel, is_fixed() ? WORDS : WORDS + BEYOND);
    CHECK(clFinish(device.queue));
    RELEASE(kernel);
    RELEASE(buffer);
    *heap->next = 0;
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"kill", killed},
        {"segv", segv},
        {"threads", killed_with_threads},
        {"kernel-crash", kernel_crash},
        {"hang", hang},
        {"gate", shut_gate},
        {"exit-pending", exit_pending},
        {"wild-launch", wild_launch},
        {"host-limit", host_limit},
        {"idle-signal", idle_signal},
        {"idle-hang", idle_hang},
        {"overrun", overrun},
    };
    choose_scenario(argc, argv, scenarios, COUNT(scenarios))->run();
}
