/* How a warp walks along a row, for backends/rows.h. Its threads are the 32 lanes of a sum. */
#pragma once

#include "backends/cuda/launch.cuh"

static_assert(WARP == (int)LS_SUM_LANES);

#define ALONG(i, count)                                                                                                \
    for (int64_t i = threadIdx.x % WARP; i < (count); i += WARP) // NOLINT(bugprone-macro-parentheses)
#define ONCE (threadIdx.x % WARP == 0)

struct row_sum {
    float lane;
};

LS_INLINE void row_sum_add(row_sum *sum, int64_t, float a, float b, int64_t)
{
    sum->lane = vf_fma(a, b, sum->lane);
}

LS_INLINE float row_sum_total(const row_sum *sum)
{
    return warp_sum(sum->lane);
}

LS_INLINE float first_lane(float x)
{
    return x;
}

LS_INLINE float row_max(const float *x, int64_t count)
{
    float most = -__builtin_inff();
    ALONG (i, count)
        most = vf_max(x[i], most);
    return across_warp(most, [](float a, float b) { return vf_max(a, b); }) + 0.0F;
}

#include "backends/rows.h"
