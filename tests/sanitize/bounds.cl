// Accesses out of bounds in every address space. A comment `finds RULE` marks each faulty line.
//! buffer in float 100 ramp
//! buffer out float 100 0
//! buffer table float 8 ramp
//! buffer whole float 512 0
//! part middle whole 1024 256
//! launch tail 128 32 in out
//! launch before 4 4 in out
//! launch tables 16 16 table out
//! launch tiles 16 16 local:32 out
//! launch arrays 8 8 out int:4
//! launch helpers 128 32 in out
//! launch chosen 8 8 table in out
//! launch bytes 4 4 table out
//! launch structs 4 4 out int:2
//! launch vectors 32 32 in out
//! launch counts 16 16 table
//! launch copies 16 16 table out
//! launch part 128 32 middle
//! launch absent 4 4 null out
//! launch kept 16 16 table out
//! launch search 1 1 in out
//! launch component 8 8 out
//! launch far 4 4 out long:40000000000

#define AT(array, i) array[(i) + 1]

typedef struct {
    float near[2];
    float far;
} pair;

constant float weights[4] = {1, 2, 3, 4};

kernel void tail(global const float *in, global float *out)
{
    size_t i = get_global_id(0);
    float value = in[i]; // finds out-of-bounds
    out[i] = value;      // finds out-of-bounds
}

kernel void before(global const float *in, global float *out)
{
    int i = get_global_id(0);
    out[i] = *(in + i - 1); // finds out-of-bounds
}

kernel void tables(constant float *table, global float *out)
{
    int i = get_global_id(0);
    float given = table[i]; // finds out-of-bounds
    out[i] = given + weights[i]; // finds out-of-bounds
}

kernel void tiles(local float *given, global float *out)
{
    local float own[3][4];
    int i = get_local_id(0);
    given[i] = i;          // finds out-of-bounds
    own[i / 4][i % 4] = i; // finds out-of-bounds
    barrier(CLK_LOCAL_MEM_FENCE);
    out[i] = given[0] + own[0][0];
}

kernel void arrays(global float *out, int last)
{
    float sums[4] = {0};
    for (int i = 0; i <= last; i++)
        sums[i] += i; // finds out-of-bounds
    out[get_global_id(0)] = sums[last - 1];
}

float next(global const float *row, int i)
{
    return AT(row, i); // finds out-of-bounds
}

global float *cell(global float *grid, int i)
{
    return &grid[i];
}

kernel void helpers(global const float *in, global float *out)
{
    int i = get_global_id(0);
    float value = next(in, i);
    *cell(out, i) = value; // finds out-of-bounds
}

kernel void chosen(global const float *small, global const float *large, global float *out)
{
    int i = get_global_id(0);
    global const float *from = i % 2 ? small : large;
    from += 8;
    out[i] = *from; // finds out-of-bounds
}

kernel void bytes(global float *table, global float *out)
{
    global char *raw = (global char *)table;
    out[get_global_id(0)] = *(global float *)(raw + 32); // finds out-of-bounds
}

kernel void structs(global pair *pairs, int which)
{
    int i = get_global_id(0);
    pairs[i].near[which] = 1; // finds out-of-bounds
    (pairs + 30 + i)->far = 2; // finds out-of-bounds
}

kernel void vectors(global const float *in, global float *out)
{
    int i = get_global_id(0);
    float4 four = vload4(i, in); // finds out-of-bounds
    vstore4(four, i, out);       // finds out-of-bounds
}

kernel void counts(global int *bins)
{
    atomic_inc(&bins[get_global_id(0)]); // finds out-of-bounds
}

kernel void copies(global const float *table, global float *out)
{
    local float tile[16];
    event_t done = async_work_group_copy(tile, table, 16, 0); // finds out-of-bounds
    wait_group_events(1, &done);
    out[get_global_id(0)] = 1;
}

kernel void part(global float *middle)
{
    middle[get_global_id(0)] = 1; // finds out-of-bounds
}

kernel void absent(global const float *optional, global float *out)
{
    out[get_global_id(0)] = optional[0]; // finds out-of-bounds
}

kernel void kept(global const float *table, global float *out)
{
    struct {
        global const float *data;
    } view = {table};
    int i = get_global_id(0);
    out[i] = view.data[i - 1]; // finds out-of-bounds
}

kernel void search(global const float *in, global float *out)
{
    int i = 0;
    while (in[i] != -1) // finds out-of-bounds
        i++;
    out[0] = i;
}

kernel void far(global float *out, long distance)
{
    out[distance + get_global_id(0)] = 1; // finds out-of-bounds
}

kernel void component(global float *out)
{
    int i = get_global_id(0);
    float4 own = i;
    out[i] = own[i]; // finds out-of-bounds
}
