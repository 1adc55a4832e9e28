// A library that calls OpenCL as the process exits, as one with static C++ objects does.

#include <CL/cl.h>
#include <windows.h>

BOOL WINAPI DllMain(HINSTANCE self, DWORD reason, void *reserved)
{
    (void)self, (void)reserved;
    if (reason == DLL_PROCESS_DETACH) {
        static const char long_source[4096] = "//";
        const size_t length = sizeof long_source;
        cl_uint count;
        clCreateProgramWithSource(NULL, 1, &(const char *){long_source}, &length, NULL);
        dprintf(1, "farewell: %d\n", clGetPlatformIDs(0, NULL, &count));
    }
    return TRUE;
}
