#include "processes.h"

#include <limits.h>

// The step that each process has arrived at, in memory that they share.
static volatile long *board;
static size_t own, process_count;

#ifdef _WIN32

#include <windows.h>

typedef HANDLE child;
static HANDLE mapping;

// Returns whether this is a child, which finds its orders in a variable.
static bool open_board(size_t size)
{
    const char *orders = getenv("REPRO_CHILD");
    SECURITY_ATTRIBUTES inherited = {sizeof inherited, NULL, TRUE};
    if (!orders || sscanf(orders, "%zu %p", &own, &mapping) != 2)
        mapping = CreateFileMappingW(INVALID_HANDLE_VALUE, &inherited, PAGE_READWRITE, 0,
                                     (DWORD)size, NULL);
    board = MapViewOfFile(mapping, FILE_MAP_WRITE, 0, 0, size);
    return orders != NULL;
}

static bool spawn(size_t index, child *started)
{
    static wchar_t path[32768];
    char orders[64];
    snprintf(orders, sizeof orders, "%zu %p", index, mapping);
    SetEnvironmentVariableA("REPRO_CHILD", orders);
    GetModuleFileNameW(NULL, path, 32768);
    STARTUPINFOW startup = {.cb = sizeof startup};
    PROCESS_INFORMATION made;
    if (!CreateProcessW(path, GetCommandLineW(), NULL, NULL, TRUE, 0, NULL, NULL, &startup, &made))
        give_up("cannot start a process");
    CloseHandle(made.hThread);
    *started = made.hProcess;
    return false;
}

// A crash has a negative status.
static bool has_ended(child process, int *exit_status)
{
    DWORD code;
    if (WaitForSingleObject(process, 0) != WAIT_OBJECT_0 || !GetExitCodeProcess(process, &code))
        return false;
    CloseHandle(process);
    *exit_status = (int)code;
    return true;
}

static void end_like(int exit_status)
{
    quit(exit_status);
}

static void pause_briefly(void)
{
    Sleep(1);
}

#else

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

typedef pid_t child;

static bool open_board(size_t size)
{
    void *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    board = shared == MAP_FAILED ? NULL : shared;
    return false;
}

// Returns whether this is the child. The parent never calls OpenCL, so it may fork.
static bool spawn(size_t index, child *started)
{
    own = index;
    *started = fork();
    if (*started < 0)
        give_up("cannot start a process");
#ifdef __linux__
    if (*started == 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
    return *started == 0;
}

// A crash has a negative status.
static bool has_ended(child process, int *exit_status)
{
    int state;
    if (waitpid(process, &state, WNOHANG) != process)
        return false;
    *exit_status = WIFEXITED(state) ? WEXITSTATUS(state) : -WTERMSIG(state);
    return true;
}

static void end_like(int exit_status)
{
    if (exit_status < 0)
        raise(-exit_status);
    quit(exit_status < 0 ? 128 - exit_status : exit_status);
}

static void pause_briefly(void)
{
    usleep(1000);
}

#endif

static bool have_all_arrived_at(long step)
{
    for (size_t i = 0; i < process_count; i++)
        if (board[i] < step)
            return false;
    return true;
}

void arrive_at(long step)
{
    if (!is_rerun)
        board[own] = step;
}

void wait_for_others(long step)
{
    arrive_at(step);
    while (!is_rerun && !have_all_arrived_at(step))
        pause_briefly();
}

// A crash comes first, then the bug, then whatever else went wrong.
static int gravity(int exit_status)
{
    return exit_status < 0 ? 3 : exit_status == 1 ? 2 : exit_status != 0;
}

// Returns only in a child.
static void supervise(const struct process *processes)
{
    child *children = host_memory(process_count * sizeof *children);
    for (size_t i = 0; i < process_count; i++)
        board[i] = processes[i].first_step;

    int worst = 0, exit_status;
    for (size_t started = 0; !have_all_arrived_at(LONG_MAX); pause_briefly()) {
        if (started < process_count && have_all_arrived_at(processes[started].first_step)) {
            if (spawn(started, &children[started]))
                return;
            started++;
        }
        for (size_t i = 0; i < started; i++) {
            if (board[i] == LONG_MAX || !has_ended(children[i], &exit_status))
                continue;
            board[i] = LONG_MAX;
            if (exit_status < 0)
                say("process %zu crashed", i + 1);
            if (gravity(exit_status) > gravity(worst))
                worst = exit_status;
        }
    }
    end_like(worst);
}

const struct process *start_processes(const struct process *processes, size_t count)
{
    process_count = count;
    bool is_child = open_board(count * sizeof *board);
    if (!board)
        give_up("cannot share memory between processes");
    if (!is_child)
        supervise(processes);
    snprintf(speaker, sizeof speaker, "process %u: ", (unsigned)own + 1);
    return &processes[own];
}
