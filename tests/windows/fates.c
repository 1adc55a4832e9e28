// The ways in which a process of Windows ends, and what else a recorder must take there.

#include <string.h>
#include <windows.h>

#include "common/device.h"
#include "common/pages.h"
#include "common/scenario.h"

static void make_calls(unsigned long count)
{
    for (cl_uint platforms; count > 0; count--)
        CHECK(clGetPlatformIDs(0, NULL, &platforms));
}

// Each of these ends after as many calls as the argument says.
static void terminate(void)
{
    make_calls(parse_number(scenario_argument));
    TerminateProcess(GetCurrentProcess(), 7);
}

static void crash(void)
{
    make_calls(parse_number(scenario_argument));
    SetErrorMode(SEM_NOGPFAULTERRORBOX);
    *(volatile char *)before_guard(0) = 1;
}

static void leave(void)
{
    make_calls(parse_number(scenario_argument));
    ExitProcess(1000);
}

static DWORD WINAPI call_once(void *unused)
{
    (void)unused;
    make_calls(1);
    return 0;
}

// A recorder that does not hear of a thread's end keeps a piece of the file for each.
static void threads(void)
{
    for (unsigned long left = parse_number(scenario_argument); left > 0; left--) {
        HANDLE thread = CreateThread(NULL, 0, call_once, NULL, 0, NULL);
        EXPECT(WaitForSingleObject(thread, INFINITE) == WAIT_OBJECT_0 && CloseHandle(thread));
    }
}

static void farewell(void)
{
    EXPECT(LoadLibraryA("farewell.dll"));
    make_calls(1);
}

// The loader refuses each call at once, so the time goes to a recorder's storing of the source.
static DWORD WINAPI submit_for_good(void *unused)
{
    (void)unused;
    const size_t length = MIB;
    char *source = memset(map_pages(length), ' ', length);
    for (unsigned round = 1; round; round++) {
        for (size_t at = 0; at < length; at += page_size())
            sprintf(source + at, "%p %u", (void *)(source + at), round);
        clCreateProgramWithSource(NULL, 1, (const char **)&source, &length, NULL);
    }
    return 0;
}

// The exit kills threads that hold locks, and then a library makes calls.
static void exit_amid_calls(void)
{
    farewell();
    for (int i = 0; i < 4; i++)
        EXPECT(CreateThread(NULL, 0, submit_for_good, NULL, 0, NULL));
    Sleep(100);
    ExitProcess(5);
}

static LONG WINAPI report_crash(EXCEPTION_POINTERS *exception)
{
    dprintf(1, "caught %lx\n", exception->ExceptionRecord->ExceptionCode);
    ExitProcess(3);
}

// Under a debugger, a program's own reporter of crashes would not run.
static void own_reporter(void)
{
    make_calls(1);
    EXPECT(!IsDebuggerPresent());
    SetUnhandledExceptionFilter(report_crash);
    RaiseException(0xe0000001, 0, 0, NULL);
}

// Says when it is about to wait for an event that nobody sets.
static void hang(void)
{
    struct device device = open_device();
    cl_event never = CREATE(clCreateUserEvent, device.context);
    dprintf(1, "waiting\n");
    clWaitForEvents(1, &never);
}

// The driver refuses the call before it looks at the memory, which the recorder must not touch.
static void wild_pointer(void)
{
    struct device device = open_device();
    void *beyond = before_guard(64);
    EXPECT(clEnqueueWriteBuffer(device.queue, NULL, CL_TRUE, 0, MIB, beyond, 0, NULL, NULL) ==
           CL_INVALID_MEM_OBJECT);
    close_device(&device);
}

// Builds with a header that is gone afterwards.
static void header(void)
{
    FILE *file = fopen("answer.h", "w");
    EXPECT(file && fputs("#define ANSWER 42\n", file) >= 0 && fclose(file) == 0);
    struct device device = open_device();
    const char *source = "#include \"answer.h\"\nkernel void give(global int *to) { *to = ANSWER; }";
    cl_program program = build_program(device.context, source, "-I .");
    EXPECT(remove("answer.h") == 0);

    cl_kernel give = CREATE(clCreateKernel, program, "give");
    cl_int answer;
    cl_mem to = CREATE(clCreateBuffer, device.context, CL_MEM_WRITE_ONLY, sizeof answer, NULL);
    SET_ARG(give, 0, to);
    launch(device.queue, give, 1);
    CHECK(clEnqueueReadBuffer(device.queue, to, CL_TRUE, 0, sizeof answer, &answer, 0, NULL, NULL));
    EXPECT(answer == 42);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"terminate", terminate}, {"crash", crash}, {"exit", leave},
        {"threads", threads},     {"hang", hang},   {"wild-pointer", wild_pointer},
        {"header", header},       {"own-reporter", own_reporter},
        {"farewell", farewell},   {"exit-amid-calls", exit_amid_calls},
    };
    choose_scenario(argc, argv, scenarios, COUNT(scenarios))->run();
}
