/* Attention over short samples. A warp takes one head of one query; a sample's keys and values stay in the cache. */
#pragma once

#include "backends/cuda/row_sum.cuh"

/* One chain over `count` products. */
LS_INLINE float chain(const float *a, int64_t a_stride, const float *b, int64_t b_stride, int64_t count)
{
    float sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum = vf_fma(a[i * a_stride], b[i * b_stride], sum);
    return sum;
}

LS_INLINE float chain_of_kept(const float *weights, int64_t stride, float keep, const float *b, int64_t b_stride,
                              int64_t count)
{
    float sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum = vf_fma(kept_weight(weights[i * stride], keep), b[i * b_stride], sum);
    return sum;
}

struct attention_query : ls_attention_args {
    __device__ void operator()(int64_t row, int64_t thread) const
    {
        const int64_t head = thread / WARP, cols = (int64_t)heads * width;
        const int64_t sample = group_run{queries, 0, samples}.group_of(row), n = keys[sample + 1] - keys[sample];
        const int64_t own = row * cols + head * width, first = keys[sample] * cols + head * width;
        const int64_t value_cols = (int64_t)heads * value_width;
        const float *values = v + keys[sample] * value_cols + head * value_width;
        float *result = out + row * value_cols + head * value_width;
        float *w = weights + (row * heads + head) * longest, *d = work + (row * heads + head) * longest;
        if (dq) {
            ALONG (j, n)
                d[j] = chain(result, 1, values + j * value_cols, 1, value_width);
            softmax_backward_row(d, w, n, keep, scale);
            __syncwarp();
            ALONG (c, width)
                dq[own + c] = chain(d, 1, k + first + c, cols, n);
            return;
        }
        ALONG (j, n)
            w[j] = chain(q + own, 1, k + first + j * cols, 1, width);
        if (allowed)
            mask_scores(w, n, allowed, row - queries[sample]);
        softmax_in_place(w, n, scale);
        __syncwarp();
        ALONG (block, probability > 0 ? (n + DRAW_COLS - 1) / DRAW_COLS * DRAW_LANES : 0)
            drop_weights_at(this, w, n, sample, (row - queries[sample]) * heads + head, block);
        __syncwarp();
        ALONG (c, value_width)
            result[c] = chain_of_kept(w, 1, keep, values + c, value_cols, n);
    }
};

struct attention_key : ls_attention_args {
    __device__ void operator()(int64_t row, int64_t col) const
    {
        const int64_t sample = group_run{keys, 0, samples}.group_of(row), first = queries[sample];
        const int64_t n = queries[sample + 1] - first, cols = (int64_t)heads * width, stride = (int64_t)heads * longest;
        const int64_t at = first * stride + row - keys[sample], value_cols = (int64_t)heads * value_width;
        if (col < value_cols)
            dv[row * value_cols + col] =
                chain_of_kept(weights + at + (int64_t)((uint32_t)col / (uint32_t)value_width) * longest, stride, keep,
                              out + first * value_cols + col, value_cols, n);
        if (col < cols)
            dk[row * cols + col] = chain(work + at + (int64_t)((uint32_t)col / (uint32_t)width) * longest, stride,
                                         q + first * cols + col, cols, n);
    }
};

static void attention(ls_device *device, const ls_attention_args *a)
{
    for_each_cell(device, a->rows, (int64_t)a->heads * WARP, attention_query{*a});
    if (a->dq)
        for_each_cell(device, a->key_rows, a->heads * ls_max(a->width, a->value_width), attention_key{*a});
}
