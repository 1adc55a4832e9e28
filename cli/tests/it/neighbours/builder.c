// Builds the source that is its first argument with the options that are its second, and prints
// the names of the kernels.

#include <CL/cl.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, (const char **)&argv[1], NULL, NULL);
    static char names[1 << 16];
    if (clBuildProgram(program, 0, NULL, argv[2], NULL, NULL) ||
        clGetProgramInfo(program, CL_PROGRAM_KERNEL_NAMES, sizeof names, names, NULL))
        return 1;
    puts(names);
}
