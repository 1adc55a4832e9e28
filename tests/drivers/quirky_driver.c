// A driver that does what some real ones do, and PoCL does not. It serves one thread at a time.

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

#include "drivers/front.h"

#define EVENT_PARAMETERS cl_uint waits, const cl_event *wait_list, cl_event *event
#define EVENTS waits, wait_list, event

// It calls the public symbols itself, which leads back into whatever stands in front of it.
static cl_int CL_API_CALL finish(cl_command_queue queue)
{
    cl_int (*flush)(cl_command_queue) = dlsym(RTLD_DEFAULT, "clFlush");
    if (flush)
        flush(queue);
    return real.clFinish(queue);
}

// It has depth images, whose fill colour is a single float.

static cl_mem depth_image;

static cl_mem CL_API_CALL create_image(cl_context context, cl_mem_flags flags,
                                       const cl_image_format *format, const cl_image_desc *desc,
                                       void *host, cl_int *status)
{
    if (format->image_channel_order != CL_DEPTH)
        return real.clCreateImage(context, flags, format, desc, host, status);
    const cl_image_format red = {CL_R, format->image_channel_data_type};
    return depth_image = real.clCreateImage(context, flags, &red, desc, host, status);
}

static cl_int CL_API_CALL fill_image(cl_command_queue queue, cl_mem image, const void *color,
                                     const size_t *origin, const size_t *region, EVENT_PARAMETERS)
{
    cl_float4 whole = {0};
    memcpy(&whole, color, image == depth_image ? sizeof(cl_float) : sizeof whole);
    return real.clEnqueueFillImage(queue, image, &whole, origin, region, EVENTS);
}

// It steps through a 1D array by the slice pitch, as the specification says.

static size_t row_step(cl_mem image, size_t row_pitch, size_t slice_pitch)
{
    cl_mem_object_type type = 0;
    real.clGetMemObjectInfo(image, CL_MEM_TYPE, sizeof type, &type, NULL);
    return type == CL_MEM_OBJECT_IMAGE1D_ARRAY && slice_pitch ? slice_pitch : row_pitch;
}

static cl_int CL_API_CALL read_image(cl_command_queue queue, cl_mem image, cl_bool blocking,
                                     const size_t *origin, const size_t *region, size_t row_pitch,
                                     size_t slice_pitch, void *host, EVENT_PARAMETERS)
{
    return real.clEnqueueReadImage(queue, image, blocking, origin, region,
                                   row_step(image, row_pitch, slice_pitch), slice_pitch, host,
                                   EVENTS);
}

static cl_int CL_API_CALL write_image(cl_command_queue queue, cl_mem image, cl_bool blocking,
                                      const size_t *origin, const size_t *region, size_t row_pitch,
                                      size_t slice_pitch, const void *host, EVENT_PARAMETERS)
{
    return real.clEnqueueWriteImage(queue, image, blocking, origin, region,
                                    row_step(image, row_pitch, slice_pitch), slice_pitch, host,
                                    EVENTS);
}

// Every sampler gets the address of the first. Nothing may sample through one.

static cl_sampler CL_API_CALL create_sampler(cl_context context, cl_bool normalized,
                                             cl_addressing_mode addressing, cl_filter_mode filter,
                                             cl_int *status)
{
    static cl_sampler only;
    if (!only)
        only = real.clCreateSampler(context, normalized, addressing, filter, status);
    else if (status)
        *status = CL_SUCCESS;
    real.clRetainSampler(only);
    return only;
}

// It keeps no argument info.
static cl_int CL_API_CALL get_kernel_arg_info(cl_kernel kernel, cl_uint index,
                                              cl_kernel_arg_info name, size_t size, void *value,
                                              size_t *size_ret)
{
    (void)kernel, (void)index, (void)name, (void)size, (void)value, (void)size_ret;
    return CL_KERNEL_ARG_INFO_NOT_AVAILABLE;
}

// Asked for that info, it cannot build a kernel without parameters.
static cl_int CL_API_CALL build_program(cl_program program, cl_uint count,
                                        const cl_device_id *devices, const char *options,
                                        void(CL_CALLBACK *notify)(cl_program, void *), void *data)
{
    char source[256] = "";
    real.clGetProgramInfo(program, CL_PROGRAM_SOURCE, sizeof source, source, NULL);
    if (options && strstr(options, "-cl-kernel-arg-info") && strstr(source, "(void)"))
        return CL_BUILD_PROGRAM_FAILURE;
    return real.clBuildProgram(program, count, devices, options, notify, data);
}

// It has an extension of its own, with a signature that no wrapper could guess. The arguments fill
// every register, and some of the stack.

static double weigh(int a, double b, long c, double d, int e, float f, long g, double h, int i,
                    double j, long k, double l, int m, double n, long o, double p, int q, double r)
{
    const double all[] = {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r};
    double sum = 0;
    for (size_t at = 0; at < sizeof all / sizeof *all; at++)
        sum += all[at] * (at + 1);
    return sum;
}

static int get_answer(void)
{
    return 42;
}

static void *CL_API_CALL look_up(cl_platform_id platform, const char *name)
{
    if (strcmp(name, "clWeighQUIRK") == 0)
        return weigh;
    if (strcmp(name, "clGetAnswerQUIRK") == 0)
        return get_answer;
    return real.clGetExtensionFunctionAddressForPlatform(platform, name);
}

void change_slots(cl_icd_dispatch *table)
{
    table->clFinish = finish;
    table->clCreateImage = create_image;
    table->clEnqueueFillImage = fill_image;
    table->clEnqueueReadImage = read_image;
    table->clEnqueueWriteImage = write_image;
    table->clCreateSampler = create_sampler;
    table->clGetKernelArgInfo = get_kernel_arg_info;
    table->clBuildProgram = build_program;
    table->clGetExtensionFunctionAddressForPlatform = look_up;
}
