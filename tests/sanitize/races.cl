//! buffer in float 256 ramp
//! buffer out float 256 0
//! buffer counts int 4 0
//! launch no_barrier 256 64 in out
//! launch no_second_barrier 256 64 in out
//! launch lockstep 256 64 in out local:256
//! launch one_winner 256 64 out
//! launch across_groups 256 64 out
//! launch plain_sum 256 64 counts
//! launch late_start 256 64 counts
//! launch early_copy 64 64 in out
//! launch early_total 4 4 counts
//! launch aliased 256 64 out out
//! launch wrong_fence 64 64 out
//! launch wrong_local_fence 64 64 out

kernel void no_barrier(global const float *in, global float *out)
{
    local float tile[64];
    int id = get_local_id(0);
    tile[id] = in[get_global_id(0)]; // finds data-race
    out[get_global_id(0)] = tile[id ^ 1]; // finds data-race
}

kernel void no_second_barrier(global const float *in, global float *out)
{
    local float tile[64];
    int id = get_local_id(0);
    float sum = 0;
    for (int round = 0; round < 4; round++) {
        tile[id] = in[64 * round + id]; // finds data-race
        barrier(CLK_LOCAL_MEM_FENCE);
        sum += tile[63 - id]; // finds data-race
    }
    out[get_global_id(0)] = sum;
}

kernel void lockstep(global const float *in, global float *out, volatile local float *sums)
{
    int id = get_local_id(0);
    sums[id] = in[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int step = 32; step > 0; step /= 2)
        if (id < step)
            sums[id] += sums[id + step]; // finds data-race
    if (id == 0)
        out[get_group_id(0)] = sums[0];
}

kernel void one_winner(global float *out)
{
    local int winner;
    winner = get_local_id(0); // finds data-race
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] = winner;
}

kernel void across_groups(global float *out)
{
    if (get_local_id(0) == 0)
        out[0] = get_group_id(0); // finds data-race
}

kernel void plain_sum(global int *counts)
{
    counts[0]++; // finds data-race
}

kernel void aliased(global const float *in, global float *out)
{
    float next = in[get_global_id(0) ^ 1]; // finds data-race
    out[get_global_id(0)] = next + 1; // finds data-race
}

kernel void late_start(global int *counts)
{
    if (get_global_id(0) == 0)
        counts[0] = 0; // finds data-race
    barrier(CLK_GLOBAL_MEM_FENCE);
    atomic_inc(counts); // finds data-race
}

kernel void early_copy(global const float *in, global float *out)
{
    local float tile[64];
    tile[get_local_id(0)] = 0; // finds data-race
    event_t done = async_work_group_copy(tile, in, 64, 0); // finds data-race
    wait_group_events(1, &done);
    out[get_global_id(0)] = tile[0];
}

kernel void early_total(global int *counts)
{
    atomic_inc(counts); // finds data-race
    if (get_global_id(0) == 3)
        counts[1] = counts[0]; // finds data-race
}

kernel void wrong_fence(global float *out)
{
    int id = get_local_id(0);
    out[id] = id; // finds data-race
    barrier(CLK_LOCAL_MEM_FENCE);
    out[64 + id] = out[63 - id]; // finds data-race
}

kernel void wrong_local_fence(global float *out)
{
    local float tile[64];
    int id = get_local_id(0);
    tile[id] = id; // finds data-race
    barrier(CLK_GLOBAL_MEM_FENCE);
    out[id] = tile[63 - id]; // finds data-race
}
