// Ways to end a program whose expectations were not met. Nothing here calls OpenCL.
#pragma once

#include <CL/cl.h>
#include <stdbool.h>
#include <stdnoreturn.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MIB ((size_t)1 << 20)

#define EXPECT(condition)                                                                          \
    ((condition) ? (void)0 : fail("%s:%d: expected %s", __FILE__, __LINE__, #condition))

// For a function that returns its status.
#define CHECK(call) check_status(call, #call, __FILE__, __LINE__)

// For a function that returns an object, and its status through a last argument that this adds.
#define CREATE(function, ...)                                                                      \
    __extension__({                                                                                \
        cl_int status_;                                                                            \
        __auto_type object_ = function(__VA_ARGS__, &status_);                                     \
        check_status(status_, #function, __FILE__, __LINE__);                                      \
        object_;                                                                                   \
    })

#ifdef __MINGW32__
#define PRINTF_DIALECT gnu_printf
#else
#define PRINTF_DIALECT printf
#endif

// Exits with status 1.
noreturn void fail(const char *format, ...) __attribute__((format(PRINTF_DIALECT, 1, 2)));

// Exits with status 77, the customary "skipped", unless the device has the feature.
void require(bool present, const char *feature);

void check_status(cl_int status, const char *call, const char *file, int line);
const char *status_name(cl_int status);

// Zeroed memory; never NULL.
void *allocate(size_t size);

// A decimal command-line argument.
unsigned long parse_number(const char *text);
