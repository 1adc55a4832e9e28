// Compares what is read back with the recording.
//
// Correct programs read back bytes that they never wrote. So after a difference everything runs
// three more times, with fresh memory filled with one pattern, another, and the first again. Bytes
// that follow the pattern do not count.

#ifndef COMPARE_H
#define COMPARE_H

#include "repro.h"

// `types` says what numbers the bytes are, and repeats: "float", or "float*3 padding*4".
// Floating-point numbers may differ as two correct devices' do.
#define EXPECT(...) expect(__LINE__, __VA_ARGS__)
void expect(int line, const char *types, size_t size, const void *actual, const void *expected);

// For when a call succeeds that had failed: the recording does not say what follows from it.
void stop_comparing(void);

// These do nothing but in a rerun.
void fill_in_rerun(cl_command_queue queue, cl_mem fresh);
#define FILL_IN_RERUN(function, queue, fresh, size)                               \
    do {                                                                          \
        if (rerun_pattern) {                                                      \
            cl_command_queue own = queue_beside(queue);                           \
            CHECK(function(own, fresh, &rerun_pattern, 1, size, 0, NULL, NULL));  \
            finish_and_release(own);                                              \
        }                                                                         \
    } while (0)
cl_command_queue queue_beside(cl_command_queue queue);
void finish_and_release(cl_command_queue queue);

bool has_differences(void);
// Calls `run` again if need be, and reports the differences that remain.
void judge_read_backs(void (*run)(void));

#endif
