/* The steps of ranking that go one item at a time, on every back end. */
#pragma once

#include "backends/kernels.h"
#include "numerics/simd.h"

LS_INLINE bool is_listed(const ls_id_lists *lists, int64_t row, int32_t id)
{
    if (!lists->offsets)
        return false;
    int64_t at = lists->offsets[row], left = lists->offsets[row + 1] - at;
    for (; left > 1; left -= left / 2) /* with no branch to mispredict */
        at += lists->ids[at + left / 2] <= id ? left / 2 : 0;
    return left && lists->ids[at] == id;
}

LS_INLINE void begin_top_k(const ls_top_k *t, int64_t row)
{
    for (int64_t i = row * t->k; t->first == 0 && i < (row + 1) * t->k; i++) {
        t->best[i] = -__builtin_inff();
        t->best_ids[i] = -1;
    }
}

/* Items come in the order of their ids, so among equals the earlier one stays ahead. */
LS_INLINE void offer_items(const ls_top_k *t, int64_t row, int64_t begin, int64_t end)
{
    float *best = t->best + row * t->k;
    int32_t *ids = t->best_ids + row * t->k;
    for (int64_t col = begin; col < end; col++) {
        const float score = t->scores[row * t->cols + col];
        const int32_t id = (int32_t)(t->first + col);
        if (!(score > best[t->k - 1]) || is_listed(&t->listed, row, id) != (t->only_listed != 0))
            continue;
        int64_t place = t->k - 1;
        for (; place > 0 && score > best[place - 1]; place--) {
            best[place] = best[place - 1];
            ids[place] = ids[place - 1];
        }
        best[place] = score;
        ids[place] = id;
    }
}

LS_INLINE float ranking_score(const ls_ranking_args *a, int64_t row)
{
    const int64_t first = a->relevant.offsets[row], end = a->relevant.offsets[row + 1];
    float wanted = 0, hits = 0, reciprocal = 0, gain = 0, ideal = 0;
    for (int64_t i = first; i < end; i++)
        wanted += i == first || a->relevant.ids[i] != a->relevant.ids[i - 1] ? 1.0F : 0.0F;
    for (int64_t i = 0; i < a->k; i++) {
        ideal += (float)i < wanted ? a->discounts[i] : 0;
        if (!is_listed(&a->relevant, row, a->ranked[row * a->stride + i]))
            continue;
        reciprocal = hits == 0 ? 1 / (float)(i + 1) : reciprocal;
        gain += a->discounts[i];
        hits += 1;
    }
    if (hits == 0)
        return 0;
    switch (a->kind) {
    case LS_RECALL:
        return hits / wanted;
    case LS_MRR:
        return reciprocal;
    case LS_NDCG:
        return gain / ideal;
    case LS_HIT:
        return 1;
    default:
        return hits / (float)a->k;
    }
}
