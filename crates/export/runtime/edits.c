#include "edits.h"

// A number for the edited files, or 0 if there are none.
static uint64_t edits(void)
{
    static bool is_known;
    static uint64_t number;
    for (const struct kernel_file *file = kernel_files; !is_known && file->name; file++) {
        uint64_t sum = checksum(load("%s", file->name), size_of_file(file->name));
        if (sum != file->checksum) {
            say("%s was edited, so programs are built afresh from their sources", file->name);
            number = (number * 31 + sum) | 1;
        }
    }
    is_known = true;
    return number;
}

bool is_edited(void)
{
    return edits() != 0;
}

bool binaries_apply(void)
{
    return !is_edited() && on_recorded_device;
}

const char *past_caches(const char *options)
{
    if (!edits())
        return options;
    size_t size = strlen(options) + 64;
    char *longer = host_memory(size);
    snprintf(longer, size, "%s -DREPRO_EDITS=%llu", options, (unsigned long long)edits());
    return longer;
}
