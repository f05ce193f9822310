/* The orders of rounding and drawing that several kernels share. */
#pragma once

#include <math.h>

#include "numerics/elementary.h"
#include "op_suite.h"

enum { SEGMENT = 1024, SUM_LANES = 32 };

static float product(const float *bias, const float *a, int64_t a_stride, const float *b, int64_t b_stride,
                     int64_t depth)
{
    float total = bias ? *bias : 0;
    for (int64_t first = 0; first < depth; first += SEGMENT) {
        float chain = 0;
        for (int64_t k = first; k < ls_min(first + SEGMENT, depth); k++)
            chain = fmaf(a[k * a_stride], b[k * b_stride], chain);
        total = bias || first ? total + chain : chain;
    }
    return total;
}

static float halve(float lanes[SUM_LANES])
{
    for (int half = SUM_LANES / 2; half; half /= 2)
        for (int i = 0; i < half; i++)
            lanes[i] += lanes[i + half];
    return lanes[0];
}

static void note_largest(uint32_t *largest, float x)
{
    *largest = (uint32_t)ls_max(*largest, vf_bits(fabsf(x)));
}

static float lane_sum(const float *x, int64_t count)
{
    float lanes[SUM_LANES] = {0};
    for (int64_t i = 0; i < count; i++)
        lanes[i % SUM_LANES] += x[i];
    return halve(lanes);
}

static float lane_dot(const float *a, const float *b, int64_t count)
{
    float lanes[SUM_LANES] = {0};
    for (int64_t i = 0; i < count; i++)
        lanes[i % SUM_LANES] = fmaf(a[i], b[i], lanes[i % SUM_LANES]);
    return halve(lanes);
}

static float greatest(const float *x, int64_t count)
{
    float max = -INFINITY;
    for (int64_t i = 0; i < count; i++)
        max = x[i] > max ? x[i] : max;
    return max;
}

static bool is_dropped(ls_address address, int64_t row, int64_t col, int64_t cols, float probability)
{
    const int64_t block = 16 * (row * ls_ceil_div(cols, 64) + col / 64) + col % 16;
    return (philox_word(address, (uint32_t)block, (int)(col % 64 / 16)) >> 8) * 0x1p-24 < probability;
}
