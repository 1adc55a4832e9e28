#include "drivers/front.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

cl_icd_dispatch real;
static void *(*real_lookup)(const char *name);

// The real driver must implement OpenCL 3.0 and keep its table in writable memory, as PoCL does.
static void load_real_driver(void)
{
    const char *path = getenv("REAL_DRIVER");
    if (!path || !*path)
        path = "libpocl.so.2";
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library || !(real_lookup = dlsym(library, "clGetExtensionFunctionAddress"))) {
        fprintf(stderr, "test driver: %s\n", dlerror());
        return;
    }

    cl_platform_id platform;
    clIcdGetPlatformIDsKHR_fn get_platforms = real_lookup("clIcdGetPlatformIDsKHR");
    if (!get_platforms || get_platforms(1, &platform, NULL) != CL_SUCCESS) {
        fprintf(stderr, "test driver: %s has no platform\n", path);
        real_lookup = NULL;
        return;
    }

    cl_icd_dispatch *table = *(cl_icd_dispatch **)platform;
    real = *table;
    change_slots(table);
}

// The one symbol that a loader needs; it asks this for the rest.
CL_API_ENTRY void *CL_API_CALL clGetExtensionFunctionAddress(const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_real_driver);
    if (!real_lookup)
        return NULL;
    return strcmp(name, "clGetPlatformInfo") == 0 ? real.clGetPlatformInfo : real_lookup(name);
}
