#include "pointers.h"

// The latest first. Freed ones stay, since data may still point to them.
static struct allocation {
    struct allocation *next;
    uint64_t recorded, here, size;
} *allocations;

void note_recorded_address(void *allocation, size_t size, uint64_t recorded)
{
    struct allocation *entry = allocate(sizeof *entry);
    *entry = (struct allocation){allocations, recorded, (uintptr_t)allocation, size};
    allocations = entry;
}

static const struct allocation *holder_of(uint64_t address)
{
    const struct allocation *entry = allocations;
    while (entry && address - entry->recorded >= entry->size)
        entry = entry->next;
    return entry;
}

void *relocated(const void *bytes, size_t size)
{
    uint64_t *words = copy_of(bytes, size);
    for (size_t i = 0; i < size / sizeof *words; i++) {
        // A pointer may point just past its allocation.
        const struct allocation *holder = holder_of(words[i]);
        if (holder || (holder = holder_of(words[i] - 1)) != NULL)
            words[i] += holder->here - holder->recorded;
    }
    return words;
}
