// `churn ROUNDS LAUNCHES` makes a long run for reports to fold. Each round takes a buffer of
// another size, launches a small kernel on it so many times, waits, and releases it. The buffer of
// the middle round is far larger than the rest: a peak that folding must not lose.

#include "common/fixture.h"

enum { STEP_BYTES = 64 << 10, STEPS = 97, PEAK_BYTES = 24 << 20 };

int main(int argc, char **argv)
{
    if (argc != 3)
        fail("usage: %s ROUNDS LAUNCHES", argv[0]);
    unsigned long rounds = parse_number(argv[1]), launches = parse_number(argv[2]);
    open_fixture();
    for (unsigned long round = 0; round < rounds; round++) {
        size_t size = round == rounds / 2 ? PEAK_BYTES : (1 + round % STEPS) * STEP_BYTES;
        cl_mem buffer = CREATE(clCreateBuffer, device.context, CL_MEM_READ_WRITE, size, NULL);
        for (unsigned long launch = 0; launch < launches; launch++)
            stir(buffer, launch);
        CHECK(clFinish(device.queue));
        CHECK(clReleaseMemObject(buffer));
    }
    close_fixture();
}
