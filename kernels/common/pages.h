// Host memory beside unreadable pages, on which a recorder that reads too much will fault.
// It stays mapped until the program ends.
#pragma once

#include <stddef.h>

size_t page_size(void);

// Zeroed and page-aligned.
void *map_pages(size_t size);

// Makes whole pages unreadable, and returns them.
void *forbid(void *pages, size_t size);

// Zeroed memory that ends where an unreadable page begins.
void *before_guard(size_t size);

// A copy in such memory.
void *guarded_copy(const void *data, size_t size);
