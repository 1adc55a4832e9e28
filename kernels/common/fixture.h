// The device of a test program, and the few OpenCL 1.2 steps that most scenarios are made of.
// Buffers here hold one block. An `after` event may be NULL, and the caller owns returned events.
#pragma once

#include "common/block.h"
#include "common/device.h"
#include "common/scenario.h"

// The last three arguments of an enqueue.
#define NO_EVENTS 0, NULL, NULL

// A wait list of one event or none.
#define AFTER(event) (event) ? 1 : 0, (event) ? &(event) : NULL

// An extension function, with the type that <CL/cl_ext.h> gives it.
#define EXTENSION(name) ((name##_fn)extension_function(#name))

// The same for one of which that header has only a declaration.
#define DECLARED(name) ((__typeof__(name) *)extension_function(#name))

extern struct device device;

void open_fixture(void);
void close_fixture(void);

// All of main: runs the chosen scenario in the fixture, and prints the digest.
int run_in_fixture(int argc, char **argv, const struct scenario *scenarios, size_t count);

// For the gaps of one driver that no query reveals.
bool platform_version_has(const char *text);

bool has_extension(const char *name);
void *extension_function(const char *name);
void require_version(int major, int minor);
cl_device_svm_capabilities svm_capabilities(void);

cl_command_queue new_queue(cl_command_queue_properties properties);
cl_mem empty_buffer(void);
cl_mem buffer_of(struct block contents);
cl_mem sub_buffer(cl_mem parent, size_t origin, size_t size);

// Built on first use. It has one set of arguments, so only one thread at a time may stir.
cl_kernel stir_kernel(void);

// Launches a kernel that has the parameters of stir.
cl_event start_kernel(cl_command_queue queue, cl_kernel kernel, cl_mem buffer, cl_uint salt,
                      cl_event after);

// These do not block. stir uses the fixture's queue, and asks for no event.
void stir(cl_mem buffer, cl_uint salt);
cl_event start_stir(cl_command_queue queue, cl_mem buffer, cl_uint salt, cl_event after);
cl_event start_read(cl_command_queue queue, cl_mem buffer, void *to, cl_event after);
cl_event start_write(cl_command_queue queue, cl_mem buffer, const void *from, cl_event after);

// A gate is a user event that holds commands back. Opening it also releases it.
cl_event new_gate(void);
void open_gate(cl_event gate);

// Waits for the event, and releases it.
void await(cl_event event);

// Returns when a query finds the event complete.
void poll_event(cl_event event);

// A blocking read on the fixture's queue, compared with what it should deliver.
void verify_buffer(cl_mem buffer, struct block expected);

// The same for a buffer's last use.
void verify_and_release(cl_mem buffer, struct block expected);
