// `strange_text TEXT` puts a line of text wherever a program can: beside a large private array in
// a source, and in the log of a build that fails.

#define _GNU_SOURCE
#include <CL/cl.h>
#include <stdio.h>

static cl_program build(cl_context context, const char *format, const char *text)
{
    char *source;
    if (asprintf(&source, format, text) < 0)
        return NULL;
    cl_program program = clCreateProgramWithSource(context, 1, (const char **)&source, NULL, NULL);
    clBuildProgram(program, 0, NULL, "", NULL, NULL);
    return program;
}

int main(int argc, char **argv)
{
    cl_platform_id platform;
    cl_device_id device;
    if (argc != 2 || clGetPlatformIDs(1, &platform, NULL) ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
        return 1;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    build(context, "#error in the log: %s\n", argv[1]);
    cl_program program = build(context,
                               "kernel void deep(global int *out) {\n"
                               "    int stack[4096]; // in the source: %s\n"
                               "    for (int i = 0; i < 4096; i++) stack[i] = i;\n"
                               "    *out = stack[*out & 4095];\n"
                               "}\n",
                               argv[1]);
    cl_kernel kernel = clCreateKernel(program, "deep", NULL);
    cl_mem out = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof argc, &argc, NULL);
    size_t one = 1;
    return clSetKernelArg(kernel, 0, sizeof out, &out) ||
           clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL) ||
           clFinish(queue);
}
