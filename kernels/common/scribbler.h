// A thread that changes some memory all the while.
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>

struct scribbler {
    volatile char *bytes;
    size_t size;
    pthread_t thread;
    atomic_bool is_over;
};

void start_scribbling(struct scribbler *scribbler, void *bytes, size_t size);

// Returns once the thread has ended.
void stop_scribbling(struct scribbler *scribbler);
