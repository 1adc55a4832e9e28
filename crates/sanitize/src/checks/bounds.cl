// out-of-bounds and misaligned-access

CLTAPE_INLINE void cltape_register(cltape_context *self, cltape_object object)
{
    if (self->objects)
        self->objects[self->object_count++] = object;
}

// The registered object that an address is in, or else the one that it has just left.
CLTAPE_RARE uint cltape_search(const cltape_object *objects, uint count, ulong address, uint spaces)
{
    uint nearest = count;
    ulong least = 4096;
    for (uint i = 0; i < count; i++) {
        ulong offset = address - objects[i].start;
        if (!(objects[i].id & spaces))
            continue;
        if (offset < objects[i].size)
            return i;
        ulong distance = min(offset - objects[i].size, -offset);
        if (distance < least) {
            nearest = i;
            least = distance;
        }
    }
    return nearest;
}

CLTAPE_INLINE cltape_object cltape_find(cltape_context *self, uint site, uint mode, ulong address)
{
    uint spaces = mode & CLTAPE_SPACES, count = self->object_count;
    bool is_complete = (spaces & ~self->complete_spaces) == 0;
    uint found =
        spaces == CLTAPE_PRIVATE ? count : cltape_search(self->objects, count, address, spaces);
    if (found < count &&
        (is_complete || address - self->objects[found].start < self->objects[found].size))
        return self->objects[found];
    if (is_complete)
        return CLTAPE_UNKNOWN;
    if (!self->has_told_unknown)
        cltape_report(self, self->kernel_site, CLTAPE_UNCHECKED, 0, site, 0, 0);
    self->has_told_unknown = true;
    self->is_blind |= (mode & CLTAPE_WRITES) != 0;
    return cltape_variable(0, 0, ULONG_MAX, 0, 0);
}

// An access of a vector's components begins `skew` bytes after the address that must be aligned.
CLTAPE_INLINE cltape_access cltape_check(cltape_context *self, uint site, uint mode,
                                         cltape_object object, ulong address, ulong size,
                                         uint alignment, uint skew, bool has_valid_indices)
{
    if (object.id == 0)
        object = cltape_find(self, site, mode, address);
    ulong offset = address - object.start;
    bool is_inside = size <= object.size && offset <= object.size - size;
    // An array of bytes has no alignment of its own, so either one may be right.
    bool is_aligned = (offset - skew) % alignment == 0 || (address - skew) % alignment == 0;
    cltape_access at = {object, offset, size, site, mode, is_inside && has_valid_indices, false};
    at.is_sound = at.is_inside && is_aligned;
    if (!at.is_sound) {
        self->faults++;
        if (has_valid_indices)
            cltape_report(self, site, is_inside ? CLTAPE_MISALIGNED : CLTAPE_OUTSIDE, object.id,
                          is_inside ? offset - skew : offset, size, object.size);
    }
    return at;
}

// Declares `cltape_pointer` and `cltape_at`. `plain` is `pointer` without its checks.
#define CLTAPE_AT(site, mode, space, plain, pointer, origin, offset, size, alignment, skew)        \
    bool cltape_has_valid_indices = true;                                                          \
    __typeof__(plain) cltape_pointer = pointer;                                                    \
    cltape_access cltape_at =                                                                      \
        cltape_check(cltape, site, mode, origin, CLTAPE_ADDRESS_##space(cltape_pointer) + offset,  \
                     size, alignment, skew, cltape_has_valid_indices)

// A packed struct or a typedef can ask for less than the type would.
#define CLTAPE_ALIGNMENT(usual)                                                                    \
    (usual < __alignof__(*cltape_pointer) ? usual : __alignof__(*cltape_pointer))

// For an array inside a struct, which an index can leave without leaving the buffer.
CLTAPE_INLINE long cltape_index(cltape_context *self, uint site, long index, ulong count,
                                bool *is_valid)
{
    if ((ulong)index >= count) {
        cltape_report(self, site, CLTAPE_OUTSIDE_MEMBER, 0, index, count, 0);
        *is_valid = false;
    }
    return index;
}

// For a vector's component that is chosen at run time. A faulty index becomes 0.
CLTAPE_INLINE uint cltape_component(cltape_context *self, uint site, long index, uint count)
{
    bool is_valid = true;
    cltape_index(self, site, index, count, &is_valid);
    return is_valid ? index : 0;
}

CLTAPE_INLINE bool cltape_is_in_image(cltape_context *self, uint site, int x, int y, int z,
                                      uint width, uint height, uint depth)
{
    if ((uint)x < width && (uint)y < height && (uint)z < depth)
        return true;
    self->faults++;
    cltape_report(self, site, CLTAPE_OUTSIDE_IMAGE, 0, upsample(y, (uint)x),
                  upsample(height, width), upsample(depth, (uint)z));
    return false;
}
