// The host's side of a command: the source of a non-blocking write, and a kernel's arguments. The
// scenarios named race-* change them too early, and do not look at the result. The others are
// their correct twins and lookalikes.
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "common/fixture.h"
#include "common/pages.h"

static cl_mem buffer;

__attribute__((noinline)) static void upload_local(cl_bool blocking)
{
    struct block local = noise(1);
    CHECK(clEnqueueWriteBuffer(device.queue, buffer, blocking, 0, BYTES, &local, NO_EVENTS));
}

__attribute__((noinline)) static void use_the_stack(void)
{
    struct block locals[2];
    scrub(locals, sizeof locals);
}

// A non-blocking write from a variable that dies.
static void race_stack(void)
{
    upload_local(CL_FALSE);
    use_the_stack();
    CHECK(clFinish(device.queue));
}

static void stack(void)
{
    upload_local(CL_TRUE);
    use_the_stack();
    verify_buffer(buffer, noise(1));
}

// Some drivers give a time while the write is still queued.
static void race_times(void)
{
    struct block source = noise(1);
    cl_ulong time;
    cl_event written = start_write(device.queue, buffer, &source, NULL);
    clGetEventProfilingInfo(written, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL);
    scrub(&source, BYTES);
    await(written);
}

static void upload_rounds(struct block *staging, bool waits)
{
    for (int round = 0; round < 4; round++) {
        *staging = noise(round);
        cl_event written = start_write(device.queue, buffer, staging, NULL);
        if (waits)
            poll_event(written);
        RELEASE(written);
    }
    verify_buffer(buffer, noise(3));
}

static void race_staging(void)
{
    upload_rounds(&(struct block){0}, false);
}

static void staging(void)
{
    upload_rounds(&(struct block){0}, true);
}

static cl_mem pinned;

static struct block *map_pinned(void)
{
    pinned = CREATE(clCreateBuffer, device.context, CL_MEM_ALLOC_HOST_PTR, BYTES, NULL);
    return CREATE(clEnqueueMapBuffer, device.queue, pinned, CL_TRUE, CL_MAP_WRITE, 0, BYTES,
                  NO_EVENTS);
}

static void unmap_pinned(struct block *mapped)
{
    CHECK(clEnqueueUnmapMemObject(device.queue, pinned, mapped, NO_EVENTS));
}

static void race_pinned(void)
{
    struct block *mapped = map_pinned();
    upload_rounds(mapped, false);
    unmap_pinned(mapped);
    CHECK(clFinish(device.queue));
    RELEASE(pinned);
}

// The queue unmaps the source after the write, and a kernel then changes it.
static void unmapped_later(void)
{
    struct block *mapped = map_pinned();
    *mapped = noise(1);
    RELEASE(start_write(device.queue, buffer, mapped, NULL));
    unmap_pinned(mapped);
    stir(pinned, 1);
    CHECK(clFinish(device.queue));
    verify_buffer(buffer, noise(1));
    RELEASE(pinned);
}

// The driver would fault on the freed pages, so the program first watches the bytes arrive, in a
// way that OpenCL does not promise.
static void race_freed(void)
{
    struct block *source = map_pages(BYTES), *target = map_pages(BYTES);
    cl_mem seen = CREATE(clCreateBuffer, device.context, CL_MEM_USE_HOST_PTR, BYTES, target);
    *source = noise(1);
    cl_event written = start_write(device.queue, seen, source, NULL);
    CHECK(clFlush(device.queue));
    while (memcmp(target, source, BYTES) != 0)
        usleep(500);
    forbid(source, BYTES);
    await(written);
    RELEASE(seen);
}

// A read that comes before the write fills its source.
static void relay(void)
{
    struct block staging = {0};
    cl_mem from = buffer_of(noise(1));
    RELEASE(start_read(device.queue, from, &staging, NULL));
    RELEASE(start_write(device.queue, buffer, &staging, NULL));
    verify_buffer(buffer, noise(1));
    RELEASE(from);
}

// The result comes back into the memory that the input came from.
static void in_place(void)
{
    struct block values = noise(1);
    RELEASE(start_write(device.queue, buffer, &values, NULL));
    stir(buffer, 1);
    CHECK(clEnqueueReadBuffer(device.queue, buffer, CL_TRUE, 0, BYTES, &values, NO_EVENTS));
    verify_block(&values, stirred(noise(1), 1));
}

static void write_behind_gate(bool fills_first)
{
    struct block source = {0};
    cl_event gate = new_gate(), written = start_write(device.queue, buffer, &source, gate);
    if (fills_first)
        source = noise(1);
    open_gate(gate);
    if (!fills_first)
        source = noise(1);
    await(written);
}

static void race_gate(void)
{
    write_behind_gate(false);
}

static void gate(void)
{
    write_behind_gate(true);
    verify_buffer(buffer, noise(1));
}

// The gaps between a rectangle's rows are not part of its source.
static void gaps(void)
{
    struct block source = noise(1);
    const size_t corner[3] = {0}, region[] = {QUARTER, 2, 1};
    CHECK(clEnqueueWriteBufferRect(device.queue, buffer, CL_FALSE, corner, corner, region, 0, 0,
                                   HALF, 0, &source, NO_EVENTS));
    scrub(source.bytes + QUARTER, QUARTER);
    CHECK(clFinish(device.queue));
}

// One thread's part in a scenario about arguments. Joining each keeps the order fixed.
struct step {
    cl_kernel kernel;
    cl_mem buffer;
    cl_uint salt;
    bool launches;
};

static void *take(void *argument)
{
    const struct step *step = argument;
    if (step->buffer)
        SET_ARG(step->kernel, 0, step->buffer);
    if (step->salt)
        SET_ARG(step->kernel, 1, step->salt);
    if (step->launches)
        launch(device.queue, step->kernel, WORDS);
    return NULL;
}

static void here(struct step step)
{
    take(&step);
}

static void elsewhere(struct step step)
{
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, take, &step) == 0);
    pthread_join(thread, NULL);
}

// Two threads stir a buffer each, and the second gets between the first one's calls.
static void interleave(cl_kernel theirs)
{
    cl_mem other = buffer_of(noise(2));
    here((struct step){stir_kernel(), buffer, 1, false});
    elsewhere((struct step){theirs, other, 2, true});
    here((struct step){stir_kernel(), .launches = true});
    CHECK(clFinish(device.queue));
    RELEASE(other);
}

static void race_arguments(void)
{
    interleave(stir_kernel());
}

static void own_kernels(void)
{
    cl_kernel own = build_kernel(device.context, stir_source, "stir");
    interleave(own);
    verify_buffer(buffer, stirred(noise(0), 1));
    RELEASE(own);
}

static void clones(void)
{
    require_version(2, 1);
    cl_kernel clone = CREATE(clCloneKernel, stir_kernel());
    interleave(clone);
    verify_buffer(buffer, stirred(noise(0), 1));
    RELEASE(clone);
}

static void hand_over(void)
{
    here((struct step){stir_kernel(), buffer, 1, false});
    elsewhere((struct step){stir_kernel(), .launches = true});
    verify_buffer(buffer, stirred(noise(0), 1));
}

// After a set-up with defaults, each turn sets only what it needs.
static void turns(void)
{
    here((struct step){stir_kernel(), buffer, 9, false});
    elsewhere((struct step){stir_kernel(), .salt = 1, .launches = true});
    here((struct step){stir_kernel(), buffer, .launches = true});
    elsewhere((struct step){stir_kernel(), buffer, 2, true});
    here((struct step){stir_kernel(), .launches = true});
    verify_buffer(buffer, stirred(stirred(stirred(stirred(noise(0), 1), 1), 2), 2));
}

static void *stir_under_lock(void *own)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    for (cl_uint salt = 1; salt <= 100; salt++) {
        pthread_mutex_lock(&lock);
        stir(own, salt);
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

static void locked(void)
{
    cl_mem other = buffer_of(noise(0));
    struct block expected = noise(0);
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, stir_under_lock, other) == 0);
    stir_under_lock(buffer);
    pthread_join(thread, NULL);
    for (cl_uint salt = 1; salt <= 100; salt++)
        expected = stirred(expected, salt);
    verify_buffer(buffer, expected);
    verify_and_release(other, expected);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"race-stack", race_stack},
        {"stack", stack},
        {"race-times", race_times},
        {"race-staging", race_staging},
        {"staging", staging},
        {"race-pinned", race_pinned},
        {"unmapped-later", unmapped_later},
        {"race-freed", race_freed},
        {"relay", relay},
        {"in-place", in_place},
        {"race-gate", race_gate},
        {"gate", gate},
        {"gaps", gaps},
        {"race-arguments", race_arguments},
        {"own-kernels", own_kernels},
        {"clones", clones},
        {"hand-over", hand_over},
        {"turns", turns},
        {"locked", locked},
    };
    const struct scenario *scenario = choose_scenario(argc, argv, scenarios, COUNT(scenarios));
    open_fixture();
    buffer = buffer_of(noise(0));
    scenario->run();
    RELEASE(buffer);
    close_fixture();
    print_digest(scenario->name);
}
