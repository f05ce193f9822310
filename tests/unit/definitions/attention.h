/* Attention, one head of one query at a time. */
#pragma once

#include "definitions/common.h"

static float weight_after_dropout(const ls_attention_args *a, float p)
{
    return signbit(p) ? 0 : p * a->keep;
}

/* However long, these have no segments. */
static float chain(const float *a, int64_t a_stride, const float *b, int64_t b_stride, int64_t count)
{
    float sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum = fmaf(a[i * a_stride], b[i * b_stride], sum);
    return sum;
}

static bool is_allowed(const ls_attention_args *a, int64_t query, int64_t key, int64_t keys)
{
    return !a->allowed || a->allowed[query * ls_ceil_div(keys, 32) + key / 32] >> key % 32 & 1;
}

static void attend(const ls_attention_args *a, int64_t sample, int64_t row, int64_t head)
{
    const int64_t cols = (int64_t)a->heads * a->width, keys = a->keys[sample + 1] - a->keys[sample];
    const int64_t own = row * cols + head * a->width, first = a->keys[sample] * cols + head * a->width;
    const int64_t value_cols = (int64_t)a->heads * a->value_width,
                  values = a->keys[sample] * value_cols + head * a->value_width;
    float *out = a->out + row * value_cols + head * a->value_width;
    float e[LS_MOST_ATTENDED] = {0}, w[LS_MOST_ATTENDED] = {0}, *p = a->weights + (row * a->heads + head) * a->longest;
    ls_address address = a->address;
    address.sample += (uint32_t)sample;
    for (int64_t j = 0; j < keys; j++)
        e[j] = is_allowed(a, row - a->queries[sample], j, keys)
                   ? chain(a->q + own, 1, a->k + first + j * cols, 1, a->width)
                   : -INFINITY;
    const float max = greatest(e, keys);
    for (int64_t j = 0; j < keys; j++)
        e[j] = vf_exp((e[j] - max) * a->scale);
    const float total = lane_sum(e, keys);
    for (int64_t j = 0; j < keys; j++) {
        const bool dropped = is_dropped(address, (row - a->queries[sample]) * a->heads + head, j, keys, a->probability);
        p[j] = copysignf(e[j] * (1 / total), dropped ? -1 : 1);
        w[j] = weight_after_dropout(a, p[j]);
    }
    for (int64_t c = 0; c < a->value_width; c++)
        out[c] = chain(w, 1, a->v + values + c, value_cols, keys);
}

/* Each query adds one link to the chains of dk and dv. */
static void attend_backward(const ls_attention_args *a, int64_t sample, int64_t row, int64_t head)
{
    const int64_t cols = (int64_t)a->heads * a->width, keys = a->keys[sample + 1] - a->keys[sample];
    const int64_t own = row * cols + head * a->width, first = a->keys[sample] * cols + head * a->width;
    const int64_t value_cols = (int64_t)a->heads * a->value_width,
                  values = a->keys[sample] * value_cols + head * a->value_width;
    float *out = a->out + row * value_cols + head * a->value_width;
    const float *p = a->weights + (row * a->heads + head) * a->longest;
    float w[LS_MOST_ATTENDED] = {0}, g[LS_MOST_ATTENDED] = {0}, ds[LS_MOST_ATTENDED] = {0};
    for (int64_t j = 0; j < keys; j++) {
        w[j] = weight_after_dropout(a, p[j]);
        g[j] = chain(out, 1, a->v + values + j * value_cols, 1, a->value_width);
    }
    const float total = lane_dot(w, g, keys);
    for (int64_t j = 0; j < keys; j++)
        ds[j] = fmaf(w[j], g[j], fabsf(p[j]) * -total) * a->scale;
    for (int64_t c = 0; c < a->width; c++) {
        a->dq[own + c] = chain(ds, 1, a->k + first + c, cols, keys);
        for (int64_t j = 0, at = first + c; j < keys; j++, at += cols)
            a->dk[at] = fmaf(ds[j], a->q[own + c], a->dk[at]);
    }
    for (int64_t c = 0; c < a->value_width; c++)
        for (int64_t j = 0, at = values + c; j < keys; j++, at += value_cols)
            a->dv[at] = fmaf(w[j], out[c], a->dv[at]);
}

static void attention(ls_device *device, const ls_attention_args *a)
{
    for (int64_t i = 0; a->dq && i < (int64_t)a->key_rows * a->heads * a->width; i++)
        a->dk[i] = 0;
    for (int64_t i = 0; a->dq && i < (int64_t)a->key_rows * a->heads * a->value_width; i++)
        a->dv[i] = 0;
    for (int64_t s = 0; s < a->samples; s++)
        for (int64_t row = a->queries[s]; row < a->queries[s + 1]; row++)
            for (int64_t head = 0; head < a->heads; head++)
                (a->dq ? attend_backward : attend)(a, s, row, head);
}
