// The recorded device worked right in a host_ptr, or in memory that was mapped, and the program
// read and wrote there without a call. Other devices hold a copy, so here it takes a transfer.

#ifndef ZERO_COPY_H
#define ZERO_COPY_H

#include "repro.h"

// What the device holds, without gaps. It lasts until the next call. Where the driver does not
// hand it out, the result is what the host sees.
const void *fetch_bytes(cl_mem buffer, size_t offset, size_t size, const void *host);
const void *fetch_pixels(cl_mem image, const size_t *origin, const size_t *region, size_t size,
                         const void *host);

// Gives the device what the host has stored. `host` has no gaps.
void hand_over_bytes(cl_mem buffer, size_t offset, size_t size, const void *host);
void hand_over_pixels(cl_mem image, const size_t *origin, const size_t *region, size_t size,
                      const void *host);

// Whether it has the recorded driver, on a device that may work in the host's memory. What the
// host stores then reaches it, or does not, as in the recording.
bool is_kept_as_recorded(cl_mem object);

#endif
