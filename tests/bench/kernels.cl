// Kernels of five common kinds, for timing the checks of `sanitize`. `run_kernels` runs them.
//! buffer x float 4194304 1
//! buffer y float 4194304 2
//! buffer out float 4194304 fresh
//! buffer places int 4194304 fresh
//! launch prepare 4194304 256 places
//! launch axpy 4194304 256 x y out
//! launch stencil 2048x2048 256x1 x out
//! launch gather 4194304 256 x y places out
//! launch reduce 4194304 256 x out
//! launch matmul 2048x2048 16x16 x y out int:256

#define SIDE 16

kernel void prepare(global uint *places)
{
    places[get_global_id(0)] = get_global_id(0) * 2654435761u % get_global_size(0);
}

kernel void axpy(global float *x, global float *y, global float *out)
{
    int item = get_global_id(0);
    out[item] = 3 * x[item] + y[item];
}

kernel void stencil(global float *grid, global float *out)
{
    int column = get_global_id(0), row = get_global_id(1), width = get_global_size(0);
    if (column == 0 || row == 0 || column == width - 1 || row == get_global_size(1) - 1)
        return;
    int at = row * width + column;
    out[at] = grid[at - width] + grid[at - 1] - 4 * grid[at] + grid[at + 1] + grid[at + width];
}

kernel void gather(global float *x, global float *y, global int *places, global float *out)
{
    int item = get_global_id(0), count = get_global_size(0);
    float total = 0;
    for (int turn = 0; turn < 16; turn++)
        total += y[item] * x[places[(item + 4099 * turn) % count]];
    out[item] = total;
}

kernel void reduce(global float *x, global float *out)
{
    local float partial[256];
    int own = get_local_id(0);
    partial[own] = x[get_global_id(0)];
    for (int active = 128; active > 0; active >>= 1) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (own < active)
            partial[own] += partial[own + active];
    }
    if (own == 0)
        out[get_group_id(0)] = partial[0];
}

kernel void matmul(global float *left, global float *right, global float *out, int depth)
{
    local float left_tile[SIDE][SIDE], right_tile[SIDE][SIDE];
    int x = get_local_id(0), y = get_local_id(1), width = get_global_size(0);
    int column = get_global_id(0), row = get_global_id(1);
    float total = 0;
    for (int first = 0; first < depth; first += SIDE) {
        left_tile[y][x] = left[row * depth + first + x];
        right_tile[y][x] = right[(first + y) * width + column];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < SIDE; k++)
            total += left_tile[y][k] * right_tile[k][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[row * width + column] = total;
}
