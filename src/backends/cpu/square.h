/* The small products of tiled attention, whose chains begin at given values. */
#pragma once

#include "backends/cpu/attention.h"
#include "backends/cpu/coming.h"

/* out[r][c] = the chain over k of a[r][k] * b[k][c], from start[r][c] * factors[c]. Without factors they are 1, and
 * without `start` it is +0. The rows of b can be read in whole vectors. */
typedef struct square_product {
    float *out;
    int64_t out_stride, rows, cols, depth;
    operand a;
    const float *b;
    int64_t b_stride;
    const float *start;
    int64_t start_stride;
    const float *factors;
    coming_rows *later; /* what later products will read */
} square_product;

LS_INLINE void square_tile(const square_product *p, int64_t row, int64_t col, int rows, int vectors, int64_t left)
{
    fetch_share(p->later, (int64_t)rows * vectors * LANES, p->rows * p->cols);
    tile t;
    UNROLLED
    for (int r = 0; r < rows; r++) {
        UNROLLED
        for (int64_t v = 0; v < vectors; v++) {
            t.at[r][v] = p->start ? vf_get(p->start + (row + r) * p->start_stride + col + v * LANES, left) : vf_set(0);
            if (p->factors)
                t.at[r][v] *= vf_load(p->factors + col + v * LANES);
        }
    }
    continue_chains(&t, rows, vectors, p->a.at + row * p->a.down, p->a.down, p->a.along, p->b + col, p->b_stride,
                    p->depth, p->b, 0);
    float *out = p->out + row * p->out_stride + col;
    const int64_t stride = p->out_stride;
    UNROLLED
    for (int r = 0; r < rows; r++) {
        UNROLLED
        for (int64_t v = 0; v < vectors; v++)
            vf_put(out + r * stride + v * LANES, t.at[r][v], left);
    }
}

LS_INLINE void square_strip(const square_product *p, int64_t col, int vectors, int64_t left)
{
    int64_t row = 0;
    for (; row + TILE_ROWS <= p->rows; row += TILE_ROWS)
        square_tile(p, row, col, TILE_ROWS, vectors, left);
    for (; row + 4 <= p->rows; row += 4)
        square_tile(p, row, col, 4, vectors, left);
    for (; row < p->rows; row++)
        square_tile(p, row, col, 1, vectors, left);
}

static __attribute__((noinline)) void multiply_square(const square_product *p)
{
    int64_t col = 0;
    for (; col + TILE_COLS <= p->cols; col += TILE_COLS)
        square_strip(p, col, TILE_VECTORS, LANES);
    for (; col < p->cols; col += LANES)
        square_strip(p, col, 1, p->cols - col);
}
