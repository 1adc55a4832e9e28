// The rarer ways to learn that commands are done. Each program then reuses the source of a write
// and the destination of a read, long before its next wait.
//
// With the argument `early`, what it learns does not cover those commands, which is a race.

#include <CL/cl_ext.h>
#include <semaphore.h>
#include <unistd.h>

#include "common/fixture.h"

static sem_t called_back;
static struct block source, result;

#define DESTRUCTOR(name, type)                                                                     \
    static void CL_CALLBACK name(type object, void *unused)                                        \
    {                                                                                              \
        (void)object, (void)unused;                                                                \
        sem_post(&called_back);                                                                    \
    }
DESTRUCTOR(on_buffer_gone, cl_mem)
DESTRUCTOR(on_context_gone, cl_context)

// It frees nothing: the memory goes back to a pool.
static void CL_CALLBACK on_free(cl_command_queue queue, cl_uint count, void **pointers, void *unused)
{
    (void)queue, (void)count, (void)pointers, (void)unused;
    sem_post(&called_back);
}

static void await_callback(void)
{
    while (sem_wait(&called_back) != 0) {
    }
}

static bool is_early(void)
{
    return scenario_argument != NULL;
}

static void start_round_trip(cl_command_queue queue, cl_mem buffer)
{
    source = noise(1);
    CHECK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, BYTES, &source, NO_EVENTS));
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, BYTES, &result, NO_EVENTS));
    CHECK(clFlush(queue));
}

static void reuse_memory(void)
{
    if (!is_early())
        verify_block(&result, noise(1));
    scrub(&source, BYTES);
    scrub(&result, BYTES);
    CHECK(clFinish(device.queue));
}

static void destroy(cl_mem buffer)
{
    CHECK(clSetMemObjectDestructorCallback(buffer, on_buffer_gone, NULL));
    RELEASE(buffer);
    await_callback();
}

static void destructor(void)
{
    cl_mem buffers[] = {empty_buffer(), empty_buffer()};
    start_round_trip(device.queue, buffers[0]);
    destroy(buffers[is_early()]);
    reuse_memory();
    RELEASE(buffers[!is_early()]);
}

// A sub-buffer keeps its parent alive, but the end of a sibling shows nothing.
static void parent_destructor(void)
{
    cl_mem parent = CREATE(clCreateBuffer, device.context, 0, 2 * BYTES, NULL);
    cl_mem used = sub_buffer(parent, 0, BYTES), sibling = sub_buffer(parent, BYTES, BYTES);
    start_round_trip(device.queue, used);
    RELEASE(used);
    destroy(sibling);
    if (!is_early())
        destroy(parent);
    reuse_memory();
    if (is_early())
        RELEASE(parent);
}

// The buffer is only the argument of a kernel that follows the transfers.
static void argument_destructor(void)
{
    cl_mem buffer = empty_buffer(), argument = buffer_of(noise(2));
    if (is_early())
        stir(argument, 3);
    start_round_trip(device.queue, buffer);
    if (!is_early())
        stir(argument, 3);
    CHECK(clFlush(device.queue));
    destroy(argument);
    reuse_memory();
    RELEASE(buffer);
}

// Nothing is left that a replay could wait for.
static void context_destructor(void)
{
    require_version(3, 0);
    struct device other = open_device(), *user = is_early() ? &device : &other;
    cl_mem buffer = CREATE(clCreateBuffer, user->context, 0, BYTES, NULL);
    start_round_trip(user->queue, buffer);
    RELEASE(buffer);
    CHECK(clSetContextDestructorCallback(other.context, on_context_gone, NULL));
    RELEASE(other.queue);
    RELEASE(other.context);
    await_callback();
    reuse_memory();
}

// The host and a kernel use the memory again, once it has come out of the pool.
static void pooled_free(void)
{
    require(svm_capabilities() & CL_DEVICE_SVM_FINE_GRAIN_BUFFER, "fine-grained SVM");
    cl_mem buffer = empty_buffer();
    void *pooled = clSVMAlloc(device.context, CL_MEM_SVM_FINE_GRAIN_BUFFER, BYTES, 0);
    if (!is_early())
        start_round_trip(device.queue, buffer);
    CHECK(clEnqueueSVMFree(device.queue, 1, &pooled, on_free, NULL, NO_EVENTS));
    if (is_early())
        start_round_trip(device.queue, buffer);
    CHECK(clFlush(device.queue));
    await_callback();
    reuse_memory();

    const cl_uint salt = 3;
    *(struct block *)pooled = noise(2);
    CHECK(clSetKernelArgSVMPointer(stir_kernel(), 0, pooled));
    SET_ARG(stir_kernel(), 1, salt);
    launch(device.queue, stir_kernel(), WORDS);
    CHECK(clEnqueueSVMMemcpy(device.queue, CL_TRUE, &result, pooled, BYTES, NO_EVENTS));
    verify_block(&result, stirred(noise(2), salt));
    clSVMFree(device.context, pooled);
    RELEASE(buffer);
}

static void blocking_free(void)
{
    require(has_extension("cl_intel_unified_shared_memory"), "USM");
    void *memory[2];
    for (size_t i = 0; i < COUNT(memory); i++)
        memory[i] =
            CREATE(EXTENSION(clDeviceMemAllocINTEL), device.context, device.id, NULL, BYTES, 0);
    clEnqueueMemcpyINTEL_fn copy = EXTENSION(clEnqueueMemcpyINTEL);
    clMemBlockingFreeINTEL_fn free_when_idle = EXTENSION(clMemBlockingFreeINTEL);
    source = noise(1);
    CHECK(copy(device.queue, CL_FALSE, memory[0], &source, BYTES, NO_EVENTS));
    CHECK(copy(device.queue, CL_FALSE, &result, memory[0], BYTES, NO_EVENTS));
    CHECK(clFlush(device.queue));
    CHECK(free_when_idle(device.context, memory[is_early()]));
    reuse_memory();
    CHECK(free_when_idle(device.context, memory[!is_early()]));
}

// A launch on another queue follows, which only the poll orders after the read.
static void poll_time(cl_profiling_info which)
{
    cl_command_queue queue = new_queue(CL_QUEUE_PROFILING_ENABLE);
    cl_mem buffer = empty_buffer();
    cl_event events[2];
    cl_ulong time;
    CHECK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &events[1]));
    start_round_trip(queue, buffer);
    CHECK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &events[0]));
    CHECK(clFlush(queue));
    while (clGetEventProfilingInfo(events[is_early()], which, sizeof time, &time, NULL))
        usleep(100);
    stir(buffer, 2);
    reuse_memory();
    CHECK(clFinish(queue));
    RELEASE_ALL(events);
    RELEASE(buffer);
    RELEASE(queue);
}

static void start_time(void)
{
    poll_time(CL_PROFILING_COMMAND_START);
}

static void end_time(void)
{
    poll_time(CL_PROFILING_COMMAND_END);
}

static void complete_time(void)
{
    require_version(2, 0);
    poll_time(CL_PROFILING_COMMAND_COMPLETE);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"destructor", destructor},
        {"parent-destructor", parent_destructor},
        {"argument-destructor", argument_destructor},
        {"context-destructor", context_destructor},
        {"pooled-free", pooled_free},
        {"blocking-free", blocking_free},
        {"start-time", start_time},
        {"end-time", end_time},
        {"complete-time", complete_time},
    };
    EXPECT(sem_init(&called_back, 0, 0) == 0);
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}
