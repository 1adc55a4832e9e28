// Leaks what its argument names, for LeakSanitizer to find: event, buffer, queue, host or none.

#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 20, BYTES = 256 };

static const char *leaked;

// These stay, so that whatever only they lead to is no leak.
static cl_context context;
static cl_mem kept;

static int frees(const char *what)
{
    return strcmp(leaked, what) != 0;
}

static void forget(cl_mem buffer, void *note)
{
    free(note);
}

static void *work(void *device)
{
    for (int round = 0; round < ROUNDS; round++) {
        void *host = calloc(1, BYTES);
        cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
        cl_mem buffer = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, BYTES, host, NULL);
        cl_event event;
        char copy[BYTES];
        if (clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, BYTES, copy, 0, NULL, &event))
            exit(2);
        clFinish(queue);
        if (frees("event"))
            clReleaseEvent(event);
        if (frees("buffer"))
            clReleaseMemObject(buffer);
        if (frees("queue"))
            clReleaseCommandQueue(queue);
        if (frees("host"))
            free(host);
    }
    kept = clCreateBuffer(context, 0, BYTES, NULL, NULL);
    clSetMemObjectDestructorCallback(kept, forget, malloc(BYTES));
    return NULL;
}

int main(int argc, char **argv)
{
    leaked = argv[1];
    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    // A thread that has ended leaves no stale pointer on a stack.
    pthread_t thread;
    return pthread_create(&thread, NULL, work, device) || pthread_join(thread, NULL);
}
