/* The CUDA kernel table. The same source also compiles as plain C++, over the stand-in of tests/stand_in. */
#include "backends/cuda/adafactor.cuh"
#include "backends/cuda/attention.cuh"
#include "backends/cuda/columns.cuh"
#include "backends/cuda/decode.cuh"
#include "backends/cuda/elementwise.cuh"
#include "backends/cuda/gradient.cuh"
#include "backends/cuda/labels.cuh"
#include "backends/cuda/matmul.cuh"
#include "backends/cuda/patches.cuh"
#include "backends/cuda/rank.cuh"
#include "backends/cuda/reduce.cuh"
#include "backends/cuda/row_gradient.cuh"
#include "backends/cuda/term.cuh"
#include "backends/cuda/tiled.cuh"

const ls_kernels *ls_cuda_kernels(void)
{
    static const ls_kernels table = {.name = "cuda",
                                     .scratch_bytes = 0,
                                     .patch_floats = 16 << 20,
                                     .block_rows = 2048,
                                     .block_cols = 8192,
                                     .packed_floats = packed_floats,
                                     LS_KERNEL_ENTRIES};
    return &table;
}

cudaError_t ls_cuda_probe(void)
{
    cudaFuncAttributes attributes;
    return cudaFuncGetAttributes(&attributes, turn_kernel);
}
