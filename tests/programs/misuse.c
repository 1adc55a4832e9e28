// Objects that are used after their release or in another context, and lookalikes of that. With
// `fixed`, a faulty scenario is correct. Without it the behaviour is undefined, so a stale object
// is kept in the driver by a command that waits, and no status is checked.

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/fixture.h"

static const size_t items = WORDS;
static struct block host;

static void try_launch(cl_command_queue queue, cl_kernel kernel)
{
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, NO_EVENTS);
}

// With any option but -cl-kernel-arg-info, PoCL gives no argument info.
static cl_kernel kernel_without_info(const char *source, const char *name)
{
    cl_program program = build_program(device.context, source, "-DNO_INFO");
    cl_kernel kernel = CREATE(clCreateKernel, program, name);
    RELEASE(program);
    return kernel;
}

// Returns the gate behind which a command keeps the buffer.
static cl_event keep_in_driver(cl_mem buffer)
{
    cl_event gate = new_gate();
    RELEASE(start_read(device.queue, buffer, &host, gate));
    return gate;
}

// After release

static void released_buffer(void)
{
    cl_mem buffer = buffer_of(noise(1));
    cl_event gate = keep_in_driver(buffer);
    if (!is_fixed())
        RELEASE(buffer);
    for (int i = 0; i < 3; i++)
        clEnqueueReadBuffer(device.queue, buffer, CL_FALSE, 0, BYTES, &host, NO_EVENTS);
    if (is_fixed())
        RELEASE(buffer);
    open_gate(gate);
}

static void released_event(void)
{
    cl_mem buffer = buffer_of(noise(1));
    cl_event gate = new_gate(), read = start_read(device.queue, buffer, &host, gate);
    if (!is_fixed())
        RELEASE(read);
    clEnqueueMarkerWithWaitList(device.queue, 1, &read, NULL);
    if (is_fixed())
        RELEASE(read);
    open_gate(gate);
    RELEASE(buffer);
}

static void released_queue(void)
{
    cl_command_queue queue = new_queue(0);
    cl_event gate = new_gate();
    CHECK(clEnqueueMarkerWithWaitList(queue, 1, &gate, NULL));
    if (!is_fixed())
        RELEASE(queue);
    clFlush(queue);
    if (is_fixed())
        RELEASE(queue);
    open_gate(gate);
}

static void launch_with_released(cl_kernel kernel)
{
    cl_mem buffer = buffer_of(noise(1));
    cl_event gate = keep_in_driver(buffer);
    SET_ARG(kernel, 0, buffer);
    SET_ARG(kernel, 1, (cl_uint){2});
    if (!is_fixed())
        RELEASE(buffer);
    try_launch(device.queue, kernel);
    if (is_fixed())
        RELEASE(buffer);
    open_gate(gate);
}

static void released_argument(void)
{
    launch_with_released(stir_kernel());
}

static void released_argument_without_info(void)
{
    cl_kernel kernel = kernel_without_info(stir_source, "stir");
    launch_with_released(kernel);
    RELEASE(kernel);
}

// A handle from a query is no reference. The sub-buffer stays, so that the driver survives.
static void released_twice(void)
{
    CHECK(clRetainContext(device.context));
    cl_mem parent = buffer_of(noise(1)), child = sub_buffer(parent, 0, HALF);
    RELEASE(parent);
    parent = QUERY(cl_mem, clGetMemObjectInfo, child, CL_MEM_ASSOCIATED_MEMOBJECT);
    if (is_fixed())
        CHECK(clRetainMemObject(parent));
    clReleaseMemObject(parent);
}

static void freed_twice(void)
{
    require(svm_capabilities(), "SVM");
    void *memory = clSVMAlloc(device.context, CL_MEM_READ_WRITE, BYTES, 0);
    clSVMFree(device.context, memory);
    clSVMFree(device.context, is_fixed() ? NULL : memory);
}

static void dies_later(void)
{
    released_buffer();
    stir(buffer_of(noise(1)), 2);
    abort();
}

// In another context

// A cache hands out the kernel of a context that is gone.
static void cached_kernel(void)
{
    struct device first = open_device();
    cl_kernel kernel = build_kernel(first.context, stir_source, "stir");
    close_device(&first);
    struct device second = open_device();
    if (is_fixed()) {
        RELEASE(kernel);
        kernel = build_kernel(second.context, stir_source, "stir");
    }
    cl_mem buffer = CREATE(clCreateBuffer, second.context, CL_MEM_COPY_HOST_PTR, BYTES, &host);
    clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    SET_ARG(kernel, 1, (cl_uint){2});
    try_launch(second.queue, kernel);
    RELEASE(buffer);
    RELEASE(kernel);
    close_device(&second);
}

static void foreign_buffer(void)
{
    struct device other = open_device();
    cl_mem buffer = buffer_of(noise(1));
    clEnqueueReadBuffer((is_fixed() ? device : other).queue, buffer, CL_TRUE, 0, BYTES, &host,
                        NO_EVENTS);
    RELEASE(buffer);
    close_device(&other);
}

static void foreign_event(void)
{
    struct device other = open_device();
    cl_event done;
    CHECK(clEnqueueMarkerWithWaitList(device.queue, 0, NULL, &done));
    CHECK(clFinish(device.queue));
    clEnqueueBarrierWithWaitList((is_fixed() ? device : other).queue, 1, &done, NULL);
    RELEASE(done);
    close_device(&other);
}

static void foreign_argument(void)
{
    struct device other = open_device();
    cl_mem buffer = CREATE(clCreateBuffer, (is_fixed() ? device : other).context, 0, BYTES, NULL);
    clSetKernelArg(stir_kernel(), 0, sizeof buffer, &buffer);
    RELEASE(buffer);
    close_device(&other);
}

// Lookalikes

static void living_parents(void)
{
    cl_program program = build_program(device.context, stir_source, NULL);
    cl_kernel first = CREATE(clCreateKernel, program, "stir");
    cl_mem parent = buffer_of(noise(1)), child = sub_buffer(parent, 0, HALF);
    RELEASE(program);
    RELEASE(parent);
    cl_kernel second = CREATE(clCreateKernel, program, "stir");
    await(start_kernel(device.queue, second, parent, 2, NULL));
    RELEASE(child);
    RELEASE(first);
    RELEASE(second);
}

static void reused_addresses(void)
{
    for (cl_uint round = 0; round < 50; round++) {
        cl_mem buffer = buffer_of(noise(round));
        await(start_stir(device.queue, buffer, 2, NULL));
        verify_and_release(buffer, stirred(noise(round), 2));
    }
}

// Numbers that equal a released buffer's handle, and that of another context's buffer.
static void numbers_like_handles(void)
{
    static const char source[] = "kernel void k(ulong a, ulong b) {}";
    cl_kernel kernels[] = {build_kernel(device.context, source, "k"),
                           kernel_without_info(source, "k")};
    struct device other = open_device();
    cl_mem foreign = CREATE(clCreateBuffer, other.context, 0, BYTES, NULL), gone = empty_buffer();
    cl_ulong a = (uintptr_t)gone, b = (uintptr_t)foreign;
    RELEASE(gone);
    for (size_t i = 0; i < COUNT(kernels); i++) {
        SET_ARG(kernels[i], 0, a);
        SET_ARG(kernels[i], 1, b);
        launch(device.queue, kernels[i], 1);
    }
    RELEASE_ALL(kernels);
    RELEASE(foreign);
    close_device(&other);
}

// The child's part of the trace holds the creation of nothing that it uses.
static void inherited_objects(void)
{
    cl_mem buffer = empty_buffer();
    pid_t child = fork();
    if (!child) {
        CHECK(clRetainMemObject(buffer));
        RELEASE(buffer);
        EXPECT(QUERY(size_t, clGetMemObjectInfo, buffer, CL_MEM_SIZE) == BYTES);
        _exit(EXIT_SUCCESS);
    }
    int status;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    RELEASE(buffer);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"released-buffer", released_buffer},
        {"released-event", released_event},
        {"released-queue", released_queue},
        {"released-argument", released_argument},
        {"released-argument-without-info", released_argument_without_info},
        {"released-twice", released_twice},
        {"freed-twice", freed_twice},
        {"dies-later", dies_later},
        {"cached-kernel", cached_kernel},
        {"foreign-buffer", foreign_buffer},
        {"foreign-event", foreign_event},
        {"foreign-argument", foreign_argument},
        {"living-parents", living_parents},
        {"reused-addresses", reused_addresses},
        {"numbers-like-handles", numbers_like_handles},
        {"inherited-objects", inherited_objects},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}
