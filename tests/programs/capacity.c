// Programs that ask too much of a device with 1 GiB and 256 MiB an allocation, or only seem to.
// They touch one word of each buffer, which commits all of it and costs the host nothing.

#include "common/fixture.h"

enum { PART_BYTES = 250 * MIB, PARTS = 5, TOO_LARGE = 300 * MIB };

static cl_mem new_part(void)
{
    return CREATE(clCreateBuffer, device.context, CL_MEM_READ_WRITE, PART_BYTES, NULL);
}

static cl_mem touched(cl_mem buffer)
{
    cl_uint word = 1;
    CHECK(clEnqueueWriteBuffer(device.queue, buffer, CL_TRUE, 0, sizeof word, &word, NO_EVENTS));
    return buffer;
}

static void all_at_once(void)
{
    cl_mem parts[PARTS];
    for (size_t i = 0; i < PARTS; i++)
        parts[i] = touched(new_part());
    RELEASE_ALL(parts);
}

// A sub-buffer keeps all of its released parent.
static void kept_by_children(void)
{
    cl_mem children[PARTS];
    for (size_t i = 0; i < PARTS; i++) {
        cl_mem parent = new_part();
        children[i] = touched(sub_buffer(parent, 0, BYTES));
        RELEASE(parent);
    }
    RELEASE_ALL(children);
}

static void in_turn(void)
{
    for (size_t i = 0; i < PARTS; i++)
        RELEASE(touched(new_part()));
}

static void one_unused(void)
{
    cl_mem parts[PARTS] = {new_part()};
    for (size_t i = 1; i < PARTS; i++)
        parts[i] = touched(new_part());
    RELEASE_ALL(parts);
}

static void views(void)
{
    cl_mem parent = touched(new_part()), children[PARTS];
    for (size_t i = 0; i < PARTS; i++)
        children[i] = touched(sub_buffer(parent, 0, PART_BYTES));
    RELEASE_ALL(children);
    RELEASE(parent);
}

// Fills the device to its last byte, with allocations of exactly the maximum.
static void to_the_brim(void)
{
    cl_ulong most = QUERY(cl_ulong, clGetDeviceInfo, device.id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    cl_mem parts[4];
    for (size_t i = 0; i < COUNT(parts); i++)
        parts[i] = touched(CREATE(clCreateBuffer, device.context, 0, most, NULL));
    RELEASE_ALL(parts);
}

static void ignore_refusal(size_t size)
{
    cl_uint word = 1;
    cl_mem buffer = clCreateBuffer(device.context, CL_MEM_READ_ONLY, size, NULL, NULL);
    EXPECT(clEnqueueWriteBuffer(device.queue, buffer, CL_TRUE, 0, sizeof word, &word, NO_EVENTS) ==
           CL_INVALID_MEM_OBJECT);
}

static void large_ignored(void)
{
    ignore_refusal(TOO_LARGE);
}

static void larger_than_device(void)
{
    ignore_refusal(2048 * MIB);
}

static void large_image(void)
{
    cl_image_format format = {CL_RGBA, CL_FLOAT};
    cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, .image_width = 4096, .image_height = 4800};
    EXPECT(!clCreateImage(device.context, CL_MEM_READ_ONLY, &format, &shape, NULL, NULL));
}

static void large_svm(void)
{
    require(svm_capabilities(), "SVM");
    EXPECT(!clSVMAlloc(device.context, CL_MEM_READ_WRITE, TOO_LARGE, 0));
}

static void large_passed(void)
{
    cl_ulong most = QUERY(cl_ulong, clGetDeviceInfo, device.id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    cl_mem buffer = clCreateBuffer(device.context, CL_MEM_READ_WRITE, most + MIB, NULL, NULL);
    require(buffer, "a driver that ignores its own maximum");
    RELEASE(buffer);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"all-at-once", all_at_once},
        {"kept-by-children", kept_by_children},
        {"in-turn", in_turn},
        {"one-unused", one_unused},
        {"views", views},
        {"to-the-brim", to_the_brim},
        {"large-ignored", large_ignored},
        {"larger-than-device", larger_than_device},
        {"large-image", large_image},
        {"large-svm", large_svm},
        {"large-passed", large_passed},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}
