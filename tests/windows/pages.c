#include "common/pages.h"

#include <windows.h>

#include "common/check.h"

size_t page_size(void)
{
    SYSTEM_INFO system;
    GetSystemInfo(&system);
    return system.dwPageSize;
}

void *map_pages(size_t size)
{
    void *pages = VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
    EXPECT(pages);
    return pages;
}

void *forbid(void *pages, size_t size)
{
    DWORD before;
    EXPECT(VirtualProtect(pages, size, PAGE_NOACCESS, &before));
    return pages;
}
