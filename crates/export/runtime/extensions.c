#include "extensions.h"

void look_up(cl_device_id device, const char *name, void *function_pointer)
{
    void *address = clGetExtensionFunctionAddressForPlatform(platform_of(device), name);
    if (!address)
        give_up("this driver has no %s", name);
    memcpy(function_pointer, &address, sizeof address);
}

void require_command_buffers(cl_device_id device, bool with_properties)
{
    size_t size = 0;
    clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS_WITH_VERSION, 0, NULL, &size);
    cl_name_version *extensions = host_memory(size);
    clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS_WITH_VERSION, size, extensions, NULL);
    for (size_t i = 0; i < size / sizeof *extensions; i++)
        if (strcmp(extensions[i].name, "cl_khr_command_buffer") == 0 &&
            (extensions[i].version >= CL_MAKE_VERSION(0, 9, 5)) != with_properties)
            give_up("this needs cl_khr_command_buffer %s revision 0.9.5",
                    with_properties ? "from" : "before");
}
