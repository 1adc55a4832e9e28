// What a process may do to a recorder that lives inside it. OpenCL 1.2.

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/fixture.h"

static void job(cl_uint seed)
{
    cl_mem buffer = buffer_of(noise(seed));
    stir(buffer, seed);
    verify_and_release(buffer, stirred(noise(seed), seed));
}

static void whole_job(const char *label, cl_uint seed)
{
    open_fixture();
    job(seed);
    close_fixture();
    print_digest(label);
}

static void plain(void)
{
    whole_job("plain", 1);
}

static pid_t fork_or_fail(void)
{
    pid_t child = fork();
    EXPECT(child >= 0);
    return child;
}

static void reap(pid_t child)
{
    int status;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

// Three processes work at once. The children stay silent, so that the output has one order.
static void fork_first(void)
{
    pid_t children[2];
    for (cl_uint i = 0; i < COUNT(children); i++) {
        if ((children[i] = fork_or_fail()) == 0) {
            EXPECT(freopen("/dev/null", "w", stdout));
            whole_job("child", 2 + i);
            exit(EXIT_SUCCESS);
        }
    }
    whole_job("parent", 1);
    for (size_t i = 0; i < COUNT(children); i++)
        reap(children[i]);
}

// The children inherit a recorder that has begun to write, and a driver that has no threads yet.
static void fork_after_platforms(void)
{
    cl_platform_id platform;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    fork_first();
}

// The child never calls OpenCL, but runs every exit handler of the parent's.
static void fork_idle_child(void)
{
    open_fixture();
    job(1);
    pid_t child = fork_or_fail();
    if (child == 0)
        exit(EXIT_SUCCESS);
    reap(child);
    job(2);
    close_fixture();
    print_digest("parent");
}

// Another process comes and goes between the creation of a buffer and its first use.
static void child_before_first_use(void)
{
    open_fixture();
    cl_mem buffer = buffer_of(noise(2));
    pid_t child = fork_or_fail();
    if (child == 0)
        execl("/proc/self/exe", "processes", "plain", (char *)NULL);
    reap(child);
    stir(buffer, 3);
    verify_and_release(buffer, stirred(noise(2), 3));
    close_fixture();
    print_digest("parent");
}

// Nothing is released and no exit handler runs. The next program has the same process id.
static void exec_after_calls(void)
{
    open_fixture();
    job(2);
    print_digest("before exec");
    execl("/proc/self/exe", "processes", "plain", (char *)NULL);
    fail("cannot exec: %m");
}

// The daemon begins after its parent's end. It keeps stdout, whose end therefore marks its own.
static void outlive_parent(void)
{
    int parent_alive[2];
    EXPECT(pipe(parent_alive) == 0);
    if (fork_or_fail() != 0) {
        whole_job("parent", 1);
        return;
    }
    EXPECT(setsid() >= 0);
    close(parent_alive[1]);
    EXPECT(read(parent_alive[0], &(char){0}, 1) == 0);
    usleep(300 * 1000);
    whole_job("daemon", 2);
}

static void upload_unique_data(size_t size)
{
    void *data = allocate(size);
    fill_noise(data, size, 2);
    cl_mem buffer = CREATE(clCreateBuffer, device.context, CL_MEM_COPY_HOST_PTR, size, data);
    free(data);
    verify_and_release(buffer, noise(2));
}

// The program's files get the numbers that the recorder had, and then the trace has to grow.
static void close_descriptors(void)
{
    open_fixture();
    job(1);
    closefrom(STDERR_FILENO + 1);

    FILE *files[32];
    struct block contents = noise(3);
    for (size_t i = 0; i < COUNT(files); i++)
        EXPECT((files[i] = tmpfile()) && write(fileno(files[i]), &contents, BYTES) == BYTES);
    upload_unique_data(24 * MIB);
    job(4);
    close_fixture();

    for (size_t i = 0; i < COUNT(files); i++) {
        struct stat status;
        EXPECT(fstat(fileno(files[i]), &status) == 0 && status.st_size == BYTES);
        EXPECT(pread(fileno(files[i]), &contents, BYTES, 0) == BYTES);
        verify_block(&contents, noise(3));
    }
    print_digest("close-descriptors");
}

// The kernel has run before, because the driver's compiler may be gone by now.
static void last_job(void)
{
    job(2);
    close_fixture();
    print_digest("after main");
}

// Registered before the first OpenCL call, the handler runs after any that the recorder adds.
static void calls_from_atexit(void)
{
    EXPECT(atexit(last_job) == 0);
    open_fixture();
    job(1);
}

static bool work_in_destructor;

__attribute__((destructor)) static void destructor(void)
{
    if (work_in_destructor)
        last_job();
}

static void calls_from_destructor(void)
{
    open_fixture();
    job(1);
    work_in_destructor = true;
}

static void abrupt_exit(void)
{
    open_fixture();
    job(1);
    print_digest("before _exit");
    _exit(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"plain", plain},
        {"fork-first", fork_first},
        {"fork-after-platforms", fork_after_platforms},
        {"fork-idle-child", fork_idle_child},
        {"child-before-first-use", child_before_first_use},
        {"exec", exec_after_calls},
        {"daemon", outlive_parent},
        {"close-descriptors", close_descriptors},
        {"atexit", calls_from_atexit},
        {"destructor", calls_from_destructor},
        {"_exit", abrupt_exit},
    };
    choose_scenario(argc, argv, scenarios, COUNT(scenarios))->run();
}
