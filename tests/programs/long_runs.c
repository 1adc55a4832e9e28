// Jobs that upload fresh data at every step, for `record --keep-last`. The argument is the number
// of steps. Each adds to a sum on the device, so a replay of the end needs the state before it.

#include <CL/cl_ext.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "common/fixture.h"
#include "common/scribbler.h"

enum { ITEMS = 16 << 10, STEP_BYTES = ITEMS * sizeof(cl_uint), WORKERS = 3 };

// It crashes when it meets the sum that the host has worked out for the last step.
static const char source[] =
    "kernel void add(global uint *sum, global const uint *fresh, uint fatal, ulong address)\n"
    "{\n"
    "    size_t i = get_global_id(0);\n"
    "    sum[i] = sum[i] * 3 + fresh[i];\n"
    "    if (i == 0 && address && sum[0] == fatal)\n"
    "        *(volatile global uint *)address = 1;\n"
    "}\n";

struct job {
    cl_command_queue queue;
    cl_kernel kernel;
    cl_mem sum, input;
    cl_uint expected[ITEMS], fresh[2][ITEMS];
};

static size_t steps(void)
{
    return scenario_argument ? parse_number(scenario_argument) : 4;
}

static cl_mem new_buffer(cl_mem_flags flags, size_t size, void *contents)
{
    return CREATE(clCreateBuffer, device.context, flags, size, contents);
}

static struct job *begin_job(void)
{
    struct job *job = allocate(sizeof *job);
    job->queue = new_queue(0);
    job->kernel = build_kernel(device.context, source, "add");
    job->sum = new_buffer(CL_MEM_COPY_HOST_PTR, STEP_BYTES, job->expected);
    job->input = new_buffer(CL_MEM_READ_ONLY, STEP_BYTES, NULL);
    cl_ulong nowhere = 0;
    SET_ARG(job->kernel, 0, job->sum);
    SET_ARG(job->kernel, 1, job->input);
    SET_ARG(job->kernel, 2, job->expected[0]);
    SET_ARG(job->kernel, 3, nowhere);
    return job;
}

static void check_sum(struct job *job)
{
    cl_uint *sum = allocate(STEP_BYTES);
    CHECK(clEnqueueReadBuffer(job->queue, job->sum, CL_TRUE, 0, STEP_BYTES, sum, NO_EVENTS));
    verify(sum, job->expected, STEP_BYTES);
    free(sum);
}

static void end_job(struct job *job)
{
    check_sum(job);
    RELEASE(job->kernel);
    RELEASE(job->input);
    RELEASE(job->sum);
    RELEASE(job->queue);
    free(job);
}

static cl_uint *next_data(struct job *job, cl_ulong seed)
{
    cl_uint *fresh = job->fresh[seed % 2];
    fill_noise(fresh, STEP_BYTES, seed);
    for (size_t i = 0; i < ITEMS; i++)
        job->expected[i] = job->expected[i] * 3 + fresh[i];
    return fresh;
}

static void upload(struct job *job, cl_ulong seed)
{
    cl_uint *fresh = next_data(job, seed);
    CHECK(clEnqueueWriteBuffer(job->queue, job->input, CL_FALSE, 0, STEP_BYTES, fresh, NO_EVENTS));
}

static cl_event start_launch(struct job *job)
{
    cl_event done;
    size_t items = ITEMS;
    CHECK(clEnqueueNDRangeKernel(job->queue, job->kernel, 1, NULL, &items, NULL, 0, NULL, &done));
    return done;
}

static void run_steps(struct job *job, cl_ulong first_seed)
{
    for (size_t step = 0; step < steps(); step++) {
        upload(job, first_seed + step);
        await(start_launch(job));
        if (step % 4 == 0)
            check_sum(job);
    }
}

static void *work(void *number)
{
    struct job *job = begin_job();
    run_steps(job, (cl_ulong)(size_t)number << 32);
    end_job(job);
    return NULL;
}

static void stream(void)
{
    work(NULL);
}

static void crash(void)
{
    struct job *job = begin_job();
    run_steps(job, 0);
    upload(job, steps());
    cl_ulong address = 16;
    SET_ARG(job->kernel, 2, job->expected[0]);
    SET_ARG(job->kernel, 3, address);
    await(start_launch(job));
}

// Each step has a buffer, a queue and a kernel of its own, and leaves its event unreleased.
static void churn(void)
{
    struct job *job = begin_job();
    cl_program program = build_program(device.context, source, "");
    for (size_t step = 0; step < steps(); step++) {
        cl_kernel kernel = CREATE(clCreateKernel, program, "add");
        RELEASE(job->kernel);
        RELEASE(job->input);
        RELEASE(job->queue);
        job->kernel = kernel;
        job->queue = new_queue(0);
        job->input = new_buffer(CL_MEM_COPY_HOST_PTR, STEP_BYTES, next_data(job, step));
        cl_ulong nowhere = 0;
        SET_ARG(kernel, 0, job->sum);
        SET_ARG(kernel, 1, job->input);
        SET_ARG(kernel, 2, job->expected[0]);
        SET_ARG(kernel, 3, nowhere);
        cl_event done = start_launch(job);
        CHECK(clWaitForEvents(1, &done));
    }
    end_job(job);
    RELEASE(program);
}

// Memory of every kind gets its contents at the start, and is read only at the end.
static void kinds(void)
{
    static struct block own;
    own = noise(1);
    cl_mem in_place = new_buffer(CL_MEM_USE_HOST_PTR, BYTES, &own);
    struct block second = noise(2), third = noise(3);
    cl_mem closed = new_buffer(CL_MEM_COPY_HOST_PTR | CL_MEM_HOST_NO_ACCESS, BYTES, &second);
    struct block halves[2] = {noise(6), noise(4)};
    cl_mem parent = new_buffer(CL_MEM_COPY_HOST_PTR, sizeof halves, halves);
    cl_mem view = sub_buffer(parent, BYTES, BYTES);
    cl_mem mapped = buffer_of(noise(5)), copy = empty_buffer();
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_image_desc desc = {CL_MEM_OBJECT_IMAGE2D, .image_width = 32, .image_height = WORDS / 32};
    cl_mem image = CREATE(clCreateImage, device.context, CL_MEM_READ_WRITE, &format, &desc, NULL);
    size_t origin[3] = {0}, region[3] = {32, WORDS / 32, 1};
    CHECK(
        clEnqueueWriteImage(device.queue, image, CL_TRUE, origin, region, 0, 0, &third, NO_EVENTS));
    stir(in_place, 1);
    stir(closed, 2);
    stir(view, 4);
    RELEASE(parent);
    CHECK(clRetainMemObject(copy));
    cl_event early = start_stir(device.queue, mapped, 5, NULL), gate = new_gate();
    void *window = CREATE(clEnqueueMapBuffer, device.queue, mapped, CL_TRUE, CL_MAP_READ, 0, BYTES,
                          NO_EVENTS);
    stream();

    verify_block(window, stirred(noise(5), 5));
    CHECK(clEnqueueUnmapMemObject(device.queue, mapped, window, 1, &early, NULL));
    CHECK(clEnqueueCopyBuffer(device.queue, closed, copy, 0, 0, BYTES, 1, &gate, NULL));
    open_gate(gate);
    verify_and_release(copy, stirred(second, 2));
    CHECK(clEnqueueCopyImageToBuffer(device.queue, image, copy, origin, region, 0, NO_EVENTS));
    verify_and_release(copy, third);
    verify_and_release(in_place, stirred(noise(1), 1));
    verify_and_release(view, stirred(noise(4), 4));
    verify_and_release(mapped, stirred(noise(5), 5));
    RELEASE(closed);
    RELEASE(image);
    RELEASE(early);
}

static void arm_svm(void)
{
    void *data = DECLARED(clSVMAllocARM)(device.context, CL_MEM_READ_WRITE, BYTES, 0);
    struct block block = noise(1), result;
    CHECK(DECLARED(clEnqueueSVMMemcpyARM)(device.queue, CL_TRUE, data, &block, BYTES, NO_EVENTS));
    stream();
    CHECK(DECLARED(clEnqueueSVMMemcpyARM)(device.queue, CL_TRUE, &result, data, BYTES, NO_EVENTS));
    verify_block(&result, block);
    DECLARED(clSVMFreeARM)(device.context, data);
}

// 2.5 MiB stay alive beside the job. With `changes`, a kernel changes them all now and then.
static void beside_large_buffer(bool changes)
{
    enum { LARGE = 40 * STEP_BYTES };
    cl_uint *words = allocate(LARGE), *found = allocate(LARGE);
    fill_noise(words, LARGE, 1);
    cl_mem large = new_buffer(CL_MEM_COPY_HOST_PTR, LARGE, words);
    struct job *job = begin_job();
    for (cl_uint step = 0; step < steps(); step++) {
        upload(job, step + 2);
        await(start_launch(job));
        if (changes && step % 4 == 0) {
            SET_ARG(stir_kernel(), 0, large);
            SET_ARG(stir_kernel(), 1, step);
            launch(job->queue, stir_kernel(), LARGE / sizeof *words);
            stir_words(words, LARGE / sizeof *words, step);
        }
    }
    CHECK(clEnqueueReadBuffer(job->queue, large, CL_TRUE, 0, STEP_BYTES, found, NO_EVENTS));
    verify(found, words, STEP_BYTES);
    end_job(job);
    RELEASE(large);
    free(words);
    free(found);
}

static void weights(void)
{
    beside_large_buffer(false);
}

static void large_state(void)
{
    beside_large_buffer(true);
}

// A command waits behind a user event all the while, so a wait for the device would never end.
static void gated(void)
{
    cl_mem buffer = buffer_of(noise(1));
    cl_event gate = new_gate(), held = start_stir(device.queue, buffer, 1, gate);
    stream();
    open_gate(gate);
    await(held);
    verify_and_release(buffer, stirred(noise(1), 1));
}

// A command is over that the program never waits for.
static void unawaited(void)
{
    cl_mem buffer = buffer_of(noise(1));
    stir(buffer, 1);
    CHECK(clFlush(device.queue));
    stream();
    verify_and_release(buffer, stirred(noise(1), 1));
}

// It waits for each step only once the next is enqueued, and each takes some milliseconds. So its
// device is never idle.
static void pipeline(void)
{
    const char *slow_source = "kernel void spin(global uint *data)\n"
                              "{\n"
                              "    uint word = data[0];\n"
                              "    for (uint round = 0; round < 10000000; round++)\n"
                              "        word = (word ^ word >> 15) * 69069 + 1;\n"
                              "    data[0] = word;\n"
                              "}\n";
    cl_kernel slow = build_kernel(device.context, slow_source, "spin");
    cl_mem state = buffer_of(noise(1));
    SET_ARG(slow, 0, state);
    struct job *job = begin_job();
    cl_event before = NULL;
    for (size_t step = 0; step < steps(); step++) {
        upload(job, step);
        launch(job->queue, slow, 1);
        cl_event done = start_launch(job);
        if (before)
            await(before);
        before = done;
    }
    if (before)
        await(before);
    end_job(job);
    RELEASE(slow);
    RELEASE(state);
}

static pthread_t start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, run, argument) == 0);
    return thread;
}

static atomic_bool is_waiting;

// A job is over in a few milliseconds, so it must not begin before the thread is in its call.
static pthread_t start_waiter(void *(*wait)(void *gate), cl_event gate)
{
    pthread_t thread = start_thread(wait, gate);
    while (!atomic_exchange(&is_waiting, false))
        usleep(100);
    usleep(20000);
    return thread;
}

static void *wait_for_gate(void *gate)
{
    is_waiting = true;
    await(gate);
    return NULL;
}

static void *finish_behind_gate(void *gate)
{
    cl_command_queue queue = new_queue(0);
    cl_mem buffer = buffer_of(noise(1));
    RELEASE(start_stir(queue, buffer, 1, gate));
    is_waiting = true;
    CHECK(clFinish(queue));
    RELEASE((cl_event)gate);
    RELEASE(buffer);
    RELEASE(queue);
    return NULL;
}

static void CL_CALLBACK wait_in_callback(cl_program program, void *gate)
{
    (void)program;
    wait_for_gate(gate);
}

static void *build_and_call_back(void *gate)
{
    const char *text = source;
    cl_program program = CREATE(clCreateProgramWithSource, device.context, 1, &text, NULL);
    CHECK(clBuildProgram(program, 0, NULL, "", wait_in_callback, gate));
    RELEASE(program);
    return NULL;
}

// A thread stays in one call for so many steps, and then the next one does.
static void beside_waiters(void *(*wait)(void *gate), size_t steps_for_each)
{
    struct job *job = begin_job();
    for (size_t step = 0; step < steps();) {
        cl_event gate = new_gate();
        CHECK(clRetainEvent(gate));
        pthread_t waiter = start_waiter(wait, gate);
        for (size_t end = step + steps_for_each; step < end; step++) {
            upload(job, step);
            await(start_launch(job));
        }
        open_gate(gate);
        EXPECT(pthread_join(waiter, NULL) == 0);
    }
    end_job(job);
}

static void waiter(void)
{
    beside_waiters(wait_for_gate, steps());
}

static void waiters(void)
{
    beside_waiters(wait_for_gate, 10);
}

static void finisher(void)
{
    beside_waiters(finish_behind_gate, steps());
}

static void callback(void)
{
    beside_waiters(build_and_call_back, steps());
}

static void waiter_and_crash(void)
{
    start_waiter(wait_for_gate, new_gate());
    crash();
}

// Another thread waits for a user event while the job goes on, until a signal ends both.
static void waiter_and_kill(void)
{
    start_waiter(wait_for_gate, new_gate());
    stream();
    raise(SIGKILL);
}

// No command uses that memory, so the host may write it at any time.
static void host_writes(void)
{
    void *shared = clSVMAlloc(device.context, CL_MEM_SVM_FINE_GRAIN_BUFFER, STEP_BYTES, 0);
    EXPECT(shared);
    struct scribbler writer;
    start_scribbling(&writer, shared, STEP_BYTES);
    stream();
    stop_scribbling(&writer);
    clSVMFree(device.context, shared);
}

static atomic_bool is_over;

static void CL_CALLBACK next_step(cl_event done, cl_int status, void *user_data)
{
    static size_t step;
    struct job *job = user_data;
    EXPECT(status == CL_COMPLETE);
    if (done)
        RELEASE(done);
    if (step == steps()) {
        is_over = true;
        return;
    }
    upload(job, step++);
    CHECK(clSetEventCallback(start_launch(job), CL_COMPLETE, next_step, job));
    CHECK(clFlush(job->queue));
}

// Callbacks make all calls of the steps.
static void chain(void)
{
    struct job *job = begin_job();
    next_step(NULL, CL_COMPLETE, job);
    while (!is_over)
        usleep(1000);
    end_job(job);
}

static _Atomic(cl_program) built;

// No cache has a program with these options.
static void *build_anew(void *unused)
{
    char options[64];
    snprintf(options, sizeof options, "-DUNIQUE=%d%ld", getpid(), (long)time(NULL));
    built = build_program(device.context, source, options);
    return unused;
}

// The job goes on while a build runs, and makes a kernel of the result.
static void builder(void)
{
    struct job *job = begin_job();
    upload(job, 0);
    await(start_launch(job));
    pthread_t thread = start_thread(build_anew, NULL);
    for (size_t step = 1; !built; step++) {
        upload(job, step);
        await(start_launch(job));
    }
    EXPECT(pthread_join(thread, NULL) == 0);
    cl_program program = built;
    RELEASE(CREATE(clCreateKernel, program, "add"));
    RELEASE(program);
    end_job(job);
}

static void threads(void)
{
    pthread_t workers[WORKERS];
    for (size_t i = 0; i < WORKERS; i++)
        workers[i] = start_thread(work, (void *)i);
    for (size_t i = 0; i < WORKERS; i++)
        EXPECT(pthread_join(workers[i], NULL) == 0);
}

// Each child opens the device for itself.
static void processes(void)
{
    for (size_t i = 0; i < WORKERS; i++) {
        if (fork() == 0) {
            open_fixture();
            work((void *)i);
            close_fixture();
            exit(EXIT_SUCCESS);
        }
    }
    for (int status; wait(&status) > 0;)
        EXPECT(status == 0);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"stream", stream},
        {"crash", crash},
        {"churn", churn},
        {"kinds", kinds},
        {"weights", weights},
        {"large-state", large_state},
        {"arm-svm", arm_svm},
        {"gated", gated},
        {"unawaited", unawaited},
        {"pipeline", pipeline},
        {"waiter", waiter},
        {"waiters", waiters},
        {"finisher", finisher},
        {"callback", callback},
        {"waiter-and-crash", waiter_and_crash},
        {"waiter-and-kill", waiter_and_kill},
        {"host-writes", host_writes},
        {"chain", chain},
        {"builder", builder},
        {"threads", threads},
        {"processes", processes},
    };
    if (choose_scenario(argc, argv, scenarios, COUNT(scenarios))->run != processes)
        return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
    processes();
}
