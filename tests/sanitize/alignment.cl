//! buffer data float 64 ramp
//! buffer out float 64 0
//! launch crooked 4 4 data out
//! launch loose 4 4 data out

typedef struct __attribute__((packed)) {
    char tag;
    int value;
} record;

typedef float4 __attribute__((aligned(4))) loose_float4;

kernel void crooked(global const float *data, global float *out)
{
    int i = get_global_id(0);
    float4 four = *(global const float4 *)(data + 1); // finds misaligned-access
    four.y = ((global const float4 *)(data + 2))[i].z; // finds misaligned-access
    *(global int *)((global char *)out + 8 * i + 2) = four.x; // finds misaligned-access
}

kernel void loose(global const float *data, global float *out)
{
    int i = get_global_id(0);
    out[i] = vload4(0, data + 1).x + ((global const record *)data)[i].value;
    out[i] += (*(global const loose_float4 *)(data + 1)).y;
}
