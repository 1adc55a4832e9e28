// `half` and sub-groups, which not every driver has.
//! options -cl-std=CL3.0
//! buffer data float 32 0
//! buffer out float 64 0
//! launch halves 64 64 data
//! launch neighbours 64 64 out
//! launch strangers 64 64 out

#pragma OPENCL EXTENSION cl_khr_fp16 : enable

kernel void halves(global half *data)
{
    int i = get_global_id(0);
    half next = data[i] + 1;
    data[i + (i == 63)] = next; // finds out-of-bounds
}

kernel void neighbours(global float *out)
{
    local float tile[64];
    int id = get_local_id(0);
    tile[id] = sub_group_reduce_add(id);
    sub_group_barrier(CLK_LOCAL_MEM_FENCE);
    out[id] = tile[id - get_sub_group_local_id()];
}

kernel void strangers(global float *out)
{
    local float tile[64];
    int id = get_local_id(0);
    tile[id] = id;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[id] = sub_group_broadcast(tile[id + 1], 0); // finds out-of-bounds
}
