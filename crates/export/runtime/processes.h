// Runs one process for each recorded one, so that they overlap as they did.
//
// The recording is cut into numbered steps, wherever a process starts, ends, or takes or gives back
// memory after another has done something.

#ifndef PROCESSES_H
#define PROCESSES_H

#include "repro.h"

struct process {
    void (*run)(void);
    long first_step;
};

// Returns only in the children, with what each is to run. The parent ends as the worst of them.
const struct process *start_processes(const struct process *processes, size_t count);

// This process has done all that came before the step.
void arrive_at(long step);
// The same, and waits until the others have too.
void wait_for_others(long step);

#endif
