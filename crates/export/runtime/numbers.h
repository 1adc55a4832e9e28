// The numbers in a read-back, and how far two correct devices may round them apart.

#ifndef NUMBERS_H
#define NUMBERS_H

#include "repro.h"

enum kind { PADDING, UNSIGNED, SIGNED, FLOATING };

struct type {
    const char *name;
    size_t size;
    enum kind kind;
    // How far two may be apart: a share of their magnitude, or for integers a number of steps.
    double tolerance;
    double least_normal, epsilon;
};
extern const struct type types[];
// The first are bytes: that the host put there, that no command could write, and a kernel's.
enum { BYTE, FRESH, UNTYPED };

// One component of a vector or one field of a struct, over all elements.
struct lane {
    const struct type *type;
    // Where it is in an element, and how many of its numbers follow each other there.
    size_t offset, count;
};

// Bytes that one kernel argument has written, or none.
struct part {
    size_t start, end, element;
    // Whether that kernel's atomics decide the order, and whether they also add floats.
    bool is_unordered, is_summed;
    size_t lane_count;
    struct lane *lanes;
};

struct shape {
    size_t size, part_count;
    struct part *parts;
};

// The pair that uses most of its tolerance so far, in words. Empty while none differs.
extern char worst_tolerated[128];

struct shape read_shape(const char *description, size_t size);
void free_shape(struct shape shape);

// Returns, at the start of each number that differs beyond the tolerance, 1 + its place in `types`.
// Sets `*has_close` where one differs within it.
unsigned char *mark_differences(struct shape shape, const unsigned char *expected,
                                const unsigned char *actual, bool *has_close);

double value_at(const unsigned char *bytes, const struct type *type);
const struct type *floating_type(size_t size);
// By the relative bound alone.
bool is_near(double x, double y, const struct type *type);
const char *spell(char text[32], const unsigned char *bytes, const struct type *type);

// Whether both versions of a part hold the same elements, leaving out those that `skipped` marks.
bool is_permutation(const struct part *part, const unsigned char *expected,
                    const unsigned char *actual, const bool *skipped);

#endif
