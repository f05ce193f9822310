/* Matrix products. B is packed into panels of TILE_COLS columns; A is read where it lies. */
#pragma once

#include <string.h>

#include "backends/cpu/tile.h"
#include "backends/cpu/turn.h"

enum { A_BLOCK_FLOATS = 48 * 1024 }; /* the rows of A that stay in L2 while the panels pass by */

static int64_t packed_floats(int64_t depth, int64_t cols)
{
    return depth * ls_round_up(cols, TILE_COLS);
}

/* Goes down the depth a few rows at a time, so that the source is read in the order of memory. */
static void pack_rows(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_pack p = *(const ls_pack *)args;
    for (int64_t first = begin; first < end; first += 8)
        for (int64_t col = 0; col < p.cols; col += TILE_COLS)
            for (int64_t k = first; k < ls_min(first + 8, end); k++) {
                UNROLLED
                for (int64_t c = 0; c < TILE_COLS; c += LANES) {
                    const int64_t left = p.cols - col - c;
                    vf_store(p.packed + col * p.depth + k * TILE_COLS + c,
                             left > 0 ? vf_get(p.b + k * p.depth_stride + col + c, left) : vf_set(0));
                }
            }
}

static void pack_panels(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_pack p = *(const ls_pack *)args;
    for (int64_t col = begin * TILE_COLS; col < end * TILE_COLS; col += TILE_COLS) {
        const int64_t cols = ls_min(TILE_COLS, p.cols - col);
        float *panel = p.packed + col * p.depth;
        if (cols < TILE_COLS)
            memset(panel, 0, (size_t)(p.depth * TILE_COLS) * sizeof(float));
        turn(panel, TILE_COLS, p.b + col * p.col_stride, p.col_stride, cols, p.depth);
    }
}

static void pack(ls_device *device, const ls_pack *p)
{
    if (p->col_stride == 1)
        ls_device_split(device, p->depth, p->cols, pack_rows, p);
    else
        ls_device_split(device, ls_ceil_div(p->cols, TILE_COLS), p->depth * TILE_COLS, pack_panels, p);
}

/* One segment of one tile: out = addend + chains. */
typedef struct tile_job {
    float *out;
    const float *a, *b, *addend, *ahead;
    int64_t out_stride, a_stride, addend_stride, depth, cols;
} tile_job;

LS_INLINE void product_tile(const tile_job *job, int rows, int vectors)
{
    UNROLLED
    for (int r = 0; r < rows; r++) {
        UNROLLED
        for (int c = 0; c < vectors * LANES; c += LINE_FLOATS)
            __builtin_prefetch(job->out + r * job->out_stride + c, 1, 2);
    }
    tile t;
    tile_chains(&t, rows, vectors, job->a, job->a_stride, 1, job->b, job->depth, job->ahead);
    const tile_job j = *job;
    UNROLLED
    for (int64_t v = 0; v < vectors; v++) {
        const int64_t left = j.cols - v * LANES;
        UNROLLED
        for (int r = 0; r < rows; r++) {
            if (left <= 0)
                continue;
            vf sum = t.at[r][v];
            if (j.addend)
                sum = vf_get(j.addend + r * j.addend_stride + v * LANES, left) + sum;
            vf_put(j.out + r * j.out_stride + v * LANES, sum, left);
        }
    }
}

static __attribute__((noinline)) void product_tile_of(const tile_job *job, int64_t rows)
{
    if (rows == TILE_ROWS && job->cols <= LANES) { /* a narrow last panel, as 65 columns leave */
        product_tile(job, TILE_ROWS, 1);
        return;
    }
    // clang-format off
    switch (rows) {
    case 1: product_tile(job, 1, TILE_VECTORS); break;
    case 2: product_tile(job, 2, TILE_VECTORS); break;
    case 3: product_tile(job, 3, TILE_VECTORS); break;
    case 4: product_tile(job, 4, TILE_VECTORS); break;
    case 5: product_tile(job, 5, TILE_VECTORS); break;
    default: product_tile(job, TILE_ROWS, TILE_VECTORS); break;
    }
    // clang-format on
}

/* One segment, starting at `k`, of some rows against one panel. */
static void product_panel(const ls_matmul *m, ls_range rows, int64_t col, int64_t k)
{
    tile_job job = {.b = m->packed + col * m->depth + k * TILE_COLS,
                    .out_stride = m->cols,
                    .a_stride = m->depth,
                    .addend_stride = k ? m->cols : 0,
                    .depth = ls_min(LS_SEGMENT, m->depth - k),
                    .cols = m->cols - col};
    const float *next_panel = col + TILE_COLS < m->cols ? job.b + m->depth * TILE_COLS : m->packed;
    const int64_t count = rows.end - rows.begin, tiles = ls_ceil_div(count, TILE_ROWS);
    for (int64_t i = 0, row = rows.begin; i < tiles; i++) {
        /* A tile of one or two rows has too few chains to hide the latency, so the last two tiles are evened out. */
        const int64_t height = i + 2 == tiles ? (rows.end - row + 1) / 2 : ls_min(TILE_ROWS, rows.end - row);
        const int64_t fetched = i * (job.depth / 4) * LINE_FLOATS;
        job.out = m->out + row * m->cols + col;
        job.a = m->a + row * m->depth + k;
        job.addend = k ? job.out : m->bias ? m->bias + col : NULL;
        job.ahead = fetched < job.depth * TILE_COLS ? next_panel + fetched : job.b;
        product_tile_of(&job, height);
        row += height;
    }
}

static void product_block(const ls_matmul *m, ls_range rows, ls_range panels)
{
    const int64_t block = A_BLOCK_FLOATS / ls_min(m->depth, LS_SEGMENT) / TILE_ROWS * TILE_ROWS;
    for (int64_t row = rows.begin; row < rows.end; row += block)
        for (int64_t k = 0; k < m->depth; k += LS_SEGMENT)
            for (int64_t panel = panels.begin; panel < panels.end; panel++)
                product_panel(m, (ls_range){row, ls_min(row + block, rows.end)}, panel * TILE_COLS, k);
}

static void product_by_rows(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_matmul *m = args;
    product_block(m, (ls_range){begin, end}, (ls_range){0, ls_ceil_div(m->cols, TILE_COLS)});
}

static void product_by_panels(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_matmul *m = args;
    product_block(m, (ls_range){0, m->rows}, (ls_range){begin, end});
}

/* Threads divide the larger side, and each reads all of the smaller one. */
static void matmul(ls_device *device, const ls_matmul *m)
{
    if (m->rows > m->cols)
        ls_device_split(device, m->rows, m->cols * m->depth / 16, product_by_rows, m);
    else
        ls_device_split(device, ls_ceil_div(m->cols, TILE_COLS), m->rows * m->depth, product_by_panels, m);
}
