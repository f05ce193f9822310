/* Attention. A head of one sample is a few small products, on the same tile as the large ones. */
#pragma once

#include "backends/cpu/gradient.h"
#include "backends/cpu/row_sum.h"

typedef float attention_scratch[LS_MOST_ATTENDED * TILE_COLS]; /* a panel */

/* Element [r][k] is at[r * down + k * along]. */
typedef struct operand {
    const float *at;
    int64_t down, along;
} operand;

LS_INLINE void small_tile(float *out, int64_t stride, int rows, int vectors, int64_t cols, operand a,
                          const float *panel, int64_t depth)
{
    tile t;
    tile_chains(&t, rows, vectors, a.at, a.down, a.along, panel, depth, panel);
    UNROLLED
    for (int r = 0; r < rows; r++) {
        UNROLLED
        for (int64_t v = 0; v < vectors; v++)
            if (cols > v * LANES)
                vf_put(out + r * stride + v * LANES, t.at[r][v], cols - v * LANES);
    }
}

/* out[rows][cols] = a[rows][depth] * b[depth][cols], each output one chain. */
static __attribute__((noinline)) void small_product(float *out, int64_t stride, int64_t rows, int64_t cols,
                                                    int64_t depth, operand a, operand b, float *panel)
{
    for (int64_t col = 0; col < cols; col += TILE_COLS) {
        const ls_pack p = {panel, b.at + col * b.along, depth, ls_min(TILE_COLS, cols - col), b.down, b.along};
        if (b.along == 1)
            pack_rows(&p, 0, depth, NULL);
        else
            pack_panels(&p, 0, 1, NULL);
        for (int64_t next = 0; next < rows;) {
            /* The last tile goes back over some rows, rather than be short. */
            const int height = rows >= TILE_ROWS ? TILE_ROWS : rows >= 3 ? 3 : 1;
            const int64_t row = ls_min(next, rows - height);
            const operand part = {a.at + row * a.down, a.down, a.along};
            float *corner = out + row * stride + col;
            if (height == TILE_ROWS && p.cols <= LANES)
                small_tile(corner, stride, TILE_ROWS, 1, p.cols, part, panel, depth);
            else if (height == TILE_ROWS)
                small_tile(corner, stride, TILE_ROWS, TILE_VECTORS, p.cols, part, panel, depth);
            else if (height == 3)
                small_tile(corner, stride, 3, TILE_VECTORS, p.cols, part, panel, depth);
            else
                small_tile(corner, stride, 1, TILE_VECTORS, p.cols, part, panel, depth);
            next = row + height;
        }
    }
}

/* One head of one sample. */
typedef struct head_view {
    int64_t queries, keys;
    int64_t query_at, key_at, cols; /* in the arrays of q and of k */
    int64_t out_at, value_at, value_cols;
    float *weights, *work;
    int64_t stride; /* between their rows */
} head_view;

/* `work` is the same rows for all of a thread's samples that fit there, so that it stays in the cache. */
static head_view view_head(const ls_attention_args *a, int64_t first_sample, int64_t sample, int64_t head)
{
    const int64_t cols = (int64_t)a->heads * a->width, stride = (int64_t)a->heads * a->longest;
    const int64_t value_cols = (int64_t)a->heads * a->value_width;
    return (head_view){a->queries[sample + 1] - a->queries[sample],
                       a->keys[sample + 1] - a->keys[sample],
                       a->queries[sample] * cols + head * a->width,
                       a->keys[sample] * cols + head * a->width,
                       cols,
                       a->queries[sample] * value_cols + head * a->value_width,
                       a->keys[sample] * value_cols + head * a->value_width,
                       value_cols,
                       a->weights + a->queries[sample] * stride + head * a->longest,
                       a->work + a->queries[first_sample] * stride,
                       stride};
}

static void keep_weights(const head_view *h, float keep)
{
    for (int64_t row = 0; row < h->queries * h->stride; row += h->stride)
        ALONG (i, h->keys)
            vf_put(h->work + row + i, kept_weight(vf_get(h->weights + row + i, h->keys - i), keep), h->keys - i);
}

static void attention_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_attention_args a = *(const ls_attention_args *)args;
    for (int64_t s = begin; s < end; s++)
        for (int64_t head = 0; head < a.heads && a.queries[s + 1] > a.queries[s]; head++) {
            const head_view h = view_head(&a, begin, s, head);
            small_product(h.weights, h.stride, h.queries, h.keys, a.width, (operand){a.q + h.query_at, h.cols, 1},
                          (operand){a.k + h.key_at, 1, h.cols}, scratch);
            for (int64_t t = 0; t < h.queries && a.allowed; t++)
                mask_scores(h.weights + t * h.stride, h.keys, a.allowed, t);
            for (int64_t t = 0; t < h.queries; t++)
                softmax_in_place(h.weights + t * h.stride, h.keys, a.scale);
            for (int64_t t = 0; t < h.queries && a.probability > 0; t++)
                for (int64_t block = 0; block < ls_ceil_div(h.keys, DRAW_COLS) * DRAW_LANES; block += LANES)
                    drop_weights_at(&a, h.weights + t * h.stride, h.keys, s, t * a.heads + head, block);
            keep_weights(&h, a.keep);
            small_product(a.out + h.out_at, h.value_cols, h.queries, a.value_width, h.keys,
                          (operand){h.work, h.stride, 1}, (operand){a.v + h.value_at, h.value_cols, 1}, scratch);
        }
}

static void attention_backward_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_attention_args a = *(const ls_attention_args *)args;
    for (int64_t s = begin; s < end; s++)
        for (int64_t head = 0; head < a.heads; head++) {
            const head_view h = view_head(&a, begin, s, head);
            const operand d_out = {a.out + h.out_at, h.value_cols, 1}, work = {h.work, h.stride, 1},
                          turned = {h.work, 1, h.stride};
            keep_weights(&h, a.keep);
            small_product(a.dv + h.value_at, h.value_cols, h.keys, a.value_width, h.queries, turned, d_out, scratch);
            small_product(h.work, h.stride, h.queries, h.keys, a.value_width, d_out,
                          (operand){a.v + h.value_at, 1, h.value_cols}, scratch);
            for (int64_t t = 0; t < h.queries; t++)
                softmax_backward_row(h.work + t * h.stride, h.weights + t * h.stride, h.keys, a.keep, a.scale);
            small_product(a.dq + h.query_at, h.cols, h.queries, a.width, h.keys, work,
                          (operand){a.k + h.key_at, h.cols, 1}, scratch);
            small_product(a.dk + h.key_at, h.cols, h.keys, a.width, h.queries, turned,
                          (operand){a.q + h.query_at, h.cols, 1}, scratch);
        }
}

static void attention(ls_device *device, const ls_attention_args *a)
{
    ls_device_split(device, a->samples, (int64_t)a->longest * a->heads * a->width,
                    a->dq ? attention_backward_part : attention_part, a);
}
