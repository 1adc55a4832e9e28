//! image in 8 8
//! image out 8 8
//! launch shift 8x8 4x4 in out
//! launch clamped 8x8 4x4 in out
//! read out

kernel void shift(read_only image2d_t in, write_only image2d_t out)
{
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    float4 color = read_imagef(in, at - 1); // finds out-of-bounds
    write_imagef(out, at + (int2)(1), color); // finds out-of-bounds
}

const sampler_t zero_outside = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;

float4 pixel(read_only image2d_t in, sampler_t sampler, int2 at)
{
    return read_imagef(in, sampler, at);
}

kernel void clamped(read_only image2d_t in, write_only image2d_t out)
{
    const sampler_t border = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    float4 sum = read_imagef(in, zero_outside, at - 1) + pixel(in, zero_outside, at + 1);
    write_imagef(out, at, sum + read_imagef(in, border, at - 1));
}
