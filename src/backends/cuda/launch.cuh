/* What the kernels are built from: launches, grids of cells, groups of rows, and sums over a warp. */
#pragma once

#include <cuda_runtime.h>

#define LS_INLINE static __device__ __forceinline__

#include "backends/cuda/gpu.h"
#include "backends/lanes.h"

enum { WARP = 32, BLOCK = 256, MOST_BLOCKS_Y = 65535 };

template <auto kernel, typename Arguments> static cudaError_t issue(const ls_launch *l, cudaStream_t stream)
{
    void *arguments[] = {const_cast<uint64_t *>(l->arguments)};
    return cudaLaunchKernel(kernel, dim3(l->blocks[0], l->blocks[1]), dim3(l->threads[0], l->threads[1]), arguments, 0,
                            stream);
}

/* Every kernel takes one struct. An empty grid is no work. */
template <auto kernel, typename Arguments>
static void launch(ls_device *device, int64_t blocks_x, int64_t blocks_y, dim3 threads, const Arguments &arguments)
{
    ls_launch l = {issue<kernel, Arguments>, {(unsigned)blocks_x, (unsigned)blocks_y}, {threads.x, threads.y}, {}};
    static_assert(sizeof arguments <= sizeof l.arguments);
    memcpy(l.arguments, &arguments, sizeof arguments);
    ls_gpu_launch(device, &l);
}

template <typename Cell> struct cell_grid {
    Cell cell;
    int64_t rows, cols;
};

template <typename Cell> __global__ void __launch_bounds__(BLOCK) cells_kernel(const cell_grid<Cell> grid)
{
    const int64_t row = (int64_t)blockIdx.x * blockDim.y + threadIdx.y, stride = (int64_t)gridDim.y * blockDim.x;
    if (row < grid.rows)
        for (int64_t col = blockIdx.y * blockDim.x + threadIdx.x; col < grid.cols; col += stride)
            grid.cell(row, col);
}

/* Runs cell(row, col) on a thread each. Narrow rows share a block, so that no thread has to divide. */
template <typename Cell> static void for_each_cell(ls_device *device, int64_t rows, int64_t cols, const Cell &cell)
{
    unsigned width = 1;
    while (width < BLOCK && width < cols)
        width *= 2;
    launch<cells_kernel<Cell>>(device, ls_ceil_div(rows, BLOCK / width),
                               ls_min(ls_ceil_div(cols, width), MOST_BLOCKS_Y), dim3(width, BLOCK / width),
                               cell_grid<Cell>{cell, rows, cols});
}

/* Runs cell(row, lane) on a whole warp for each row, so it may shuffle. */
template <typename Cell> static void for_each_warp(ls_device *device, int64_t rows, const Cell &cell)
{
    for_each_cell(device, rows, WARP, cell);
}

/* The halving tree of a row's sum, or any other way of joining two values. Every lane gets the result. */
template <typename T, typename Join> LS_INLINE T across_warp(T value, Join join)
{
    UNROLLED
    for (int half = WARP / 2; half > 0; half /= 2)
        value = join(value, __shfl_xor_sync(~0U, value, half));
    return value;
}

template <typename T> LS_INLINE T warp_sum(T value)
{
    return across_warp(value, [](T a, T b) { return a + b; });
}

LS_INLINE void note_largest(uint32_t *largest, uint32_t bits)
{
    bits = across_warp(bits, [](uint32_t a, uint32_t b) { return vu_max(a, b); });
    if (threadIdx.x % WARP == 0 && bits > *(volatile uint32_t *)largest) /* most warps have no news */
        atomicMax(largest, bits);
}

/* A run of some ls_groups, as a kernel sees it. Groups of one length, the last perhaps shorter, need no offsets. */
struct group_run {
    const int64_t *offsets;
    int64_t first, count; /* the run's place among all groups */
    int64_t first_row, rows, longest;

    __device__ __forceinline__ int64_t begin(int64_t group) const
    {
        return offsets ? offsets[group] : min(group * longest, rows);
    }

    __device__ __forceinline__ int64_t group_of(int64_t row) const
    {
        if (!offsets)
            return (uint32_t)row / (uint32_t)longest;
        int64_t low = 0, high = count - 1;
        while (low < high) {
            const int64_t middle = (low + high + 1) / 2;
            if (offsets[middle] <= row)
                low = middle;
            else
                high = middle - 1;
        }
        return low;
    }
};

/* Calls `work`, on the host, with runs that cover the groups. */
template <typename Work> static void for_each_run(ls_device *device, ls_groups groups, Work work)
{
    const int64_t *offsets = groups.offsets, rows = offsets[groups.count];
    bool even = true;
    for (int64_t g = 1; even && g <= groups.count; g++)
        even = offsets[g] == ls_min(g * offsets[1], rows);
    if (even && groups.count)
        work(group_run{nullptr, 0, groups.count, 0, rows, offsets[1]});
    for (int64_t first = 0; !even && first < groups.count; first += LS_MOST_GROUPS) {
        const int64_t count = ls_min(LS_MOST_GROUPS, groups.count - first);
        int64_t longest = 0;
        for (int64_t g = first; g < first + count; g++)
            longest = ls_max(longest, offsets[g + 1] - offsets[g]);
        ls_upload(device, device->gpu->offsets, offsets + first, (count + 1) * (int64_t)sizeof *offsets);
        work(group_run{device->gpu->offsets, first, count, offsets[first], offsets[first + count] - offsets[first],
                       longest});
    }
}
