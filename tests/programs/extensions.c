// Extensions with functions of their own. tests/README.md says which driver each scenario needs.

#include <CL/cl_ext.h>

#include "common/fixture.h"

// The headers at hand may lack these, or have them in an early form.
enum {
    SEMAPHORE_DEVICES = 0x2053,
    PRIVATE_ADDRESS = 0x5000,
    DEVICE_ADDRESS = 0x5001,
    DEVICE_POINTERS = 0x5002,
    MUTABLE = 1 << 1,
};

struct setting {
    cl_uint index;
    size_t size;
    const void *value;
};

struct config {
    cl_mutable_command_khr command;
    cl_uint args, svm_args, exec_infos, dimensions;
    const struct setting *arg_list, *svm_list, *exec_info_list;
    const size_t *offset, *global, *local;
};

// Its pointer is not an argument, but lies behind one.
static const char follow_source[] =
    "kernel void follow(global const ulong *link) {\n"
    "    ((global uint *)*link)[get_global_id(0)] += 7;\n"
    "}\n";

static struct block followed(struct block block)
{
    for (size_t i = 0; i < WORDS; i++)
        block.words[i] += 7;
    return block;
}

// Only the semaphore orders the two queues, and tells the host that the first one's read is done.
// With an argument, there is no wait for it.
static void semaphore(void)
{
    const cl_ulong properties[] = {CL_SEMAPHORE_TYPE_KHR,
                                   CL_SEMAPHORE_TYPE_BINARY_KHR,
                                   SEMAPHORE_DEVICES,
                                   (uintptr_t)device.id,
                                   0,
                                   0};
    cl_semaphore_khr ready =
        CREATE(DECLARED(clCreateSemaphoreWithPropertiesKHR), device.context, properties);
    cl_command_queue other = new_queue(0);
    cl_mem buffer = buffer_of(noise(1));
    struct block early, expected = noise(1);
    for (cl_uint round = 0; round < 3; round++) {
        stir(buffer, round);
        RELEASE(start_read(device.queue, buffer, &early, NULL));
        CHECK(DECLARED(clEnqueueSignalSemaphoresKHR)(device.queue, 1, &ready, NULL, NO_EVENTS));
        CHECK(clFlush(device.queue));
        if (!scenario_argument)
            CHECK(DECLARED(clEnqueueWaitSemaphoresKHR)(other, 1, &ready, NULL, NO_EVENTS));
        await(start_stir(other, buffer, 9, NULL));
        if (scenario_argument) {
            CHECK(clFinish(device.queue));
            return;
        }
        verify_block(&early, expected = stirred(expected, round));
        scrub(&early, BYTES);
        expected = stirred(expected, 9);
    }
    verify_and_release(buffer, expected);
    CHECK(DECLARED(clReleaseSemaphoreKHR)(ready));
    RELEASE(other);
}

static void nv_buffer(void)
{
    cl_mem (*create)(cl_context, cl_mem_flags, cl_bitfield, size_t, void *, cl_int *) =
        extension_function("clCreateBufferNV");
    const cl_bitfield pinned = 2;
    struct block data = noise(1);
    cl_mem buffer = CREATE(create, device.context, CL_MEM_COPY_HOST_PTR, pinned, BYTES, &data);
    scrub(&data, BYTES);
    stir(buffer, 2);
    verify_and_release(buffer, stirred(noise(1), 2));
}

static void arm_svm(void)
{
    void *data = DECLARED(clSVMAllocARM)(device.context, CL_MEM_READ_WRITE, BYTES, 0);
    void **link = DECLARED(clSVMAllocARM)(device.context, CL_MEM_READ_WRITE, sizeof data, 0);
    struct block block = noise(1);
    const cl_uint pattern = 0xfeedc0de;
    CHECK(DECLARED(clEnqueueSVMMemcpyARM)(device.queue, CL_TRUE, data, &block, BYTES, NO_EVENTS));
    CHECK(DECLARED(clEnqueueSVMMemFillARM)(device.queue, data, &pattern, sizeof pattern, HALF,
                                           NO_EVENTS));
    fill_pattern(&block, HALF, &pattern, sizeof pattern);
    CHECK(DECLARED(clEnqueueSVMMapARM)(device.queue, CL_TRUE, CL_MAP_WRITE, link, sizeof data,
                                       NO_EVENTS));
    *link = data;
    CHECK(DECLARED(clEnqueueSVMUnmapARM)(device.queue, link, NO_EVENTS));

    cl_kernel kernel = build_kernel(device.context, follow_source, "follow");
    CHECK(DECLARED(clSetKernelArgSVMPointerARM)(kernel, 0, link));
    CHECK(DECLARED(clSetKernelExecInfoARM)(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS_ARM, sizeof data,
                                           &data));
    launch(device.queue, kernel, WORDS);
    struct block result;
    CHECK(DECLARED(clEnqueueSVMMemcpyARM)(device.queue, CL_TRUE, &result, data, BYTES, NO_EVENTS));
    verify_block(&result, followed(block));
    CHECK(DECLARED(clEnqueueSVMFreeARM)(device.queue, 1, &data, NULL, NULL, NO_EVENTS));
    CHECK(clFinish(device.queue));
    DECLARED(clSVMFreeARM)(device.context, link);
    RELEASE(kernel);
}

// Two queues write two levels at once, which is no race. The level is the origin's fourth number.
static void mip_levels(void)
{
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    const cl_image_desc desc = {.image_type = CL_MEM_OBJECT_IMAGE2D_ARRAY,
                                .image_width = 32,
                                .image_height = 16,
                                .image_array_size = 2,
                                .num_mip_levels = 2};
    cl_mem image = CREATE(clCreateImage, device.context, CL_MEM_READ_WRITE, &format, &desc, NULL);
    cl_command_queue queues[] = {device.queue, new_queue(0)};
    const size_t origins[][4] = {{0, 0, 0, 0}, {0, 0, 0, 1}},
                 regions[][3] = {{32, 16, 2}, {16, 8, 2}};
    struct block data[] = {noise(1), noise(2)}, result;
    for (int level = 0; level < 2; level++)
        CHECK(clEnqueueWriteImage(queues[level], image, CL_FALSE, origins[level], regions[level], 0,
                                  0, &data[level], NO_EVENTS));
    for (int level = 0; level < 2; level++) {
        CHECK(clEnqueueReadImage(queues[level], image, CL_TRUE, origins[level], regions[level], 0,
                                 0, &result, NO_EVENTS));
        verify(&result, &data[level], BYTES >> 2 * level);
    }
    RELEASE(image), RELEASE(queues[1]);
}

// The address serves as an argument, and then as data.
static void device_address(void)
{
    require(has_extension("cl_ext_buffer_device_address"), "cl_ext_buffer_device_address");
    cl_int (*set_pointer)(cl_kernel, cl_uint, cl_ulong) =
        extension_function("clSetKernelArgDevicePointerEXT");
    const cl_mem_properties properties[] = {PRIVATE_ADDRESS, CL_TRUE, 0};
    struct block data = noise(1);
    cl_mem buffer =
        CREATE(clCreateBufferWithProperties, device.context, properties, 0, BYTES, NULL);
    await(start_write(device.queue, buffer, &data, NULL));
    cl_ulong address = QUERY(cl_ulong, clGetMemObjectInfo, buffer, DEVICE_ADDRESS);

    const cl_uint salt = 2;
    CHECK(set_pointer(stir_kernel(), 0, address));
    SET_ARG(stir_kernel(), 1, salt);
    launch(device.queue, stir_kernel(), WORDS);

    cl_kernel kernel = build_kernel(device.context, follow_source, "follow");
    cl_mem link =
        CREATE(clCreateBuffer, device.context, CL_MEM_COPY_HOST_PTR, sizeof address, &address);
    SET_ARG(kernel, 0, link);
    CHECK(clSetKernelExecInfo(kernel, DEVICE_POINTERS, sizeof address, &address));
    launch(device.queue, kernel, WORDS);
    verify_and_release(buffer, followed(stirred(data, salt)));
    RELEASE(link), RELEASE(kernel);
}

// The second run has twice the work-items and, where the driver allows it, other arguments.
static void mutable_dispatch(void)
{
    require(has_extension("cl_khr_command_buffer_mutable_dispatch"), "mutable dispatch");
    cl_int (*update)(cl_command_buffer_khr, cl_uint, const cl_uint *, const void **) =
        extension_function("clUpdateMutableCommandsKHR");
    const cl_command_buffer_properties_khr properties[] = {CL_COMMAND_BUFFER_FLAGS_KHR, MUTABLE, 0};
    cl_command_buffer_khr commands =
        CREATE(EXTENSION(clCreateCommandBufferKHR), 1, &device.queue, properties);
    cl_mem first = buffer_of(noise(1)), second = buffer_of(noise(2));
    const cl_uint salts[] = {3, 4}, type = 0;
    const size_t half = WORDS / 2, all = WORDS, group = 16;
    enum { CAPABILITIES = 0x12b0, ARGUMENTS = 1 << 3 };
    bool changes_arguments = QUERY(cl_ulong, clGetDeviceInfo, device.id, CAPABILITIES) & ARGUMENTS;
    struct config config = {.args = changes_arguments ? 2 : 0, .dimensions = 1, .global = &all};
    SET_ARG(stir_kernel(), 0, first);
    SET_ARG(stir_kernel(), 1, salts[0]);
    CHECK(EXTENSION(clCommandNDRangeKernelKHR)(commands, NULL, NULL, stir_kernel(), 1, NULL, &half,
                                               &group, 0, NULL, NULL, &config.command));
    CHECK(EXTENSION(clFinalizeCommandBufferKHR)(commands));
    CHECK(EXTENSION(clEnqueueCommandBufferKHR)(0, NULL, commands, NO_EVENTS));
    CHECK(clFinish(device.queue));

    struct setting arguments[] = {{0, sizeof second, &second}, {1, sizeof *salts, &salts[1]}};
    config.arg_list = changes_arguments ? arguments : NULL;
    CHECK(update(commands, 1, &type, &(const void *){&config}));
    CHECK(EXTENSION(clEnqueueCommandBufferKHR)(0, NULL, commands, NO_EVENTS));
    CHECK(clFinish(device.queue));
    CHECK(EXTENSION(clReleaseCommandBufferKHR)(commands));
    struct block expected = noise(1);
    stir_words(expected.words, half, salts[0]);
    verify_and_release(first, changes_arguments ? expected : stirred(expected, salts[0]));
    verify_and_release(second, changes_arguments ? stirred(noise(2), salts[1]) : noise(2));
}

static void global_variable(void)
{
    typedef cl_int transfer(cl_command_queue, cl_program, const char *, cl_bool, size_t, size_t,
                            void *, cl_uint, const cl_event *, cl_event *);
    transfer *read = extension_function("clEnqueueReadGlobalVariableINTEL"),
             *write = extension_function("clEnqueueWriteGlobalVariableINTEL");
    const char *source =
        "global uint table[1024];\n"
        "kernel void add(void) { table[get_global_id(0)] += 7; }\n";
    cl_program program = CREATE(clCreateProgramWithSource, device.context, 1, &source, NULL);
    CHECK(clBuildProgram(program, 0, NULL, "-cl-std=CL2.0", NULL, NULL));
    cl_kernel kernel = CREATE(clCreateKernel, program, "add");
    struct block data = noise(1), result;
    CHECK(write(device.queue, program, "table", CL_TRUE, BYTES, 0, &data, NO_EVENTS));
    launch(device.queue, kernel, WORDS);
    CHECK(read(device.queue, program, "table", CL_FALSE, HALF, HALF, &result, NO_EVENTS));
    CHECK(clFinish(device.queue));
    data = followed(data);
    verify(&result, data.bytes + HALF, HALF);
    RELEASE(kernel), RELEASE(program);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"semaphore", semaphore},
        {"nv-buffer", nv_buffer},
        {"arm-svm", arm_svm},
        {"mip-levels", mip_levels},
        {"device-address", device_address},
        {"mutable-dispatch", mutable_dispatch},
        {"global-variable", global_variable},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}
