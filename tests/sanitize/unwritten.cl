//! options -cl-std=CL1.1
//! buffer new float 128 fresh
//! buffer bins int 4 fresh
//! buffer out float 128 0
//! launch half_of 64 64 new
//! launch copy 128 64 new out
//! launch count 64 64 bins
//! launch short_clear 64 64 out
//! launch partial 4 4 out int:3
//! launch in_struct 4 4 out

#if __OPENCL_C_VERSION__ != 110
#error "the source must see the standard that it asked for"
#endif

kernel void half_of(global float *new)
{
    new[get_global_id(0)] = 1;
}

kernel void copy(global const float *new, global float *out)
{
    out[get_global_id(0)] = new[get_global_id(0)]; // finds uninitialized-value
}

kernel void count(global int *bins)
{
    atomic_inc(bins + get_global_id(0) % 4); // finds uninitialized-value
}

kernel void short_clear(global float *out)
{
    local float sums[128];
    int id = get_local_id(0);
    sums[id] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[id] = sums[2 * id]; // finds uninitialized-value
}

float last_of(const float *values, int last)
{
    return values[last]; // finds uninitialized-value
}

kernel void partial(global float *out, int count)
{
    float values[4];
    for (int i = 0; i < count; i++)
        values[i] = i;
    out[get_global_id(0)] = last_of(values, count);
}

kernel void in_struct(global float *out)
{
    struct {
        int count;
        float values[4];
    } list;
    list.count = 0;
    while (list.count < 3)
        list.values[list.count++] = 1;
    out[get_global_id(0)] = list.values[get_global_id(0)]; // finds uninitialized-value
}
