// A driver whose SVM is only coarse-grained, with the device's bytes kept apart from the host's.
//
// Both must have one address, for the sake of stored pointers. So the host's bytes are there, and
// change places with the device's while a command runs. Outside a map they are junk. It serves one
// thread at a time, and each command blocks.
//
// Like NVIDIA's, it refuses to launch a kernel that got a buffer where it had had an SVM pointer.
// After that it prints how many references to kernels are left when a context is released.

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "drivers/front.h"

enum { MOST = 64, JUNK = 0xdd };

static struct allocation {
    char *start, *aside;
    size_t size;
} allocations[MOST];

static struct map {
    char *start;
    size_t size;
    cl_map_flags flags;
} maps[MOST];

static struct allocation *holder_of(const void *pointer)
{
    for (struct allocation *each = allocations; each < allocations + MOST; each++)
        if ((size_t)pointer - (size_t)each->start < each->size)
            return each;
    return NULL;
}

// `plain` points to what the command takes for the host's memory.
static void change_places(const void *plain)
{
    for (struct allocation *each = allocations; each < allocations + MOST; each++)
        for (size_t i = 0, size = each == holder_of(plain) ? 0 : each->size; i < size; i++) {
            char byte = each->start[i];
            each->start[i] = each->aside[i];
            each->aside[i] = byte;
        }
}

#define RUN(plain, function, queue, ...)                                                           \
    __extension__({                                                                                \
        change_places(plain);                                                                      \
        cl_int status = real.function(queue, __VA_ARGS__);                                         \
        real.clFinish(queue);                                                                      \
        change_places(plain);                                                                      \
        status;                                                                                    \
    })

#define EVENTS cl_uint waits, const cl_event *wait_list, cl_event *event

static cl_int CL_API_CALL get_device_info(cl_device_id device, cl_device_info name, size_t room,
                                          void *value, size_t *size_ret)
{
    cl_int status = real.clGetDeviceInfo(device, name, room, value, size_ret);
    if (status == CL_SUCCESS && value && name == CL_DEVICE_SVM_CAPABILITIES)
        *(cl_device_svm_capabilities *)value = CL_DEVICE_SVM_COARSE_GRAIN_BUFFER;
    return status;
}

static void *CL_API_CALL svm_alloc(cl_context context, cl_svm_mem_flags flags, size_t size,
                                   cl_uint alignment)
{
    if (flags & (CL_MEM_SVM_FINE_GRAIN_BUFFER | CL_MEM_SVM_ATOMICS))
        return NULL;
    for (struct allocation *each = allocations; each < allocations + MOST; each++)
        if (!each->start && (each->start = real.clSVMAlloc(context, flags, size, alignment))) {
            each->aside = calloc(size, 1);
            each->size = size;
            return memset(each->start, JUNK, size);
        }
    return NULL;
}

static void forget(const void *pointer)
{
    struct allocation *gone = holder_of(pointer);
    if (gone) {
        free(gone->aside);
        *gone = (struct allocation){0};
    }
}

static void CL_API_CALL svm_free(cl_context context, void *pointer)
{
    forget(pointer);
    real.clSVMFree(context, pointer);
}

static cl_int CL_API_CALL enqueue_free(cl_command_queue queue, cl_uint count, void *pointers[],
                                       void(CL_CALLBACK *callback)(cl_command_queue, cl_uint,
                                                                   void *[], void *),
                                       void *data, EVENTS)
{
    for (cl_uint i = 0; i < count && !callback; i++)
        forget(pointers[i]);
    return real.clEnqueueSVMFree(queue, count, pointers, callback, data, waits, wait_list, event);
}

static struct map *find_map(const void *start)
{
    for (struct map *each = maps; each < maps + MOST; each++)
        if (each->start == start)
            return each;
    return NULL;
}

static cl_int CL_API_CALL map(cl_command_queue queue, cl_bool blocking, cl_map_flags flags,
                              void *start, size_t size, EVENTS)
{
    (void)blocking;
    struct allocation *holder = holder_of(start);
    if (!holder || find_map(start) || !find_map(NULL))
        return CL_INVALID_VALUE;
    *find_map(NULL) = (struct map){start, size, flags};
    memcpy(start, holder->aside + ((char *)start - holder->start), size);
    return real.clEnqueueMarkerWithWaitList(queue, waits, wait_list, event);
}

static cl_int CL_API_CALL unmap(cl_command_queue queue, void *start, EVENTS)
{
    struct allocation *holder = holder_of(start);
    struct map *open = find_map(start);
    if (!holder || !open)
        return CL_INVALID_VALUE;
    if (open->flags != CL_MAP_READ)
        memcpy(holder->aside + (open->start - holder->start), start, open->size);
    memset(start, JUNK, open->size);
    open->start = NULL;
    return real.clEnqueueMarkerWithWaitList(queue, waits, wait_list, event);
}

static cl_kernel with_pointer, refused;
static cl_uint pointer_index;
static bool has_refused;
static int kernel_references;

static cl_kernel CL_API_CALL create_kernel(cl_program program, const char *name, cl_int *status)
{
    cl_kernel kernel = real.clCreateKernel(program, name, status);
    kernel_references += kernel != NULL;
    // It may have the address of one that is gone.
    if (kernel == with_pointer)
        with_pointer = NULL;
    if (kernel == refused)
        refused = NULL;
    return kernel;
}

static cl_int CL_API_CALL retain_kernel(cl_kernel kernel)
{
    kernel_references++;
    return real.clRetainKernel(kernel);
}

static cl_int CL_API_CALL release_kernel(cl_kernel kernel)
{
    kernel_references--;
    return real.clReleaseKernel(kernel);
}

static cl_int CL_API_CALL release_context(cl_context context)
{
    if (has_refused)
        fprintf(stderr, "references to kernels: %d\n", kernel_references);
    return real.clReleaseContext(context);
}

static cl_int CL_API_CALL set_pointer(cl_kernel kernel, cl_uint index, const void *pointer)
{
    with_pointer = kernel, pointer_index = index;
    return real.clSetKernelArgSVMPointer(kernel, index, pointer);
}

static cl_int CL_API_CALL set_argument(cl_kernel kernel, cl_uint index, size_t size,
                                       const void *value)
{
    if (kernel == with_pointer && index == pointer_index)
        refused = kernel;
    return real.clSetKernelArg(kernel, index, size, value);
}

static cl_int CL_API_CALL launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                                 const size_t *offset, const size_t *global, const size_t *local,
                                 EVENTS)
{
    has_refused |= kernel == refused;
    if (kernel == refused)
        return CL_INVALID_KERNEL_ARGS;
    return RUN(NULL, clEnqueueNDRangeKernel, queue, kernel, dimensions, offset, global, local,
               waits, wait_list, event);
}

static cl_int CL_API_CALL copy(cl_command_queue queue, cl_bool blocking, void *to, const void *from,
                               size_t size, EVENTS)
{
    return RUN(NULL, clEnqueueSVMMemcpy, queue, blocking, to, from, size, waits, wait_list, event);
}

static cl_int CL_API_CALL fill(cl_command_queue queue, void *start, const void *pattern,
                               size_t pattern_size, size_t size, EVENTS)
{
    return RUN(NULL, clEnqueueSVMMemFill, queue, start, pattern, pattern_size, size, waits,
               wait_list, event);
}

static cl_int CL_API_CALL read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking,
                                      size_t offset, size_t size, void *to, EVENTS)
{
    return RUN(to, clEnqueueReadBuffer, queue, buffer, blocking, offset, size, to, waits, wait_list,
               event);
}

void change_slots(cl_icd_dispatch *table)
{
    table->clGetDeviceInfo = get_device_info;
    table->clSVMAlloc = svm_alloc;
    table->clSVMFree = svm_free;
    table->clEnqueueSVMFree = enqueue_free;
    table->clEnqueueSVMMap = map;
    table->clEnqueueSVMUnmap = unmap;
    table->clCreateKernel = create_kernel;
    table->clRetainKernel = retain_kernel;
    table->clReleaseKernel = release_kernel;
    table->clReleaseContext = release_context;
    table->clSetKernelArgSVMPointer = set_pointer;
    table->clSetKernelArg = set_argument;
    table->clEnqueueNDRangeKernel = launch;
    table->clEnqueueSVMMemcpy = copy;
    table->clEnqueueSVMMemFill = fill;
    table->clEnqueueReadBuffer = read_buffer;
}
