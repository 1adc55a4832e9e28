// Compares what kernels print with the recording.
//
// Work-items print in any order, so the lines are compared as a collection, and the numbers in
// them by value. Drivers print to stdout, which is a temporary file meanwhile.

#ifndef PRINTED_H
#define PRINTED_H

#include "repro.h"

// What the kernels' printf calls say about how their output may vary.
struct formats {
    // A call may leave its line open, for other work-items to continue.
    bool split_lines;
    bool print_addresses;
    // Values may be dealt out in the order in which work-items arrive.
    bool follow_atomics;
    // The fewest decimals that a number is rounded to.
    size_t least_decimals;
    // The program ends without waiting for its last kernels.
    bool is_cut_short;
};

// Only the first run counts for these.
void capture_printed(void);
#define EXPECT_PRINTED(expected, size, ...) \
    expect_printed(expected, size, (struct formats){__VA_ARGS__})
// `expected` is null where the recording does not hold it.
void expect_printed(const char *expected, size_t size, struct formats formats);

#endif
