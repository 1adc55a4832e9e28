// Test data, and the digest of everything that was verified. Nothing here calls OpenCL.
#pragma once

#include "common/check.h"

enum { WORDS = 1024, BYTES = WORDS * sizeof(cl_uint), HALF = BYTES / 2, QUARTER = BYTES / 4 };

// The contents of a test buffer, as a value.
struct block {
    union {
        cl_uint words[WORDS];
        cl_uchar bytes[BYTES];
    };
};

// The same numbers on every machine.
cl_uint next_random(cl_ulong *state);
void fill_noise(void *memory, size_t size, cl_ulong seed);
struct block noise(cl_ulong seed);

void fill_pattern(void *memory, size_t size, const void *pattern, size_t pattern_size);

// Overwrites memory that the program is done with, so that a recorder that looks late sees junk.
void scrub(void *memory, size_t size);

// The kernel stir(data, salt), and its result. Two stirs do not commute, so their order shows.
extern const char stir_source[];
void stir_words(cl_uint *words, size_t count, cl_uint salt);
struct block stirred(struct block block, cl_uint salt);

// Ends the program unless the bytes are equal, and adds them to the digest. Any thread may call
// these, and the digest does not depend on the order of the calls.
void verify(const void *actual, const void *expected, size_t size);
void verify_block(const void *actual, struct block expected);

// Prints and flushes one line.
void print_digest(const char *label);
