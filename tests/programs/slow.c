// Programs that waste time, each in the way that the advice of its name describes. With `fixed`,
// one follows that advice. The last scenarios only look wasteful.

#include <unistd.h>

#include "common/fixture.h"

enum { LARGE = 16 << 20, ROUNDS = 100, MANY = 20000 };

static const char source[] =
    "kernel void look(global uint *data, global uint *sum) { *sum += data[get_global_id(0)]; }\n"
    "kernel void bump(global uint *data) { data[get_global_id(0)]++; }\n"
    "kernel void bump_at(global uint *data, uint first) { data[first + get_global_id(0)]++; }\n"
    "kernel void spin(global uint *data, uint turns) {\n"
    "    uint x = get_global_id(0);\n"
    "    for (uint turn = 0; turn < turns; turn++)\n"
    "        x = (x ^ x >> 7) * 1664525 + turn;\n"
    "    data[get_global_id(0)] = x;\n"
    "}\n";

static cl_mem new_buffer(size_t size)
{
    return CREATE(clCreateBuffer, device.context, CL_MEM_READ_WRITE, size, NULL);
}

static cl_kernel kernel_on(const char *name, cl_mem data)
{
    cl_kernel kernel = build_kernel(device.context, source, name);
    SET_ARG(kernel, 0, data);
    return kernel;
}

static cl_kernel spinner(cl_uint turns)
{
    cl_kernel kernel = kernel_on("spin", new_buffer(MIB));
    SET_ARG(kernel, 1, turns);
    return kernel;
}

static void upload(cl_mem buffer, const void *from)
{
    CHECK(clEnqueueWriteBuffer(device.queue, buffer, CL_TRUE, 0, LARGE, from, NO_EVENTS));
}

static void download(cl_mem buffer, void *to, size_t size)
{
    CHECK(clEnqueueReadBuffer(device.queue, buffer, CL_TRUE, 0, size, to, NO_EVENTS));
}

static void launch_groups(cl_kernel kernel, size_t groups, size_t size, cl_event *event)
{
    size_t items = groups * size;
    CHECK(clEnqueueNDRangeKernel(device.queue, kernel, 1, NULL, &items, &size, 0, NULL, event));
}

static size_t compute_units(void)
{
    return QUERY(cl_uint, clGetDeviceInfo, device.id, CL_DEVICE_MAX_COMPUTE_UNITS);
}

static void repeated_build(void)
{
    cl_mem data = new_buffer(MIB);
    cl_kernel kernel = NULL;
    for (int round = 0; round < 10; round++) {
        if (kernel && !is_fixed())
            RELEASE(kernel);
        if (!kernel || !is_fixed())
            kernel = kernel_on("bump", data);
        launch(device.queue, kernel, 4096);
        CHECK(clFinish(device.queue));
    }
}

// Nothing but the source of `look` says that it leaves `data` alone.
static void upload_each_round(const char *name, bool is_fixed)
{
    cl_mem data = new_buffer(LARGE), sum = new_buffer(4);
    cl_kernel kernel = kernel_on(name, data);
    if (QUERY(cl_uint, clGetKernelInfo, kernel, CL_KERNEL_NUM_ARGS) == 2)
        SET_ARG(kernel, 1, sum);
    cl_uint *table = allocate(LARGE);
    for (int round = 0; round < ROUNDS; round++) {
        if (round == 0 || !is_fixed)
            upload(data, table);
        launch(device.queue, kernel, 1);
        CHECK(clFinish(device.queue));
    }
}

static void repeated_upload(void)
{
    upload_each_round("look", is_fixed());
}

static void round_trip(void)
{
    cl_mem data = new_buffer(LARGE);
    cl_kernel kernel = kernel_on("bump", data);
    cl_uint *state = allocate(LARGE);
    upload(data, state);
    for (int round = 0; round < ROUNDS; round++) {
        launch(device.queue, kernel, 4096);
        if (!is_fixed()) {
            download(data, state, LARGE);
            upload(data, state);
        }
    }
    download(data, state, LARGE);
    EXPECT(state[0] == ROUNDS);
}

static void small_transfers(void)
{
    cl_mem data = new_buffer(MANY * 64);
    char *rows = allocate(MANY * 64);
    size_t size = is_fixed() ? MANY * 64 : 64;
    for (size_t at = 0; at < MANY * 64; at += size)
        CHECK(clEnqueueWriteBuffer(device.queue, data, CL_TRUE, at, size, rows + at, NO_EVENTS));
}

static void wait_after_each_launch(void)
{
    cl_mem data = new_buffer(MIB);
    cl_program program = build_program(device.context, source, NULL);
    cl_kernel steps[] = {CREATE(clCreateKernel, program, "bump"),
                         CREATE(clCreateKernel, program, "spin")};
    SET_ARG(steps[0], 0, data);
    SET_ARG(steps[1], 0, data);
    SET_ARG(steps[1], 1, (cl_uint){1});
    for (int round = 0; round < MANY; round++) {
        launch_groups(steps[round % 2], 1, 64, NULL);
        if (!is_fixed())
            CHECK(clFinish(device.queue));
    }
}

static void allocation_in_loop(void)
{
    cl_mem scratch = NULL;
    for (cl_uint round = 0; round < 20; round++) {
        if (scratch && !is_fixed())
            RELEASE(scratch);
        if (!scratch || !is_fixed())
            scratch = new_buffer(4 * LARGE);
        CHECK(clEnqueueFillBuffer(device.queue, scratch, &round, 4, 0, 4 * LARGE, NO_EVENTS));
        CHECK(clFinish(device.queue));
    }
}

static void small_launch(void)
{
    cl_uint items = 20 * MANY, size = is_fixed() ? items : 4;
    cl_kernel kernel = kernel_on("bump_at", new_buffer(items * sizeof(cl_uint)));
    for (cl_uint first = 0; first < items; first += size) {
        SET_ARG(kernel, 1, first);
        launch_groups(kernel, size / 4, 4, NULL);
    }
}

// The advice is `small-launch` too.
static void one_group(void)
{
    size_t groups = is_fixed() ? 16 * compute_units() : 1;
    cl_kernel kernel = spinner(20000000 / groups);
    for (int round = 0; round < 10; round++) {
        launch_groups(kernel, groups, 1, NULL);
        CHECK(clFinish(device.queue));
    }
}

static void polling(void)
{
    cl_event event;
    launch_groups(spinner(50000000), compute_units(), 1, &event);
    CHECK(clFlush(device.queue));
    while (!is_fixed() &&
           QUERY(cl_int, clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS) > CL_COMPLETE)
        continue;
    await(event);
}

// The host's work is a sleep, so that a device which is the same processor gains too.
static void idle_device(void)
{
    cl_kernel kernel = spinner(10000000);
    for (int round = 0; round < 15; round++) {
        launch_groups(kernel, compute_units(), 1, NULL);
        CHECK(is_fixed() ? clFlush(device.queue) : clFinish(device.queue));
        usleep(30000);
        CHECK(clFinish(device.queue));
    }
}

// Lookalikes

static void upload_after_a_write(void)
{
    upload_each_round("bump", false);
}

static void changed_on_the_host(void)
{
    cl_mem data = new_buffer(LARGE);
    cl_uint *state = allocate(LARGE);
    for (int round = 0; round < ROUNDS; round++) {
        state[round]++;
        upload(data, state);
        download(data, state, LARGE);
    }
}

static void other_options(void)
{
    const char *options[] = {"-DA", "-DB", "-DC", "-DD"};
    for (size_t index = 0; index < COUNT(options); index++)
        RELEASE(build_program(device.context, source, options[index]));
}

static void result_of_each_launch(void)
{
    cl_mem data = new_buffer(MIB);
    cl_kernel kernel = kernel_on("bump", data);
    for (cl_uint round = 0, result; round < MANY / 4; round++) {
        launch_groups(kernel, 1, 64, NULL);
        CHECK(clFinish(device.queue));
        download(data, &result, sizeof result);
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"repeated-build", repeated_build},
        {"repeated-upload", repeated_upload},
        {"round-trip", round_trip},
        {"small-transfers", small_transfers},
        {"wait-after-each-launch", wait_after_each_launch},
        {"allocation-in-loop", allocation_in_loop},
        {"small-launch", small_launch},
        {"one-group", one_group},
        {"polling", polling},
        {"idle-device", idle_device},
        {"upload-after-a-write", upload_after_a_write},
        {"changed-on-the-host", changed_on_the_host},
        {"other-options", other_options},
        {"result-of-each-launch", result_of_each_launch},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}
