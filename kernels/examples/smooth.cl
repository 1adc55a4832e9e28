// For the last element it reads one past the end of `in`.
kernel void smooth(global const float *in, global float *out, int n)
{
    int i = get_global_id(0);
    float left = in[i > 0 ? i - 1 : i];
    float right = in[i < n ? i + 1 : i];
    out[i] = (left + in[i] + right) / 3;
}

// `run_kernels` does what these lines say. The element after `a` is a 0.
//! buffer all float 1025 0
//! part a all 0 4096
//! buffer b float 1024 ramp
//! launch fill 1024 64 a
//! launch smooth 1024 64 a b int:1024
//! read b

kernel void fill(global float *data)
{
    data[get_global_id(0)] = get_global_id(0);
}
