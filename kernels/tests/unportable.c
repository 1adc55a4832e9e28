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
        {"native", native},
        {"system-svm", system_svm},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}
