#include "common/options.h"

#include <string.h>

#include "common/check.h"

bool wants_fixed(int argc, char **argv)
{
    if (argc > 2 || (argc == 2 && strcmp(argv[1], "--fixed") != 0))
        fail("usage: %s [--fixed]", argv[0]);
    return argc == 2;
}
