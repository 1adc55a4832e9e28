#include "windows/children.h"

#include <windows.h>

#include "common/check.h"

static HANDLE inheritable(int descriptor)
{
    HANDLE self = GetCurrentProcess(), copy = NULL;
    DuplicateHandle(self, (HANDLE)_get_osfhandle(descriptor), self, &copy, 0, TRUE,
                    DUPLICATE_SAME_ACCESS);
    return copy;
}

pid_t start_program(char *command_line, int input, int output)
{
    STARTUPINFOA startup = {.cb = sizeof startup,
                            .dwFlags = STARTF_USESTDHANDLES,
                            .hStdInput = inheritable(input),
                            .hStdOutput = inheritable(output),
                            .hStdError = GetStdHandle(STD_ERROR_HANDLE)};
    PROCESS_INFORMATION made;
    EXPECT(CreateProcessA(NULL, command_line, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &made));
    CloseHandle(startup.hStdInput);
    CloseHandle(startup.hStdOutput);
    CloseHandle(made.hThread);
    return (pid_t)made.hProcess;
}

pid_t start_self(const char *arguments, int input, int output)
{
    char path[MAX_PATH], line[2 * MAX_PATH];
    EXPECT(GetModuleFileNameA(NULL, path, sizeof path) < sizeof path);
    snprintf(line, sizeof line, "\"%s\" %s", path, arguments);
    return start_program(line, input, output);
}

int status_of(pid_t process)
{
    DWORD status;
    EXPECT(WaitForSingleObject((HANDLE)process, INFINITE) == WAIT_OBJECT_0);
    EXPECT(GetExitCodeProcess((HANDLE)process, &status));
    CloseHandle((HANDLE)process);
    return (int)status;
}
