// Two workers each need 600 MiB of a 1 GiB device. Either fits; both at once do not, and a driver
// must then page or refuse. The corrected twin lets them take turns.

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/device.h"

static const char source[] = {
#include "two_processes.cl.inc"
};

enum { WORKERS = 2, BUFFERS = 3, BUFFER_BYTES = 200 * MIB, SAMPLES = 512 };
enum { READ_END, WRITE_END };

struct worker {
    int report;  // gets one line once the worker holds its memory
    int dismiss; // the worker holds its memory until this reaches its end
    pid_t process;
    pthread_t thread;
};

static void compute(const struct device *device, const cl_mem buffers[BUFFERS])
{
    const cl_uint inputs[] = {5, 7};
    for (size_t i = 0; i < COUNT(inputs); i++)
        CHECK(clEnqueueFillBuffer(device->queue, buffers[i], &inputs[i], sizeof inputs[i], 0,
                                  BUFFER_BYTES, 0, NULL, NULL));

    cl_kernel blend = build_kernel(device->context, source, "blend");
    for (cl_uint i = 0; i < BUFFERS; i++)
        SET_ARG(blend, i, buffers[i]);
    launch(device->queue, blend, BUFFER_BYTES / sizeof(cl_uint));

    cl_uint result[SAMPLES];
    CHECK(clEnqueueReadBuffer(device->queue, buffers[2], CL_TRUE, 0, sizeof result, result, 0, NULL,
                              NULL));
    for (cl_uint i = 0; i < SAMPLES; i++)
        EXPECT(result[i] == 3 * inputs[0] + inputs[1] + i);
    RELEASE(blend);
}

static void *work(void *argument)
{
    const struct worker *worker = argument;
    struct device device = open_device();
    cl_mem buffers[BUFFERS];
    for (size_t i = 0; i < BUFFERS; i++)
        buffers[i] = CREATE(clCreateBuffer, device.context, CL_MEM_READ_WRITE, BUFFER_BYTES, NULL);
    compute(&device, buffers);

    dprintf(worker->report, "holding %d bytes\n", BUFFERS * BUFFER_BYTES);
    for (char ignored; read(worker->dismiss, &ignored, 1) > 0;)
        continue;

    RELEASE_ALL(buffers);
    close_device(&device);
    return NULL;
}

#ifdef _WIN32

#include "windows/children.h"

static void start_process(struct worker *worker, const int dismiss[2])
{
    worker->process = start_self("--worker", dismiss[READ_END], worker->report);
}

#else

#include <sys/wait.h>

static void start_process(struct worker *worker, const int dismiss[2])
{
    EXPECT((worker->process = fork()) >= 0);
    if (worker->process == 0) {
        close(dismiss[WRITE_END]);
        work(worker);
        exit(EXIT_SUCCESS);
    }
}

static int status_of(pid_t process)
{
    int status;
    EXPECT(waitpid(process, &status, 0) == process);
    return status;
}

#endif

// Returns once the worker holds its memory, which makes the overlap certain.
static void start(struct worker *worker, const int dismiss[2], bool as_thread)
{
    int report[2];
    EXPECT(pipe2(report, O_CLOEXEC) == 0);
    *worker = (struct worker){.report = report[WRITE_END], .dismiss = dismiss[READ_END]};
    if (as_thread) {
        EXPECT(pthread_create(&worker->thread, NULL, work, worker) == 0);
    } else {
        start_process(worker, dismiss);
        close(report[WRITE_END]);
    }

    char line[64];
    ssize_t length = read(report[READ_END], line, sizeof line);
    if (length <= 0)
        fail("a worker did not get its memory");
    dprintf(STDOUT_FILENO, "%.*s", (int)length, line);
    close(report[READ_END]);
}

static void join(const struct worker *worker)
{
    if (worker->process) {
        EXPECT(status_of(worker->process) == 0);
    } else {
        EXPECT(pthread_join(worker->thread, NULL) == 0);
        close(worker->report);
    }
}

static void run_together(size_t count, bool as_threads)
{
    int dismiss[2];
    EXPECT(pipe2(dismiss, O_CLOEXEC) == 0);
    struct worker workers[WORKERS];
    for (size_t i = 0; i < count; i++)
        start(&workers[i], dismiss, as_threads);
    close(dismiss[WRITE_END]);
    for (size_t i = 0; i < count; i++)
        join(&workers[i]);
    close(dismiss[READ_END]);
}

int main(int argc, char **argv)
{
    bool fixed = false, threads = false;
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--fixed") == 0) {
            fixed = true;
        } else if (strcmp(argv[i], "--threads") == 0) {
            threads = true;
        } else if (strcmp(argv[i], "--worker") == 0 && argc == 2) {
            work(&(struct worker){.report = STDOUT_FILENO, .dismiss = STDIN_FILENO});
            return EXIT_SUCCESS;
        } else {
            fail("usage: %s [--fixed] [--threads] | --worker", argv[0]);
        }
    }

    size_t at_once = fixed ? 1 : WORKERS;
    for (size_t done = 0; done < WORKERS; done += at_once)
        run_together(at_once, threads);
    puts("both workers finished");
}
