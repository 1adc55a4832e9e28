// `null_calls FUNCTION...` calls each function with nothing but zeros, and prints what it returns.
// The loader or the driver refuses nearly all of these calls, but a recorder sees them first.

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "common/check.h"

// Every parameter in OpenCL is an integer or a pointer, and no function has more than these.
// Linux's calling conventions let a function ignore the rest. A null object reads as 0.
typedef uintptr_t word;
typedef cl_int any_function(word, word, word, word, word, word, word, word, word, word, word, word,
                            word, word);

int main(int argc, char **argv)
{
    void *loader = dlopen("libOpenCL.so.1", RTLD_NOW);
    EXPECT(loader);
    for (int i = 1; i < argc; i++) {
        any_function *function = dlsym(loader, argv[i]);
        if (!function)
            fail("the loader lacks %s", argv[i]);
        cl_int result = function(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
        // One returns nothing, and PoCL fails the other with an object.
        bool varies = !strcmp(argv[i], "clSVMFree") || !strcmp(argv[i], "clCreateContextFromType");
        printf("%s: %d\n", argv[i], varies ? 0 : result);
    }
}
