// Calls that PoCL rejects and survives. A recorder sees them before any check has been made, and
// must neither fault nor change the error. Each scenario then shows that its buffer is intact.

#include <stdint.h>
#include <stdio.h>

#include "common/box.h"
#include "common/fixture.h"
#include "common/pages.h"

static void report(const char *call, cl_int status)
{
    printf("%s: %s (%d)\n", call, status_name(status), status);
    fflush(stdout);
    EXPECT(status != CL_SUCCESS);
}

#define REJECTED(function, ...) report(#function, function(__VA_ARGS__))

#define NOT_CREATED(function, ...)                                                                 \
    do {                                                                                           \
        cl_int status;                                                                             \
        EXPECT(!function(__VA_ARGS__, &status));                                                   \
        report(#function, status);                                                                 \
    } while (0)

static const size_t items = WORDS;
static struct block host;

// The buffer must still hold noise(1).
static void carry_on(cl_mem buffer)
{
    stir(buffer, 2);
    verify_and_release(buffer, stirred(noise(1), 2));
}

static void null_handles(void)
{
    cl_mem buffer = buffer_of(noise(1));
    REJECTED(clGetDeviceInfo, NULL, CL_DEVICE_NAME, BYTES, &host, NULL);
    NOT_CREATED(clCreateCommandQueue, device.context, NULL, 0);
    NOT_CREATED(clCreateBuffer, NULL, CL_MEM_READ_WRITE, BYTES, NULL);
    NOT_CREATED(clCreateKernel, NULL, "stir");
    REJECTED(clBuildProgram, NULL, 0, NULL, NULL, NULL, NULL);
    REJECTED(clSetKernelArg, NULL, 0, sizeof buffer, &buffer);
    REJECTED(clEnqueueWriteBuffer, NULL, buffer, CL_TRUE, 0, BYTES, &host, NO_EVENTS);
    REJECTED(clEnqueueWriteBuffer, device.queue, NULL, CL_TRUE, 0, BYTES, &host, NO_EVENTS);
    REJECTED(clEnqueueCopyBuffer, device.queue, buffer, NULL, 0, 0, BYTES, NO_EVENTS);
    REJECTED(clSetUserEventStatus, NULL, CL_COMPLETE);
    REJECTED(clFinish, NULL);
    REJECTED(clRetainMemObject, NULL);
    REJECTED(clReleaseMemObject, NULL);
    REJECTED(clReleaseEvent, NULL);
    carry_on(buffer);
}

static void null_pointers(void)
{
    cl_mem buffer = buffer_of(noise(1));
    REJECTED(clGetDeviceIDs, device.platform, CL_DEVICE_TYPE_ALL, 1, NULL, NULL);
    NOT_CREATED(clCreateContext, NULL, 1, NULL, NULL, NULL);
    NOT_CREATED(clCreateBuffer, device.context, CL_MEM_COPY_HOST_PTR, BYTES, NULL);
    NOT_CREATED(clCreateSubBuffer, buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, NULL);
    NOT_CREATED(clCreateImage, device.context, 0, NULL, NULL, NULL);
    NOT_CREATED(clCreateProgramWithSource, device.context, 1, &(const char *){NULL}, NULL);
    NOT_CREATED(clCreateProgramWithBinary, device.context, 1, &device.id, NULL, NULL, NULL);
    REJECTED(clSetKernelArg, stir_kernel(), 1, sizeof(cl_uint), NULL);
    REJECTED(clEnqueueWriteBuffer, device.queue, buffer, CL_TRUE, 0, BYTES, NULL, NO_EVENTS);
    REJECTED(clEnqueueReadBuffer, device.queue, buffer, CL_FALSE, 0, BYTES, NULL, NO_EVENTS);
    REJECTED(clEnqueueFillBuffer, device.queue, buffer, NULL, 4, 0, BYTES, NO_EVENTS);
    REJECTED(clEnqueueWriteBufferRect, device.queue, buffer, CL_TRUE, NULL, NULL, NULL, 0, 0, 0, 0,
             &host, NO_EVENTS);
    REJECTED(clEnqueueUnmapMemObject, device.queue, buffer, NULL, NO_EVENTS);
    // A failure that has nowhere to put its status.
    EXPECT(!clCreateBuffer(device.context, CL_MEM_READ_WRITE, 0, NULL, NULL));
    carry_on(buffer);
}

static void bad_sizes(void)
{
    cl_mem buffer = buffer_of(noise(1));
    NOT_CREATED(clCreateBuffer, device.context, CL_MEM_READ_WRITE, 0, NULL);
    NOT_CREATED(clCreateBuffer, device.context, CL_MEM_READ_WRITE, SIZE_MAX, NULL);
    NOT_CREATED(clCreateSubBuffer, buffer, 0, CL_BUFFER_CREATE_TYPE_REGION,
                &(cl_buffer_region){HALF, BYTES});
    REJECTED(clEnqueueReadBuffer, device.queue, buffer, CL_TRUE, 1, BYTES, &host, NO_EVENTS);
    REJECTED(clEnqueueFillBuffer, device.queue, buffer, &host, 3, 0, 300, NO_EVENTS);
    REJECTED(clEnqueueCopyBuffer, device.queue, buffer, buffer, 0, 8, HALF, NO_EVENTS);
    NOT_CREATED(clEnqueueMapBuffer, device.queue, buffer, CL_TRUE, CL_MAP_READ, HALF, BYTES,
                NO_EVENTS);
    REJECTED(clGetDeviceInfo, device.id, CL_DEVICE_NAME, 1, &host, NULL);
    carry_on(buffer);
}

// A rejected argument must not replace the one that was set before it.
static void bad_launches(void)
{
    cl_mem buffer = buffer_of(noise(1));
    cl_kernel kernel = stir_kernel();
    REJECTED(clEnqueueNDRangeKernel, device.queue, kernel, 1, NULL, &items, NULL, NO_EVENTS);
    cl_uint salt = 2;
    SET_ARG(kernel, 0, buffer);
    SET_ARG(kernel, 1, salt);
    REJECTED(clSetKernelArg, kernel, 1, sizeof(cl_ulong), &host);
    REJECTED(clSetKernelArg, kernel, 0, 1, before_guard(1));
    REJECTED(clSetKernelArg, kernel, CL_UINT_MAX, sizeof salt, &salt);
    const size_t *one_size = guarded_copy(&items, sizeof items);
    REJECTED(clEnqueueNDRangeKernel, device.queue, kernel, 0, NULL, one_size, NULL, NO_EVENTS);
    REJECTED(clEnqueueNDRangeKernel, device.queue, kernel, 1000, NULL, one_size, NULL, NO_EVENTS);
    REJECTED(clEnqueueNDRangeKernel, device.queue, kernel, 1, NULL, &items, &(size_t){7},
             NO_EVENTS);
    launch(device.queue, kernel, WORDS);
    verify_and_release(buffer, stirred(noise(1), salt));
}

// The driver rejects the size before it would touch the pointer.
static void unreadable_pointers(void)
{
    cl_mem buffer = buffer_of(noise(1));
    void *nothing = before_guard(0), *too_little = before_guard(BYTES);
    NOT_CREATED(clCreateBuffer, device.context, CL_MEM_COPY_HOST_PTR, SIZE_MAX / 2, nothing);
    NOT_CREATED(clCreateBuffer, device.context, CL_MEM_USE_HOST_PTR, SIZE_MAX / 2, too_little);
    NOT_CREATED(clCreateBuffer, device.context, CL_MEM_READ_WRITE, BYTES, nothing);
    REJECTED(clEnqueueWriteBuffer, device.queue, buffer, CL_TRUE, 0, BYTES + 1, nothing, NO_EVENTS);
    REJECTED(clEnqueueWriteBuffer, device.queue, buffer, CL_FALSE, 0, 1024 * MIB, too_little,
             NO_EVENTS);
    REJECTED(clEnqueueReadBuffer, device.queue, buffer, CL_TRUE, 0, 2 * BYTES, nothing, NO_EVENTS);
    REJECTED(clEnqueueFillBuffer, device.queue, buffer, nothing, 3, 0, 300, NO_EVENTS);
    REJECTED(clSetKernelArg, stir_kernel(), 1, MIB, nothing);
    carry_on(buffer);
}

static void bad_rects(void)
{
    const struct {
        struct layout in_buffer, in_host;
        size_t region[3];
    } rects[] = {
        {.region = {64, 64, 2}},
        {.region = {16, 0, 1}},
        {.in_buffer.origin = {BYTES}, .region = {16, 1, 1}},
        {.in_host.row_pitch = 8, .region = {16, 2, 1}},
        // The volume overflows, the host's extent does, and then the host's origin.
        {.region = {SIZE_MAX / 2, 3, 3}},
        {.in_host.row_pitch = SIZE_MAX / 2, .region = {BYTES, 4, 1}},
        {.in_host.origin = {SIZE_MAX, SIZE_MAX, SIZE_MAX}, .region = {BYTES, 2, 1}},
        // Too many rows to walk through.
        {.region = {1, 1 << 30, 1 << 30}},
    };
    cl_mem buffer = buffer_of(noise(1));
    void *memory = before_guard(BYTES);
    for (size_t i = 0; i < COUNT(rects); i++) {
        REJECTED(clEnqueueWriteBufferRect, device.queue, buffer, CL_TRUE,
                 RECT(rects[i].in_buffer, rects[i].in_host, rects[i].region), memory, NO_EVENTS);
        REJECTED(clEnqueueReadBufferRect, device.queue, buffer, CL_FALSE,
                 RECT(rects[i].in_buffer, rects[i].in_host, rects[i].region), memory, NO_EVENTS);
    }
    carry_on(buffer);
}

// The output event of a failed call is no event, and stays as it was.
static void bad_wait_lists(void)
{
    cl_mem buffer = buffer_of(noise(1));
    cl_event gate = new_gate(), with_null[] = {gate, NULL};
    cl_event junk = before_guard(0), output = junk;
    REJECTED(clEnqueueWriteBuffer, device.queue, buffer, CL_FALSE, 0, BYTES, &host, 1, NULL,
             &output);
    REJECTED(clEnqueueWriteBuffer, device.queue, buffer, CL_FALSE, 0, BYTES, &host, 0, &gate,
             &output);
    REJECTED(clEnqueueWriteBuffer, device.queue, buffer, CL_FALSE, 0, BYTES, &host, 2, with_null,
             &output);
    EXPECT(output == junk);
    REJECTED(clWaitForEvents, 0, NULL);
    REJECTED(clWaitForEvents, 1, NULL);
    REJECTED(clWaitForEvents, 1, &with_null[1]);
    REJECTED(clSetUserEventStatus, gate, CL_RUNNING);
    open_gate(gate);
    carry_on(buffer);
}

// The output event is also the wait list. Only the rejected form is here, because PoCL aborts on
// one that it accepts. The event must come out unchanged, and still order the next command.
static void aliased_events(void)
{
    cl_command_queue queue = new_queue(0);
    cl_mem buffer = buffer_of(noise(1));
    cl_event gate = new_gate(), first = start_stir(device.queue, buffer, 2, gate), event = first;
    REJECTED(clEnqueueReadBuffer, queue, buffer, CL_FALSE, 1, BYTES, &host, 1, &event, &event);
    EXPECT(event == first);
    cl_event second = start_stir(queue, buffer, 3, event);
    open_gate(gate);
    CHECK(clFlush(device.queue));
    await(second);
    verify_and_release(buffer, stirred(stirred(noise(1), 2), 3));
    RELEASE(first);
    RELEASE(queue);
}

// A recorder that wraps the lookups must not invent a function.
static void unknown_extension(void)
{
    EXPECT(!clGetExtensionFunctionAddressForPlatform(device.platform, "clNoSuchFunctionEXT"));
    EXPECT(!clGetExtensionFunctionAddress("clNoSuchFunctionEXT"));
    carry_on(buffer_of(noise(1)));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"null-handles", null_handles},
        {"null-pointers", null_pointers},
        {"bad-sizes", bad_sizes},
        {"bad-launches", bad_launches},
        {"unreadable-pointers", unreadable_pointers},
        {"bad-rects", bad_rects},
        {"bad-wait-lists", bad_wait_lists},
        {"aliased-events", aliased_events},
        {"unknown-extension", unknown_extension},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}
