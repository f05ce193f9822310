/* Transposition, a square of vectors at a time. */
#pragma once

#include "base/common.h"
#include "numerics/simd.h"

LS_INLINE void turn_square(float *out, int64_t out_stride, const float *x, int64_t x_stride)
{
    vf square[LANES], zipped[LANES + 1];
    UNROLLED
    for (int r = 0; r < LANES; r++)
        square[r] = vf_load(x + r * x_stride);
    UNROLLED
    for (int round = 0; round < __builtin_ctz(LANES); round++) {
        UNROLLED
        for (int r = 0; r < LANES / 2; r++)
            vf_zip(zipped + r + r, zipped + r + r + 1, square[r], square[r + LANES / 2]);
        UNROLLED
        for (int r = 0; r < LANES; r++)
            square[r] = zipped[r];
    }
    UNROLLED
    for (int c = 0; c < LANES; c++)
        vf_store(out + c * out_stride, square[c]);
}

/* out[c][r] = x[r][c]. */
static __attribute__((noinline)) void turn(float *out, int64_t out_stride, const float *x, int64_t x_stride,
                                           int64_t rows, int64_t cols)
{
    for (int64_t r = 0; r < rows; r += LANES)
        for (int64_t c = 0; c < cols; c += LANES)
            if (r + LANES <= rows && c + LANES <= cols)
                turn_square(out + c * out_stride + r, out_stride, x + r * x_stride + c, x_stride);
            else
                for (int64_t i = r; i < ls_min(r + LANES, rows); i++)
                    for (int64_t j = c; j < ls_min(c + LANES, cols); j++)
                        out[j * out_stride + i] = x[i * x_stride + j];
}
