// `launch [CALLS]` times clEnqueueNDRangeKernel in a loop, with a kernel of one work-item.

#include <stdio.h>
#include <time.h>

#include "common/fixture.h"

int main(int argc, char **argv)
{
    unsigned long calls = argc == 2 ? parse_number(argv[1]) : 100000;
    if (argc > 2 || calls == 0)
        fail("usage: %s [CALLS], with at least one call", argv[0]);
    open_fixture();
    cl_mem buffer = buffer_of(noise(1));
    stir(buffer, 1);
    CHECK(clFinish(device.queue));

    struct timespec start, end;
    size_t items = 1;
    EXPECT(clock_gettime(CLOCK_MONOTONIC, &start) == 0);
    for (unsigned long call = 0; call < calls; call++)
        CHECK(clEnqueueNDRangeKernel(device.queue, stir_kernel(), 1, NULL, &items, NULL, NO_EVENTS));
    CHECK(clFinish(device.queue));
    EXPECT(clock_gettime(CLOCK_MONOTONIC, &end) == 0);
    double nanoseconds = (end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec);
    printf("%.1f ns a call\n", nanoseconds / calls);
    CHECK(clReleaseMemObject(buffer));
    close_fixture();
}
