// Launches of kernels whose results cannot depend on their local size. Where the device refuses
// that size, the launch is made again without it.

#ifndef LOCAL_SIZE_H
#define LOCAL_SIZE_H

#include "repro.h"

// A source that builds only where the kernel's own takes the branches that were looked at.
struct macros {
    const char *file, *options;
};
#define MACROS(...) (&(struct macros){__VA_ARGS__})

// Like CHECK, for a launch with LOCAL_SIZE(). `macros` is NULL where the source tests none.
#define CHECK_LAUNCH(kernel, macros, ...) \
    do                                    \
        status = (__VA_ARGS__);           \
    while (launches_again(kernel, macros, #__VA_ARGS__, __LINE__))
#define LOCAL_SIZE(...) local_size((size_t[4]){__VA_ARGS__})

const size_t *local_size(const size_t *until_zero);
bool launches_again(cl_kernel kernel, const struct macros *macros, const char *call, int line);

#endif
