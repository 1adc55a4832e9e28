// Each scenario asks for as much of one limit as its argument says, and fails with the error that
// it gets. Without an argument it stays within any device's limits.

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/fixture.h"

enum { OWN_LOCAL_BYTES = 1024, IMAGE_ROW_BYTES = 1024 };

static const char source[] =
    "kernel void gather(global uint *result, constant uint *table, constant uint *unused,\n"
    "                   local uint *scratch)\n"
    "{\n"
    "    volatile local uint own[256];\n"
    "    if (get_global_id(0) + get_global_id(1) + get_global_id(2) == 0) {\n"
    "        own[table[0] % 256] = scratch[0] = table[0];\n"
    "        result[0] = own[table[0] % 256];\n"
    "    }\n"
    "}\n";

static size_t amount(size_t otherwise)
{
    return scenario_argument ? parse_number(scenario_argument) : otherwise;
}

static cl_mem touched(cl_mem buffer)
{
    cl_uint word = 7;
    CHECK(clEnqueueWriteBuffer(device.queue, buffer, CL_TRUE, 0, sizeof word, &word, NO_EVENTS));
    return buffer;
}

static cl_mem used_buffer(size_t size)
{
    return touched(CREATE(clCreateBuffer, device.context, CL_MEM_READ_WRITE, size, NULL));
}

static void gather(size_t table_bytes, size_t scratch_bytes, const size_t group[3])
{
    // With any options, PoCL keeps no argument info unless it is asked to.
    const char *options = getenv("LIMITS_OPTIONS");
    cl_program program = build_program(device.context, source, options ? options : "-DUNUSED");
    cl_kernel kernel = CREATE(clCreateKernel, program, "gather");
    cl_mem buffers[] = {used_buffer(MIB), used_buffer(table_bytes), used_buffer(4)};
    for (cl_uint i = 0; i < COUNT(buffers); i++)
        SET_ARG(kernel, i, buffers[i]);
    CHECK(clSetKernelArg(kernel, 3, scratch_bytes, NULL));
    CHECK(clEnqueueNDRangeKernel(device.queue, kernel, 3, NULL, group, group, NO_EVENTS));
    CHECK(clFinish(device.queue));
    RELEASE_ALL(buffers);
    RELEASE(kernel);
    RELEASE(program);
}

static void local_memory(void)
{
    gather(4, amount(2 * OWN_LOCAL_BYTES) - OWN_LOCAL_BYTES, (size_t[]){1, 1, 1});
}

static void constant_buffer(void)
{
    gather(amount(4), 4, (size_t[]){1, 1, 1});
}

static void group_size(void)
{
    gather(4, 4, (size_t[]){amount(2) / 2, 2, 1});
}

// Halves the group until the driver takes it.
static void tuned_group(void)
{
    cl_mem data = used_buffer(MIB);
    cl_kernel kernel =
        build_kernel(device.context, "kernel void k(global int *p) { *p = 1; }", "k");
    SET_ARG(kernel, 0, data);
    size_t group = amount(1);
    while (clEnqueueNDRangeKernel(device.queue, kernel, 1, NULL, &group, &group, NO_EVENTS))
        EXPECT(group /= 2);
    CHECK(clFinish(device.queue));
    RELEASE(kernel);
    RELEASE(data);
}

static void group_depth(void)
{
    gather(4, 4, (size_t[]){1, 1, amount(1)});
}

// Each of four kernels has that much local memory of its own.
static void four_kernels(void)
{
    static const char four[] =
        "#define TILED(name) kernel void name(global uint *result) { \\\n"
        "    volatile local uint tile[WORDS]; \\\n"
        "    tile[get_local_id(0)] = 1; result[0] = tile[0]; }\n"
        "TILED(a) TILED(b) TILED(c) TILED(d)\n";
    char options[32];
    snprintf(options, sizeof options, "-DWORDS=%zu", amount(4) / 4);
    cl_program program = build_program(device.context, four, options);
    cl_kernel kernels[4];
    CHECK(clCreateKernelsInProgram(program, COUNT(kernels), kernels, NULL));
    cl_mem result = used_buffer(4);
    for (size_t i = 0; i < COUNT(kernels); i++) {
        SET_ARG(kernels[i], 0, result);
        launch(device.queue, kernels[i], 1);
    }
    CHECK(clFinish(device.queue));
    RELEASE_ALL(kernels);
    RELEASE(result);
    RELEASE(program);
}

static void sub_buffer_origin(void)
{
    cl_mem parent = used_buffer(MIB);
    RELEASE(sub_buffer(parent, amount(0), 4));
    RELEASE(parent);
}

static void buffer(void)
{
    RELEASE(used_buffer(amount(MIB)));
}

static void image(void)
{
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, .image_width = IMAGE_ROW_BYTES / 4,
                           .image_height = amount(MIB) / IMAGE_ROW_BYTES};
    cl_mem pixels = CREATE(clCreateImage, device.context, 0, &format, &shape, NULL);
    cl_uint color[4] = {0};
    size_t origin[3] = {0}, region[] = {1, 1, 1};
    CHECK(clEnqueueFillImage(device.queue, pixels, color, origin, region, NO_EVENTS));
    CHECK(clFinish(device.queue));
    RELEASE(pixels);
}

// Twice, so that the first has to be given back.
static void svm(void)
{
    require(svm_capabilities(), "SVM");
    for (cl_uint round = 0; round < 2; round++) {
        void *shared = clSVMAlloc(device.context, CL_MEM_READ_WRITE, amount(MIB), 0);
        EXPECT(shared != NULL);
        CHECK(clEnqueueSVMMemFill(device.queue, shared, &round, 4, 4, NO_EVENTS));
        CHECK(clFinish(device.queue));
        clSVMFree(device.context, shared);
    }
}

// The memory of a call that the driver refuses is free for the next.
static void refused_creation(void)
{
    EXPECT(!clCreateBuffer(device.context, CL_MEM_COPY_HOST_PTR, amount(MIB), NULL, NULL));
    buffer();
}

static void refused_write(void)
{
    size_t size = amount(MIB);
    cl_mem unused = CREATE(clCreateBuffer, device.context, CL_MEM_READ_WRITE, size, NULL);
    EXPECT(clEnqueueWriteBuffer(device.queue, unused, CL_TRUE, size, 1, "", NO_EVENTS) ==
           CL_INVALID_VALUE);
    buffer();
    RELEASE(unused);
}

// Becomes a program that needs as much again, without having released anything.
static void exec_holding(void)
{
    used_buffer(amount(MIB));
    execl("/proc/self/exe", "limits", "buffer", scenario_argument, (char *)NULL);
    fail("exec failed");
}

static void report(void)
{
    size_t items[3];
    CHECK(clGetDeviceInfo(device.id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof items, items, NULL));
    printf("memory %lu, alignment %u, items %zu %zu %zu, kernel's group %zu\n",
           QUERY(cl_ulong, clGetDeviceInfo, device.id, CL_DEVICE_GLOBAL_MEM_SIZE),
           QUERY(cl_uint, clGetDeviceInfo, device.id, CL_DEVICE_MEM_BASE_ADDR_ALIGN), items[0],
           items[1], items[2],
           QUERY(size_t, clGetKernelWorkGroupInfo, stir_kernel(), NULL, CL_KERNEL_WORK_GROUP_SIZE));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"local-memory", local_memory},
        {"constant-buffer", constant_buffer},
        {"group-size", group_size},
        {"tuned-group", tuned_group},
        {"group-depth", group_depth},
        {"four-kernels", four_kernels},
        {"sub-buffer-origin", sub_buffer_origin},
        {"buffer", buffer},
        {"image", image},
        {"svm", svm},
        {"refused-creation", refused_creation},
        {"refused-write", refused_write},
        {"exec-holding", exec_holding},
        {"report", report},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}
