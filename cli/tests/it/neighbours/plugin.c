// Opens the library that its argument names, calls `work` in it, and closes it again.

#include <dlfcn.h>

int main(int argc, char **argv)
{
    void *library = dlopen(argv[argc - 1], RTLD_NOW);
    int (*work)(int) = library ? dlsym(library, "work") : 0;
    return !work || work(0) || dlclose(library);
}
