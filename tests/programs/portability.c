// Correct programs that a lesser device can run only in another way, and those that it cannot.

#include <stdatomic.h>

#include "common/fixture.h"

static void *fine_grained(cl_svm_mem_flags more)
{
    require(svm_capabilities() & CL_DEVICE_SVM_FINE_GRAIN_BUFFER, "fine-grained SVM");
    cl_svm_mem_flags flags = CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER | more;
    void *memory = clSVMAlloc(device.context, flags, BYTES, 0);
    EXPECT(memory);
    return memory;
}

static void stir_and_wait(struct block *memory, cl_uint salt)
{
    CHECK(clSetKernelArgSVMPointer(stir_kernel(), 0, memory));
    SET_ARG(stir_kernel(), 1, salt);
    launch(device.queue, stir_kernel(), WORDS);
    CHECK(clFinish(device.queue));
}

// The driver itself takes the allocation for the host's memory.
static void fine_transfers(void)
{
    struct block *memory = fine_grained(0);
    cl_mem buffer = buffer_of(noise(1));
    await(start_read(device.queue, buffer, memory, NULL));
    stir_and_wait(memory, 2);
    await(start_write(device.queue, buffer, memory, NULL));
    verify_and_release(buffer, stirred(noise(1), 2));
    clSVMFree(device.context, memory);
}

// An unmap of coarse-grained SVM would put the mapped bytes back over the kernel's results.
static void fine_mapped(void)
{
    struct block *memory = fine_grained(0);
    cl_event mapped;
    CHECK(clEnqueueSVMMap(device.queue, CL_FALSE, CL_MAP_WRITE, memory, BYTES, 0, NULL, &mapped));
    await(mapped);
    *memory = noise(1);
    stir_and_wait(memory, 2);
    CHECK(clEnqueueSVMUnmap(device.queue, memory, NO_EVENTS));
    stir_and_wait(memory, 3);
    verify_block(memory, stirred(stirred(noise(1), 2), 3));
    clSVMFree(device.context, memory);
}

// One argument is first a pointer and then a buffer, in a kernel with two references.
static void pointer_then_buffer(void)
{
    struct block *memory = fine_grained(0);
    CHECK(clRetainKernel(stir_kernel()));
    *memory = noise(1);
    stir_and_wait(memory, 2);
    cl_mem buffer = buffer_of(*memory);
    clSVMFree(device.context, memory);
    stir(buffer, 3);
    CHECK(clReleaseKernel(stir_kernel()));
    stir(buffer, 4);
    verify_and_release(buffer, stirred(stirred(stirred(noise(1), 2), 3), 4));
}

// Nothing can wait for the read, to map its destination.
static void fine_gated(void)
{
    struct block *memory = fine_grained(0);
    cl_mem buffer = buffer_of(noise(1));
    cl_event gate = new_gate(), read = start_read(device.queue, buffer, memory, gate);
    open_gate(gate);
    await(read);
    verify_block(memory, noise(1));
    RELEASE(buffer);
    clSVMFree(device.context, memory);
}

// The kernel ends only when it sees the host's answer.
static void fine_shared(void)
{
    require(svm_capabilities() & CL_DEVICE_SVM_ATOMICS, "SVM atomics");
    atomic_int *flags = fine_grained(CL_MEM_SVM_ATOMICS);
    flags[0] = flags[1] = 0;
    cl_kernel kernel = build_kernel(device.context,
                                    "kernel void ask(volatile global int *flags)\n"
                                    "{\n"
                                    "    atomic_inc(&flags[0]);\n"
                                    "    while (flags[1] == 0) {}\n"
                                    "}\n",
                                    "ask");
    CHECK(clSetKernelArgSVMPointer(kernel, 0, flags));
    launch(device.queue, kernel, 1);
    CHECK(clFlush(device.queue));
    while (flags[0] == 0) {
    }
    flags[1] = 1;
    CHECK(clFinish(device.queue));
    RELEASE(kernel);
    clSVMFree(device.context, flags);
}

// The groups are as large as the device says that they can be, and the result shows their size.
static void asked_group(void)
{
    struct block result;
    cl_mem buffer = empty_buffer();
    cl_kernel kernel = build_kernel(device.context,
                                    "kernel void number(global uint *data) { data[get_local_id(0) "
                                    "% 1024] = get_local_size(0); }\n",
                                    "number");
    size_t items =
        QUERY(size_t, clGetKernelWorkGroupInfo, kernel, device.id, CL_KERNEL_WORK_GROUP_SIZE);
    SET_ARG(kernel, 0, buffer);
    CHECK(clEnqueueNDRangeKernel(device.queue, kernel, 1, NULL, &items, &items, NO_EVENTS));
    CHECK(clEnqueueReadBuffer(device.queue, buffer, CL_TRUE, 0, 4, &result, NO_EVENTS));
    EXPECT(result.words[0] == items);
    RELEASE(kernel);
    RELEASE(buffer);
}

// The bytes behind each transfer are the program's own, and differ.
static void padded_pixels(void)
{
    const cl_channel_order orders[] = {CL_Rx, CL_RGx};
    for (size_t i = 0; i < COUNT(orders); i++) {
        const cl_image_format format = {orders[i], CL_UNSIGNED_INT8};
        const cl_image_desc desc = {
            .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 32, .image_height = 32};
        const size_t origin[3] = {0}, region[3] = {32, 32, 1};
        cl_mem image = clCreateImage(device.context, 0, &format, &desc, NULL, NULL);
        require(image, "CL_Rx and CL_RGx");
        struct block input = noise(1), output = noise(2);
        CHECK(clEnqueueWriteImage(device.queue, image, CL_TRUE, origin, region, 0, 0, &input,
                                  NO_EVENTS));
        CHECK(clEnqueueReadImage(device.queue, image, CL_TRUE, origin, region, 0, 0, &output,
                                 NO_EVENTS));
        verify(&output, &input, 32 * 32 * (i + 1));
        RELEASE(image);
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"fine-transfers", fine_transfers},
        {"fine-mapped", fine_mapped},
        {"pointer-then-buffer", pointer_then_buffer},
        {"fine-gated", fine_gated},
        {"fine-shared", fine_shared},
        {"asked-group", asked_group},
        {"padded-pixels", padded_pixels},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}
