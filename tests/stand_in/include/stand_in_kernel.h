/* What the inline code of cuda_runtime.h needs from the library. */
#pragma once

#include <stdint.h>

#include "cuda_runtime_api.h"

struct uint3 {
    unsigned x, y, z;
};

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned width = 1, unsigned height = 1, unsigned depth = 1) : x(width), y(height), z(depth) {}
};

#pragma GCC visibility push(default)

/* One kernel runs at a time in a process, so these are plain globals. */
extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;

namespace stand_in
{

struct Kernel {
    void (*function)();
    void (*call)(void (*function)(), const void *argument);
    size_t argument_size;
    bool padding_is_zero; /* If not, a word that looks like a bad pointer may be only padding. */
};

cudaError_t launch(const Kernel &kernel, dim3 grid, dim3 block, const void *argument, size_t shared, cudaStream_t);
cudaError_t get_attributes(cudaFuncAttributes *attributes);

void sync_block(int line);
void sync_warp(unsigned mask);
uint64_t shuffle(unsigned mask, uint64_t value, int source_lane, int width);

} // namespace stand_in

#pragma GCC visibility pop
