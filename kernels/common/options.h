// The command line of a case.
#pragma once

#include <stdbool.h>

// Whether the only argument is --fixed. Any other argument ends the program with its usage.
bool wants_fixed(int argc, char **argv);
