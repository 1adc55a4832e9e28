//! buffer ramp float 64 ramp
//! buffer big float 64 0
//! buffer out float 64 0
//! buffer ints int 64 ramp
//! launch mended 64 64 ramp out
//! launch invert 64 64 ramp big
//! launch cancel 64 64 big ramp out
//! launch spread 64 64 out big
//! launch overflow 64 64 ints int:100000000
//! launch divide 64 64 ints
//! launch count_on 64 64 ints

kernel void mended(global const float *in, global float *out)
{
    size_t i = get_global_id(0);
    out[i] = in[i] / in[i];
    if (isnan(out[i]))
        out[i] = 0;
}

kernel void invert(global const float *in, global float *out)
{
    out[get_global_id(0)] = 1 / in[get_global_id(0)]; // finds not-a-number
}

kernel void cancel(global const float *a, global const float *b, global float *out)
{
    size_t i = get_global_id(0);
    out[i] = a[i] * b[i]; // finds not-a-number
}

kernel void spread(global const float *in, global float *out)
{
    out[get_global_id(0)] = in[0] + 1;
}

kernel void overflow(global int *data, int scale)
{
    int i = get_global_id(0), sum = INT_MAX - 10;
    int product = i * scale; // finds undefined-arithmetic
    sum += i; // finds undefined-arithmetic
    data[i] = (uint)product + sum;
}

kernel void divide(global int *data)
{
    int i = get_global_id(0);
    int ratio = 100 / i; // finds undefined-arithmetic
    uint rest = 100u % (uint)i; // finds undefined-arithmetic
    int2 both = (int2)(6) / (int2)(i, 1); // finds undefined-arithmetic
    data[i] = (uint)ratio + rest + both.x;
}

kernel void count_on(global int *data)
{
    int i = get_global_id(0), low = INT_MIN + i;
    data[i] = INT_MAX - i;
    data[i]++; // finds undefined-arithmetic
    --low;     // finds undefined-arithmetic
}
