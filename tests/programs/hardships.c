// Programs that give a recorder much to write, and make the writing hard. Each uploads some MiB
// that no other upload has. OpenCL 1.2.

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/fixture.h"

enum { PROCESSES = 3, THREADS = 3, ROUNDS = 128, STREAMS = 3 };

static cl_ulong process_seed;

static void *upload(void *index)
{
    cl_command_queue queue = new_queue(0);
    cl_mem buffer = empty_buffer();
    for (cl_ulong round = 1; round <= ROUNDS; round++) {
        struct block sent = noise((process_seed * THREADS + (size_t)index) * ROUNDS + round), echo;
        CHECK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, BYTES, &sent, NO_EVENTS));
        CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, BYTES, &echo, NO_EVENTS));
        verify_block(&echo, sent);
    }
    RELEASE(buffer);
    RELEASE(queue);
    return NULL;
}

static void upload_in_threads(void)
{
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        EXPECT(pthread_create(&threads[i], NULL, upload, (void *)i) == 0);
    for (size_t i = 0; i < THREADS; i++)
        EXPECT(pthread_join(threads[i], NULL) == 0);
    process_seed += PROCESSES;
}

// Several processes of several threads. Only the parent prints, so that the output has one order.
static void crowd(void)
{
    for (process_seed = PROCESSES - 1; process_seed > 0 && fork() != 0;)
        process_seed--;
    bool is_parent = process_seed == 0;
    open_fixture();
    upload_in_threads();
    close_fixture();
    if (is_parent) {
        for (int i = 1, status; i < PROCESSES; i++)
            EXPECT(wait(&status) > 0 && status == 0);
        print_digest("crowd");
    }
}

// A hundred MiB, as a simulation's snapshots are.
static void flood(void)
{
    static cl_ulong state[(1 << 20) / sizeof(cl_ulong)];
    open_fixture();
    cl_mem buffer = CREATE(clCreateBuffer, device.context, 0, sizeof state, NULL);
    for (cl_ulong step = 0, word = 1; step < 100; step++) {
        for (size_t i = 0; i < COUNT(state); i++)
            state[i] = word = word * 6364136223846793005 + 1;
        CHECK(clEnqueueWriteBuffer(device.queue, buffer, CL_TRUE, 0, sizeof state, state,
                                   NO_EVENTS));
    }
    RELEASE(buffer);
    close_fixture();
    print_digest("flood");
}

// The argument is a shell command, which runs when the recording is under way.
static void disturbed(void)
{
    open_fixture();
    upload_in_threads();
    EXPECT(scenario_argument && system(scenario_argument) == 0);
    upload_in_threads();
    close_fixture();
    print_digest("disturbed");
}

// The recorder must not take the number of a closed stream, where it would get what is printed,
// even where the limit on descriptors leaves it no high one.
static void streams_closed(void)
{
    EXPECT(setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, 32}) == 0);
    closefrom(0);
    open_fixture();
    upload_in_threads();
    for (int stream = 0; stream < STREAMS; stream++)
        EXPECT(write(stream, "not for the trace", 17) == -1 && errno == EBADF);
    upload_in_threads();
    close_fixture();
}

// One file of the program's gets every number that was in use, the recorder's and stderr's too.
static void numbers_reused(void)
{
    open_fixture();
    int own = fileno(tmpfile());
    for (int number = 0; number < 1000; number++)
        if (fcntl(number, F_GETFD) != -1)
            EXPECT(dup2(own, number) == number);
    upload_in_threads();
    close_fixture();
    struct stat status;
    EXPECT(fstat(own, &status) == 0 && status.st_size == 0);
}

// The recorder loses its descriptor, and there is none to be had.
static void numbers_exhausted(void)
{
    open_fixture();
    closefrom(STREAMS);
    EXPECT(setrlimit(RLIMIT_NOFILE, &(struct rlimit){STREAMS, STREAMS}) == 0);
    upload_in_threads();
    close_fixture();
    print_digest("numbers-exhausted");
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"crowd", crowd},
        {"flood", flood},
        {"disturbed", disturbed},
        {"streams-closed", streams_closed},
        {"numbers-reused", numbers_reused},
        {"numbers-exhausted", numbers_exhausted},
    };
    choose_scenario(argc, argv, scenarios, COUNT(scenarios))->run();
}
