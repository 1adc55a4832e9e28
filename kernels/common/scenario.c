#include "common/scenario.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/check.h"

const char *scenario_argument;

const struct scenario *choose_scenario(int argc, char **argv, const struct scenario *scenarios,
                                       size_t count)
{
    if (argc < 2 || argc > 3)
        fail("usage: %s SCENARIO [ARGUMENT] | --list", argv[0]);
    if (strcmp(argv[1], "--list") == 0) {
        for (size_t i = 0; i < count; i++)
            puts(scenarios[i].name);
        exit(EXIT_SUCCESS);
    }
    scenario_argument = argv[2];
    for (size_t i = 0; i < count; i++)
        if (strcmp(argv[1], scenarios[i].name) == 0)
            return &scenarios[i];
    fail("no scenario is named %s; see --list", argv[1]);
}

bool is_fixed(void)
{
    return scenario_argument && strcmp(scenario_argument, "fixed") == 0;
}
