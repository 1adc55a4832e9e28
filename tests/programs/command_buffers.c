// cl_khr_command_buffer, in the revisions before and since 0.9.5.

#include <CL/cl_ext.h>
#include <string.h>

#include "common/box.h"
#include "common/fixture.h"

// Revision 0.9.5 gave every command a property list after its queue. Headers declare only one of
// the two forms, so both are spelled out here.
#define SYNC_POINTS cl_uint, const cl_sync_point_khr *, cl_sync_point_khr *, void *
#define COMMAND(name, ...)                                                                         \
    typedef cl_int(CL_API_CALL *name##_before)(cl_command_buffer_khr, cl_command_queue,            \
                                               __VA_ARGS__);                                       \
    typedef cl_int(CL_API_CALL *name##_since)(cl_command_buffer_khr, cl_command_queue,             \
                                              const cl_properties *, __VA_ARGS__)

COMMAND(clCommandBarrierWithWaitListKHR, SYNC_POINTS);
COMMAND(clCommandCopyBufferKHR, cl_mem, cl_mem, size_t, size_t, size_t, SYNC_POINTS);
COMMAND(clCommandCopyBufferRectKHR, cl_mem, cl_mem, const size_t *, const size_t *, const size_t *,
        size_t, size_t, size_t, size_t, SYNC_POINTS);
COMMAND(clCommandFillBufferKHR, cl_mem, const void *, size_t, size_t, size_t, SYNC_POINTS);

#define RECORD(name, commands, ...)                                                                \
    CHECK(takes_properties                                                                         \
              ? ((name##_since)extension_function(#name))(commands, NULL, NULL, __VA_ARGS__, NULL) \
              : ((name##_before)extension_function(#name))(commands, NULL, __VA_ARGS__, NULL))

static bool takes_properties;

static cl_version extension_version(void)
{
    cl_name_version extensions[256];
    size_t size;
    CHECK(clGetDeviceInfo(device.id, CL_DEVICE_EXTENSIONS_WITH_VERSION, sizeof extensions,
                          extensions, &size));
    for (size_t i = 0; i < size / sizeof *extensions; i++)
        if (strcmp(extensions[i].name, "cl_khr_command_buffer") == 0)
            return extensions[i].version;
    fail("cl_khr_command_buffer has no version");
}

static cl_command_buffer_khr begin(void)
{
    require(has_extension("cl_khr_command_buffer"), "cl_khr_command_buffer");
    takes_properties = extension_version() >= CL_MAKE_VERSION(0, 9, 5);
    return CREATE(EXTENSION(clCreateCommandBufferKHR), 1, &device.queue, NULL);
}

static void record_stir(cl_command_buffer_khr commands, cl_mem buffer, cl_uint salt,
                        const cl_sync_point_khr *after, cl_sync_point_khr *done)
{
    size_t items = WORDS;
    SET_ARG(stir_kernel(), 0, buffer);
    SET_ARG(stir_kernel(), 1, salt);
    CHECK(EXTENSION(clCommandNDRangeKernelKHR)(commands, NULL, NULL, stir_kernel(), 1, NULL, &items,
                                               NULL, after ? 1 : 0, after, done, NULL));
}

static void run(cl_command_buffer_khr commands)
{
    cl_event done;
    CHECK(EXTENSION(clEnqueueCommandBufferKHR)(0, NULL, commands, 0, NULL, &done));
    await(done);
    CHECK(clFinish(device.queue));
}

// Data is read each time that the commands run, and not when they are recorded.
static void rerun(void)
{
    cl_command_buffer_khr commands = begin();
    cl_mem buffer = buffer_of(noise(1));
    record_stir(commands, buffer, 2, NULL, NULL);
    CHECK(EXTENSION(clFinalizeCommandBufferKHR)(commands));
    for (cl_uint round = 3; round < 6; round++) {
        struct block data = noise(round);
        await(start_write(device.queue, buffer, &data, NULL));
        run(commands);
        verify_buffer(buffer, stirred(data, 2));
    }
    CHECK(EXTENSION(clReleaseCommandBufferKHR)(commands));
    RELEASE(buffer);
}

// Arguments are frozen when a command is recorded.
static void frozen_arguments(void)
{
    cl_command_buffer_khr commands = begin();
    require(extension_version() > CL_MAKE_VERSION(0, 9, 0), "frozen arguments, unlike PoCL 3.1");
    cl_mem buffer = buffer_of(noise(1)), bystander = buffer_of(noise(2));
    record_stir(commands, buffer, 3, NULL, NULL);
    CHECK(EXTENSION(clFinalizeCommandBufferKHR)(commands));
    stir(bystander, 4);
    run(commands);
    CHECK(EXTENSION(clReleaseCommandBufferKHR)(commands));
    verify_and_release(buffer, stirred(noise(1), 3));
    verify_and_release(bystander, stirred(noise(2), 4));
}

static void sync_points(void)
{
    cl_command_buffer_khr commands = begin();
    struct block source = noise(1), target = noise(2);
    cl_mem from = buffer_of(source), to = buffer_of(target);
    cl_sync_point_khr filled, stirring, copied, barrier;

    const cl_uint pattern = 0xfeedc0de;
    RECORD(clCommandFillBufferKHR, commands, from, &pattern, sizeof pattern, QUARTER, QUARTER, 0,
           NULL, &filled);
    fill_pattern(source.bytes + QUARTER, QUARTER, &pattern, sizeof pattern);
    record_stir(commands, from, 3, &filled, &stirring);
    source = stirred(source, 3);
    RECORD(clCommandCopyBufferKHR, commands, from, to, 64, HALF, HALF, 1, &stirring, &copied);
    memcpy(target.bytes + HALF, source.bytes + 64, HALF);
    RECORD(clCommandBarrierWithWaitListKHR, commands, 1, &copied, &barrier);

    const size_t region[] = {24, 4, 2};
    struct layout in_source = {{8, 1, 2}, 64, 512}, in_target = {{0}, 32, 256};
    RECORD(clCommandCopyBufferRectKHR, commands, from, to, RECT(in_source, in_target, region), 1,
           &barrier, NULL);
    copy_box(&target, in_target, &source, in_source, region);

    CHECK(EXTENSION(clFinalizeCommandBufferKHR)(commands));
    CHECK(EXTENSION(clRetainCommandBufferKHR)(commands));
    CHECK(EXTENSION(clReleaseCommandBufferKHR)(commands));
    EXPECT(QUERY(cl_uint, EXTENSION(clGetCommandBufferInfoKHR), commands,
                 CL_COMMAND_BUFFER_NUM_QUEUES_KHR) == 1);
    run(commands);
    CHECK(EXTENSION(clReleaseCommandBufferKHR)(commands));
    verify_and_release(from, source);
    verify_and_release(to, target);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"rerun", rerun},
        {"frozen-arguments", frozen_arguments},
        {"sync-points", sync_points},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}
