// Programs that read their results straight from a host_ptr, or from a map that stays open. The
// specification leaves that undefined, so they check what they read only on a CPU.
//
// With the argument `faulty`, one step gives another result on an OpenCL 1.2 device.

#include <string.h>

#include "common/fixture.h"
#include "common/pages.h"

// The salt of that step.
enum { LAST = 7 };

static const char source[] =
    "#define WRONG(salt) (FAULTY && __OPENCL_VERSION__ < 200 && (salt) == 7)\n"
    "kernel void stir(global uint *data, uint salt)\n"
    "{\n"
    "    uint i = get_global_id(0);\n"
    "    data[i] = data[i] * 31 + salt + i + WRONG(salt);\n"
    "}\n"
    "kernel void paint(write_only image2d_t image, uint salt)\n"
    "{\n"
    "    int i = get_global_id(0);\n"
    "    write_imageui(image, (int2)(i % 16, i / 16), (uint4)(i + salt + WRONG(salt)));\n"
    "}\n"
    "kernel void alarm(global uint *flag, uint salt)\n"
    "{\n"
    "    if (WRONG(salt))\n"
    "        *flag = 1;\n"
    "}\n"
    "kernel void third(global float *data, uint salt)\n"
    "{\n"
    "    uint i = get_global_id(0);\n"
    "    data[i] = (i + 1) / (__OPENCL_VERSION__ < 200 ? 3.000001f : 3.0f) + WRONG(salt);\n"
    "}\n";

static void start(const char *name, cl_mem object, cl_uint salt, size_t items)
{
    static cl_program program;
    if (!program)
        program =
            build_program(device.context, source, scenario_argument ? "-DFAULTY=1" : "-DFAULTY=0");
    cl_kernel kernel = CREATE(clCreateKernel, program, name);
    SET_ARG(kernel, 0, object);
    SET_ARG(kernel, 1, salt);
    launch(device.queue, kernel, items);
    RELEASE(kernel);
}

static void run(const char *name, cl_mem object, cl_uint salt, size_t items)
{
    start(name, object, salt, items);
    CHECK(clFinish(device.queue));
}

static void check_result(const void *actual, const void *expected, size_t size)
{
    if (QUERY(cl_device_type, clGetDeviceInfo, device.id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU)
        verify(actual, expected, size);
}

static cl_mem buffer_over(void *host, size_t size)
{
    return CREATE(clCreateBuffer, device.context, CL_MEM_USE_HOST_PTR, size, host);
}

static void *map(cl_mem buffer, cl_map_flags flags, size_t offset, size_t size)
{
    return CREATE(clEnqueueMapBuffer, device.queue, buffer, CL_TRUE, flags, offset, size,
                  NO_EVENTS);
}

static void unmap(cl_mem object, void *mapped)
{
    CHECK(clEnqueueUnmapMemObject(device.queue, object, mapped, NO_EVENTS));
    CHECK(clFinish(device.queue));
}

// The host writes each round's input where it has read the last result.
static void take_turns(cl_mem buffer, struct block *host)
{
    for (cl_uint salt = LAST - 2; salt <= LAST; salt++) {
        struct block expected = stirred(*host = noise(salt), salt);
        run("stir", buffer, salt, WORDS);
        check_result(host, &expected, BYTES);
    }
}

static void host_ptr(void)
{
    struct block *host = before_guard(BYTES);
    cl_mem buffer = buffer_over(host, BYTES);
    take_turns(buffer, host);
    RELEASE(buffer);
}

static void open_map(void)
{
    cl_mem buffer = buffer_of(noise(1));
    struct block *mapped = map(buffer, CL_MAP_READ | CL_MAP_WRITE, 0, BYTES);
    take_turns(buffer, mapped);
    unmap(buffer, mapped);
    RELEASE(buffer);
}

// The map is for reading, and shows a part of a sub-buffer.
static void open_window(void)
{
    struct block expected = stirred(noise(1), LAST);
    cl_mem buffer = buffer_of(noise(1)), half = sub_buffer(buffer, HALF, HALF);
    void *mapped = map(half, CL_MAP_READ, 64, QUARTER);
    run("stir", buffer, LAST, WORDS);
    check_result(mapped, expected.bytes + HALF + 64, QUARTER);
    unmap(half, mapped);
    RELEASE(half);
    RELEASE(buffer);
}

// The host reads and refills one half while a kernel has the other.
static void halves(void)
{
    cl_uint *host = map_pages(BYTES), expected[2][WORDS / 2];
    cl_mem buffer = buffer_over(host, BYTES);
    cl_mem parts[] = {sub_buffer(buffer, 0, HALF), sub_buffer(buffer, HALF, HALF)};
    cl_event done[2] = {NULL, NULL};
    for (cl_uint salt = 2; salt <= LAST + 2; salt++) {
        cl_uint side = salt % 2, *own = host + side * WORDS / 2;
        if (done[side]) {
            await(done[side]);
            check_result(own, expected[side], HALF);
        }
        if (salt > LAST)
            continue;
        fill_noise(own, HALF, salt);
        stir_words(memcpy(expected[side], own, HALF), WORDS / 2, salt);
        start("stir", parts[side], salt, WORDS / 2);
        CHECK(clEnqueueMarkerWithWaitList(device.queue, 0, NULL, &done[side]));
    }
    RELEASE_ALL(parts);
    RELEASE(buffer);
}

// The result gets there by a copy.
static void copied(void)
{
    struct block *host = map_pages(BYTES), expected = stirred(noise(1), LAST);
    cl_mem buffer = buffer_of(noise(1)), out = buffer_over(host, BYTES);
    start("stir", buffer, LAST, WORDS);
    CHECK(clEnqueueCopyBuffer(device.queue, buffer, out, 0, 0, BYTES, NO_EVENTS));
    CHECK(clFinish(device.queue));
    check_result(host, &expected, BYTES);
    RELEASE(buffer);
    RELEASE(out);
}

// The object is gone before the program knows of its result.
static void released(void)
{
    struct block *host = map_pages(BYTES), expected = stirred(*host = noise(1), LAST);
    cl_mem buffer = buffer_over(host, BYTES);
    start("stir", buffer, LAST, WORDS);
    RELEASE(buffer);
    CHECK(clFinish(device.queue));
    check_result(host, &expected, BYTES);
}

// The right result is that nothing changes.
static void untouched(void)
{
    cl_uint *flag = map_pages(BYTES);
    cl_mem buffer = buffer_over(flag, BYTES);
    run("alarm", buffer, LAST, 1);
    EXPECT(*flag == 0);
    RELEASE(buffer);
}

// Devices round it differently.
static void floats(void)
{
    cl_mem buffer = buffer_over(map_pages(BYTES), BYTES);
    run("third", buffer, LAST, WORDS);
    RELEASE(buffer);
}

enum { SIDE = 16, PIXEL = sizeof(cl_uint4) };

static cl_mem new_image(void *host, size_t row_pitch)
{
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT32};
    cl_image_desc description = {.image_type = CL_MEM_OBJECT_IMAGE2D,
                                 .image_width = SIDE,
                                 .image_height = SIDE,
                                 .image_row_pitch = row_pitch};
    return CREATE(clCreateImage, device.context, host ? CL_MEM_USE_HOST_PTR : 0, &format,
                  &description, host);
}

// The second launch paints only half, so the rest is what the host wrote.
static void image(void)
{
    char *host = map_pages(SIDE * SIDE * PIXEL);
    cl_mem picture = new_image(host, SIDE * PIXEL);
    run("paint", picture, 1, SIDE * SIDE);
    fill_noise(host, SIDE * SIDE * PIXEL, 2);
    run("paint", picture, LAST, SIDE * SIDE / 2);
    RELEASE(picture);
}

// Its rows have gaps between them.
static void mapped_image(void)
{
    const size_t origin[] = {2, 3, 0}, region[] = {8, 4, 1};
    size_t row_pitch;
    cl_mem picture = new_image(NULL, 0);
    run("paint", picture, 1, SIDE * SIDE);
    void *mapped = CREATE(clEnqueueMapImage, device.queue, picture, CL_TRUE, CL_MAP_READ, origin,
                          region, &row_pitch, NULL, NO_EVENTS);
    run("paint", picture, LAST, SIDE * SIDE);
    unmap(picture, mapped);
    RELEASE(picture);
}

// More results than a recording takes.
static cl_mem run_long(void)
{
    enum { SIZE = MIB, STEPS = 200 };
    cl_uint *host = map_pages(SIZE);
    cl_mem buffer = buffer_over(host, SIZE);
    for (cl_uint step = 1; step <= STEPS; step++)
        run("stir", buffer, step < STEPS ? LAST + step : LAST, 16);
    return buffer;
}

static void long_run(void)
{
    RELEASE(run_long());
}

static void long_run_to_exit(void)
{
    run_long();
}

// Within the specification: the host fills a part that it has mapped, while a kernel has the rest.
static void filled_meanwhile(void)
{
    cl_mem buffer = buffer_over(map_pages(BYTES), BYTES);
    void *mapped = map(buffer, CL_MAP_WRITE, HALF, HALF);
    start("stir", buffer, LAST, WORDS / 2);
    fill_noise(mapped, HALF, 2);
    CHECK(clFinish(device.queue));
    unmap(buffer, mapped);
    struct block result;
    await(start_read(device.queue, buffer, &result, NULL));
    RELEASE(buffer);
}

// Another buffer is read into the memory of one that a kernel had.
static void read_over(void)
{
    struct block *host = map_pages(BYTES);
    cl_mem first = buffer_over(host, BYTES), second = buffer_of(noise(1));
    start("stir", first, LAST, WORDS);
    RELEASE(first);
    await(start_read(device.queue, second, host, NULL));
    verify_block(host, noise(1));
    RELEASE(second);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"host-ptr", host_ptr},
        {"open-map", open_map},
        {"open-window", open_window},
        {"halves", halves},
        {"copied", copied},
        {"released", released},
        {"untouched", untouched},
        {"floats", floats},
        {"image", image},
        {"mapped-image", mapped_image},
        {"long-run", long_run},
        {"long-run-to-exit", long_run_to_exit},
        {"filled-meanwhile", filled_meanwhile},
        {"read-over", read_over},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}
