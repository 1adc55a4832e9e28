// Child processes, by CreateProcess. Every failure ends the program.
#pragma once

#include <sys/types.h>

// The child's standard input and output are these descriptors.
pid_t start_program(char *command_line, int input, int output);
pid_t start_self(const char *arguments, int input, int output);

// Waits for its end.
int status_of(pid_t process);
