/* Ranking. */
#pragma once

#include "backends/cuda/row_sum.cuh"
#include "backends/ranks.h"

/* A warp looks for a score that beats the k-th best, which soon becomes rare; one thread then takes it in. */
struct top_k_row : ls_top_k {
    enum { GLANCE = 4 * WARP };

    __device__ void operator()(int64_t row, int64_t) const
    {
        if (ONCE)
            begin_top_k(this, row);
        for (int64_t col = 0; col < cols; col += GLANCE) {
            const int64_t count = min(cols - col, (int64_t)GLANCE);
            const float most = row_max(scores + row * cols + col, count);
            if (ONCE && most > best[(row + 1) * k - 1])
                offer_items(this, row, col, col + count);
        }
    }
};

static void top_k(ls_device *device, const ls_top_k *t)
{
    for_each_warp(device, t->rows, top_k_row{*t});
}

struct ranking_cell : ls_ranking_args {
    __device__ void operator()(int64_t row, int64_t) const { out[row] = ranking_score(this, row); }
};

static void score_ranking(ls_device *device, const ls_ranking_args *a)
{
    for_each_cell(device, a->rows, 1, ranking_cell{*a});
}
