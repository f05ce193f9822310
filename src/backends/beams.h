/* The steps of a search that every back end shares. It follows a back end's row_sum header. */
#pragma once

#include "backends/decode.h"
#include "backends/ranks.h"

LS_INLINE int64_t cached_keys(const ls_cached_args *a, int64_t sample)
{
    return a->places ? a->longest : a->keys[sample + 1] - a->keys[sample];
}

/* Where key j of a row begins, in k and in v. */
LS_INLINE int64_t cached_at(const ls_cached_args *a, int64_t sample, int64_t row, int64_t j)
{
    return (a->places ? a->places[row * a->longest + j] : a->keys[sample] + j) * a->heads * a->width;
}

LS_INLINE float cached_score(const ls_cached_args *a, float dot, int64_t j, int64_t head)
{
    return a->bias ? dot * a->scale + a->bias[(int64_t)a->buckets[j] * a->heads + head] : dot * a->scale;
}

/* Turns a row's best logits into log-probabilities. */
LS_INLINE void normalise_best(const ls_top_k *t, int64_t row)
{
    const float *logits = t->scores + row * t->cols, max = row_max(logits, t->cols);
    const float sum = exp_row(NULL, logits, t->cols, max, 1);
    const float total = sum >= 1 ? first_lane(vf_log(vf_set(sum))) : sum;
    for (int64_t i = row * t->k; ONCE && i < (row + 1) * t->k; i++)
        t->best[i] = (t->best[i] - max) - total;
}
