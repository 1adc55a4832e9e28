// A loader with layers, which Wine's is not. It offers one function, passes it through the first of
// OPENCL_LAYERS as Khronos's loader would, and on to the system's loader. Like that one, it
// refuses calls once it has been shut down.

#include <CL/cl_layer.h>
#include <string.h>
#include <windows.h>

static struct _cl_icd_dispatch below;
static const struct _cl_icd_dispatch *top;
static BOOL is_shut_down;

#define FIND(library, function) (void *)GetProcAddress(library, #function)

static void start(void)
{
    char path[MAX_PATH];
    GetSystemDirectoryA(path, sizeof path);
    below.clGetPlatformIDs = FIND(LoadLibraryA(strcat(path, "\\OpenCL.dll")), clGetPlatformIDs);

    GetEnvironmentVariableA("OPENCL_LAYERS", path, sizeof path);
    HMODULE layer = LoadLibraryA(strtok(path, ";"));
    typeof(&clGetLayerInfo) ask = FIND(layer, clGetLayerInfo);
    typeof(&clInitLayer) initialize = FIND(layer, clInitLayer);
    cl_layer_api_version version = 0;
    cl_uint slots = sizeof below / sizeof(void *);
    if (ask(CL_LAYER_API_VERSION, sizeof version, &version, NULL) != CL_SUCCESS ||
        version != CL_LAYER_API_VERSION_100 ||
        initialize(slots, &below, &slots, &top) != CL_SUCCESS)
        abort();
}

__declspec(dllexport) cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *list, cl_uint *count)
{
    if (is_shut_down)
        return CL_INVALID_OPERATION;
    if (!top)
        start();
    return top->clGetPlatformIDs(room, list, count);
}

BOOL WINAPI DllMain(HINSTANCE self, DWORD reason, void *reserved)
{
    (void)self, (void)reserved;
    is_shut_down = reason == DLL_PROCESS_DETACH;
    return TRUE;
}
