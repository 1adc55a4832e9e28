// Preloaded, it makes Landlock seem to be of the version in LANDLOCK_VERSION, or missing for 0.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>

long syscall(long number, long a, long b, long c, long d, long e, long f)
{
    enum { ASK_VERSION = 1 };
    if (number == SYS_landlock_create_ruleset && (int)c == ASK_VERSION) {
        int version = atoi(getenv("LANDLOCK_VERSION"));
        errno = ENOSYS;
        return version ? version : -1;
    }
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    return real(number, a, b, c, d, e, f);
}
