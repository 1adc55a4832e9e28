// What main.c needs besides OpenCL. Nothing in this folder depends on the recorded program.

#ifndef REPRO_H
#define REPRO_H

#define _DEFAULT_SOURCE
#define _CRT_SECURE_NO_WARNINGS
#define __USE_MINGW_ANSI_STDIO 1
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#define CL_USE_DEPRECATED_OPENCL_2_2_APIS

#include <CL/cl.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if SIZE_MAX != UINT64_MAX
#error "The run was recorded in a 64-bit process."
#endif

#define MiB ((size_t)1 << 20)

// Calls (repro.c)

// A call that must succeed. If it fails, the program says so and exits with 1.
#define CHECK(...) check((__VA_ARGS__), #__VA_ARGS__, __LINE__)
// The same for a function that returns an object, and has its error code last.
#define CREATE(function, ...) created(function(__VA_ARGS__, &status), #function, __LINE__)
// The same for a function that has no error code, and fails by returning null.
#define ALLOCATE(function, ...) allocated(function(__VA_ARGS__), #function, __LINE__)
// The same for a build, whose log is shown if it fails.
#define BUILD(function, program, ...) \
    built(function(program, __VA_ARGS__), program, #function, __LINE__)
#define SET_ARG(kernel, index, type, ...)                                                      \
    check(clSetKernelArg(kernel, index, sizeof(type), &(type){__VA_ARGS__}), "clSetKernelArg", \
          __LINE__)
// Whether `status` is an error, for a call that failed when it was recorded. If so the program
// goes on, as the recorded one did, and exits with 1 in the end.
#define FAILS_AGAIN(function) fails_again(#function, __LINE__)

extern cl_int status;

void check(cl_int code, const char *call, int line);
void *created(void *object, const char *call, int line);
void *allocated(void *memory, const char *call, int line);
void built(cl_int code, cl_program program, const char *call, int line);
bool fails_again(const char *call, int line);
void print_build_log(cl_program program);
void finish_and_release(cl_command_queue queue);

// The recorded program's callbacks are unrolled into main.c, so these have nothing to do.
void CL_CALLBACK on_event(cl_event event, cl_int state, void *unused);
void CL_CALLBACK on_svm_free(cl_command_queue queue, cl_uint count, void *pointers[], void *unused);
void CL_CALLBACK print_context_error(const char *message, const void *, size_t, void *);

// The run as a whole (repro.c)

extern const char *device_argument;
extern bool is_rerun, bug_has_shown;
// Whether results differ, and nothing shows that this device is the cause.
extern bool is_inconclusive;
// If set, it is called when a checked call has succeeded.
extern void (*after_check)(void);
// Whether a call has succeeded that had failed in the recording.
extern bool failure_has_gone;
// Where the lines of this process go: stdout, as it was at the start.
extern FILE *console;
// What the lines of this process begin with.
extern char speaker[32];

void read_arguments(int argc, char **argv);
void say(const char *format, ...);
// For what is not the bug, such as a missing device or file. It exits with 2.
void give_up(const char *format, ...);
// What a pass must say of itself.
void add_caveat(const char *format, ...);
// Prints the outcome, and returns the exit status.
int verdict(void);
// Exits at once: a driver's destructors may not cope with pending commands.
void quit(int exit_status);

// Devices (devices.c)

struct recorded_device {
    const char *name, *platform, *driver;
    // Its place among its platform's devices.
    cl_uint index;
};

// Whether the devices found so far have the recorded platform; and name and driver version too.
extern bool on_recorded_platform, on_recorded_device;

// The device that gave the expected results, unless that is the recorded one; and whether the
// devices found so far are that.
extern const struct recorded_device *reference_device;
extern bool on_reference_device;

// The device on the command line, else the recorded one, else the first.
cl_device_id find_device(const struct recorded_device *recorded);
cl_platform_id platform_of(cl_device_id device);
cl_device_id first_device_of(cl_context context);

// Data (data.c)

// Rows of `width` bytes, in memory that has gaps between them.
struct box {
    size_t width, rows, slices, row_pitch, slice_pitch;
};
#define BOX(...) ((struct box){__VA_ARGS__})

void enter_own_folder(void);
size_t size_of_file(const char *name);
// FNV-1a.
uint64_t checksum(const unsigned char *bytes, size_t size);

// These give memory that must not be changed, and that lasts until forget_loaded().
// A file's name may hold a %zu, and a zero byte follows its contents.
void *load(const char *name, ...);
// One of many pieces of data in NAME.bin, counted from 1. NAME.txt lists where each starts.
void *load_part(const char *name, size_t number);
void *zeros(size_t size);
void *copy_of(const void *bytes, size_t size);
void forget_loaded(void);

// Zeroed memory, for free().
void *allocate(size_t size);
// Zeroed memory that starts a page.
void *host_memory(size_t size);
// Frees the host_memory() that `pointer` is in the first page of, when the object is gone.
void free_with(cl_mem object, void *pointer);

void scatter(void *target, const void *packed, struct box box);
// The result lasts until the next call.
void *gather(const void *source, struct box box);

#endif
