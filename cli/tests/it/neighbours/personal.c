// Builds a kernel with the options of its first argument, and then makes a call that fails.

#include <CL/cl.h>

int main(int argc, char **argv)
{
    const char *source = "#include \"personal.h\"\n"
                         "kernel void k(global int *data) { *data = FILLER; }\n";
    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    cl_int status = clBuildProgram(program, 1, &device, argv[argc > 1], NULL, NULL);
    return status != CL_SUCCESS || clCreateBuffer(context, 0, 0, NULL, NULL) != NULL;
}
