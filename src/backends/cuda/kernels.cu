/* The CUDA kernel table. The same source also compiles as plain C++, over the stand-in of tests/stand_in. */
#include "backends/cuda/attention.cuh"
#include "backends/cuda/columns.cuh"
#include "backends/cuda/elementwise.cuh"
#include "backends/cuda/gradient.cuh"
#include "backends/cuda/labels.cuh"
#include "backends/cuda/matmul.cuh"
#include "backends/cuda/patches.cuh"
#include "backends/cuda/rank.cuh"
#include "backends/cuda/reduce.cuh"
#include "backends/cuda/row_gradient.cuh"

const ls_kernels *ls_cuda_kernels(void)
{
    static const ls_kernels table = {
        .name = "cuda",
        .scratch_bytes = 0,
        .patch_floats = 16 << 20,
        .packed_floats = packed_floats,
        .pack = pack,
        .matmul = matmul,
        .weight_gradient = weight_gradient,
        .unfold = unfold,
        .fold_patches = fold_patches,
        .pack_filters = pack_filters,
        .patch_product = patch_product,
        .patch_gradient = patch_gradient,
        .tally_filters = tally_filters,
        .row_gradient = row_gradient,
        .clear = clear,
        .copy = copy,
        .transpose = transpose,
        .combine = combine,
        .activate = activate,
        .dropout = dropout,
        .fold = fold,
        .spread = spread,
        .lstm_forward = lstm_forward,
        .lstm_backward = lstm_backward,
        .softmax_loss = softmax_loss,
        .squares = squares,
        .settle = settle,
        .update = update,
        .mix = mix,
        .multiply = multiply,
        .dot = dot,
        .log_sum_exp = log_sum_exp,
        .contrast = contrast,
        .layer_norm = layer_norm,
        .batch_norm = batch_norm,
        .track = track,
        .max_pool = max_pool,
        .attention = attention,
        .count_labels = count_labels,
        .top_k = top_k,
        .score_ranking = score_ranking,
        .block_rows = 2048,
        .block_cols = 8192,
    };
    return &table;
}

cudaError_t ls_cuda_probe(void)
{
    cudaFuncAttributes attributes;
    return cudaFuncGetAttributes(&attributes, turn_kernel);
}
