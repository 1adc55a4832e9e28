// Correct programs that a replay cannot match everywhere, or cannot repeat at all.

#include <stdio.h>
#include <stdlib.h>

#include "common/fixture.h"

// A launch that agrees on all devices comes first, so that a comparison must name the second.
static void version(void)
{
    cl_mem buffer = buffer_of(noise(1));
    stir(buffer, 2);
    verify_buffer(buffer, stirred(noise(1), 2));

    cl_kernel kernel = build_kernel(
        device.context, "kernel void version(global uint *data) { *data = __OPENCL_VERSION__; }\n",
        "version");
    SET_ARG(kernel, 0, buffer);
    launch(device.queue, kernel, 1);
    cl_uint version;
    CHECK(
        clEnqueueReadBuffer(device.queue, buffer, CL_TRUE, 0, sizeof version, &version, NO_EVENTS));
    EXPECT(version >= 100 && version < 1000);
    printf("__OPENCL_VERSION__ is %u\n", version);
    RELEASE(kernel);
    RELEASE(buffer);
}

// Runs one work-item of `kernel void one(global uint *data)` on a fresh buffer, and reads it all.
static void run_one(const char *source)
{
    struct block result;
    cl_mem buffer = empty_buffer();
    cl_kernel kernel = build_kernel(device.context, source, "one");
    SET_ARG(kernel, 0, buffer);
    launch(device.queue, kernel, 1);
    await(start_read(device.queue, buffer, &result, NULL));
    RELEASE(kernel);
    RELEASE(buffer);
}

// The one word that is written lies among bytes that never were, and must not be excused with them.
static void version_amid_unwritten(void)
{
    run_one("kernel void one(global uint *data) { data[101] = __OPENCL_VERSION__; }\n");
}

// On a CPU driver, a buffer has another address in every run.
static void address(void)
{
    run_one("kernel void one(global uint *data) { *(global ulong *)data = (ulong)data; }\n");
}

static void newest_compiler(void)
{
    require_version(3, 0);
    run_one(
        "#if __OPENCL_VERSION__ < 300\n"
        "#error this device is too old\n"
        "#endif\n"
        "kernel void one(global uint *data) { *data = 1; }\n");
}

// The driver writes this to the stdout of whoever runs the kernel.
static void kernel_printf(void)
{
    run_one("kernel void one(global uint *data) { printf(\"} from a kernel\\n\"); }\n");
}

// A device of 1 GiB refuses it, and the program is content either way.
static void large_buffer(void)
{
    cl_int status;
    cl_mem buffer = clCreateBuffer(device.context, CL_MEM_READ_WRITE, 300 * MIB, NULL, &status);
    puts(status_name(status));
    if (buffer)
        RELEASE(buffer);
}

// As large as this device allows, and so too large for a lesser one. The barrier keeps a replay
// from choosing another size.
static void largest_group(void)
{
    size_t items = QUERY(size_t, clGetDeviceInfo, device.id, CL_DEVICE_MAX_WORK_GROUP_SIZE);
    cl_kernel kernel = build_kernel(
        device.context, "kernel void idle(void) { barrier(CLK_GLOBAL_MEM_FENCE); }\n", "idle");
    CHECK(clEnqueueNDRangeKernel(device.queue, kernel, 1, NULL, &items, &items, NO_EVENTS));
    RELEASE(kernel);
}

struct native_arguments {
    void *data; // a buffer's handle, which the driver replaces with its address
    cl_uint salt;
};

static void CL_CALLBACK stir_on_host(void *data)
{
    const struct native_arguments *arguments = data;
    stir_words(arguments->data, WORDS, arguments->salt);
}

// The kernel is the program's own machine code, which no trace holds.
static void native(void)
{
    require(QUERY(cl_bitfield, clGetDeviceInfo, device.id, CL_DEVICE_EXECUTION_CAPABILITIES) &
                CL_EXEC_NATIVE_KERNEL,
            "native kernels");
    cl_mem buffer = buffer_of(noise(1));
    struct native_arguments arguments = {buffer, 2};
    const void *location = &arguments.data;
    CHECK(clEnqueueNativeKernel(device.queue, stir_on_host, &arguments, sizeof arguments, 1,
                                &buffer, &location, NO_EVENTS));
    verify_and_release(buffer, stirred(noise(1), 2));
}

// The kernel works on memory from malloc, whose extent no call gives.
static void system_svm(void)
{
    require(svm_capabilities() & CL_DEVICE_SVM_FINE_GRAIN_SYSTEM, "system SVM");
    struct block *memory = allocate(BYTES), result;
    *memory = noise(1);
    cl_uint salt = 2;
    CHECK(clSetKernelArgSVMPointer(stir_kernel(), 0, memory));
    SET_ARG(stir_kernel(), 1, salt);
    launch(device.queue, stir_kernel(), WORDS);
    CHECK(clEnqueueSVMMemcpy(device.queue, CL_TRUE, &result, memory, BYTES, NO_EVENTS));
    verify_block(&result, stirred(noise(1), salt));
    free(memory);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"version", version},
        {"version-amid-unwritten", version_amid_unwritten},
        {"address", address},
        {"newest-compiler", newest_compiler},
        {"printf", kernel_printf},
        {"large-buffer", large_buffer},
        {"largest-group", largest_group},
        {"native", native},
        {"system-svm", system_svm},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}
