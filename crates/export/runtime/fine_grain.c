#include "fine_grain.h"

bool lacks_fine_grain;

static cl_command_queue queue;
static void *mapped;

cl_svm_mem_flags offered_svm(cl_context context, cl_svm_mem_flags flags)
{
    cl_device_svm_capabilities offered = 0;
    clGetDeviceInfo(first_device_of(context), CL_DEVICE_SVM_CAPABILITIES, sizeof offered, &offered,
                    NULL);
    if (offered & CL_DEVICE_SVM_FINE_GRAIN_BUFFER || !(offered & CL_DEVICE_SVM_COARSE_GRAIN_BUFFER))
        return flags;
    if (!lacks_fine_grain)
        say("fine-grained SVM becomes coarse-grained, mapped where the host uses it");
    lacks_fine_grain = true;
    return flags & ~(cl_svm_mem_flags)(CL_MEM_SVM_FINE_GRAIN_BUFFER | CL_MEM_SVM_ATOMICS);
}

// The program's queues may be busy, or gone.
void map_svm(cl_context context, cl_map_flags flags, void *start, size_t size)
{
    if (!lacks_fine_grain)
        return;
    mapped = start;
    queue = clCreateCommandQueue(context, first_device_of(context), 0, NULL);
    if (!queue || clEnqueueSVMMap(queue, CL_TRUE, flags, start, size, 0, NULL, NULL))
        give_up("cannot map the coarse-grained SVM that stands in for fine-grained");
}

void unmap_svm(void)
{
    if (!lacks_fine_grain)
        return;
    clEnqueueSVMUnmap(queue, mapped, 0, NULL, NULL);
    finish_and_release(queue);
}

void need_fine_grain(const char *reason)
{
    if (lacks_fine_grain)
        give_up("incomplete: the device has only coarse-grained SVM, and %s", reason);
}
