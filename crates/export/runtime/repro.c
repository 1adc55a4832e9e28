// Checks each call, and decides the exit status.

#include "repro.h"

#include <stdarg.h>

#ifdef _WIN32
#include <windows.h>
#endif

cl_int status;
const char *device_argument;
bool is_rerun, bug_has_shown, is_inconclusive, failure_has_gone;
void (*after_check)(void);
FILE *console;
char speaker[32];

#define NAMED(code) [-(code)] = #code
static const char *const error_names[] = {
    NAMED(CL_DEVICE_NOT_FOUND), NAMED(CL_DEVICE_NOT_AVAILABLE), NAMED(CL_COMPILER_NOT_AVAILABLE),
    NAMED(CL_MEM_OBJECT_ALLOCATION_FAILURE), NAMED(CL_OUT_OF_RESOURCES),
    NAMED(CL_OUT_OF_HOST_MEMORY), NAMED(CL_PROFILING_INFO_NOT_AVAILABLE),
    NAMED(CL_MEM_COPY_OVERLAP), NAMED(CL_IMAGE_FORMAT_MISMATCH),
    NAMED(CL_IMAGE_FORMAT_NOT_SUPPORTED), NAMED(CL_BUILD_PROGRAM_FAILURE), NAMED(CL_MAP_FAILURE),
    NAMED(CL_MISALIGNED_SUB_BUFFER_OFFSET), NAMED(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST),
    NAMED(CL_COMPILE_PROGRAM_FAILURE), NAMED(CL_LINKER_NOT_AVAILABLE),
    NAMED(CL_LINK_PROGRAM_FAILURE), NAMED(CL_DEVICE_PARTITION_FAILED),
    NAMED(CL_KERNEL_ARG_INFO_NOT_AVAILABLE), NAMED(CL_INVALID_VALUE), NAMED(CL_INVALID_DEVICE_TYPE),
    NAMED(CL_INVALID_PLATFORM), NAMED(CL_INVALID_DEVICE), NAMED(CL_INVALID_CONTEXT),
    NAMED(CL_INVALID_QUEUE_PROPERTIES), NAMED(CL_INVALID_COMMAND_QUEUE), NAMED(CL_INVALID_HOST_PTR),
    NAMED(CL_INVALID_MEM_OBJECT), NAMED(CL_INVALID_IMAGE_FORMAT_DESCRIPTOR),
    NAMED(CL_INVALID_IMAGE_SIZE), NAMED(CL_INVALID_SAMPLER), NAMED(CL_INVALID_BINARY),
    NAMED(CL_INVALID_BUILD_OPTIONS), NAMED(CL_INVALID_PROGRAM),
    NAMED(CL_INVALID_PROGRAM_EXECUTABLE), NAMED(CL_INVALID_KERNEL_NAME),
    NAMED(CL_INVALID_KERNEL_DEFINITION), NAMED(CL_INVALID_KERNEL), NAMED(CL_INVALID_ARG_INDEX),
    NAMED(CL_INVALID_ARG_VALUE), NAMED(CL_INVALID_ARG_SIZE), NAMED(CL_INVALID_KERNEL_ARGS),
    NAMED(CL_INVALID_WORK_DIMENSION), NAMED(CL_INVALID_WORK_GROUP_SIZE),
    NAMED(CL_INVALID_WORK_ITEM_SIZE), NAMED(CL_INVALID_GLOBAL_OFFSET),
    NAMED(CL_INVALID_EVENT_WAIT_LIST), NAMED(CL_INVALID_EVENT), NAMED(CL_INVALID_OPERATION),
    NAMED(CL_INVALID_GL_OBJECT), NAMED(CL_INVALID_BUFFER_SIZE), NAMED(CL_INVALID_MIP_LEVEL),
    NAMED(CL_INVALID_GLOBAL_WORK_SIZE), NAMED(CL_INVALID_PROPERTY),
    NAMED(CL_INVALID_IMAGE_DESCRIPTOR), NAMED(CL_INVALID_COMPILER_OPTIONS),
    NAMED(CL_INVALID_LINKER_OPTIONS), NAMED(CL_INVALID_DEVICE_PARTITION_COUNT),
    NAMED(CL_INVALID_PIPE_SIZE), NAMED(CL_INVALID_DEVICE_QUEUE), NAMED(CL_INVALID_SPEC_ID),
    NAMED(CL_MAX_SIZE_RESTRICTION_EXCEEDED),
};

void read_arguments(int argc, char **argv)
{
    // Each line must be out before the driver crashes.
    setvbuf(stdout, NULL, _IONBF, 0);
    console = stdout;
    if (argc > 2 || (argc == 2 && argv[1][0] == '-'))
        give_up("usage: %s [PLATFORM:INDEX | cpu | gpu | part of a name]", argv[0]);
    device_argument = argc == 2 ? argv[1] : NULL;
}

// In one piece, so that the lines of several processes do not mix.
static void print_line(FILE *stream, const char *format, va_list arguments)
{
    char line[1024];
    vsnprintf(line, sizeof line, format, arguments);
    fprintf(stream, "%s%s\n", speaker, line);
}

void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(console, format, arguments);
    va_end(arguments);
}

void give_up(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(stderr, format, arguments);
    va_end(arguments);
    quit(2);
}

static char caveats[768];

void add_caveat(const char *format, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    size_t used = strlen(caveats);
    if (!strstr(caveats, text))
        snprintf(caveats + used, sizeof caveats - used, "%s%s", used ? "; " : ": ", text);
}

int verdict(void)
{
    if (bug_has_shown || is_inconclusive)
        say(bug_has_shown ? "FAILED" : "INCONCLUSIVE");
    else
        say("PASSED%s", caveats);
    return bug_has_shown || is_inconclusive;
}

void quit(int exit_status)
{
    fflush(NULL);
#ifdef _WIN32
    // _Exit would still run the driver's clean-up, which may hang or crash.
    TerminateProcess(GetCurrentProcess(), (UINT)exit_status);
#endif
    _Exit(exit_status);
}

static void report(cl_int code, const char *call, int line, const char *history)
{
    const int known = sizeof error_names / sizeof *error_names;
    const char *name = code < 0 && code > -known ? error_names[-code] : NULL;
    say("main.c:%d: %.*s failed with %s (%d)%s", line, (int)strcspn(call, "("), call,
        name ? name : "an unknown error", code, history);
    bug_has_shown = true;
}

void check(cl_int code, const char *call, int line)
{
    if (code != CL_SUCCESS) {
        report(code, call, line, "");
        quit(verdict());
    }
    if (after_check)
        after_check();
}

void *created(void *object, const char *call, int line)
{
    check(status, call, line);
    return object;
}

void *allocated(void *memory, const char *call, int line)
{
    check(memory ? CL_SUCCESS : CL_MEM_OBJECT_ALLOCATION_FAILURE, call, line);
    return memory;
}

void built(cl_int code, cl_program program, const char *call, int line)
{
    if (code != CL_SUCCESS)
        print_build_log(program);
    check(code, call, line);
}

bool fails_again(const char *call, int line)
{
    if (is_rerun)
        return status != CL_SUCCESS;
    if (status == CL_SUCCESS) {
        say("main.c:%d: %s succeeded; it had failed in the recording", line, call);
        add_caveat("a recorded failure did not come back");
        failure_has_gone = true;
    } else {
        report(status, call, line, "; it had failed in the recording too");
    }
    return status != CL_SUCCESS;
}

void print_build_log(cl_program program)
{
    cl_device_id devices[64] = {NULL};
    size_t size = 0;
    if (!program ||
        clGetProgramInfo(program, CL_PROGRAM_DEVICES, sizeof devices, devices, NULL) ||
        clGetProgramBuildInfo(program, devices[0], CL_PROGRAM_BUILD_LOG, 0, NULL, &size))
        return;
    char *log = host_memory(size + 1);
    clGetProgramBuildInfo(program, devices[0], CL_PROGRAM_BUILD_LOG, size, log, NULL);
    fprintf(console, "%s\n", log);
}

void finish_and_release(cl_command_queue queue)
{
    clFinish(queue);
    clReleaseCommandQueue(queue);
}

void CL_CALLBACK on_event(cl_event event, cl_int state, void *unused)
{
    (void)event, (void)state, (void)unused;
}

void CL_CALLBACK on_svm_free(cl_command_queue queue, cl_uint count, void *pointers[], void *unused)
{
    (void)queue, (void)count, (void)pointers, (void)unused;
}

void CL_CALLBACK print_context_error(const char *message, const void *info, size_t size,
                                     void *unused)
{
    (void)info, (void)size, (void)unused;
    say("the driver says: %s", message);
}
