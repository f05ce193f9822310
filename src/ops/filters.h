/* The shapes that a convolution's weight takes when it is packed. */
#pragma once

#include "ops/model.h"

enum { LS_PATCH_LINE = 16 }; /* floats in a cache line */

static inline ls_filters ls_filters_of(const ls_shared *weight)
{
    const int32_t taps = weight->kernel * weight->kernel;
    return (ls_filters){(int32_t)weight->rows, (int32_t)(weight->cols / taps), taps, weight->winograd};
}

/* All but its arrays. The extra line keeps the planes out of each other's cache sets. */
static inline ls_pack_filters ls_filter_packing(const ls_kernels *kernels, const ls_shared *weight, bool backward)
{
    const ls_filters f = ls_filters_of(weight);
    const int64_t inputs = f.winograd ? f.inputs : weight->cols;
    const int64_t depth = backward ? f.outputs : inputs, cols = backward ? inputs : f.outputs;
    return (ls_pack_filters){NULL, NULL, f, depth, cols, kernels->packed_floats(depth, cols) + LS_PATCH_LINE, backward};
}

static inline int64_t ls_packed_filter_floats(const ls_kernels *kernels, const ls_shared *weight, bool backward)
{
    return ls_filter_packing(kernels, weight, backward).plane * (weight->winograd ? LS_WINOGRAD_POSITIONS : 1);
}
