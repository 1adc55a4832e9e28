// `set_arg [CALLS [THREADS]]` times clSetKernelArg, in threads that each have a kernel. The driver
// does almost nothing in it, so the difference between a bare and a recorded run is what recording
// costs a call.

#include <pthread.h>
#include <stdio.h>

#include "common/clock.h"
#include "common/fixture.h"

enum { MAX_THREADS = 64 };

static unsigned long calls = 1000000;
static pthread_barrier_t start;

struct worker {
    pthread_t thread;
    cl_kernel kernel;
    double nanoseconds;
};

static void *work(void *argument)
{
    struct worker *worker = argument;
    pthread_barrier_wait(&start);
    double began = now_in_nanoseconds();
    for (unsigned long call = 0; call < calls; call++) {
        cl_uint salt = call;
        SET_ARG(worker->kernel, 0, salt);
    }
    worker->nanoseconds = now_in_nanoseconds() - began;
    return NULL;
}

int main(int argc, char **argv)
{
    calls = argc > 1 ? parse_number(argv[1]) : calls;
    unsigned long threads = argc > 2 ? parse_number(argv[2]) : 1;
    if (argc > 3 || calls == 0 || threads == 0 || threads > MAX_THREADS)
        fail("usage: %s [CALLS [THREADS]], with 1 to %d threads", argv[0], MAX_THREADS);
    open_fixture();
    cl_program program = build_program(device.context, "kernel void k(uint salt) {}", NULL);

    struct worker workers[MAX_THREADS];
    pthread_barrier_init(&start, NULL, threads);
    for (size_t i = 0; i < threads; i++) {
        workers[i].kernel = CREATE(clCreateKernel, program, "k");
        EXPECT(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
    }
    double nanoseconds = 0;
    for (size_t i = 0; i < threads; i++) {
        pthread_join(workers[i].thread, NULL);
        nanoseconds += workers[i].nanoseconds;
        RELEASE(workers[i].kernel);
    }
    printf("%.1f ns a call\n", nanoseconds / threads / calls);
    RELEASE(program);
    close_fixture();
}
