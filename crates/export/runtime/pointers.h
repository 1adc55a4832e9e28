// Shared allocations have other addresses than in the recording, and the data points into them.

#ifndef POINTERS_H
#define POINTERS_H

#include "repro.h"

void note_recorded_address(void *allocation, size_t size, uint64_t recorded);

// A copy_of() the bytes, with each aligned word that pointed into an allocation moved along.
void *relocated(const void *bytes, size_t size);

#endif
