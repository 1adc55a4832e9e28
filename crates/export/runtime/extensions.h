// Functions that a loader need not export. main.c declares them, as headers differ in them.

#ifndef EXTENSIONS_H
#define EXTENSIONS_H

#include "repro.h"

typedef struct _cl_command_buffer_khr *cl_command_buffer_khr;
typedef struct _cl_semaphore_khr *cl_semaphore_khr;

// An argument by its index, or execution info by its name.
struct dispatch_setting {
    cl_uint which;
    size_t size;
    const void *value;
};

// This is cl_mutable_dispatch_config_khr.
struct dispatch_config {
    void *command;
    cl_uint num_args, num_svm_args, num_exec_infos, work_dim;
    const struct dispatch_setting *args, *svm_args, *exec_infos;
    const size_t *global_work_offset, *global_work_size, *local_work_size;
};

#define LOOK_UP(device, function) look_up(device, #function, &function)
void look_up(cl_device_id device, const char *name, void *function_pointer);

// Revision 0.9.5 of cl_khr_command_buffer added a parameter to most of its functions.
void require_command_buffers(cl_device_id device, bool with_properties);

#endif
