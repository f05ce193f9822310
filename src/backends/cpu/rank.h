/* Ranking. */
#pragma once

#include "backends/cpu/row_sum.h"
#include "backends/device.h"
#include "backends/ranks.h"

enum { GLANCE = 32 }; /* items that are passed over at once if none beats the k-th best */

static void top_k_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_top_k t = *(const ls_top_k *)args;
    for (int64_t row = begin; row < end; row++) {
        const float *scores = t.scores + row * t.cols, *least = t.best + (row + 1) * t.k - 1;
        begin_top_k(&t, row);
        int64_t col = 0;
        for (; col + GLANCE <= t.cols; col += GLANCE) {
            vf most = vf_set(*least);
            UNROLLED
            for (int64_t i = 0; i < GLANCE; i += LANES)
                most = vf_max(vf_load(scores + col + i), most);
            if (vf_largest(most) > *least)
                offer_items(&t, row, col, col + GLANCE);
        }
        offer_items(&t, row, col, t.cols);
    }
}

static void top_k(ls_device *device, const ls_top_k *t)
{
    ls_device_split(device, t->rows, t->cols / 4, top_k_part, t);
}

static void score_ranking_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_ranking_args *a = args;
    for (int64_t row = begin; row < end; row++)
        a->out[row] = ranking_score(a, row);
}

static void score_ranking(ls_device *device, const ls_ranking_args *a)
{
    ls_device_split(device, a->rows, 8 * a->k, score_ranking_part, a);
}
