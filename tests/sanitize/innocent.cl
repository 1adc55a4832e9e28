// Correct kernels that look like faulty ones, in many forms of the language.
//! options -DTILE=64 -Werror
//! buffer in float 256 ramp
//! buffer out float 256 0
//! buffer new float 256 fresh
//! buffer flags int 256 0
//! buffer sum float 1 0
//! launch stray 256 64 in out
//! read out
//! launch reduce 256 64 in out local:256
//! read out
//! launch same_value 256 64 flags
//! launch components 256 64 out
//! read out
//! launch float_sum 64 64 sum
//! read sum
//! launch uniform_exit 256 64 out int:128 int:2
//! launch uniform_exit 256 64 out int:100 int:0
//! launch padded 16 16 new
//! launch copy_padded 16 16 new out
//! launch staged 256 64 in out
//! read out
//! launch forms 16 16 in out flags
//! read out
//! read flags
//! launch caller 256 any in out
//! read out
//! launch same_path 64 64 out
//! launch fenced 64 64 out
//! launch allowed 4 4 in out

#ifndef M_PI_F
#error "the device's macros must count as defined"
#endif
#if __OPENCL_VERSION__ < 120 || !defined(__ENDIAN_LITTLE__)
#error "the device's macros must have their values"
#endif

#ifndef INLINE
#define INLINE inline // some drivers define this word as nothing
#endif

typedef struct {
    char tag;
    float4 value;
} item;

typedef union {
    uint words[2];
    uchar bytes[8];
    struct {
        uint low, high;
    };
} bits;

kernel void stray(global const float *in, global float *out)
{
    global const float *one_based = in - 1, *end = &in[256];
    size_t i = get_global_id(0) + 1;
    out[i - 1] = one_based[i] + (end - in) + sizeof(in[1000]) + (i > 256 ? in[i] : 0);
}

kernel void reduce(global const float *in, global float *out, local float *sums)
{
    int id = get_local_id(0);
    sums[id] = in[get_global_id(0)];
#pragma unroll TILE
    for (int step = TILE / 2; step > 0; step /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (id < step)
            sums[id] += sums[id + step] * 0.1f;
    }
    if (id != 0)
        return;
    out[get_group_id(0)] = sums[0];
}

kernel void same_value(global int *flags)
{
    local int is_seen;
    is_seen = 1;
    flags[0] = is_seen;
    atomic_add(&flags[1], 1);
}

kernel void components(global float4 *out)
{
    size_t i = get_global_id(0);
    if (i % 4 == 0 && i < 128)
        out[i / 4].xz = (float2)(i, 1);
    ((global float *)out)[128 + i / 2] = (float4)(i / 2).s3;
}

kernel void float_sum(volatile global float *sum)
{
    int old;
    do
        old = as_int(*sum);
    while (atomic_cmpxchg((volatile global int *)sum, old, as_int(as_float(old) + 1)) != old);
}

kernel void uniform_exit(global float *out, int count, int rounds)
{
    if (get_global_id(0) >= count)
        return;
    for (int i = 0; i < rounds; i++) {
        if (get_local_id(0) < 4)
            out[get_global_id(0)] += 1;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}

kernel void padded(global item *items)
{
    items[get_global_id(0)].tag = 1;
    items[get_global_id(0)].value.xyz = 2;
}

kernel void copy_padded(global const item *items, global float *out)
{
    item own = items[get_global_id(0)];
    out[get_global_id(0)] = own.value.x + items[get_global_id(0)].value.hi.x;
}

kernel void staged(global const float *in, global float *out)
{
    local float tile[TILE];
    event_t done = async_work_group_copy(tile, in + TILE * get_group_id(0), TILE, 0);
    wait_group_events(1, &done);
    out[get_global_id(0)] = tile[TILE - 1 - get_local_id(0)];
}

inline void fill(float row[3], float value);

inline void fill(float row[3], float value)
{
    for (float *at = row; at < row + 3;)
        *at++ = value;
}

static int take(int *counter)
{
    return (*counter)++;
}

__attribute__((overloadable)) float first(global const float *values)
{
    return values[0];
}

__attribute__((overloadable)) float first(private const float *values)
{
    return values[0];
}

kernel void forms(global const float *in, global float *out, global uint *words)
{
    const int rows = 2 * 1;
    int i = get_global_id(0), next = 0, order[2];
    float grid[rows][3], whole, parts[1];
    for (int row = 0; row < rows; row++)
        fill(grid[row], i[in] + row);
    order[take(&next)] = 5;
    order[1] = take(&next) + order[0];
    bits mixed = {.words = {i, 2}};
    mixed.bytes[i % 8] ^= 0x80;
    parts[0] = fract(in[i] * M_PI_F, &whole) + sincos(0.f, &grid[0][1]);
    switch (i % 3) {
    case 1 + 1:
        goto done;
    default:
        for (;;)
            if (__builtin_expect(++next > 4, 0))
                break;
    }
done:
    out[i] = grid[1][2] * parts[0] + whole + grid[0][1] - -order[1] + next + first(in);
    words[i] = mixed.low * 2654435761u + mixed.high;
    vstore_half(in[i], i, (global half *)(out + 64));
    out[128 + i] = as_float(~0u - i);
    vstore3(vload3(i, in) / 2, i, out + 160);
}

kernel void callee(global const float *in, global float *out)
{
    out[get_global_id(0)] = in[get_global_id(0)];
}

kernel void caller(global const float *in, global float *out)
{
    callee(in, out);
}

kernel void allowed(global const float *in, global float *out)
{
    out[0] = get_global_id(0); // cltape: allow data-race
    // cltape: allow data-race, out-of-bounds
    out[1] = in[256] + get_global_id(0);
}

kernel void same_path(global float *out)
{
    int id = get_local_id(0), tries = 0;
    out[id] = id;
    switch (id % 2) {
    case 2:
        break;
    case 0:
    default:
        barrier(CLK_GLOBAL_MEM_FENCE);
    }
again:
    if (tries++ < id % 3)
        goto again;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[64 + id] = out[63 - id];
}

kernel void fenced(global float *out)
{
    int id = get_local_id(0);
    out[id] = id;
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    barrier(CLK_LOCAL_MEM_FENCE);
    out[64 + id] = out[63 - id];
}
