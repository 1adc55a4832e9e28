// `set_arg [CALLS]` times clSetKernelArg. The driver does almost nothing in it, so the difference
// between a bare and a recorded run is what recording costs a call.

#include <stdio.h>
#include <time.h>

#include "common/fixture.h"

static double now_in_nanoseconds(void)
{
    struct timespec now;
    EXPECT(clock_gettime(CLOCK_MONOTONIC, &now) == 0);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

int main(int argc, char **argv)
{
    unsigned long calls = argc == 2 ? parse_number(argv[1]) : 1000000;
    if (argc > 2 || calls == 0)
        fail("usage: %s [CALLS], with at least one call", argv[0]);
    open_fixture();
    cl_kernel kernel = stir_kernel();

    double start = now_in_nanoseconds();
    for (unsigned long call = 0; call < calls; call++) {
        cl_uint salt = call;
        SET_ARG(kernel, 1, salt);
    }
    printf("%.1f ns a call\n", (now_in_nanoseconds() - start) / calls);
    close_fixture();
}
