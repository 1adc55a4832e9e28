// Runs its arguments as a command, and has nothing to do with OpenCL itself.

#include <string.h>

#include "common/check.h"
#include "windows/children.h"

int main(int argc, char **argv)
{
    char line[1024] = "";
    for (int i = 1; i < argc; i++) {
        EXPECT(strlen(line) + strlen(argv[i]) + 1 < sizeof line);
        strcat(strcat(line, argv[i]), " ");
    }
    return status_of(start_program(line, 0, 1));
}
