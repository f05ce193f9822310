/* Searching. */
#pragma once

#include "backends/decode.h"
#include "definitions/common.h"

static void attend_from_row(const ls_cached_args *a, int64_t sample, int64_t row, int64_t head)
{
    const int64_t cols = (int64_t)a->heads * a->width, own = row * cols + head * a->width;
    const int64_t n = a->places ? a->longest : a->keys[sample + 1] - a->keys[sample];
    float *s = a->weights + (row * a->heads + head) * a->longest;
    for (int64_t j = 0; j < n; j++) {
        const int64_t key = a->places ? a->places[row * n + j] : a->keys[sample] + j;
        s[j] = lane_dot(a->q + own, a->k + key * cols + head * a->width, a->width) * a->scale;
        if (a->bias)
            s[j] += a->bias[(int64_t)a->buckets[j] * a->heads + head];
    }
    const float max = greatest(s, n);
    for (int64_t j = 0; j < n; j++)
        s[j] = vf_exp(s[j] - max);
    const float share = 1 / lane_sum(s, n);
    for (int64_t c = 0; c < a->width; c++) {
        a->out[own + c] = 0;
        for (int64_t j = 0; j < n; j++) {
            const int64_t key = a->places ? a->places[row * n + j] : a->keys[sample] + j;
            a->out[own + c] = fmaf(s[j] * share, a->v[key * cols + head * a->width + c], a->out[own + c]);
        }
    }
}

static void cached_attention(ls_device *device, const ls_cached_args *a)
{
    for (int64_t sample = 0; sample < a->samples; sample++)
        for (int64_t row = a->queries[sample]; row < a->queries[sample + 1]; row++)
            for (int64_t head = 0; head < a->heads; head++)
                attend_from_row(a, sample, row, head);
}

static void best_tokens(ls_device *device, const ls_best_tokens_args *a)
{
    for (int64_t row = 0; row < a->rows; row++) {
        const float *x = a->logits + row * a->cols, max = greatest(x, a->cols) + 0.0F;
        float lanes[SUM_LANES] = {0};
        for (int64_t id = 0; id < a->cols; id++)
            lanes[id % SUM_LANES] += vf_exp(x[id] - max);
        const float total = vf_log(halve(lanes));
        for (int64_t i = row * a->k; i < (row + 1) * a->k; i++) {
            a->best[i] = -INFINITY;
            a->ids[i] = -1;
        }
        for (int32_t id = 0; id < a->cols; id++) {
            int64_t rank = 0;
            for (int32_t other = 0; other < a->cols; other++)
                rank += x[other] > x[id] || (x[other] == x[id] && other < id);
            if (rank < a->k && x[id] > -INFINITY) {
                a->best[row * a->k + rank] = (x[id] - max) - total;
                a->ids[row * a->k + rank] = id;
            }
        }
    }
}
