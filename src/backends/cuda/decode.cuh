/* The kernels of a search. */
#pragma once

#include "backends/cuda/rank.cuh"

#include "backends/beams.h"

/* A thread takes one head of one key, and holds all the lanes of its sum. */
struct cached_key : ls_cached_args {
    __device__ void operator()(int64_t query, int64_t j) const
    {
        const int64_t row = (uint32_t)query / (uint32_t)heads, head = query - row * heads;
        const int64_t sample = group_run{queries, 0, samples}.group_of(row);
        if (j >= cached_keys(this, sample))
            return;
        const float *own = q + query * width, *key = k + cached_at(this, sample, row, j) + head * width;
        float lanes[WARP] = {};
        for (int first = 0; first < width; first += WARP) {
            UNROLLED
            for (int i = 0; i < WARP; i++)
                if (first + i < width)
                    lanes[i] = vf_fma(own[first + i], key[first + i], lanes[i]);
        }
        UNROLLED
        for (int half = WARP / 2; half > 0; half /= 2) {
            UNROLLED
            for (int i = 0; i < WARP / 2; i++)
                if (i < half)
                    lanes[i] += lanes[i + half];
        }
        weights[query * longest + j] = cached_score(this, lanes[0], j, head);
    }
};

/* A warp takes one head of one row. */
struct cached_query : ls_cached_args {
    __device__ void operator()(int64_t query, int64_t) const
    {
        const int64_t row = (uint32_t)query / (uint32_t)heads, head = query - row * heads;
        const int64_t sample = group_run{queries, 0, samples}.group_of(row), n = cached_keys(this, sample);
        float *w = weights + query * longest;
        softmax_in_place(w, n, 1);
        __syncwarp();
        ALONG (c, width) {
            float sum = 0;
            for (int64_t j = 0; j < n; j++)
                sum = vf_fma(w[j], v[cached_at(this, sample, row, j) + head * width + c], sum);
            out[query * width + c] = sum;
        }
    }
};

static void cached_attention(ls_device *device, const ls_cached_args *a)
{
    for_each_cell(device, (int64_t)a->rows * a->heads, a->longest, cached_key{*a});
    for_each_warp(device, (int64_t)a->rows * a->heads, cached_query{*a});
}

struct best_tokens_row : top_k_row {
    __device__ void operator()(int64_t row, int64_t lane) const
    {
        top_k_row::operator()(row, lane);
        normalise_best(this, row);
    }
};

static void best_tokens(ls_device *device, const ls_best_tokens_args *a)
{
    for_each_warp(device, a->rows, best_tokens_row{{{a->best, a->ids, a->logits, {}, a->rows, a->cols, 0, a->k, 0}}});
}
