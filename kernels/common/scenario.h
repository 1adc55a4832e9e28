// The command line of a test program: `PROGRAM SCENARIO [ARGUMENT]` or `PROGRAM --list`.
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct scenario {
    const char *name;
    void (*run)(void);
};

// NULL where none was given.
extern const char *scenario_argument;

// Exits after --list or a bad command line, without having called OpenCL.
const struct scenario *choose_scenario(int argc, char **argv, const struct scenario *scenarios,
                                       size_t count);

// Whether the argument is `fixed`, which asks for a faulty scenario's corrected twin.
bool is_fixed(void);
