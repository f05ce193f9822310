/* A search's attention is bound by reading the cache, so a sample's beams and heads go through it together, in order.
 */
#pragma once

#include "backends/cpu/rank.h"

#include "backends/beams.h"

enum { VALUES_AT_ONCE = 8 }; /* keys whose values join a chain between its load and its store */

/* The same lanes as row_dot's, but they stay in registers where the columns are whole runs of them. */
LS_INLINE float head_dot(const float *q, const float *k, int64_t width)
{
    if (width % LS_SUM_LANES || LANES == 1)
        return row_dot(q, k, width);
    row_sum sum;
    UNROLLED
    for (int64_t lane = 0; lane < LS_SUM_LANES; lane += LANES) {
        vf chain = vf_set(0);
        for (int64_t i = lane; i < width; i += LS_SUM_LANES)
            chain = vf_fma(vf_load(q + i), vf_load(k + i), chain);
        vf_store(sum.lanes + lane, chain);
    }
    return row_sum_total(&sum);
}

static void weigh_keys(const ls_cached_args a, int64_t sample, ls_range heads)
{
    const int64_t keys = cached_keys(&a, sample), first = a.queries[sample], end = a.queries[sample + 1];
    for (int64_t j = 0; j < keys; j++)
        for (int64_t row = first; row < end; row++) {
            const float *k = a.k + cached_at(&a, sample, row, j);
            for (int64_t head = heads.begin; head < heads.end; head++) {
                const float dot = head_dot(a.q + (row * a.heads + head) * a.width, k + head * a.width, a.width);
                a.weights[(row * a.heads + head) * a.longest + j] = cached_score(&a, dot, j, head);
            }
        }
    for (int64_t row = first; row < end; row++)
        for (int64_t head = heads.begin; head < heads.end; head++)
            softmax_in_place(a.weights + (row * a.heads + head) * a.longest, keys, 1);
}

LS_INLINE void add_values(const ls_cached_args *a, int64_t sample, ls_range heads, int64_t j, int count)
{
    for (int64_t row = a->queries[sample]; row < a->queries[sample + 1]; row++) {
        const float *values[VALUES_AT_ONCE];
        UNROLLED
        for (int i = 0; i < count; i++)
            values[i] = a->v + cached_at(a, sample, row, j + i);
        for (int64_t head = heads.begin; head < heads.end; head++) {
            const float *weights = a->weights + (row * a->heads + head) * a->longest + j;
            float *out = a->out + (row * a->heads + head) * a->width;
            ALONG (c, a->width) {
                vf chain = j ? vf_get(out + c, a->width - c) : vf_set(0);
                UNROLLED
                for (int i = 0; i < count; i++)
                    chain = vf_fma(vf_set(weights[i]), vf_get(values[i] + head * a->width + c, a->width - c), chain);
                vf_put(out + c, chain, a->width - c);
            }
        }
    }
}

static void cached_attention_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_cached_args a = *(const ls_cached_args *)args;
    for (int64_t sample = begin / a.heads; sample * a.heads < end; sample++) {
        const ls_range heads = {ls_max(begin - sample * a.heads, 0), ls_min(end - sample * a.heads, a.heads)};
        const int64_t keys = cached_keys(&a, sample);
        if (a.queries[sample] == a.queries[sample + 1])
            continue;
        weigh_keys(a, sample, heads);
        int64_t j = 0;
        for (; j + VALUES_AT_ONCE <= keys; j += VALUES_AT_ONCE)
            add_values(&a, sample, heads, j, VALUES_AT_ONCE);
        for (; j < keys; j++)
            add_values(&a, sample, heads, j, 1);
    }
}

static void cached_attention(ls_device *device, const ls_cached_args *a)
{
    ls_device_split(device, (int64_t)a->samples * a->heads, (int64_t)a->longest * a->width, cached_attention_part, a);
}

static void best_tokens_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    for (int64_t row = begin; row < end; row++) {
        top_k_part(args, row, row + 1, scratch);
        normalise_best(args, row);
    }
}

static void best_tokens(ls_device *device, const ls_best_tokens_args *a)
{
    ls_device_split(device, a->rows, a->cols, best_tokens_part,
                    &(ls_top_k){a->best, a->ids, a->logits, .rows = a->rows, .cols = a->cols, .k = a->k});
}
