// data-race, and uninitialized-value in local memory
//
// Each granule of watched memory has two cells: its last write, and a read. All watched memory of
// all launches lies in one range of addresses, which is folded onto a table. A cell's tag says
// which fold it belongs to, so cells need no clearing, and one that is overwritten only hides a
// race.

#define CLTAPE_ITEM 0x3ffUL
#define CLTAPE_GROUP (0x3ffUL << 10)
#define CLTAPE_EPOCH (0xfffUL << 20) // the barriers so far; its largest value races with nothing
#define CLTAPE_SHARED (1UL << 32)    // another work-item has done the same
#define CLTAPE_IS_ATOMIC (1UL << 33)
#define CLTAPE_HASH (0xffUL << 34)
#define CLTAPE_SITE_SHIFT 42
#define CLTAPE_TAG_SHIFT 56

// The bits of a mode that only `cltape_watch` takes.
#define CLTAPE_BLIND 0x10000U
#define CLTAPE_SMALL_GROUP 0x20000U

// The top bit of an address says that it is in local memory.
#define CLTAPE_IN_LOCAL (1UL << 63)

// Whether two accesses are of one granule, and no barrier lies between them.
CLTAPE_INLINE bool cltape_is_unordered(ulong cell, ulong mine)
{
    ulong differences = cell ^ mine;
    bool is_same_epoch = !(differences & CLTAPE_EPOCH) && (~mine & CLTAPE_EPOCH);
    return !(differences >> CLTAPE_TAG_SHIFT) && ((differences & CLTAPE_GROUP) || is_same_epoch);
}

CLTAPE_INLINE bool cltape_is_foreign(ulong cell, ulong mine)
{
    return cltape_is_unordered(cell, mine) && ((cell ^ mine) & (CLTAPE_GROUP | CLTAPE_ITEM));
}

// The same for a write. Several atomic ones stand for more than the work-item that the cell names.
CLTAPE_INLINE bool cltape_conflicts(ulong write, ulong mine)
{
    bool are_several =
        cltape_is_unordered(write, mine) && (write & CLTAPE_IS_ATOMIC) && (write & CLTAPE_SHARED);
    return (are_several || cltape_is_foreign(write, mine)) && !(write & mine & CLTAPE_IS_ATOMIC);
}

// Whether several work-items have written the same value.
CLTAPE_INLINE bool cltape_is_agreed(ulong write)
{
    return (write & CLTAPE_SHARED) && !(write & CLTAPE_IS_ATOMIC);
}

// Work-items that run at once all see a cell's old value. This writes it, and shows one of them
// another.
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#define CLTAPE_REPLACE(cell, value) atom_xchg(cell, value)
#else
#define CLTAPE_REPLACE(cell, value) (*(cell) = value, *(volatile global ulong *)(cell))
#endif

// Each returns the cell that the access races with, or 0. `seen` has what the pair held.
CLTAPE_INLINE ulong cltape_watch_read(global ulong *pair, ulong2 seen, ulong mine,
                                      bool is_small_group)
{
    ulong write = seen.x, read = seen.y;
    bool is_stricter = (read & ~mine & CLTAPE_IS_ATOMIC) && !cltape_is_foreign(read, mine);
    if (!cltape_is_unordered(read, mine) || (is_stricter && !(read & CLTAPE_SHARED))) {
        // In a larger group, the readers that come later show that there are several.
        read = is_small_group ? CLTAPE_REPLACE(pair + 1, mine) : (pair[1] = mine);
    }
    if (cltape_is_foreign(read, mine) && !(read & CLTAPE_SHARED) &&
        !(mine & ~read & CLTAPE_IS_ATOMIC))
        pair[1] = read | CLTAPE_SHARED;
    return cltape_conflicts(write, mine) && !cltape_is_agreed(write) ? write : 0;
}

CLTAPE_INLINE ulong cltape_watch_write(global ulong *pair, ulong2 seen, ulong mine, bool is_local)
{
    ulong write = seen.x, read = seen.y;
    // A plain write stays for as long as another's atomic can race with it.
    bool is_current =
        is_local ? cltape_is_unordered(write, mine) : !((write ^ mine) >> CLTAPE_TAG_SHIFT);
    bool is_others = cltape_is_foreign(write, mine) || cltape_conflicts(write, mine);
    if (!is_others && !(is_current && (mine & ~write & CLTAPE_IS_ATOMIC))) {
        bool is_repeat = cltape_is_unordered(write, mine) && !((write ^ mine) & CLTAPE_HASH);
        ulong own = is_repeat ? mine | (write & CLTAPE_SHARED) : mine,
              other = CLTAPE_REPLACE(pair, own);
        write = cltape_is_foreign(other, mine) ? other : own;
    }
    if (cltape_conflicts(write, mine) && ((write ^ mine) & (CLTAPE_HASH | CLTAPE_IS_ATOMIC)))
        return write;
    if (cltape_is_foreign(write, mine) && !(write & CLTAPE_SHARED))
        pair[0] = write |= CLTAPE_SHARED;
    bool has_others = cltape_is_foreign(read, mine) ||
                      (cltape_is_unordered(read, mine) && (read & CLTAPE_SHARED));
    return has_others && !(read & mine & CLTAPE_IS_ATOMIC) && !cltape_is_agreed(write) ? read : 0;
}

// `table` has the logarithms of the table's length and of a granule's size, the launch's first
// address, and the work-item's bits of a cell. `value` has `scale` bytes for each that is written.
CLTAPE_RARE void cltape_watch(global cltape_record *log, uint4 who, global ulong *cells,
                              ulong4 table, uint site, uint mode, uint object, ulong address,
                              ulong offset, uint size, const uchar *value, uint scale)
{
    uint bits = table.x, shift = table.y, step = 1 << shift;
    ulong mine = table.w | (ulong)(site & 0x3fff) << CLTAPE_SITE_SHIFT;
    mine |= mode & CLTAPE_ATOMIC ? CLTAPE_IS_ATOMIC : 0;
    // Not all of its bytes are touched, so it only counts as initializing them.
    mine |= mode & CLTAPE_SPARSE ? CLTAPE_EPOCH : 0;
    bool is_unwritten =
        (address & CLTAPE_IN_LOCAL) && (mode & CLTAPE_READS) && !(mode & CLTAPE_BLIND);
    ulong rival = 0, granule = ((address & ~CLTAPE_IN_LOCAL) + offset) >> shift;
    for (uint at = 0; at < size; at += step, granule++) {
        ulong tag = granule >> bits, index = granule - (tag << bits),
              own = mine | tag << CLTAPE_TAG_SHIFT;
        global ulong *pair = &cells[2 * index];
        // Only other groups' writes can be missing from a GPU's nearest cache.
        volatile global ulong *far = pair;
        ulong2 seen =
            address & CLTAPE_IN_LOCAL ? (ulong2)(pair[0], pair[1]) : (ulong2)(far[0], far[1]);
        is_unwritten &= ((seen.x >> CLTAPE_TAG_SHIFT << bits) + index) << shift < table.z;
        // A value that is not at hand counts as one that nobody else writes.
        uint hash = scale ? 0 : ((uint)mine & 0xfffff) * 0x9e3779b1 | 1 << 24;
        for (uint i = at * scale; i < min(at + step, size) * scale; i++)
            hash = (hash + value[i]) * 0x9e3779b1;
        own |= (ulong)(hash >> 24) << 34;
        if (mode & CLTAPE_WRITES)
            rival = max(rival, cltape_watch_write(pair, seen, own, address & CLTAPE_IN_LOCAL));
        else if (!(mode & CLTAPE_SPARSE))
            rival = max(rival, cltape_watch_read(pair, seen, own, mode & CLTAPE_SMALL_GROUP));
    }
    // One call, since some compilers inline everything.
    bool is_race = rival && !(mode & CLTAPE_SPARSE);
    uint key = site * CLTAPE_FAULTS + (is_race ? CLTAPE_RACE : CLTAPE_UNWRITTEN);
    if (is_race || is_unwritten)
        cltape_log(log, who, key, object, offset, rival, mine);
}

CLTAPE_INLINE void cltape_watch_access(cltape_context *self, cltape_access at, uint mode,
                                       const uchar *value, uint scale)
{
    ulong4 table = self->table;
    table.w = self->identity | min(self->epoch, 0xfffU) << 20;
    mode |= (at.mode & (CLTAPE_ATOMIC | CLTAPE_SPARSE)) | (self->is_blind ? CLTAPE_BLIND : 0);
    mode |= self->is_small_group ? CLTAPE_SMALL_GROUP : 0;
    cltape_watch(self->log, self->who, self->cells, table, at.site, mode, at.object.id,
                 at.object.cells, at.offset, at.size, value, scale);
}

#define CLTAPE_IS_WATCHED(at) (CLTAPE_WATCHES && at.object.cells != 0 && at.is_inside)

// The watched groups are the first `plan.z`, the last as many, and as many 2^`plan.w` apart.
// Each has `plan.y` bytes of local memory.
CLTAPE_INLINE void cltape_begin_watching(cltape_context *self, ulong4 plan, uint item)
{
    ulong groups = get_num_groups(0) * get_num_groups(1) * get_num_groups(2), count = plan.z;
    ulong group = get_group_id(0) +
                  get_num_groups(0) * (get_group_id(1) + get_num_groups(1) * get_group_id(2));
    ulong slot = group < count             ? group
                 : groups - group <= count ? 2 * count - (groups - group)
                                           : 2 * count + (group >> plan.w);
    bool is_watched = slot < 2 * count || (slot < 3 * count && group >> plan.w << plan.w == group);
    self->is_small_group = get_local_size(0) * get_local_size(1) * get_local_size(2) <= 64;
    self->identity = (item & CLTAPE_ITEM) | (slot << 10 & CLTAPE_GROUP);
    self->local_cells = is_watched ? CLTAPE_IN_LOCAL | (self->table.z + slot * plan.y) : 0;
}

CLTAPE_INLINE ulong cltape_local_cells(cltape_context *self, ulong offset)
{
    return self->local_cells ? self->local_cells + offset : 0;
}
