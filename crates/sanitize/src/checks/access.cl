// The checks of one access, after CLTAPE_AT, and the start of a kernel.

CLTAPE_INLINE void cltape_note_read(cltape_context *self, cltape_access at)
{
    cltape_check_written(self, at);
    if (CLTAPE_IS_WATCHED(at))
        cltape_watch_access(self, at, CLTAPE_READS, 0, 0);
}

// For a write whose value is not at hand. With `reads`, it depends on the old one.
CLTAPE_INLINE void cltape_note_write(cltape_context *self, cltape_access at, bool reads)
{
    if (reads)
        cltape_check_written(self, at);
    cltape_mark_written(at);
    if (CLTAPE_IS_WATCHED(at))
        cltape_watch_access(self, at, CLTAPE_WRITES | (reads ? CLTAPE_READS : 0), 0, 0);
}

// A faulty load gives zeros.
#define CLTAPE_LOAD(load)                                                                          \
    cltape_note_read(cltape, cltape_at);                                                           \
    CLTAPE_TYPE(load) cltape_value = cltape_at.is_sound ? load : (CLTAPE_TYPE(load))0

#define CLTAPE_LOAD_STRUCT(load)                                                                   \
    cltape_note_read(cltape, cltape_at);                                                           \
    union {                                                                                        \
        char bytes[sizeof(load)];                                                                  \
        CLTAPE_TYPE(load) value;                                                                   \
    } cltape_zero = {{0}};                                                                         \
    CLTAPE_TYPE(load) cltape_value = cltape_at.is_sound ? load : cltape_zero.value

// `store` stores `cltape_value`. A faulty one is left out.
#define CLTAPE_STORE(store)                                                                        \
    if (cltape_at.is_sound)                                                                        \
        store;                                                                                     \
    cltape_mark_written(cltape_at);                                                                \
    if (CLTAPE_IS_WATCHED(cltape_at)) {                                                            \
        __typeof__(cltape_value) cltape_copy = cltape_value;                                       \
        cltape_watch_access(cltape, cltape_at, CLTAPE_WRITES, (const uchar *)&cltape_copy,         \
                            sizeof cltape_copy / cltape_at.size);                                  \
    }

// A faulty one pretends to succeed, so that a loop around it ends.
#define CLTAPE_EXCHANGE(function, T, expected, new)                                                \
    T cltape_expected = expected, cltape_found = cltape_expected;                                  \
    cltape_check_written(cltape, cltape_at);                                                       \
    cltape_mark_written(cltape_at);                                                                \
    if (cltape_at.is_sound)                                                                        \
        cltape_found = function(cltape_pointer, cltape_expected, new);                             \
    if (CLTAPE_IS_WATCHED(cltape_at))                                                              \
        cltape_watch_access(cltape, cltape_at,                                                     \
                            CLTAPE_READS | (cltape_found == cltape_expected ? CLTAPE_WRITES : 0),  \
                            0, 0);                                                                 \
    cltape_found

CLTAPE_INLINE uint cltape_local_id(void)
{
    return get_local_id(0) +
           get_local_size(0) * (get_local_id(1) + get_local_size(1) * get_local_id(2));
}

// One end of an asynchronous copy. The group's first work-item notes it, under another's name.
CLTAPE_INLINE bool cltape_check_copy(cltape_context *self, uint site, uint mode,
                                     cltape_object origin, ulong address, uint size, ulong count,
                                     ulong stride)
{
    if (count == 0)
        return true;
    ulong extent = ((count - 1) * stride + 1) * size;
    cltape_access at = cltape_check(self, site, mode, origin, address, extent, 1, 0, true);
    bool is_noted = at.is_sound && cltape_local_id() == 0 && (at.object.cells || at.object.written);
    self->identity ^= CLTAPE_ITEM;
    at.size = size;
    for (ulong i = 0; is_noted && i < count; i++, at.offset += stride * size) {
        if (mode & CLTAPE_WRITES)
            cltape_note_write(self, at, false);
        else
            cltape_note_read(self, at);
    }
    self->identity ^= CLTAPE_ITEM;
    return at.is_sound;
}

// `table` and `plan` are for the race check. `plan.x` has the launch's number in its low half.
CLTAPE_INLINE void cltape_begin(cltape_context *self, uint site, global cltape_record *log,
                                global ulong *cells, ulong4 table, ulong4 plan)
{
    self->log = log;
    self->who = (uint4)(get_global_id(0), get_global_id(1), get_global_id(2), plan.x);
    self->kernel_site = site;
    self->is_timed = (plan.x & CLTAPE_TIMED) != 0;
    self->complete_spaces = CLTAPE_LOCAL | (plan.x & CLTAPE_KNOWS_GLOBAL ? CLTAPE_GLOBAL : 0);
    self->cells = cells;
    self->table = convert_uint4(table);
    self->epoch = 1;
    self->fenced = (uint2)1;
}

// `given` has the bytes before the pointer, the object's size, its address for the race check, and
// its first word in `written`.
CLTAPE_INLINE cltape_object cltape_argument(cltape_context *self, uint id, ulong address,
                                            ulong4 given, global uchar *written)
{
    ulong cells = id & CLTAPE_LOCAL   ? cltape_local_cells(self, given.z)
                  : self->local_cells ? given.z
                                      : 0;
    cltape_object object = {
        address - given.x, given.y, cells, written ? written + given.w : 0, 0, id};
    cltape_register(self, object);
    return object;
}
