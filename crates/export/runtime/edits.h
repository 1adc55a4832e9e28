// Makes an edit to a file in kernels/ take effect.

#ifndef EDITS_H
#define EDITS_H

#include "repro.h"

// Each source and header with its checksum as it was exported, and then a null name.
extern const struct kernel_file {
    const char *name;
    uint64_t checksum;
} kernel_files[];

bool is_edited(void);

// Whether to load the recorded binaries: on the recorded device and driver, with no file edited.
bool binaries_apply(void);

// Some drivers cache a build by its source and options, and overlook its headers. So after an
// edit this adds an option that depends on the files.
const char *past_caches(const char *options);

#endif
