/* How a CPU thread walks along a row, for backends/rows.h. */
#pragma once

#include "backends/kernels.h"
#include "numerics/simd.h"

#define ALONG(i, count) for (int64_t i = 0; i < (count); i += LANES) // NOLINT(bugprone-macro-parentheses)
#define ONCE true

/* The lanes of a row's sum, whatever the vector width. */
typedef struct row_sum {
    _Alignas(64) float lanes[LS_SUM_LANES];
} row_sum;

LS_INLINE void row_sum_add(row_sum *sum, int64_t i, vf a, vf b, int64_t left)
{
    float *lanes = sum->lanes + i % LS_SUM_LANES;
    const vf before = vf_load(lanes), after = vf_fma(a, b, before);
    vf_store(lanes, left >= LANES
                        ? after
                        : vf_select(vf_less(vf_from_int(vu_lane_numbers()), vf_set((float)left)), after, before));
}

LS_INLINE float row_sum_total(row_sum *sum)
{
    UNROLLED
    for (int half = LS_SUM_LANES / 2; half >= LANES; half /= 2)
        for (int i = 0; i < half; i += LANES)
            vf_store(sum->lanes + i, vf_load(sum->lanes + i) + vf_load(sum->lanes + i + half));
    return vf_halving_sum(vf_load(sum->lanes));
}

LS_INLINE float first_lane(vf x)
{
    float lanes[LANES];
    vf_store(lanes, x);
    return lanes[0];
}

/* Which of +0 and -0 wins would depend on the vector width, so adding +0 settles it. */
LS_INLINE float row_max(const float *x, int64_t count)
{
    if (count < LANES) {
        float max = x[0];
        for (int64_t i = 1; i < count; i++)
            max = x[i] > max ? x[i] : max;
        return max + 0.0F;
    }
    vf most = vf_load(x + count - LANES);
    for (int64_t i = 0; i + LANES < count; i += LANES)
        most = vf_max(vf_load(x + i), most);
    return vf_largest(most) + 0.0F;
}

#include "backends/rows.h"
