// Calls OpenCL from lines that a comment marks: as a program, or as a library that `plugin` opens.

#include <CL/cl.h>
#include <signal.h>

static __attribute__((noinline)) int hidden(cl_context context)
{
    return clCreateBuffer(context, 0, 0, NULL, NULL) ? 1 : 2; // refused
}

int work(int dies)
{
    cl_platform_id platform;
    cl_device_id device;
    size_t size;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL); // context
    int result = hidden(context);
    result += clGetDeviceInfo(device, 1, 0, NULL, &size); // query
    result += clSetKernelArg(NULL, 0, 0, NULL);           // argument
    if (dies)
        raise(SIGKILL);
    return result != 2 + CL_INVALID_VALUE + CL_INVALID_KERNEL;
}

int main(int argc, char **argv)
{
    (void)argv;
    return work(argc > 1);
}
