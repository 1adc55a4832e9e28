// The host's model of a rectangular transfer.
#pragma once

#include <stddef.h>

// Where a box lies in linear memory. Widths and origin[0] count bytes. As in OpenCL, a pitch of
// zero means that the box is packed.
struct layout {
    size_t origin[3];
    size_t row_pitch, slice_pitch;
};

#define PACKED ((struct layout){.origin = {0}})

// The offset just past the box's last byte.
size_t box_end(struct layout layout, const size_t region[3]);

void copy_box(void *to, struct layout to_layout, const void *from, struct layout from_layout,
              const size_t region[3]);

// The arguments that clEnqueue{Read,Write,Copy}BufferRect take for two layouts and a region.
#define RECT(first, second, region)                                                                \
    (first).origin, (second).origin, region, (first).row_pitch, (first).slice_pitch,               \
        (second).row_pitch, (second).slice_pitch
