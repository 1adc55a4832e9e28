// Compares what is read back with the recording.
//
// Correct programs read back bytes that they never wrote. So after a difference everything runs
// again, with fresh memory filled with patterns and with zeros. Bytes that follow the fill are left
// out only where there is evidence that the recorded device did not write them either.

#ifndef COMPARE_H
#define COMPARE_H

#include "repro.h"

// `types` says what numbers the bytes are, and repeats: "float", or "float*3 padding*4". Parts of
// different types each give their size: "4000: float; fresh". Floating-point numbers may differ as
// two correct devices' do. `atomics` names those whose order may show in the bytes.
#define EXPECT(...) expect(__LINE__, NULL, __VA_ARGS__)
#define EXPECT_AFTER_ATOMICS(...) expect(__LINE__, __VA_ARGS__)
void expect(int line, const char *atomics, const char *types, size_t size, const void *actual,
            const void *expected);

// For when a call succeeds that had failed: the recording does not say what follows from it.
void stop_comparing(void);

// The number of the first read-back that comes from a long chain of launches, over which rounding
// can add up.
extern size_t first_iterated;

bool has_differences(void);
// Calls `run` again if need be, and reports the differences that remain.
void judge_read_backs(void (*run)(void));

// These do nothing but in a rerun (fresh.c).

void fill_in_rerun(cl_command_queue queue, cl_mem fresh);
#define FILL_IN_RERUN(function, queue, fresh, size)                               \
    do {                                                                          \
        note_fresh(fresh);                                                        \
        if (is_filling) {                                                         \
            cl_command_queue own = queue_beside(queue);                           \
            CHECK(function(own, fresh, &rerun_pattern, 1, size, 0, NULL, NULL));  \
            finish_and_release(own);                                              \
        }                                                                         \
    } while (0)

// Notes whether the next launch changes any of its outputs, the first of which is fresh memory. The
// queue is NULL where a user event may hold the launch back.
#define WATCH_IN_RERUN(queue, kernel, ...) watch(queue, kernel, (cl_mem[]){__VA_ARGS__, NULL})
typedef cl_int(CL_API_CALL *copy_function)(cl_command_queue, cl_bool, void *, const void *, size_t,
                                           cl_uint, const cl_event *, cl_event *);
void watch(cl_command_queue queue, const char *kernel, const cl_mem *objects);
void watch_shared(cl_command_queue queue, const char *kernel, void *memory, size_t size,
                  copy_function copy);

// Between compare.c and fresh.c.

extern bool is_filling, is_watching, has_fresh_memory;
extern unsigned char rerun_pattern;
extern size_t read_backs_seen;
void note_fresh(const void *fresh);
cl_command_queue queue_beside(cl_command_queue queue);
// A kernel that could have written fresh memory, and changed nothing in any launch on it.
const char *idle_kernel_before(size_t read_back);

#endif
