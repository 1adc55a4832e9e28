// data-race, and uninitialized-value in local memory
//
// Each granule of watched memory has two cells: its last write, and a read. All watched memory of
// all launches lies in one range of addresses, which is folded onto a table. A cell's tag says
// which fold it belongs to, so cells need no clearing, and one that is overwritten only hides a
// race.

#define CLTAPE_ITEM 0x3ffUL
#define CLTAPE_GROUP (0x3ffUL << 10)
#define CLTAPE_EPOCH (0xfffUL << 20) // the barriers so far
#define CLTAPE_LAST_EPOCH 0xfffU     // it races with nothing
#define CLTAPE_SHARED (1UL << 32)    // another work-item has done the same
#define CLTAPE_IS_ATOMIC (1UL << 33)
#define CLTAPE_HASH (0xffUL << 34)
#define CLTAPE_SITE_SHIFT 42
#define CLTAPE_TAG_SHIFT 56

// The bits of a mode that only `cltape_watch` takes.
#define CLTAPE_BLIND 0x10000U
#define CLTAPE_SMALL_GROUP 0x20000U

// No cell has this value, since tag 0 is an empty one's.
#define CLTAPE_NEVER_WRITTEN 1UL

// The top bit of an address says that it is in local memory.
#define CLTAPE_IN_LOCAL (1UL << 63)

// An access as a cell, with the first epoch that no barrier orders before it.
typedef struct {
    ulong cell;
    uint since;
} cltape_claim;

// Whether two accesses are of one granule, and no barrier orders them.
CLTAPE_INLINE bool cltape_is_unordered(ulong cell, cltape_claim mine)
{
    ulong differences = cell ^ mine.cell;
    uint epoch = (cell & CLTAPE_EPOCH) >> 20;
    bool is_recent =
        epoch >= mine.since && epoch != CLTAPE_LAST_EPOCH && (~mine.cell & CLTAPE_EPOCH);
    return !(differences >> CLTAPE_TAG_SHIFT) && ((differences & CLTAPE_GROUP) || is_recent);
}

CLTAPE_INLINE bool cltape_is_foreign(ulong cell, cltape_claim mine)
{
    return cltape_is_unordered(cell, mine) && ((cell ^ mine.cell) & (CLTAPE_GROUP | CLTAPE_ITEM));
}

// The same for a write. Several atomic ones stand for more than the work-item that the cell names.
CLTAPE_INLINE bool cltape_conflicts(ulong write, cltape_claim mine)
{
    bool are_several =
        cltape_is_unordered(write, mine) && (write & CLTAPE_IS_ATOMIC) && (write & CLTAPE_SHARED);
    return (are_several || cltape_is_foreign(write, mine)) &&
           !(write & mine.cell & CLTAPE_IS_ATOMIC);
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
CLTAPE_INLINE ulong cltape_claim_read(global ulong *pair, ulong2 seen, cltape_claim mine,
                                      bool is_small_group)
{
    ulong write = seen.x, read = seen.y;
    bool is_stricter = (read & ~mine.cell & CLTAPE_IS_ATOMIC) && !cltape_is_foreign(read, mine);
    if (!cltape_is_unordered(read, mine) || (is_stricter && !(read & CLTAPE_SHARED))) {
        // In a larger group, the readers that come later show that there are several.
        read = is_small_group ? CLTAPE_REPLACE(pair + 1, mine.cell) : (pair[1] = mine.cell);
    }
    if (cltape_is_foreign(read, mine) && !(read & CLTAPE_SHARED) &&
        !(mine.cell & ~read & CLTAPE_IS_ATOMIC))
        pair[1] = read | CLTAPE_SHARED;
    return cltape_conflicts(write, mine) && !cltape_is_agreed(write) ? write : 0;
}

CLTAPE_INLINE ulong cltape_claim_write(global ulong *pair, ulong2 seen, cltape_claim mine,
                                       bool is_local)
{
    ulong write = seen.x, read = seen.y;
    // A plain write stays for as long as another's atomic can race with it.
    bool is_current =
        is_local ? cltape_is_unordered(write, mine) : !((write ^ mine.cell) >> CLTAPE_TAG_SHIFT);
    bool is_others = cltape_is_foreign(write, mine) || cltape_conflicts(write, mine);
    if (!is_others && !(is_current && (mine.cell & ~write & CLTAPE_IS_ATOMIC))) {
        bool is_repeat = cltape_is_unordered(write, mine) && !((write ^ mine.cell) & CLTAPE_HASH);
        ulong own = is_repeat ? mine.cell | (write & CLTAPE_SHARED) : mine.cell,
              other = CLTAPE_REPLACE(pair, own);
        write = cltape_is_foreign(other, mine) ? other : own;
    }
    if (cltape_conflicts(write, mine) && ((write ^ mine.cell) & (CLTAPE_HASH | CLTAPE_IS_ATOMIC)))
        return write;
    if (cltape_is_foreign(write, mine) && !(write & CLTAPE_SHARED))
        pair[0] = write |= CLTAPE_SHARED;
    bool has_others = cltape_is_foreign(read, mine) ||
                      (cltape_is_unordered(read, mine) && (read & CLTAPE_SHARED));
    bool are_atomic = read & mine.cell & CLTAPE_IS_ATOMIC;
    return has_others && !are_atomic && !cltape_is_agreed(write) ? read : 0;
}

// Returns the cell that an access races with, CLTAPE_NEVER_WRITTEN, or 0. `table` has the
// logarithms of the table's length and of a granule's size, and the launch's first granule. `value`
// has `scale` bytes for each that is written.
CLTAPE_INLINE ulong cltape_watch(global ulong *cells, uint4 table, cltape_claim mine, uint mode,
                                 ulong address, uint size, const uchar *value, uint scale)
{
    uint bits = table.x, step = 1 << table.y, granule = (address & ~CLTAPE_IN_LOCAL) >> table.y;
    bool is_local = address & CLTAPE_IN_LOCAL;
    bool is_unwritten = is_local && (mode & CLTAPE_READS) && !(mode & CLTAPE_BLIND);
    ulong rival = 0;
#pragma nounroll
    for (uint at = 0; at < size; at += step, granule++) {
        uint tag = granule >> bits, index = granule - (tag << bits);
        global ulong *pair = &cells[2 * index];
        // Only other groups' writes can be missing from a GPU's nearest cache.
        volatile global ulong *far = pair;
        ulong2 seen = is_local ? *(global ulong2 *)pair : (ulong2)(far[0], far[1]);
        is_unwritten &= ((uint)(seen.x >> CLTAPE_TAG_SHIFT) << bits) + index < table.z;
        cltape_claim own = {mine.cell | (ulong)tag << CLTAPE_TAG_SHIFT, mine.since};
        if (mode & CLTAPE_WRITES) {
            // A value that is not at hand counts as one that nobody else writes.
            uint hash = scale ? 0 : ((uint)mine.cell & 0xfffff) * 0x9e3779b1 | 1 << 24;
#pragma nounroll
            for (uint i = at * scale; i < min(at + step, size) * scale; i++)
                hash = (hash + value[i]) * 0x9e3779b1;
            own.cell |= (ulong)(hash >> 24) << 34;
            rival = max(rival, cltape_claim_write(pair, seen, own, is_local));
        } else if (!(mode & CLTAPE_SPARSE)) {
            rival = max(rival, cltape_claim_read(pair, seen, own, mode & CLTAPE_SMALL_GROUP));
        }
    }
    return rival && !(mode & CLTAPE_SPARSE) ? rival : is_unwritten ? CLTAPE_NEVER_WRITTEN : 0;
}

// Reads are most of a kernel's accesses, so they have a copy without the code for writes.
CLTAPE_RARE ulong cltape_watch_read(global ulong *cells, uint4 table, ulong cell, uint mode,
                                    ulong address, uint size)
{
    cltape_claim mine = {cell, table.w};
    return cltape_watch(cells, table, mine, mode & ~CLTAPE_WRITES, address, size, 0, 0);
}

CLTAPE_RARE ulong cltape_watch_write(global ulong *cells, uint4 table, ulong cell, uint mode,
                                     ulong address, uint size, const uchar *value, uint scale)
{
    cltape_claim mine = {cell, table.w};
    return cltape_watch(cells, table, mine, mode | CLTAPE_WRITES, address, size, value, scale);
}

CLTAPE_INLINE void cltape_watch_access(cltape_context *self, cltape_access at, uint mode,
                                       const uchar *value, uint scale)
{
    ulong address = at.object.cells + at.offset;
    uint4 table = self->table;
    table.w = at.object.cells & CLTAPE_IN_LOCAL ? self->fenced.x : self->fenced.y;
    // Not all bytes of a sparse access are touched, so it only counts as initializing them.
    uint epoch = at.mode & CLTAPE_SPARSE ? CLTAPE_LAST_EPOCH : min(self->epoch, CLTAPE_LAST_EPOCH);
    ulong mine = self->identity | epoch << 20 | (ulong)(at.site & 0x3fff) << CLTAPE_SITE_SHIFT |
                 (at.mode & CLTAPE_ATOMIC ? CLTAPE_IS_ATOMIC : 0);
    mode |= (at.mode & CLTAPE_SPARSE) | (self->is_blind ? CLTAPE_BLIND : 0);
    mode |= self->is_small_group ? CLTAPE_SMALL_GROUP : 0;
    ulong rival =
        mode & CLTAPE_WRITES
            ? cltape_watch_write(self->cells, table, mine, mode, address, at.size, value, scale)
            : cltape_watch_read(self->cells, table, mine, mode, address, at.size);
    // One call, since some compilers inline everything.
    bool has_barrier = !((rival ^ mine) & CLTAPE_GROUP) && ((rival ^ mine) & CLTAPE_EPOCH);
    uint fault = rival == CLTAPE_NEVER_WRITTEN ? CLTAPE_UNWRITTEN
                 : has_barrier                 ? CLTAPE_UNFENCED
                                               : CLTAPE_RACE;
    if (rival)
        cltape_report(self, at.site, fault, at.object.id, at.offset, rival, mine);
}

// A barrier orders only the memory that its flags name, unless the kernel has fences of its own.
CLTAPE_INLINE void cltape_begin_epoch(cltape_context *self, cl_mem_fence_flags flags)
{
    self->epoch++;
    if (self->has_fences || (flags & CLK_LOCAL_MEM_FENCE))
        self->fenced.x = self->epoch;
    if (self->has_fences || (flags & CLK_GLOBAL_MEM_FENCE))
        self->fenced.y = self->epoch;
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
    ulong first = (ulong)self->table.z << self->table.y;
    self->local_cells = is_watched ? CLTAPE_IN_LOCAL | (first + slot * plan.y) : 0;
}

CLTAPE_INLINE ulong cltape_local_cells(cltape_context *self, ulong offset)
{
    return self->local_cells ? self->local_cells + offset : 0;
}
