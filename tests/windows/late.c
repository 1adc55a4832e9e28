// Opens the library that its argument names, makes one call and closes it, three times over.

#include <windows.h>

#include "common/check.h"

int main(int argc, char **argv)
{
    EXPECT(argc == 2);
    for (int round = 0; round < 3; round++) {
        HMODULE library = LoadLibraryA(argv[1]);
        EXPECT(library);
        typeof(&clGetPlatformIDs) list = (void *)GetProcAddress(library, "clGetPlatformIDs");
        cl_uint count = 0;
        CHECK(list(0, NULL, &count));
        EXPECT(count > 0 && FreeLibrary(library));
    }
}
