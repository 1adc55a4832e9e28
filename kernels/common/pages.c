#include "common/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include "common/check.h"

size_t page_size(void)
{
    return sysconf(_SC_PAGESIZE);
}

void *map_pages(size_t size)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(pages != MAP_FAILED);
    return pages;
}

void *forbid(void *pages, size_t size)
{
    EXPECT(mprotect(pages, size, PROT_NONE) == 0);
    return pages;
}
