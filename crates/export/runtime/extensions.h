// Functions that a loader need not export. main.c declares them, as headers differ in them.

#ifndef EXTENSIONS_H
#define EXTENSIONS_H

#include "repro.h"

typedef struct _cl_command_buffer_khr *cl_command_buffer_khr;

#define LOOK_UP(device, function) look_up(device, #function, &function)
void look_up(cl_device_id device, const char *name, void *function_pointer);

// Revision 0.9.5 of cl_khr_command_buffer added a parameter to most of its functions.
void require_command_buffers(cl_device_id device, bool with_properties);

#endif
