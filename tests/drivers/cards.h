// Graphics cards that are not there. libcard.so shows the real driver's devices as these cards
// and books their memory in a file, which nvml/libnvidia-ml.so.1 reports. See tests/README.md.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

enum { MAX_CARDS = 4, MAX_HOLDERS = 64 };

// The number in a variable. In a list with spaces, `index` chooses one.
uint64_t setting(const char *name, unsigned index, uint64_t otherwise);

uint64_t card_capacity(void);
uint8_t card_bus(unsigned card);
void card_uuid(unsigned card, uint8_t uuid[16]);

// Changes what this process holds.
void book(unsigned card, int64_t bytes);

// What the process in one row of the file holds: 0 if there is none, or it has ended.
uint64_t held_by(unsigned row, unsigned card, unsigned *pid);

// By all programs together.
uint64_t card_used(unsigned card);

#pragma GCC visibility pop
