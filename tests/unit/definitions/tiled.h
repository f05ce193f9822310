/* Tiled attention, one query at a time. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "backends/tiled.h"
#include "definitions/common.h"

typedef struct tiled_query {
    const ls_tiled_args *a;
    int64_t sample, head, place, keys;
    int64_t seen;             /* the keys in its squares */
    int64_t at, key_at, cols; /* of it and of the first key, in the arrays */
    float *moments;
} tiled_query;

static float floored_exp(float x)
{
    return x < -40 ? 0 : vf_exp(x);
}

static float tiled_score(const tiled_query *t, int64_t j)
{
    const ls_tiled_args *a = t->a;
    float s = a->table ? a->table[a->buckets[j - t->place] * t->a->heads + t->head] : 0;
    s = a->causal && j > t->place ? -INFINITY : s;
    for (int64_t c = 0; c < a->width; c++)
        s = fmaf(a->q[t->at + c] * a->scale, a->k[t->key_at + j * t->cols + c], s);
    return s;
}

static bool tiled_drops(const tiled_query *t, int64_t j)
{
    ls_address address = t->a->address;
    address.sample += (uint32_t)t->sample;
    const int64_t block = (t->place * t->a->heads + t->head) * ls_ceil_div(t->keys, 8) + j / 8;
    const uint32_t word = philox_word(address, (uint32_t)block, (int)(j % 8 / 2));
    return (j % 2 ? word / 65536 : word % 65536) < (uint32_t)t->a->threshold;
}

static void tiled_forward(const tiled_query *t)
{
    const ls_tiled_args *a = t->a;
    float max = -INFINITY, sums[SUM_LANES] = {0}, *out = a->out + t->at;
    memset(out, 0, (size_t)a->width * sizeof *out);
    for (int64_t first = 0; first < t->seen; first += 64) {
        const int64_t count = ls_min(64, t->seen - first);
        float scores[64], runs[8] = {0};
        for (int64_t j = 0; j < count; j++)
            scores[j] = tiled_score(t, first + j);
        const float next = fmaxf(max, greatest(scores, count)), factor = floored_exp(max - next);
        max = next;
        for (int64_t c = 0; c < a->width; c++)
            out[c] *= factor;
        for (int64_t j = 0; j < count; j++) {
            const float e = floored_exp(scores[j] - max), kept = tiled_drops(t, first + j) ? 0 : e;
            runs[j / 8] += e;
            for (int64_t c = 0; c < a->width; c++)
                out[c] = fmaf(kept, a->v[t->key_at + (first + j) * t->cols + c], out[c]);
        }
        for (int r = 0; r < 8; r++)
            sums[r] = fmaf(sums[r], factor, runs[r]);
    }
    t->moments[0] = max + 0.0F;
    t->moments[1] = 1 / halve(sums);
    for (int64_t c = 0; c < a->width; c++)
        out[c] *= t->moments[1] * a->keep;
}

static void tiled_backward(const tiled_query *t, float *ds)
{
    const ls_tiled_args *a = t->a;
    const float *dy = a->dy + t->at, d = product(NULL, dy, 1, a->out + t->at, 1, a->width);
    float *dq = a->dq + t->at;
    memset(dq, 0, (size_t)a->width * sizeof *dq);
    for (int64_t j = 0; j < t->seen; j++) {
        const int64_t key = t->key_at + j * t->cols;
        const float p = floored_exp(tiled_score(t, j) - t->moments[0]) * t->moments[1];
        const float w = tiled_drops(t, j) ? 0 : p * a->keep;
        ds[j] = fmaf(w, product(NULL, dy, 1, a->v + key, 1, a->width), p * -d);
        for (int64_t c = 0; c < a->width; c++) {
            a->dv[key + c] = fmaf(w, dy[c], a->dv[key + c]);
            a->dk[key + c] = fmaf(ds[j], a->q[t->at + c] * a->scale, a->dk[key + c]);
            dq[c] = fmaf(ds[j], a->k[key + c], dq[c]);
        }
    }
    for (int64_t c = 0; c < a->width; c++)
        dq[c] *= a->scale;
}

/* `t` is the last query of its span, and `ds` has a row for each of the span's. */
static void tiled_terms(const tiled_query *t, const float *ds)
{
    const ls_tiled_args *a = t->a;
    const int64_t top = t->place / 64 * 64;
    float *row = a->terms + (t->sample * a->query_spans + top / 64) * a->bucket_count * a->heads;
    for (int64_t first = 0; first < t->seen; first += 64)
        for (int64_t bucket = 0; bucket < a->bucket_count; bucket++) {
            float total = 0;
            for (int64_t behind = top - first - 63; behind <= top - first + 63; behind++) {
                if (a->buckets[-behind] != bucket)
                    continue;
                float diagonal = 0;
                for (int64_t j = first; j < ls_min(first + 64, t->seen); j++)
                    if (j + behind >= top && j + behind <= t->place)
                        diagonal += ds[(j + behind - top) * t->keys + j];
                total += diagonal;
            }
            row[bucket * a->heads + t->head] += total;
        }
}

static void tiled_head(const ls_tiled_args *a, int64_t sample, int64_t head)
{
    const int64_t queries = a->queries[sample + 1] - a->queries[sample], cols = (int64_t)a->heads * a->width;
    tiled_query t = {a,
                     sample,
                     head,
                     .keys = a->keys[sample + 1] - a->keys[sample],
                     .key_at = a->keys[sample] * cols + head * a->width,
                     .cols = cols};
    float *ds = calloc((size_t)(64 * t.keys + 1), sizeof *ds);
    for (; t.place < queries; t.place++) {
        const int64_t row = a->queries[sample] + t.place;
        t.seen = a->causal ? ls_min(t.keys, t.place / 64 * 64 + 64) : t.keys;
        t.at = row * cols + head * a->width;
        t.moments = a->moments + 2 * (row * a->heads + head);
        if (a->dy)
            tiled_backward(&t, ds + t.place % 64 * t.keys);
        else
            tiled_forward(&t);
        if (a->terms && (t.place % 64 == 63 || t.place + 1 == queries))
            tiled_terms(&t, ds);
    }
    free(ds);
}

static void tiled_attention(ls_device *device, const ls_tiled_args *a)
{
    for (int64_t i = 0; a->dy && i < a->keys[a->samples] * a->heads * a->width; i++)
        a->dk[i] = a->dv[i] = 0;
    for (int64_t i = 0; a->terms && i < ls_tiled_term_floats(a); i++)
        a->terms[i] = 0;
    for (int64_t sample = 0; sample < a->samples; sample++)
        for (int64_t head = 0; head < a->heads; head++)
            tiled_head(a, sample, head);
}
