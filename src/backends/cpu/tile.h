/* The micro-kernel of every matrix product: a tile of chains that stays in registers. */
#pragma once

#include "backends/device.h"
#include "numerics/simd.h"

enum { TILE_ROWS = 6, TILE_COLS = TILE_VECTORS * LANES, LINE_FLOATS = 16 };

typedef struct tile {
    vf at[TILE_ROWS][TILE_VECTORS];
} tile;

LS_INLINE void tile_step(tile *t, int rows, int vectors, const float *a, int64_t row_stride, const float *b)
{
    vf b_row[TILE_VECTORS];
    UNROLLED
    for (int64_t v = 0; v < vectors; v++)
        b_row[v] = vf_load(b + v * LANES);
    UNROLLED
    for (int r = 0; r < rows; r++) {
        const vf a_value = vf_set(a[r * row_stride]);
        UNROLLED
        for (int v = 0; v < vectors; v++)
            t->at[r][v] = vf_accumulate(t->at[r][v], a_value, b_row[v]);
    }
}

/* t[r][c] goes on as the chain over k of a[r * row_stride + k * depth_stride] * b[k * b_stride + c]. `rows` and
 * `vectors` are constants. Meanwhile it fetches into the cache a line from `ahead` for every four steps. */
LS_INLINE void continue_chains(tile *t, int rows, int vectors, const float *a, int64_t row_stride, int64_t depth_stride,
                               const float *b, int64_t b_stride, int64_t depth, const float *ahead,
                               int64_t ahead_stride)
{
    for (; depth >= 4; depth -= 4, ahead += ahead_stride) {
        __builtin_prefetch(ahead, 0, 2);
        UNROLLED
        for (int k = 0; k < 4; k++, a += depth_stride, b += b_stride)
            tile_step(t, rows, vectors, a, row_stride, b);
    }
    for (; depth > 0; depth--, a += depth_stride, b += b_stride)
        tile_step(t, rows, vectors, a, row_stride, b);
}

/* The same from +0. */
LS_INLINE void strided_chains(tile *t, int rows, int vectors, const float *a, int64_t row_stride, int64_t depth_stride,
                              const float *b, int64_t b_stride, int64_t depth, const float *ahead, int64_t ahead_stride)
{
    UNROLLED
    for (int r = 0; r < rows; r++) {
        UNROLLED
        for (int v = 0; v < vectors; v++)
            t->at[r][v] = vf_set(0);
    }
    continue_chains(t, rows, vectors, a, row_stride, depth_stride, b, b_stride, depth, ahead, ahead_stride);
}

/* With b in a packed panel. */
LS_INLINE void tile_chains(tile *t, int rows, int vectors, const float *a, int64_t row_stride, int64_t depth_stride,
                           const float *b, int64_t depth, const float *ahead)
{
    strided_chains(t, rows, vectors, a, row_stride, depth_stride, b, TILE_COLS, depth, ahead, LINE_FLOATS);
}
