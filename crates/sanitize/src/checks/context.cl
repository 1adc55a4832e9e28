// What all checks share: the state of a work-item, the objects that pointers come from, and the
// log.
//
// The files of this folder stand before each rewritten source. They are OpenCL C 1.2.

#define CLTAPE_INLINE static inline __attribute__((always_inline))
// For what is rare. Its arguments are values, so that the caller's state can stay in registers.
#define CLTAPE_RARE static __attribute__((noinline))

typedef struct {
    uint key; // the site and the fault, or 0 for a free record
    uint count, launch, object;
    uint item[4];
    ulong values[4];
} cltape_record;

// A buffer, an array or a variable.
typedef struct {
    ulong start, size;
    ulong cells;           // its address for the race check, or 0
    global uchar *written; // a mark for each word of a buffer, or null
    uchar *marks;          // the same for a private array
    uint id;               // 0 where the source does not show the object
} cltape_object;

typedef struct {
    global cltape_record *log;
    uint4 who; // the global id, and the launch's number; with a number of 0 nothing is logged
    uint kernel_site, faults;
    bool is_blind; // whether it may have stored something without marking it
    bool has_told_unknown;
    cltape_object returned; // the origin of the last pointer that a function returned
    cltape_object *objects; // where a pointer of unknown origin is looked up, or null
    uint object_count, complete_spaces;

    global ulong *cells;
    uint4 table;       // see cltape_watch
    ulong local_cells; // the address of the group's local memory there, or 0
    uint identity, epoch;
    uint2 fenced; // the epochs that began with the last fence of local memory, and of global memory
    bool is_small_group, has_fences;

    volatile local uint *ballots;
    uint votes, last_vote, copies;
    uint controls; // a bit for each condition that controls the call at hand, but not decisively

    uint largest; // the largest magnitude among the floating-point inputs
    uint steps;
    bool is_timed;
} cltape_context;

// One load or store.
typedef struct {
    cltape_object object;
    ulong offset, size;
    uint site, mode;
    bool is_inside, is_sound;
} cltape_access;

// A generic pointer can have another value than the pointer that it was made from. NVIDIA's
// compiler tells `private` from no qualifier even without those, so the address space picks the
// function.
CLTAPE_INLINE ulong cltape_address(const volatile void *pointer)
{
    return (size_t)pointer;
}

#define CLTAPE_ADDRESS_generic(pointer) cltape_address(pointer)
#define CLTAPE_ADDRESS_private(pointer) cltape_address(pointer)
#define CLTAPE_ADDRESS_constant(pointer) ((ulong)(size_t)(pointer))
#if __OPENCL_C_VERSION__ == 200 || defined(__opencl_c_generic_address_space)
#define CLTAPE_ADDRESS_global(pointer) cltape_address(pointer)
#define CLTAPE_ADDRESS_local(pointer) cltape_address(pointer)
#else
#define CLTAPE_ADDRESS_global(pointer) ((ulong)(size_t)(pointer))
#define CLTAPE_ADDRESS_local(pointer) ((ulong)(size_t)(pointer))
#endif

// The log is a hash table. It keeps the first fault of each kind at each site, and counts the
// others.
CLTAPE_RARE void cltape_log(global cltape_record *log, uint4 who, uint key, uint object, ulong a,
                            ulong b, ulong c)
{
    for (uint tried = 0; who.w != 0 && tried < CLTAPE_RECORDS; tried++) {
        volatile global cltape_record *record = &log[1 + (key * 31 + tried) % (CLTAPE_RECORDS - 1)];
        uint found = record->key;
        if (found == 0 && (found = atomic_cmpxchg(&record->key, 0, key)) == 0) {
            record->launch = who.w;
            record->object = object;
            record->item[0] = who.x;
            record->item[1] = who.y;
            record->item[2] = who.z;
            record->values[0] = a;
            record->values[1] = b;
            record->values[2] = c;
            found = key;
        }
        if (found == key) {
            if (record->count < CLTAPE_MOST_COUNTED)
                atomic_inc(&record->count);
            return;
        }
    }
}

CLTAPE_INLINE void cltape_report(cltape_context *self, uint site, uint fault, uint object, ulong a,
                                 ulong b, ulong c)
{
    cltape_log(self->log, self->who, site * CLTAPE_FAULTS + fault, object, a, b, c);
}

CLTAPE_INLINE cltape_object cltape_variable(uint id, ulong start, ulong size, ulong cells,
                                            uchar *marks)
{
    cltape_object object = {start, size, cells, 0, marks, id};
    return object;
}

#define CLTAPE_UNKNOWN cltape_variable(0, 0, 0, 0, 0)
#define CLTAPE_VARIABLE(id, space, name, cells, marks)                                             \
    cltape_variable(id, CLTAPE_ADDRESS_##space(&name), sizeof(name), cells, marks)

// The type of an expression's value: without qualifiers, and a pointer for an array.
#define CLTAPE_TYPE(expression) __typeof__(((void)0, expression))
