// Runs the kernels of kernels.cl as CUDA, so that compute-sanitizer can be timed on the same work.
// It prints each one's name and nanoseconds. `kernels.inc` is that file with CUDA's qualifiers.

#include <cstdio>
#include <cstdlib>

#define AXIS(vector) (axis == 0 ? vector.x : vector.y)
#define barrier(flags) __syncthreads()

__device__ size_t get_local_id(int axis)
{
    return AXIS(threadIdx);
}
__device__ size_t get_group_id(int axis)
{
    return AXIS(blockIdx);
}
__device__ size_t get_global_size(int axis)
{
    return AXIS(gridDim) * AXIS(blockDim);
}
__device__ size_t get_global_id(int axis)
{
    return AXIS(blockIdx) * AXIS(blockDim) + AXIS(threadIdx);
}

#include "kernels.inc"

enum { COUNT = 4194304, WIDTH = 2048 };

static void check(cudaError_t status)
{
    if (status != cudaSuccess) {
        fprintf(stderr, "%s\n", cudaGetErrorString(status));
        exit(1);
    }
}

template <typename T> static T *zeros()
{
    T *memory;
    check(cudaMalloc(&memory, COUNT * sizeof(T)));
    check(cudaMemset(memory, 0, COUNT * sizeof(T)));
    return memory;
}

// The first launch loads the kernel, so the second is timed.
template <typename Launch> static void measure(const char *name, Launch launch)
{
    cudaEvent_t start, end;
    check(cudaEventCreate(&start));
    check(cudaEventCreate(&end));
    launch();
    check(cudaEventRecord(start));
    launch();
    check(cudaEventRecord(end));
    check(cudaEventSynchronize(end));
    float milliseconds;
    check(cudaEventElapsedTime(&milliseconds, start, end));
    printf("%s %.0f\n", name, 1e6 * milliseconds);
}

int main()
{
    float *x = zeros<float>(), *y = zeros<float>(), *out = zeros<float>();
    int *places = zeros<int>();
    const dim3 line(COUNT / 256), rows(WIDTH / 256, WIDTH), tiles(WIDTH / 16, WIDTH / 16);
    prepare<<<line, 256>>>((uint *)places);
    measure("axpy", [&] { axpy<<<line, 256>>>(x, y, out); });
    measure("stencil", [&] { stencil<<<rows, 256>>>(x, out); });
    measure("gather", [&] { gather<<<line, 256>>>(x, y, places, out); });
    measure("reduce", [&] { reduce<<<line, 256>>>(x, out); });
    measure("matmul", [&] { matmul<<<tiles, dim3(16, 16)>>>(x, y, out, 256); });
}
