// One OpenCL call, and then a fault that only AddressSanitizer sees.

#include <CL/cl.h>

int main(int argc, char **argv)
{
    cl_uint counts[1];
    clGetPlatformIDs(0, NULL, counts);
    return counts[argc];
}
