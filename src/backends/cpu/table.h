/* The CPU kernels are written once, over the vector type. Each instruction set's source file chooses that type and a
 * tile width, and includes this. */
#pragma once

#include "backends/cpu/attention.h"
#include "backends/cpu/columns.h"
#include "backends/cpu/dropout.h"
#include "backends/cpu/elementwise.h"
#include "backends/cpu/gradient.h"
#include "backends/cpu/labels.h"
#include "backends/cpu/lstm.h"
#include "backends/cpu/matmul.h"
#include "backends/cpu/mix.h"
#include "backends/cpu/patches.h"
#include "backends/cpu/rank.h"
#include "backends/cpu/reduce.h"
#include "backends/cpu/row_gradient.h"
#include "backends/cpu/update.h"

typedef union any_scratch {
    gradient_scratch gradient;
    attention_scratch attention;
    filter_scratch filters;
} any_scratch;

const ls_kernels LS_TABLE = {
    .name = LS_TABLE_NAME,
    .scratch_bytes = sizeof(any_scratch),
    .patch_floats = 96 << 10,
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
    .block_rows = 192,
    .block_cols = 256,
};
