kernel void blend(global const uint *left, global const uint *right, global uint *result)
{
    size_t i = get_global_id(0);
    result[i] = 3 * left[i] + right[i] + (uint)i;
}
