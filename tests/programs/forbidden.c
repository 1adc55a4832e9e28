// Uses of memory that the specification leaves undefined, and that drivers let pass. With `fixed`,
// each is within the rules. The scenarios after them always are.

#include <stdlib.h>

#include "common/fixture.h"

enum { SIDE = 16 };

static const char source[] =
    "kernel void bump(global uint *data) { data[get_global_id(0)]++; }\n"
    "kernel void peek(global uint *data, global uint *to) { to[0] = data[0]; }\n";

static const char image_source[] =
    "kernel void tint(read_only image2d_t from, write_only image2d_t to)\n"
    "{\n"
    "    int2 at = (int2)(get_global_id(0), get_global_id(1));\n"
    "    write_imagef(to, at, read_imagef(from, at) * 0.5f);\n"
    "}\n";

static struct block host;

static void *map(cl_mem buffer, cl_map_flags flags, size_t offset, size_t size)
{
    return CREATE(clEnqueueMapBuffer, device.queue, buffer, CL_TRUE, flags, offset, size,
                  NO_EVENTS);
}

static void unmap(cl_mem buffer, void *mapped)
{
    CHECK(clEnqueueUnmapMemObject(device.queue, buffer, mapped, NO_EVENTS));
    CHECK(clFinish(device.queue));
}

static void run(cl_kernel kernel)
{
    launch(device.queue, kernel, 1);
    CHECK(clFinish(device.queue));
    RELEASE(kernel);
}

static void bump(cl_mem buffer)
{
    cl_kernel kernel = build_kernel(device.context, source, "bump");
    SET_ARG(kernel, 0, buffer);
    run(kernel);
}

static void peek(cl_mem buffer)
{
    cl_kernel kernel = build_kernel(device.context, source, "peek");
    cl_mem to = empty_buffer();
    SET_ARG(kernel, 0, buffer);
    SET_ARG(kernel, 1, to);
    run(kernel);
    RELEASE(to);
}

static void upload(cl_mem buffer)
{
    CHECK(clEnqueueWriteBuffer(device.queue, buffer, CL_TRUE, 0, QUARTER, &host, NO_EVENTS));
}

static void bump_shared(void *memory)
{
    cl_kernel kernel = build_kernel(device.context, source, "bump");
    CHECK(clSetKernelArgSVMPointer(kernel, 0, memory));
    run(kernel);
}

static void *shared(cl_svm_mem_flags flags)
{
    void *memory = clSVMAlloc(device.context, flags, BYTES, 0);
    EXPECT(memory);
    CHECK(clEnqueueSVMMemcpy(device.queue, CL_TRUE, memory, &host, BYTES, NO_EVENTS));
    return memory;
}

// Maps the second half of a buffer or all of it, and uses the buffer before or after the unmap.
static void while_mapped(cl_mem_flags kind, cl_map_flags flags, size_t offset, void (*use)(cl_mem))
{
    cl_mem buffer =
        CREATE(clCreateBuffer, device.context, kind | CL_MEM_COPY_HOST_PTR, BYTES, &host);
    void *mapped = map(buffer, flags, offset, BYTES - offset);
    if (!is_fixed())
        use(buffer);
    unmap(buffer, mapped);
    use(buffer);
    RELEASE(buffer);
}

// Faults

static void store_under_read_map(void)
{
    while_mapped(0, CL_MAP_READ, 0, bump);
}

static void load_under_write_map(void)
{
    while_mapped(0, CL_MAP_WRITE, 0, peek);
}

static void upload_under_map(void)
{
    while_mapped(0, CL_MAP_READ, 0, upload);
}

static void upload_beside_map(void)
{
    while_mapped(0, CL_MAP_WRITE, HALF, upload);
}

static void zero_copy(void)
{
    while_mapped(CL_MEM_ALLOC_HOST_PTR, CL_MAP_WRITE, 0, bump);
}

// The twin uses the other sub-buffer.
static void parent_of_mapped(void)
{
    cl_mem whole = buffer_of(host), low = sub_buffer(whole, 0, HALF);
    cl_mem high = sub_buffer(whole, HALF, HALF);
    void *mapped = map(high, CL_MAP_WRITE, 0, HALF);
    upload(is_fixed() ? low : whole);
    unmap(high, mapped);
    RELEASE(low);
    RELEASE(high);
    RELEASE(whole);
}

static void overlapping_maps(void)
{
    cl_mem buffer = buffer_of(host);
    void *low = map(buffer, CL_MAP_WRITE, 0, HALF);
    void *high = map(buffer, CL_MAP_WRITE, is_fixed() ? HALF : QUARTER, HALF);
    unmap(buffer, low);
    unmap(buffer, high);
    RELEASE(buffer);
}

// The unmap is enqueued first, but can run only after the kernel.
static void late_unmap(void)
{
    cl_command_queue other = new_queue(0);
    cl_mem buffer = buffer_of(host);
    cl_event gate = new_gate();
    void *mapped = map(buffer, CL_MAP_READ, 0, BYTES);
    CHECK(clEnqueueUnmapMemObject(other, buffer, mapped, 1, &gate, NULL));
    if (!is_fixed())
        bump(buffer);
    open_gate(gate);
    CHECK(clFinish(other));
    bump(buffer);
    RELEASE(buffer);
    RELEASE(other);
}

// The twin's memory is fine-grained.
static void mapped_svm(void)
{
    void *memory = shared(is_fixed() ? CL_MEM_SVM_FINE_GRAIN_BUFFER : 0);
    CHECK(clEnqueueSVMMap(device.queue, CL_TRUE, CL_MAP_WRITE, memory, BYTES, NO_EVENTS));
    bump_shared(memory);
    CHECK(clEnqueueSVMUnmap(device.queue, memory, NO_EVENTS));
    CHECK(clFinish(device.queue));
    clSVMFree(device.context, memory);
}

static void read_only_svm(void)
{
    void *memory = shared(is_fixed() ? CL_MEM_READ_WRITE : CL_MEM_READ_ONLY);
    bump_shared(memory);
    clSVMFree(device.context, memory);
}

static void same_image(void)
{
    const cl_image_format format = {CL_RGBA, CL_FLOAT};
    const cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, .image_width = SIDE, .image_height = SIDE};
    cl_mem images[2];
    for (int i = 0; i < 2; i++)
        images[i] =
            CREATE(clCreateImage, device.context, CL_MEM_COPY_HOST_PTR, &format, &shape, &host);
    cl_kernel kernel = build_kernel(device.context, image_source, "tint");
    SET_ARG(kernel, 0, images[0]);
    SET_ARG(kernel, 1, images[is_fixed()]);
    run(kernel);
    RELEASE_ALL(images);
}

// Row 4 of an image, and the same bytes of its buffer, from two queues. The twin writes where that
// row would lie if the rows were packed.
static void pitched_race(void)
{
    enum { ROW = 4, ROW_BYTES = 4 * SIDE, PITCH = 256 };
    require(has_extension("cl_khr_image2d_from_buffer"), "images over buffers");
    cl_command_queue other = new_queue(0);
    cl_mem buffer = buffer_of(host);
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    const cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, .image_width = SIDE, .image_height = SIDE,
                                 .image_row_pitch = PITCH, .buffer = buffer};
    cl_mem image = CREATE(clCreateImage, device.context, 0, &format, &shape, NULL);
    const size_t origin[3] = {0, ROW, 0}, region[3] = {SIDE, 1, 1};
    size_t offset = ROW * (is_fixed() ? ROW_BYTES : PITCH);
    CHECK(
        clEnqueueWriteImage(device.queue, image, CL_FALSE, origin, region, 0, 0, &host, NO_EVENTS));
    CHECK(clEnqueueWriteBuffer(other, buffer, CL_FALSE, offset, ROW_BYTES, &host, NO_EVENTS));
    CHECK(clFinish(device.queue));
    CHECK(clFinish(other));
    RELEASE(image);
    RELEASE(buffer);
    RELEASE(other);
}

// Correct programs

static void load_under_read_map(void)
{
    while_mapped(0, CL_MAP_READ, 0, peek);
}

static void upload_from_mapped_svm(void)
{
    void *memory = shared(0);
    cl_mem buffer = empty_buffer();
    CHECK(clEnqueueSVMMap(device.queue, CL_TRUE, CL_MAP_WRITE, memory, BYTES, NO_EVENTS));
    CHECK(clEnqueueWriteBuffer(device.queue, buffer, CL_TRUE, 0, BYTES, memory, NO_EVENTS));
    CHECK(clEnqueueSVMUnmap(device.queue, memory, NO_EVENTS));
    CHECK(clFinish(device.queue));
    clSVMFree(device.context, memory);
    RELEASE(buffer);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"store-under-read-map", store_under_read_map},
        {"load-under-write-map", load_under_write_map},
        {"upload-under-map", upload_under_map},
        {"upload-beside-map", upload_beside_map},
        {"zero-copy", zero_copy},
        {"parent-of-mapped", parent_of_mapped},
        {"overlapping-maps", overlapping_maps},
        {"late-unmap", late_unmap},
        {"mapped-svm", mapped_svm},
        {"read-only-svm", read_only_svm},
        {"same-image", same_image},
        {"pitched-race", pitched_race},
        {"load-under-read-map", load_under_read_map},
        {"upload-from-mapped-svm", upload_from_mapped_svm},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}
