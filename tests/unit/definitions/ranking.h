/* Ranking by sorting, and its metrics as RecBole defines them. */
#pragma once

#include <stdlib.h>

#include "definitions/common.h"

static bool is_among(ls_id_lists lists, int64_t row, int64_t end, int64_t id)
{
    bool found = false;
    for (int64_t i = lists.offsets[row]; i < end; i++)
        found = found || lists.ids[i] == id;
    return found;
}

typedef struct candidate {
    float score;
    int32_t id;
} candidate;

static int better_first(const void *left, const void *right)
{
    const candidate *a = left, *b = right;
    return a->score > b->score ? -1 : a->score < b->score ? 1 : a->id - b->id;
}

static void top_k(ls_device *device, const ls_top_k *t)
{
    candidate *all = malloc((size_t)(t->k + t->cols) * sizeof *all);
    for (int64_t r = 0; r < t->rows; r++) {
        size_t count = 0;
        for (int64_t i = r * t->k; i < (r + 1) * t->k; i++)
            all[count++] = t->first ? (candidate){t->best[i], t->best_ids[i]} : (candidate){-INFINITY, -1};
        for (int64_t c = 0; c < t->cols; c++)
            if (is_among(t->listed, r, t->listed.offsets[r + 1], t->first + c) == (bool)t->only_listed)
                all[count++] = (candidate){t->scores[r * t->cols + c], (int32_t)(t->first + c)};
        qsort(all, count, sizeof *all, better_first);
        for (int64_t i = 0; i < t->k; i++) {
            t->best[r * t->k + i] = all[i].score;
            t->best_ids[r * t->k + i] = all[i].id;
        }
    }
    free(all);
}

static void score_ranking(ls_device *device, const ls_ranking_args *a)
{
    for (int64_t r = 0; r < a->rows; r++) {
        int64_t relevant = 0, hits = 0, first_hit = 0;
        float gain = 0, ideal = 0;
        for (int64_t i = a->relevant.offsets[r]; i < a->relevant.offsets[r + 1]; i++)
            relevant += !is_among(a->relevant, r, i, a->relevant.ids[i]);
        for (int64_t i = 0; i < ls_min(relevant, a->k); i++)
            ideal += a->discounts[i];
        for (int64_t i = 0; i < a->k; i++)
            if (is_among(a->relevant, r, a->relevant.offsets[r + 1], a->ranked[r * a->stride + i])) {
                first_hit = hits++ ? first_hit : i + 1;
                gain += a->discounts[i];
            }
        const float above[] = {
            [LS_RECALL] = (float)hits, [LS_MRR] = 1, [LS_NDCG] = gain, [LS_HIT] = 1, [LS_PRECISION] = (float)hits};
        const float below[] = {[LS_RECALL] = (float)relevant,
                               [LS_MRR] = (float)first_hit,
                               [LS_NDCG] = ideal,
                               [LS_HIT] = 1,
                               [LS_PRECISION] = (float)a->k};
        a->out[r] = hits ? above[a->kind] / below[a->kind] : 0;
    }
}
