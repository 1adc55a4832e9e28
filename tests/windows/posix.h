// What the programs use of Linux's C library, and MinGW lacks. Every file starts with it.
#pragma once

#include <fcntl.h>
#include <io.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define program_invocation_short_name __argv[0]
#define O_CLOEXEC _O_NOINHERIT
#define pipe2(ends, flags) _pipe(ends, 4096, _O_BINARY | (flags))

static inline char *strsep(char **rest, const char *separators)
{
    char *start = *rest, *end = strpbrk(start, separators);
    if (end)
        *end++ = '\0';
    *rest = end;
    return start;
}

static inline int dprintf(int descriptor, const char *format, ...)
{
    char line[256];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    return length < (int)sizeof line ? write(descriptor, line, length) : -1;
}
