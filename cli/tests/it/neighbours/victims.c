// `victims SEED kill|stop` starts processes whose threads call OpenCL without pause. With `kill`,
// a timer kills each at a seeded moment. With `stop`, one is stopped at such a moment, and the
// others must still finish. It prints a line for each thread: its id, the calls that it began, and
// those that reached the driver.
//
// With -DDRIVER this is that driver, which takes the loader's place and does nothing but count.

#define _GNU_SOURCE
#include <CL/cl.h>
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

struct tally {
    _Alignas(64) atomic_long thread, begun, arrived;
};

#ifdef DRIVER

_Thread_local struct tally *tally;

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *platforms, cl_uint *count)
{
    return CL_INVALID_VALUE;
}

cl_int clFlush(cl_command_queue queue)
{
    tally->arrived++;
    return CL_SUCCESS;
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    tally->arrived++;
    return CL_SUCCESS;
}

cl_program clCreateProgramWithIL(cl_context context, const void *il, size_t size, cl_int *status)
{
    tally->arrived++;
    if (status)
        *status = CL_INVALID_CONTEXT;
    return NULL;
}

#else

enum { PROCESSES = 3, THREADS = 3, CALLS_OF_A_SURVIVOR = 5000, MOST_NANOSECONDS = 400000 };

extern _Thread_local struct tally *tally;

static int fate;
static long calls_before_timer, delay;
static atomic_long calls;

static void set_timer(void)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = fate};
    assert(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    assert(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = delay}, NULL) == 0);
}

static void *keep_calling(void *own)
{
    tally = own;
    tally->thread = gettid();
    for (long round = 0; fate || round < CALLS_OF_A_SURVIVOR; round++) {
        long data[100] = {tally->thread, round};
        if (calls++ == calls_before_timer && fate)
            set_timer();
        tally->begun++;
        if (round % 16 == 15)
            clCreateProgramWithIL(NULL, data, sizeof data, NULL);
        else if (round % 2)
            clSetKernelArg(NULL, 0, sizeof round, &round);
        else
            clFlush(NULL);
        // With few cores, the first thread would else be the only one that ever runs.
        if (round == 0)
            usleep(1);
    }
    return NULL;
}

static void live(struct tally *tallies)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert(pthread_create(&threads[i], NULL, keep_calling, &tallies[i]) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    exit(0);
}

int main(int argc, char **argv)
{
    struct tally *tallies = mmap(NULL, PROCESSES * THREADS * sizeof *tallies,
                                 PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int is_stop = strcmp(argv[2], "stop") == 0, status;
    pid_t children[PROCESSES];
    srandom(atoi(argv[1]));
    for (int i = 0; i < PROCESSES; i++) {
        fate = !is_stop ? SIGKILL : i == 0 ? SIGSTOP : 0;
        // Some meet their fate in the first call, which opens the trace.
        calls_before_timer = random() % 4 ? random() % 1000 : 0;
        delay = 1 + random() % MOST_NANOSECONDS;
        if ((children[i] = fork()) == 0)
            live(&tallies[i * THREADS]);
        if (fate == SIGSTOP)
            assert(waitpid(children[i], &status, WUNTRACED) > 0 && WIFSTOPPED(status));
    }
    for (int i = PROCESSES - 1; i >= 0; i--) {
        if (is_stop && i == 0)
            kill(children[i], SIGKILL);
        assert(waitpid(children[i], &status, 0) > 0 && status == (is_stop && i ? 0 : SIGKILL));
    }
    for (struct tally *each = tallies; each < tallies + PROCESSES * THREADS; each++)
        printf("%ld %ld %ld\n", each->thread, each->begun, each->arrived);
}

#endif
