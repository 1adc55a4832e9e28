// Failures at the end of long histories, with much around them that plays no part. The crashes
// need a driver whose kernels run in the process.

#include <pthread.h>

#include "common/fixture.h"

enum { DEFAULT_ROUNDS = 2000, ITEMS = 32 };

static const char source[] =
    "#define ID get_global_id(0)\n"
    "#define FAULT (*(volatile global uint *)address = 1)\n"
    "kernel void advance(global uint *data, uint step) { data[ID] += step; }\n"
    "kernel void bystander(global uint *data) { data[ID] ^= 1; }\n"
    "kernel void fault_at_once(global uint *data, ulong address, uint goal) { FAULT; }\n"
    "kernel void fault_at_goal(global uint *data, ulong address, uint goal) {\n"
    "    if (data[ID] == goal) FAULT;\n"
    "}\n"
    "kernel void advance_to_fault(global uint *data, ulong address, uint goal) {\n"
    "    if (++data[ID] == goal) FAULT;\n"
    "}\n"
    // Where the stack lies differs from run to run.
    "kernel void fault_by_chance(global uint *data, ulong address, uint goal) {\n"
    "    volatile uint own = goal;\n"
    "    if (popcount((ulong)&own >> 12) % 2 || goal == 0) FAULT;\n"
    "}\n"
    "kernel void fault_unless_goal(global uint *data, ulong address, uint goal) {\n"
    "    if (data[ID] != goal) FAULT;\n"
    "}\n"
    "kernel void spin(volatile global uint *data, ulong address, uint goal) {\n"
    "    while (data[ID] == goal) {}\n"
    "}\n"
    "kernel void paint(read_only image2d_t from, write_only image2d_t to, ulong address, uint "
    "goal) {\n"
    "    uint4 pixel = read_imageui(from, (int2)(ID, 0)) + 1;\n"
    "    write_imageui(to, (int2)(ID, 0), pixel);\n"
    "    if (pixel.x == goal) FAULT;\n"
    "}\n"
    "kernel void add_version(global uint *data) { data[ID] += __OPENCL_VERSION__; }\n";

static const cl_ulong nowhere = 16;
static cl_program program;
static cl_mem data;

static cl_uint rounds(void)
{
    return scenario_argument ? parse_number(scenario_argument) : DEFAULT_ROUNDS;
}

static cl_kernel kernel_named(const char *name)
{
    if (!program)
        program = build_program(device.context, source, NULL);
    return CREATE(clCreateKernel, program, name);
}

// Work on other memory, with a program of its own.
static void *meddle(void *unused)
{
    cl_mem other = buffer_of(noise(1));
    stir(other, 2);
    verify_and_release(other, stirred(noise(1), 2));
    return unused;
}

// Leaves the number of rounds in each item of the data.
static void *count_up(void *unused)
{
    struct block zeros = {0}, seen;
    cl_kernel advance = kernel_named("advance"), bystander = kernel_named("bystander");
    cl_mem aside = buffer_of(noise(2));
    cl_uint step = 1;
    data = buffer_of(zeros);
    SET_ARG(bystander, 0, aside);
    for (cl_uint round = 0; round < rounds(); round++) {
        RELEASE(start_kernel(device.queue, advance, data, step, NULL));
        if (round % 100 == 0) {
            EXPECT(QUERY(size_t, clGetMemObjectInfo, data, CL_MEM_SIZE) == BYTES);
            launch(device.queue, bystander, ITEMS);
            await(start_read(device.queue, aside, &seen, NULL));
        }
    }
    return unused;
}

static cl_kernel culprit(const char *name, cl_uint goal)
{
    cl_kernel kernel = kernel_named(name);
    SET_ARG(kernel, 0, data);
    SET_ARG(kernel, 1, nowhere);
    SET_ARG(kernel, 2, goal);
    return kernel;
}

static void end_in(const char *name, cl_uint goal)
{
    meddle(NULL);
    count_up(NULL);
    launch(device.queue, culprit(name, goal), 1);
    CHECK(clFinish(device.queue));
}

static void independent(void)
{
    end_in("fault_at_once", 0);
}

static void accumulated(void)
{
    end_in("fault_at_goal", rounds());
}

static void sometimes(void)
{
    end_in("fault_by_chance", 1);
}

static void hang(void)
{
    end_in("spin", rounds());
}

// One kernel does all the work, and the host is far ahead of it, or has long been waiting.
static void midway(void)
{
    struct block zeros = {0};
    data = buffer_of(zeros);
    cl_kernel kernel = culprit("advance_to_fault", rounds());
    for (cl_uint round = 0; round < rounds() + 500; round++)
        launch(device.queue, kernel, ITEMS);
    CHECK(clFinish(device.queue));
}

// The trap: without its history, the first kernel crashes too, and by the same signal.
static void decoy(void)
{
    count_up(NULL);
    launch(device.queue, culprit("fault_unless_goal", rounds()), 1);
    launch(device.queue, culprit("fault_at_goal", rounds()), 1);
    CHECK(clFinish(device.queue));
}

static void threads(void)
{
    void *(*jobs[])(void *) = {meddle, count_up};
    for (size_t i = 0; i < COUNT(jobs); i++) {
        pthread_t thread;
        EXPECT(pthread_create(&thread, NULL, jobs[i], NULL) == 0);
        EXPECT(pthread_join(thread, NULL) == 0);
    }
    launch(device.queue, culprit("fault_at_goal", rounds()), 1);
    CHECK(clFinish(device.queue));
}

// Two queues take turns, behind a user event and ordered only by events.
static void queues(void)
{
    struct block zeros = {0};
    cl_command_queue both[] = {device.queue, new_queue(0)};
    cl_kernel advance = kernel_named("advance");
    cl_event gate = new_gate(), last = gate;
    size_t one = 1;
    data = buffer_of(zeros);
    for (cl_uint round = 0; round < rounds(); round++)
        last = start_kernel(both[round % 2], advance, data, 1, last);
    open_gate(gate);
    CHECK(clFlush(both[0]));
    CHECK(clFlush(both[1]));
    cl_kernel kernel = culprit("fault_at_goal", rounds());
    CHECK(clEnqueueNDRangeKernel(both[0], kernel, 1, NULL, &one, NULL, 1, &last, NULL));
    CHECK(clFinish(both[0]));
}

static void images(void)
{
    static cl_uint zeros[ITEMS * 4];
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT32};
    cl_image_desc desc = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = ITEMS, .image_height = 1};
    cl_mem_flags flags = CL_MEM_COPY_HOST_PTR | CL_MEM_HOST_NO_ACCESS;
    cl_mem both[2];
    for (size_t i = 0; i < COUNT(both); i++)
        both[i] = CREATE(clCreateImage, device.context, flags, &format, &desc, zeros);
    cl_kernel paint = kernel_named("paint");
    cl_uint goal = rounds();
    SET_ARG(paint, 2, nowhere);
    SET_ARG(paint, 3, goal);
    for (cl_uint round = 0; round < goal; round++) {
        SET_ARG(paint, 0, both[round % 2]);
        SET_ARG(paint, 1, both[1 - round % 2]);
        launch(device.queue, paint, ITEMS);
    }
    CHECK(clFinish(device.queue));
}

static void svm(void)
{
    cl_uint *shared = clSVMAlloc(device.context, CL_MEM_READ_WRITE, BYTES, 0), zero = 0;
    cl_kernel kernel = kernel_named("advance_to_fault");
    cl_uint goal = rounds();
    CHECK(clEnqueueSVMMemFill(device.queue, shared, &zero, sizeof zero, BYTES, NO_EVENTS));
    CHECK(clSetKernelArgSVMPointer(kernel, 0, shared));
    SET_ARG(kernel, 1, nowhere);
    SET_ARG(kernel, 2, goal);
    for (cl_uint round = 0; round < goal; round++)
        launch(device.queue, kernel, ITEMS);
    CHECK(clFinish(device.queue));
}

// A query that fails is only probing. The allocation is not.
static void refused(void)
{
    count_up(NULL);
    EXPECT(clGetDeviceInfo(device.id, 0x7fff, 0, NULL, &(size_t){0}) == CL_INVALID_VALUE);
    cl_ulong most = QUERY(cl_ulong, clGetDeviceInfo, device.id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    EXPECT(!clCreateBuffer(device.context, 0, most + 1, NULL, NULL));
    CHECK(clFinish(device.queue));
    meddle(NULL);
}

// A buffer is released at the start, and named at the end. A command that waits keeps it in the
// driver.
static void stale(void)
{
    static struct block seen;
    cl_mem early = buffer_of(noise(3));
    cl_event gate = new_gate(), read = start_read(new_queue(0), early, &seen, gate);
    RELEASE(early);
    count_up(NULL);
    CHECK(clFinish(device.queue));
    EXPECT(QUERY(size_t, clGetMemObjectInfo, early, CL_MEM_SIZE) == BYTES);
    open_gate(gate);
    await(read);
}

// The result differs between drivers, after a read-back that is the same on all.
static void checkpoint(void)
{
    struct block seen;
    meddle(NULL);
    count_up(NULL);
    await(start_read(device.queue, data, &seen, NULL));
    cl_kernel kernel = kernel_named("add_version");
    SET_ARG(kernel, 0, data);
    launch(device.queue, kernel, ITEMS);
    await(start_read(device.queue, data, &seen, NULL));
}

// The same in the middle of a history that nothing reads back.
static void drift(void)
{
    struct block seen;
    meddle(NULL);
    count_up(NULL);
    cl_kernel kernel = kernel_named("add_version"), advance = kernel_named("advance");
    SET_ARG(kernel, 0, data);
    launch(device.queue, kernel, ITEMS);
    for (cl_uint round = 0; round < rounds(); round++)
        RELEASE(start_kernel(device.queue, advance, data, round, NULL));
    await(start_read(device.queue, data, &seen, NULL));
}

// The result shows only in the buffer's host_ptr.
static void in_place(void)
{
    static struct block memory __attribute__((aligned(4096)));
    cl_kernel advance = kernel_named("advance"), kernel = kernel_named("add_version");
    data = CREATE(clCreateBuffer, device.context, CL_MEM_USE_HOST_PTR, BYTES, &memory);
    for (cl_uint round = 0; round < rounds(); round++)
        RELEASE(start_kernel(device.queue, advance, data, 1, NULL));
    SET_ARG(kernel, 0, data);
    launch(device.queue, kernel, ITEMS);
    CHECK(clFinish(device.queue));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"independent", independent},
        {"accumulated", accumulated},
        {"sometimes", sometimes},
        {"hang", hang},
        {"midway", midway},
        {"decoy", decoy},
        {"threads", threads},
        {"queues", queues},
        {"images", images},
        {"svm", svm},
        {"refused", refused},
        {"stale", stale},
        {"checkpoint", checkpoint},
        {"drift", drift},
        {"in-place", in_place},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}
