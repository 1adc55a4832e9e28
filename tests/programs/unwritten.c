// Reads of new memory. The scenarios named blank-* get bytes that nothing has written, and do not
// look at them. The others are their correct twins and lookalikes.
#include "common/fixture.h"

static const char source[] =
    "kernel void copy(global const uint *from, global uint *to)\n"
    "{ to[get_global_id(0)] = from[get_global_id(0)]; }\n"
    "kernel void ignore(global const uint *from, global uint *to) { to[get_global_id(0)] = 0; }\n"
    "kernel void cheat(global const uint *from, global uint *to)\n"
    "{ ((global uint *)from)[get_global_id(0)] = 0; }\n";

static const struct block zeros;

static void read_back(cl_mem buffer)
{
    struct block ignored;
    CHECK(clEnqueueReadBuffer(device.queue, buffer, CL_TRUE, 0, BYTES, &ignored, NO_EVENTS));
    RELEASE(buffer);
}

static cl_mem cleared(cl_mem buffer, size_t offset, size_t size)
{
    CHECK(clEnqueueWriteBuffer(device.queue, buffer, CL_TRUE, offset, size, &zeros, NO_EVENTS));
    return buffer;
}

// Returns the kernel's output.
static cl_mem run(const char *name, cl_mem from, size_t items)
{
    // Given options, PoCL keeps no argument info.
    cl_program program = build_program(device.context, source, scenario_argument);
    cl_kernel kernel = CREATE(clCreateKernel, program, name);
    cl_mem to = empty_buffer();
    SET_ARG(kernel, 0, from);
    SET_ARG(kernel, 1, to);
    launch(device.queue, kernel, items);
    CHECK(clFinish(device.queue));
    RELEASE(kernel);
    RELEASE(program);
    return to;
}

static void blank_reads(void)
{
    for (int round = 0; round < 3; round++)
        read_back(empty_buffer());
}

static void blank_tail(void)
{
    read_back(cleared(empty_buffer(), 0, BYTES - QUARTER));
}

// Only the copy is at fault, and not the read of what it made.
static void blank_copy(void)
{
    cl_mem from = empty_buffer(), to = empty_buffer();
    CHECK(clEnqueueCopyBuffer(device.queue, from, to, 0, 0, BYTES, NO_EVENTS));
    read_back(to);
    RELEASE(from);
}

static void blank_argument(void)
{
    cl_mem from = empty_buffer();
    read_back(run("copy", from, WORDS));
    RELEASE(from);
}

static void argument(void)
{
    cl_mem from = cleared(empty_buffer(), 0, BYTES);
    verify_and_release(run("copy", from, WORDS), zeros);
    RELEASE(from);
}

// A kernel may keep to the part that was written.
static void partial_argument(void)
{
    cl_mem from = cleared(empty_buffer(), 0, HALF);
    RELEASE(run("copy", from, WORDS / 2));
    RELEASE(from);
}

static void unused_argument(void)
{
    cl_mem from = empty_buffer();
    verify_and_release(run("ignore", from, WORDS), zeros);
    RELEASE(from);
}

static void const_cast_away(void)
{
    cl_mem buffer = empty_buffer();
    RELEASE(run("cheat", buffer, WORDS));
    verify_and_release(buffer, zeros);
}

static void blank_sub_buffer(void)
{
    cl_mem whole = empty_buffer(), half = sub_buffer(whole, HALF, HALF);
    RELEASE(cleared(half, 0, HALF));
    read_back(whole);
}

static void map_and_unmap(cl_mem buffer, cl_map_flags flags, size_t size, bool clears)
{
    void *mapped =
        CREATE(clEnqueueMapBuffer, device.queue, buffer, CL_TRUE, flags, 0, size, NO_EVENTS);
    if (clears)
        fill_pattern(mapped, size, &zeros, 1);
    CHECK(clEnqueueUnmapMemObject(device.queue, buffer, mapped, NO_EVENTS));
    CHECK(clFinish(device.queue));
}

static void blank_map(void)
{
    cl_mem buffer = empty_buffer();
    map_and_unmap(buffer, CL_MAP_READ, BYTES, false);
    RELEASE(buffer);
}

static void pinned(void)
{
    cl_mem buffer = CREATE(clCreateBuffer, device.context, CL_MEM_ALLOC_HOST_PTR, BYTES, NULL);
    map_and_unmap(buffer, CL_MAP_READ, BYTES, false);
    RELEASE(buffer);
}

// Each quarter is written in another way.
static void pieces(void)
{
    cl_mem whole = empty_buffer(), last = sub_buffer(whole, BYTES - QUARTER, QUARTER);
    cl_mem given = buffer_of(zeros);
    map_and_unmap(whole, CL_MAP_READ | CL_MAP_WRITE, QUARTER, true);
    CHECK(clEnqueueFillBuffer(device.queue, whole, &zeros, 4, QUARTER, QUARTER, NO_EVENTS));
    CHECK(clEnqueueCopyBuffer(device.queue, given, whole, 0, HALF, QUARTER, NO_EVENTS));
    RELEASE(cleared(last, 0, QUARTER));
    verify_and_release(whole, zeros);
    RELEASE(given);
}

// The read is enqueued before the write, and runs after it.
static void written_behind_gate(void)
{
    cl_command_queue other = new_queue(0);
    cl_mem buffer = empty_buffer();
    struct block result;
    cl_event gate = new_gate(), read = start_read(other, buffer, &result, gate);
    cleared(buffer, 0, BYTES);
    open_gate(gate);
    await(read);
    verify_block(&result, zeros);
    RELEASE(buffer);
    RELEASE(other);
}

// The write may come first, so this is a race and nothing else.
static void race_with_write(void)
{
    cl_command_queue other = new_queue(0);
    cl_mem buffer = empty_buffer();
    struct block ignored;
    cl_event read = start_read(other, buffer, &ignored, NULL);
    RELEASE(cleared(buffer, 0, BYTES));
    await(read);
    RELEASE(other);
}

// Writes the left half of an image, and reads this many columns.
static void read_columns(size_t columns)
{
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    const cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 32, .image_height = 32};
    cl_mem image = CREATE(clCreateImage, device.context, 0, &format, &shape, NULL);
    const size_t corner[3] = {0};
    struct block pixels;
    CHECK(clEnqueueWriteImage(device.queue, image, CL_TRUE, corner, (size_t[]){16, 32, 1}, 0, 0,
                              &zeros, NO_EVENTS));
    CHECK(clEnqueueReadImage(device.queue, image, CL_TRUE, corner, (size_t[]){columns, 32, 1}, 0, 0,
                             &pixels, NO_EVENTS));
    RELEASE(image);
}

static void blank_image(void)
{
    read_columns(17);
}

static void image(void)
{
    read_columns(16);
}

static void read_svm(cl_svm_mem_flags flags)
{
    struct block result, *shared = clSVMAlloc(device.context, flags, BYTES, 0);
    if (flags & CL_MEM_SVM_FINE_GRAIN_BUFFER)
        *shared = zeros;
    CHECK(clEnqueueSVMMemcpy(device.queue, CL_TRUE, &result, shared, BYTES, NO_EVENTS));
    clSVMFree(device.context, shared);
}

static void blank_svm(void)
{
    require(svm_capabilities(), "SVM");
    read_svm(CL_MEM_READ_WRITE);
}

static void fine_svm(void)
{
    require(svm_capabilities() & CL_DEVICE_SVM_FINE_GRAIN_BUFFER, "fine-grained SVM");
    read_svm(CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"blank-reads", blank_reads},
        {"blank-tail", blank_tail},
        {"blank-copy", blank_copy},
        {"blank-argument", blank_argument},
        {"argument", argument},
        {"partial-argument", partial_argument},
        {"unused-argument", unused_argument},
        {"const-cast-away", const_cast_away},
        {"blank-sub-buffer", blank_sub_buffer},
        {"blank-map", blank_map},
        {"pinned", pinned},
        {"pieces", pieces},
        {"written-behind-gate", written_behind_gate},
        {"race-with-write", race_with_write},
        {"blank-image", blank_image},
        {"image", image},
        {"blank-svm", blank_svm},
        {"fine-svm", fine_svm},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}
