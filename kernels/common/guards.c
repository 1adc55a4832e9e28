#include <string.h>

#include "common/pages.h"

void *before_guard(size_t size)
{
    size_t page = page_size(), readable = (size + page - 1) / page * page;
    char *guard = forbid((char *)map_pages(readable + page) + readable, page);
    return guard - size;
}

void *guarded_copy(const void *data, size_t size)
{
    return memcpy(before_guard(size), data, size);
}
