// PoCL with extensions that only graphics cards and phones have. It serves one thread at a time.
//
// The name of a graphics object is a file descriptor, and so is every handle of external memory.
// The device works right in that file.

#include <CL/cl_ext.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "drivers/front.h"

#define EVENT_PARAMETERS cl_uint waits, const cl_event *wait_list, cl_event *event
#define EVENTS waits, wait_list, event

enum { DEVICE_LIST = 0x2051, OPAQUE_FD = 0x2060, TEXTURE_WIDTH = 32, MAX_LEVELS = 4 };

static void *map_file(int file, size_t *size)
{
    struct stat about = {0};
    fprintf(stderr, "the driver got descriptor %d\n", file);
    fstat(file, &about);
    *size = about.st_size;
    return mmap(NULL, *size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
}

static cl_mem CL_API_CALL from_gl_buffer(cl_context context, cl_mem_flags flags, cl_GLuint name,
                                         cl_int *status)
{
    size_t size;
    void *memory = map_file(name, &size);
    return real.clCreateBuffer(context, flags | CL_MEM_USE_HOST_PTR, size, memory, status);
}

static cl_mem CL_API_CALL from_egl_image(cl_context context, CLeglDisplayKHR display,
                                         CLeglImageKHR image, cl_mem_flags flags,
                                         const cl_egl_image_properties_khr *properties,
                                         cl_int *status)
{
    (void)display, (void)properties;
    size_t size;
    void *memory = map_file((intptr_t)image, &size);
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    const cl_image_desc desc = {.image_type = CL_MEM_OBJECT_IMAGE2D,
                                .image_width = TEXTURE_WIDTH,
                                .image_height = size / 4 / TEXTURE_WIDTH};
    return real.clCreateImage(context, flags | CL_MEM_USE_HOST_PTR, &format, &desc, memory, status);
}

static cl_mem CL_API_CALL from_gl_texture(cl_context context, cl_mem_flags flags, cl_GLenum target,
                                          cl_GLint level, cl_GLuint name, cl_int *status)
{
    (void)target, (void)level;
    return from_egl_image(context, NULL, (void *)(intptr_t)name, flags, NULL, status);
}

static cl_event CL_API_CALL from_gl_sync(cl_context context, cl_GLsync sync, cl_int *status)
{
    (void)sync;
    cl_event done = real.clCreateUserEvent(context, status);
    real.clSetUserEventStatus(done, CL_COMPLETE);
    return done;
}

static cl_mem CL_API_CALL with_properties(cl_context context, const cl_mem_properties *properties,
                                          cl_mem_flags flags, size_t size, void *host,
                                          cl_int *status)
{
    if (properties && *properties == DEVICE_LIST)
        while (*properties++)
            continue;
    if (properties && *properties == OPAQUE_FD && size)
        return from_gl_buffer(context, flags, properties[1], status);
    return real.clCreateBuffer(context, flags, size, host, status);
}

static cl_mem CL_API_CALL import_memory(cl_context context, cl_mem_flags flags,
                                        const intptr_t *properties, void *memory, size_t size,
                                        cl_int *status)
{
    (void)properties;
    return real.clCreateBuffer(context, flags | CL_MEM_USE_HOST_PTR, size, memory, status);
}

static cl_int CL_API_CALL hand_over(cl_command_queue queue, cl_uint count, const cl_mem *objects,
                                    EVENT_PARAMETERS)
{
    (void)count, (void)objects;
    return real.clEnqueueMarkerWithWaitList(queue, EVENTS);
}

static cl_mem CL_API_CALL create_buffer_nv(cl_context context, cl_mem_flags flags,
                                           cl_bitfield own_flags, size_t size, void *host,
                                           cl_int *status)
{
    (void)own_flags;
    return real.clCreateBuffer(context, flags, size, host, status);
}

// A semaphore holds one signal. One that is imported always has it.

struct _cl_semaphore_khr {
    cl_event signal;
};

static cl_semaphore_khr CL_API_CALL create_semaphore(cl_context context, const cl_ulong *properties,
                                                     cl_int *status)
{
    cl_device_id device;
    real.clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof device, &device, NULL);
    *status = CL_SUCCESS;
    for (; *properties; properties += 2) {
        if (*properties == CL_SEMAPHORE_HANDLE_OPAQUE_FD_KHR)
            fprintf(stderr, "the driver got descriptor %d\n", (int)properties[1]);
        else if (*properties != CL_SEMAPHORE_TYPE_KHR && *++properties != (uintptr_t)device)
            *status = CL_INVALID_DEVICE;
    }
    return *status ? NULL : calloc(1, sizeof(struct _cl_semaphore_khr));
}

static cl_int CL_API_CALL signal_semaphores(cl_command_queue queue, cl_uint count,
                                            const cl_semaphore_khr *all, const void *payloads,
                                            EVENT_PARAMETERS)
{
    (void)payloads;
    for (cl_uint i = 0; i < count; i++)
        real.clEnqueueMarkerWithWaitList(queue, waits, wait_list, &all[i]->signal);
    return real.clEnqueueMarkerWithWaitList(queue, EVENTS);
}

static cl_int CL_API_CALL await_semaphores(cl_command_queue queue, cl_uint count,
                                           const cl_semaphore_khr *all, const void *payloads,
                                           EVENT_PARAMETERS)
{
    (void)payloads;
    for (cl_uint i = 0; i < count; i++)
        if (all[i]->signal)
            real.clEnqueueBarrierWithWaitList(queue, 1, &all[i]->signal, NULL);
    return real.clEnqueueMarkerWithWaitList(queue, EVENTS);
}

static cl_int CL_API_CALL keep_semaphore(cl_semaphore_khr semaphore)
{
    (void)semaphore;
    return CL_SUCCESS;
}

// One 2D array at a time has mip levels. Each is an image of its own.

static cl_mem levels[MAX_LEVELS];

static cl_mem CL_API_CALL create_image(cl_context context, cl_mem_flags flags,
                                       const cl_image_format *format, const cl_image_desc *desc,
                                       void *host, cl_int *status)
{
    if (desc->num_mip_levels < 2)
        return real.clCreateImage(context, flags, format, desc, host, status);
    cl_image_desc own = *desc;
    own.num_mip_levels = 0;
    for (cl_uint level = 0; level < desc->num_mip_levels; level++) {
        levels[level] = real.clCreateImage(context, flags, format, &own, host, status);
        own.image_width /= 2, own.image_height /= 2;
    }
    return levels[0];
}

static cl_mem level_of(cl_mem image, const size_t *origin)
{
    return image == levels[0] ? levels[origin[3]] : image;
}

static cl_int CL_API_CALL read_image(cl_command_queue queue, cl_mem image, cl_bool blocking,
                                     const size_t *origin, const size_t *region, size_t row_pitch,
                                     size_t slice_pitch, void *host, EVENT_PARAMETERS)
{
    return real.clEnqueueReadImage(queue, level_of(image, origin), blocking, origin, region,
                                   row_pitch, slice_pitch, host, EVENTS);
}

static cl_int CL_API_CALL write_image(cl_command_queue queue, cl_mem image, cl_bool blocking,
                                      const size_t *origin, const size_t *region, size_t row_pitch,
                                      size_t slice_pitch, const void *host, EVENT_PARAMETERS)
{
    return real.clEnqueueWriteImage(queue, level_of(image, origin), blocking, origin, region,
                                    row_pitch, slice_pitch, host, EVENTS);
}

// Arm's names for what became core.
static cl_int CL_API_CALL set_exec_info_arm(cl_kernel kernel, cl_uint name, size_t size,
                                            const void *value)
{
    return name == CL_KERNEL_EXEC_INFO_SVM_PTRS_ARM
               ? real.clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, size, value)
               : CL_INVALID_VALUE;
}

static void *CL_API_CALL look_up(cl_platform_id platform, const char *name)
{
    const struct {
        const char *name;
        void *function;
    } own[] = {
        {"clEnqueueAcquireExternalMemObjectsKHR", hand_over},
        {"clEnqueueReleaseExternalMemObjectsKHR", hand_over},
        {"clImportMemoryARM", import_memory},
        {"clCreateBufferNV", create_buffer_nv},
        {"clCreateSemaphoreWithPropertiesKHR", create_semaphore},
        {"clEnqueueSignalSemaphoresKHR", signal_semaphores},
        {"clEnqueueWaitSemaphoresKHR", await_semaphores},
        {"clRetainSemaphoreKHR", keep_semaphore},
        {"clReleaseSemaphoreKHR", keep_semaphore},
        {"clSVMAllocARM", real.clSVMAlloc},
        {"clSVMFreeARM", real.clSVMFree},
        {"clEnqueueSVMFreeARM", real.clEnqueueSVMFree},
        {"clEnqueueSVMMemcpyARM", real.clEnqueueSVMMemcpy},
        {"clEnqueueSVMMemFillARM", real.clEnqueueSVMMemFill},
        {"clEnqueueSVMMapARM", real.clEnqueueSVMMap},
        {"clEnqueueSVMUnmapARM", real.clEnqueueSVMUnmap},
        {"clSetKernelArgSVMPointerARM", real.clSetKernelArgSVMPointer},
        {"clSetKernelExecInfoARM", set_exec_info_arm},
    };
    for (size_t i = 0; i < sizeof own / sizeof *own; i++)
        if (strcmp(name, own[i].name) == 0)
            return own[i].function;
    return real.clGetExtensionFunctionAddressForPlatform(platform, name);
}

void change_slots(cl_icd_dispatch *table)
{
    table->clCreateFromGLBuffer = from_gl_buffer;
    table->clCreateFromGLTexture = from_gl_texture;
    table->clCreateFromEGLImageKHR = from_egl_image;
    table->clCreateEventFromGLsyncKHR = from_gl_sync;
    table->clEnqueueAcquireGLObjects = table->clEnqueueReleaseGLObjects = hand_over;
    table->clEnqueueAcquireEGLObjectsKHR = table->clEnqueueReleaseEGLObjectsKHR = hand_over;
    table->clCreateBufferWithProperties = with_properties;
    table->clCreateImage = create_image;
    table->clEnqueueReadImage = read_image;
    table->clEnqueueWriteImage = write_image;
    table->clGetExtensionFunctionAddressForPlatform = look_up;
}
