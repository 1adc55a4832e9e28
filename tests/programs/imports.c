// Memory that another API fills and reads, so that none of its bytes pass through an OpenCL call.
// They need libextended.so, to which that API is a file.

#include <CL/cl_egl.h>
#include <CL/cl_ext.h>
#include <CL/cl_gl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/fixture.h"
#include "common/pages.h"

enum { DEVICE_LIST = 0x2051, OPAQUE_FD = 0x2060, FRAMES = 3 };

typedef __typeof__(clEnqueueAcquireGLObjects) hand_over;

struct foreign {
    int file;
    struct block *bytes;
};

static struct foreign new_foreign(void)
{
    int file = memfd_create("foreign", 0);
    EXPECT(ftruncate(file, BYTES) == 0);
    return (struct foreign){file, mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)};
}

// A list of devices comes before the descriptor, and ends with a zero of its own.
static cl_mem import(struct foreign from, cl_mem_flags flags, size_t size)
{
    const cl_mem_properties list[] = {
        DEVICE_LIST, (uintptr_t)device.id, 0, OPAQUE_FD, from.file, 0};
    return clCreateBufferWithProperties(device.context, list, flags, size, NULL, NULL);
}

// Each frame has the same input, which the one before has overwritten.
static void stir_frames(cl_mem buffer, struct block *bytes, hand_over *acquire, hand_over *release)
{
    for (cl_uint frame = 0; frame < FRAMES; frame++) {
        *bytes = noise(1);
        if (acquire)
            CHECK(acquire(device.queue, 1, &buffer, NO_EVENTS));
        stir(buffer, frame);
        if (release)
            CHECK(release(device.queue, 1, &buffer, NO_EVENTS));
        CHECK(clFinish(device.queue));
        verify_block(bytes, stirred(noise(1), frame));
    }
    RELEASE(buffer);
}

static void gl_buffer(void)
{
    struct foreign gl = new_foreign();
    stir_frames(CREATE(clCreateFromGLBuffer, device.context, CL_MEM_READ_WRITE, gl.file), gl.bytes,
                clEnqueueAcquireGLObjects, clEnqueueReleaseGLObjects);
}

// The host may neither read nor write it.
static void external(void)
{
    struct foreign vulkan = new_foreign();
    stir_frames(import(vulkan, CL_MEM_HOST_NO_ACCESS, BYTES), vulkan.bytes,
                extension_function("clEnqueueAcquireExternalMemObjectsKHR"),
                extension_function("clEnqueueReleaseExternalMemObjectsKHR"));
}

static void unacquired(void)
{
    struct foreign vulkan = new_foreign();
    stir_frames(import(vulkan, 0, BYTES), vulkan.bytes, NULL, NULL);
}

static void arm(void)
{
    struct block *bytes = map_pages(BYTES);
    stir_frames(CREATE(DECLARED(clImportMemoryARM), device.context, 0, NULL, bytes, BYTES), bytes,
                NULL, NULL);
}

// The acquire waits for a fence of the graphics API, and the release for another queue.
static void textures(void)
{
    const size_t origin[3] = {0}, region[] = {32, WORDS / 32, 1};
    struct foreign camera = new_foreign(), screen = new_foreign();
    cl_mem from = CREATE(clCreateFromEGLImageKHR, device.context, NULL,
                         (void *)(intptr_t)camera.file, CL_MEM_READ_ONLY, NULL);
    cl_mem to = CREATE(clCreateFromGLTexture, device.context, CL_MEM_WRITE_ONLY, 0, 0, screen.file);
    cl_mem between = empty_buffer();
    cl_command_queue other = new_queue(0);
    for (cl_uint frame = 0; frame < FRAMES; frame++) {
        *camera.bytes = noise(frame);
        cl_event fence = CREATE(clCreateEventFromGLsyncKHR, device.context, (void *)1), ready, done;
        CHECK(clEnqueueAcquireEGLObjectsKHR(device.queue, 1, &from, 1, &fence, NULL));
        CHECK(clEnqueueAcquireGLObjects(device.queue, 1, &to, 0, NULL, &ready));
        CHECK(clEnqueueCopyImageToBuffer(other, from, between, origin, region, 0, 1, &ready, NULL));
        RELEASE(start_stir(other, between, 5, NULL));
        CHECK(clEnqueueCopyBufferToImage(other, between, to, 0, origin, region, 0, NULL, &done));
        CHECK(clEnqueueReleaseGLObjects(device.queue, 1, &to, 1, &done, NULL));
        CHECK(clEnqueueReleaseEGLObjectsKHR(device.queue, 1, &from, NO_EVENTS));
        CHECK(clFinish(device.queue));
        verify_block(screen.bytes, stirred(noise(frame), 5));
        RELEASE(fence), RELEASE(ready), RELEASE(done);
    }
    RELEASE(from), RELEASE(to), RELEASE(between), RELEASE(other);
}

// The memory stays acquired, and the two sides take turns by a semaphore.
static void turns(void)
{
    struct foreign vulkan = new_foreign();
    const cl_ulong properties[] = {CL_SEMAPHORE_TYPE_KHR, CL_SEMAPHORE_TYPE_BINARY_KHR,
                                   CL_SEMAPHORE_HANDLE_OPAQUE_FD_KHR, vulkan.file, 0};
    cl_semaphore_khr turn =
        CREATE(DECLARED(clCreateSemaphoreWithPropertiesKHR), device.context, properties);
    cl_mem buffer = import(vulkan, 0, BYTES);
    CHECK(DECLARED(clEnqueueAcquireExternalMemObjectsKHR)(device.queue, 1, &buffer, NO_EVENTS));
    for (cl_uint frame = 0; frame < FRAMES; frame++) {
        *vulkan.bytes = noise(frame);
        CHECK(DECLARED(clEnqueueWaitSemaphoresKHR)(device.queue, 1, &turn, NULL, NO_EVENTS));
        stir(buffer, 2);
        CHECK(DECLARED(clEnqueueSignalSemaphoresKHR)(device.queue, 1, &turn, NULL, NO_EVENTS));
        CHECK(clFinish(device.queue));
        verify_block(vulkan.bytes, stirred(noise(frame), 2));
    }
    CHECK(DECLARED(clReleaseSemaphoreKHR)(turn));
    RELEASE(buffer);
}

// A recorder that waits for this acquire would never return.
static void gated(void)
{
    struct foreign gl = new_foreign();
    cl_mem buffer = CREATE(clCreateFromGLBuffer, device.context, CL_MEM_READ_WRITE, gl.file);
    cl_event gate = new_gate();
    CHECK(clEnqueueAcquireGLObjects(device.queue, 1, &buffer, 1, &gate, NULL));
    *gl.bytes = noise(1);
    open_gate(gate);
    stir(buffer, 2);
    verify_and_release(buffer, stirred(noise(1), 2));
}

static void refused(void)
{
    EXPECT(!import(new_foreign(), 0, 0));
    cl_mem buffer = buffer_of(noise(1));
    stir(buffer, 2);
    verify_and_release(buffer, stirred(noise(1), 2));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"gl-buffer", gl_buffer},   {"external", external},
        {"unacquired", unacquired}, {"arm", arm},
        {"textures", textures},     {"turns", turns},
        {"gated", gated},           {"refused", refused},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}
