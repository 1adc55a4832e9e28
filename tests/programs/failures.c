// Calls that fail for a reason that a trace shows, and programs that recover from a refusal. With
// `fixed`, a faulty scenario makes no call that fails.

#include <stdlib.h>

#include "common/fixture.h"

#define FAILS_UNLESS_FIXED(call) EXPECT(((call) == CL_SUCCESS) == is_fixed())

static const size_t items = WORDS;
static struct block host;

static const char needs_option[] =
    "kernel void k(void)\n"
    "{\n"
    "    int side = SIDE;\n"
    "}\n";

static cl_program unbuilt(cl_context context, const char *source)
{
    return CREATE(clCreateProgramWithSource, context, 1, &source, NULL);
}

static cl_int try_launch(cl_command_queue queue, cl_kernel kernel, const size_t *local_size)
{
    return clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, local_size, NO_EVENTS);
}

// Faults

// PoCL 3.1 aborts in the launch.
static void other_device(void)
{
    cl_device_id ids[2];
    cl_uint count;
    CHECK(clGetDeviceIDs(device.platform, CL_DEVICE_TYPE_ALL, 2, ids, &count));
    require(count >= 2, "a second device");
    cl_context context = CREATE(clCreateContext, NULL, 2, ids, NULL, NULL);
    cl_command_queue queue = CREATE(clCreateCommandQueue, context, ids[1], 0);
    cl_program program = unbuilt(context, "kernel void k(void) {}");
    CHECK(clBuildProgram(program, is_fixed() ? 2 : 1, ids, NULL, NULL, NULL));
    cl_kernel kernel = CREATE(clCreateKernel, program, "k");
    FAILS_UNLESS_FIXED(try_launch(queue, kernel, NULL));
    CHECK(clFinish(queue));
    RELEASE(kernel);
    RELEASE(program);
    RELEASE(queue);
    RELEASE(context);
}

static void launch_without_salt(const char *options)
{
    cl_program program = build_program(device.context, stir_source, options);
    cl_kernel kernel = CREATE(clCreateKernel, program, "stir");
    cl_mem buffer = buffer_of(noise(1));
    SET_ARG(kernel, 0, buffer);
    if (is_fixed())
        SET_ARG(kernel, 1, (cl_uint){2});
    for (int i = 0; i < 5; i++)
        FAILS_UNLESS_FIXED(try_launch(device.queue, kernel, NULL));
    RELEASE(buffer);
    RELEASE(kernel);
    RELEASE(program);
}

static void unset_argument(void)
{
    launch_without_salt("-cl-kernel-arg-info");
}

static void unset_argument_without_info(void)
{
    launch_without_salt("-DNO_INFO");
}

static void launch_with_long_salt(const char *options)
{
    cl_program program = build_program(device.context, stir_source, options);
    cl_kernel kernel = CREATE(clCreateKernel, program, "stir");
    cl_mem buffer = buffer_of(noise(1));
    SET_ARG(kernel, 0, buffer);
    FAILS_UNLESS_FIXED(clSetKernelArg(kernel, 1, is_fixed() ? 4 : 8, &host));
    FAILS_UNLESS_FIXED(try_launch(device.queue, kernel, NULL));
    RELEASE(buffer);
    RELEASE(kernel);
    RELEASE(program);
}

static void argument_size(void)
{
    launch_with_long_salt("-cl-kernel-arg-info");
}

static void argument_size_without_info(void)
{
    launch_with_long_salt("-DNO_INFO");
}

// PoCL 3.1 crashes in the launch.
static void null_kernel(void)
{
    cl_program program = unbuilt(device.context, needs_option);
    FAILS_UNLESS_FIXED(clBuildProgram(program, 0, NULL, is_fixed() ? "-DSIDE=4" : "", NULL, NULL));
    cl_kernel kernel = clCreateKernel(program, "k", NULL);
    FAILS_UNLESS_FIXED(try_launch(device.queue, kernel, NULL));
    FAILS_UNLESS_FIXED(clReleaseKernel(kernel));
    RELEASE(program);
}

static void kernel_name(void)
{
    cl_program program = build_program(device.context, stir_source, NULL);
    cl_kernel kernel = clCreateKernel(program, is_fixed() ? "stir" : "shake", NULL);
    FAILS_UNLESS_FIXED(clReleaseKernel(kernel));
    RELEASE(program);
}

static void ignored_build(void)
{
    cl_program program = unbuilt(device.context, needs_option);
    FAILS_UNLESS_FIXED(clBuildProgram(program, 0, NULL, is_fixed() ? "-DSIDE=4" : "", NULL, NULL));
    cl_kernel kernel = clCreateKernel(program, "k", NULL);
    FAILS_UNLESS_FIXED(clRetainKernel(kernel));
    FAILS_UNLESS_FIXED(clReleaseKernel(kernel));
    FAILS_UNLESS_FIXED(clReleaseKernel(kernel));
    RELEASE(program);
}

static void past_the_end(void)
{
    cl_mem buffer = buffer_of(noise(1));
    FAILS_UNLESS_FIXED(clEnqueueReadBuffer(device.queue, buffer, CL_TRUE, QUARTER,
                                           is_fixed() ? HALF : BYTES, &host, NO_EVENTS));
    verify_and_release(buffer, noise(1));
}

// No call fails. PoCL pads the buffer, so only a simulator notices the last work-item.
static void overrun(void)
{
    size_t bytes = is_fixed() ? BYTES : BYTES - sizeof(cl_uint);
    cl_mem buffer = CREATE(clCreateBuffer, device.context, CL_MEM_COPY_HOST_PTR, bytes, &host);
    stir(buffer, 2);
    CHECK(clFinish(device.queue));
    RELEASE(buffer);
}

static void host_access(void)
{
    cl_mem_flags flags = is_fixed() ? CL_MEM_HOST_WRITE_ONLY : CL_MEM_HOST_READ_ONLY;
    cl_mem buffer = CREATE(clCreateBuffer, device.context, flags, BYTES, NULL);
    FAILS_UNLESS_FIXED(
        clEnqueueWriteBuffer(device.queue, buffer, CL_TRUE, 0, BYTES, &host, NO_EVENTS));
    RELEASE(buffer);
}

static void wait_list(void)
{
    cl_event events[2] = {new_gate()};
    FAILS_UNLESS_FIXED(clEnqueueMarkerWithWaitList(device.queue, is_fixed() ? 1 : 2, events, NULL));
    open_gate(events[0]);
}

static void host_pointer(void)
{
    cl_mem buffer =
        clCreateBuffer(device.context, is_fixed() ? CL_MEM_COPY_HOST_PTR : 0, BYTES, &host, NULL);
    FAILS_UNLESS_FIXED(
        clEnqueueReadBuffer(device.queue, buffer, CL_TRUE, 0, BYTES, &host, NO_EVENTS));
    FAILS_UNLESS_FIXED(clReleaseMemObject(buffer));
}

static void launch_in_groups_of(size_t global_size, size_t local_size, const char *options)
{
    const char *source = "__attribute__((reqd_work_group_size(64, 1, 1))) kernel void k(void) {}";
    cl_program program = build_program(device.context, source, options);
    cl_kernel kernel = CREATE(clCreateKernel, program, "k");
    FAILS_UNLESS_FIXED(clEnqueueNDRangeKernel(device.queue, kernel, 1, NULL, &global_size,
                                              &local_size, NO_EVENTS));
    RELEASE(kernel);
    RELEASE(program);
}

static void required_size(void)
{
    launch_in_groups_of(1024, is_fixed() ? 64 : 32, NULL);
}

static void uneven_groups(void)
{
    launch_in_groups_of(is_fixed() ? 1024 : 1000, 64, NULL);
}

// From OpenCL C 2.0 on, the last group may be smaller.
static void required_size_non_uniform(void)
{
    launch_in_groups_of(1000, is_fixed() ? 64 : 128, "-cl-std=CL2.0");
}

// No call fails on PoCL.
static void empty_read(void)
{
    cl_mem buffer = buffer_of(noise(1));
    size_t size = is_fixed() ? BYTES : 0;
    CHECK(clEnqueueReadBuffer(device.queue, buffer, CL_TRUE, 0, size, &host, NO_EVENTS));
    RELEASE(buffer);
}

// Correct programs

static void build_fallback(void)
{
    cl_program program = unbuilt(device.context, needs_option);
    EXPECT(clBuildProgram(program, 0, NULL, "", NULL, NULL) == CL_BUILD_PROGRAM_FAILURE);
    CHECK(clBuildProgram(program, 0, NULL, "-DSIDE=4", NULL, NULL));
    RELEASE(CREATE(clCreateKernel, program, "k"));
    RELEASE(program);
}

static void stale_binary(void)
{
    const unsigned char *binary = host.bytes;
    EXPECT(!clCreateProgramWithBinary(device.context, 1, &device.id, &items, &binary, NULL, NULL));
    RELEASE(build_kernel(device.context, stir_source, "stir"));
}

static void probes(void)
{
    cl_uint count;
    EXPECT(clGetDeviceIDs(device.platform, CL_DEVICE_TYPE_ACCELERATOR, 0, NULL, &count));
    EXPECT(clGetDeviceInfo(device.id, 0x7fff, sizeof count, &count, NULL));
    EXPECT(!clGetExtensionFunctionAddressForPlatform(device.platform, "clNoSuchFunctionEXT"));
}

static void image_format(void)
{
    cl_image_format format = {CL_RGB, CL_UNORM_SHORT_565};
    cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, .image_width = 4, .image_height = 4};
    cl_mem image = clCreateImage(device.context, CL_MEM_READ_WRITE, &format, &shape, NULL, NULL);
    require(!image, "a lack of 16-bit RGB images");
}

static void gives_up(void)
{
    cl_uint count;
    if (clGetDeviceIDs(device.platform, CL_DEVICE_TYPE_ACCELERATOR, 0, NULL, &count) != CL_SUCCESS)
        fail("no accelerator");
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"other-device", other_device},
        {"unset-argument", unset_argument},
        {"unset-argument-without-info", unset_argument_without_info},
        {"argument-size", argument_size},
        {"argument-size-without-info", argument_size_without_info},
        {"null-kernel", null_kernel},
        {"kernel-name", kernel_name},
        {"ignored-build", ignored_build},
        {"past-the-end", past_the_end},
        {"overrun", overrun},
        {"host-access", host_access},
        {"wait-list", wait_list},
        {"host-pointer", host_pointer},
        {"required-size", required_size},
        {"uneven-groups", uneven_groups},
        {"required-size-non-uniform", required_size_non_uniform},
        {"empty-read", empty_read},
        {"build-fallback", build_fallback},
        {"stale-binary", stale_binary},
        {"probes", probes},
        {"image-format", image_format},
        {"gives-up", gives_up},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}
