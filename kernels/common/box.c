#include "common/box.h"

#include <string.h>

static size_t row_offset(struct layout layout, const size_t region[3], size_t y, size_t z)
{
    size_t row_pitch = layout.row_pitch ? layout.row_pitch : region[0];
    size_t slice_pitch = layout.slice_pitch ? layout.slice_pitch : region[1] * row_pitch;
    return (layout.origin[2] + z) * slice_pitch + (layout.origin[1] + y) * row_pitch +
           layout.origin[0];
}

size_t box_end(struct layout layout, const size_t region[3])
{
    return row_offset(layout, region, region[1] - 1, region[2] - 1) + region[0];
}

void copy_box(void *to, struct layout to_layout, const void *from, struct layout from_layout,
              const size_t region[3])
{
    for (size_t z = 0; z < region[2]; z++)
        for (size_t y = 0; y < region[1]; y++)
            memcpy((char *)to + row_offset(to_layout, region, y, z),
                   (const char *)from + row_offset(from_layout, region, y, z), region[0]);
}
