//! buffer out float 128 0
//! launch early_return 128 64 out int:100
//! launch in_branch 64 64 out
//! launch uneven_loop 64 64 out
//! launch before_loop 128 64 out int:100 int:2
//! launch in_helper 64 64 out
//! launch skipped 64 64 out
//! launch chosen 64 64 out
//! launch in_case 64 64 out
//! launch own_part 64 64 out

kernel void early_return(global float *out, int count)
{
    if (get_global_id(0) >= count) // finds barrier-divergence
        return;
    barrier(CLK_LOCAL_MEM_FENCE); // finds barrier-divergence
    out[get_global_id(0)] = 1;
}

kernel void in_branch(global float *out)
{
    if (get_local_id(0) > 0) // finds barrier-divergence
        barrier(CLK_LOCAL_MEM_FENCE); // finds barrier-divergence
    out[get_global_id(0)] = 1;
}

kernel void uneven_loop(global float *out)
{
    for (int i = get_local_id(0); i < 100; i += 64) { // finds barrier-divergence
        out[i] = 1;
        barrier(CLK_GLOBAL_MEM_FENCE); // finds barrier-divergence
    }
}

kernel void before_loop(global float *out, int count, int rounds)
{
    if (get_global_id(0) >= count) // finds barrier-divergence
        return;
    for (int i = 0; i < rounds; i++) {
        out[get_global_id(0)] += 1;
        barrier(CLK_GLOBAL_MEM_FENCE); // finds barrier-divergence
    }
}

void wait_for_all(void)
{
    barrier(CLK_LOCAL_MEM_FENCE);
}

kernel void in_helper(global float *out)
{
    int is_odd = get_local_id(0) % 2;
    if (is_odd) // finds barrier-divergence
        wait_for_all(); // finds barrier-divergence
    out[get_global_id(0)] = 1;
}

kernel void skipped(global float *out)
{
    if (get_local_id(0) > 3) // finds barrier-divergence
        goto end;
    barrier(CLK_LOCAL_MEM_FENCE); // finds barrier-divergence
end:
    out[get_global_id(0)] = 1;
}

int count_all(void)
{
    wait_for_all();
    return get_local_size(0);
}

kernel void chosen(global float *out)
{
    int id = get_local_id(0);
    int count = id < 8 ? count_all() : 0; // finds barrier-divergence
    out[id] = count;
}

kernel void in_case(global float *out)
{
    switch (get_local_id(0) % 3) { // finds barrier-divergence
    case 0:
    case 1:
        barrier(CLK_LOCAL_MEM_FENCE); // finds barrier-divergence
        break;
    default:
        out[get_global_id(0)] = 1;
    }
}

kernel void own_part(global float *out)
{
    local float tile[64];
    int id = get_local_id(0);
    event_t done = async_work_group_copy(tile + id, out + id, 1, 0); // finds barrier-divergence
    wait_group_events(1, &done);
}
