// Memory that is in use for too short a time to be seen by sampling at intervals.

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "common/fixture.h"

static cl_mem take(size_t mib)
{
    return CREATE(clCreateBuffer, device.context, CL_MEM_READ_WRITE, mib * MIB, NULL);
}

static void released(void)
{
    cl_mem first = take(100), second = take(20);
    CHECK(clReleaseMemObject(first));
    CHECK(clReleaseMemObject(second));
}

static void at_exit(void)
{
    take(120);
    exit(0);
}

// For a card with less than 240 MiB free. The program dies at once.
static void refused(void)
{
    cl_int status;
    take(120);
    EXPECT(!clCreateBuffer(device.context, CL_MEM_READ_WRITE, 120 * MIB, NULL, &status));
    EXPECT(status == CL_MEM_OBJECT_ALLOCATION_FAILURE);
    raise(SIGKILL);
}

static void on_host(void)
{
    size_t size = 400 * MIB;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    EXPECT(memory != MAP_FAILED && munmap(memory, size) == 0);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"released", released},
        {"at-exit", at_exit},
        {"refused", refused},
        {"on-host", on_host},
    };
    return run_in_fixture(argc, argv, scenarios, COUNT(scenarios));
}
