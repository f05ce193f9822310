/* Tiled attention. A square of scores has a row for each key, so a query keeps to one lane and its softmax needs no
 * shuffles. Keys and values are read where they lie. */
#pragma once

#include "backends/cpu/square.h"
#include "backends/cpu/turn.h"
#include "backends/scores.h"

enum { PITCH = LS_SPAN + LINE_FLOATS, RUNS = LS_SPAN / LS_KEY_RUN };

typedef struct tiled_scratch {
    _Alignas(64) float weights[LS_SPAN * PITCH];
    float slopes[LINE_FLOATS + LS_SPAN * PITCH]; /* ds, with zeros on both sides of each row */
    float q_turned[LS_MOST_HEAD_WIDTH * PITCH], dy_turned[LS_MOST_HEAD_WIDTH * PITCH];
    float result[LS_MOST_HEAD_WIDTH * PITCH]; /* o or dq, turned */
    float q[LS_SPAN * LS_MOST_HEAD_WIDTH], dy[LS_SPAN * LS_MOST_HEAD_WIDTH];
    float largest[LS_SPAN], factors[LS_SPAN], means[LS_SPAN], sums[RUNS][LS_SPAN];
    float diagonals[2 * LS_SPAN]; /* by query - key + LS_SPAN - 1 */
} tiled_scratch;

/* Some queries of one head, and the keys that they are meeting. */
typedef struct square {
    const ls_tiled_args *a;
    tiled_scratch *s;
    int sample, head, all_keys;
    int first_query, queries, lanes; /* the queries, out to whole vectors */
    int first_key, keys;
    int64_t cols, query_at, key_at; /* in the arrays */
    float *moments;
} square;

static bool next_queries(square *x)
{
    const ls_tiled_args *a = x->a;
    x->first_query += x->queries;
    const int64_t row = a->queries[x->sample] + x->first_query;
    x->queries = (int)ls_min(LS_SPAN, a->queries[x->sample + 1] - row);
    x->lanes = (int)ls_round_up(x->queries, LANES);
    x->query_at = row * x->cols + (int64_t)x->head * a->width;
    x->moments = a->moments + 2 * (row * a->heads + x->head);
    x->first_key = x->keys = 0;
    return x->queries > 0;
}

static bool next_keys(square *x)
{
    x->first_key += x->keys;
    x->keys = (int)ls_min(LS_SPAN, x->all_keys - x->first_key);
    x->key_at = (x->a->keys[x->sample] + x->first_key) * x->cols + (int64_t)x->head * x->a->width;
    return x->keys > 0 && !(x->a->causal && x->first_key > x->first_query);
}

static void take_rows(const square *x, float *out, const float *rows, float factor)
{
    const int64_t width = x->a->width, stride = ls_round_up(width, LANES);
    for (int64_t i = 0; i < x->queries; i++)
        ALONG (c, width)
            vf_store(out + i * stride + c, vf_get(rows + x->query_at + i * x->cols + c, width - c) * factor);
    memset(out + x->queries * stride, 0, (size_t)((x->lanes - x->queries) * stride) * sizeof *out);
}

static void turn_rows(const square *x, float *turned, const float *taken)
{
    turn(turned, PITCH, taken, ls_round_up(x->a->width, LANES), x->lanes, x->a->width);
}

/* Writes `result` times `factors` to the queries' rows. */
static void give_rows(const square *x, float *rows)
{
    tiled_scratch *s = x->s;
    for (float *row = s->result; row < s->result + (int64_t)x->a->width * PITCH; row += PITCH)
        ALONG (i, x->lanes)
            vf_store(row + i, vf_load(row + i) * vf_load(s->factors + i));
    turn(rows + x->query_at, x->cols, s->result, PITCH, x->a->width, x->queries);
}

/* Its rows in the next square, or the first one for the next queries. */
static coming_rows next_square(const square *x, const float *rows)
{
    const int64_t next = x->first_key + x->keys < x->all_keys ? x->first_key + x->keys : 0;
    return coming(rows + x->key_at + (next - x->first_key) * x->cols, ls_min(LS_SPAN, x->all_keys - next), x->cols,
                  x->a->width, sizeof(float));
}

static coming_rows this_square(const square *x, const float *rows)
{
    return coming(rows + x->key_at, x->keys, x->cols, x->a->width, sizeof(float));
}

/* The first squares each fetch one array's rows: those for the result, and then those of the next queries. */
static coming_rows rows_of_queries(const square *x)
{
    const ls_tiled_args *a = x->a;
    const float *arrays[] = {a->dy ? a->dq : a->out, a->q, a->dy, a->dy ? a->out : NULL};
    const int turn = x->first_key / LS_SPAN, skipped = turn ? x->queries : 0;
    const int64_t rows = a->queries[x->sample + 1] - a->queries[x->sample] - x->first_query - skipped;
    if (turn >= (int)LS_COUNT(arrays) || !arrays[turn] || !rows)
        return (coming_rows){0};
    return coming(arrays[turn] + x->query_at + skipped * x->cols, ls_min(LS_SPAN, rows), x->cols, a->width,
                  sizeof(float));
}

static void make_scores(const square *x, coming_rows later)
{
    tiled_scratch *s = x->s;
    for (int t = LS_SPAN - x->keys; t < LS_SPAN - 1 + x->lanes; t++)
        s->diagonals[t] = score_bias(x->a, x->head, x->first_key - x->first_query + LS_SPAN - 1 - t);
    multiply_square(&(square_product){s->weights, PITCH, x->keys, x->lanes, x->a->width,
                                      (operand){x->a->k + x->key_at, x->cols, 1}, s->q_turned, PITCH,
                                      s->diagonals + LS_SPAN - 1, -1, NULL, &later});
    for (int64_t j = x->keys; j % LS_KEY_RUN; j++)
        ALONG (i, x->lanes)
            vf_store(s->weights + j * PITCH + i, vf_set(-INFINITY));
}

/* result = result * factors + transpose(the keys' rows) * `by_key`. */
static void gather_keys(const square *x, const float *rows, const float *by_key, const float *factors,
                        coming_rows later)
{
    float *result = x->s->result;
    multiply_square(&(square_product){result, PITCH, x->a->width, x->lanes, x->keys,
                                      (operand){rows + x->key_at, 1, x->cols}, by_key, PITCH,
                                      x->first_key ? result : NULL, PITCH, x->first_key ? factors : NULL, &later});
}

/* The keys' rows gain `by_key` * `taken`. */
static void gather_queries(const square *x, float *rows, const float *by_key, const float *taken, coming_rows later)
{
    const bool begun = x->first_query > (x->a->causal ? x->first_key : 0);
    multiply_square(&(square_product){rows + x->key_at, x->cols, x->keys, x->a->width, x->queries,
                                      (operand){by_key, PITCH, 1}, taken, ls_round_up(x->a->width, LANES),
                                      begun ? rows + x->key_at : NULL, x->cols, NULL, &later});
}

LS_INLINE void draw_for(vu words[4], const square *x, int64_t query, int64_t key)
{
    words[0] = words[1] = words[2] = words[3] = vu_set(0);
    if (x->a->threshold)
        draw_run(words, x->a, x->sample, x->head, vu_lane_numbers() + (uint32_t)(x->first_query + query),
                 x->first_key + (int)key, x->all_keys);
}

static void weigh_scores(const square *x)
{
    tiled_scratch *s = x->s;
    const float threshold = (float)x->a->threshold;
    coming_rows later = rows_of_queries(x);
    ALONG (i, x->lanes) {
        const vf before = x->first_key ? vf_load(s->largest + i) : vf_set(-INFINITY);
        vf largest = before;
        for (int64_t j = 0; j < x->keys; j += 4) {
            const float *at = s->weights + j * PITCH + i, *below = at + PITCH + PITCH;
            largest = vf_max(largest, vf_max(vf_max(vf_load(at), vf_load(at + PITCH)),
                                             vf_max(vf_load(below), vf_load(below + PITCH))));
        }
        const vf factor = weight_of(before - largest);
        vf_store(s->largest + i, largest);
        vf_store(s->factors + i, factor);
        for (int64_t j = 0; j < LS_SPAN; j += LS_KEY_RUN) {
            vf sum = vf_set(0);
            if (j < x->keys) {
                vu words[4];
                fetch_share(&later, LANES, (int64_t)x->lanes * RUNS);
                draw_for(words, x, i, j);
                UNROLLED
                for (int r = 0; r < LS_KEY_RUN; r++) {
                    float *at = s->weights + (j + r) * PITCH + i;
                    const vf e = weight_of(vf_load(at) - largest);
                    sum += e;
                    vf_store(at, if_kept(e, words, r, threshold));
                }
            }
            float *total = s->sums[j / LS_KEY_RUN] + i;
            vf_store(total, vf_fma(vf_load(total), factor, sum));
        }
    }
}

static void attend(square *x)
{
    const ls_tiled_args *a = x->a;
    tiled_scratch *s = x->s;
    memset(s->sums, 0, sizeof s->sums);
    while (next_keys(x)) {
        make_scores(x, this_square(x, a->v));
        weigh_scores(x);
        gather_keys(x, a->v, s->weights, s->factors, next_square(x, a->k));
    }
    ALONG (i, x->lanes) {
        for (int half = RUNS / 2; half > 0; half /= 2)
            for (int r = 0; r < half; r++)
                vf_store(s->sums[r] + i, vf_load(s->sums[r] + i) + vf_load(s->sums[r + half] + i));
        const vf share = vf_set(1) / vf_load(s->sums[0] + i);
        vf_store(s->sums[0] + i, share);
        vf_store(s->factors + i, share * a->keep);
    }
    for (int64_t i = 0; i < x->queries; i++) {
        x->moments[2 * i * a->heads] = s->largest[i] + 0.0F;
        x->moments[2 * i * a->heads + 1] = s->sums[0][i];
    }
    give_rows(x, a->out);
}

/* From s and g to w and ds. */
static void slope_scores(const square *x, float *slopes)
{
    tiled_scratch *s = x->s;
    const float threshold = (float)x->a->threshold, keep = x->a->keep;
    coming_rows later = rows_of_queries(x);
    ALONG (i, x->lanes) {
        const vf largest = vf_load(s->largest + i), share = vf_load(s->factors + i), mean = -vf_load(s->means + i);
        for (int64_t j = 0; j < x->keys; j += LS_KEY_RUN) {
            vu words[4];
            fetch_share(&later, LANES, (int64_t)x->lanes * RUNS);
            draw_for(words, x, i, j);
            UNROLLED
            for (int r = 0; r < LS_KEY_RUN; r++) {
                const int64_t at = (j + r) * PITCH + i;
                const vf p = weight_of(vf_load(s->weights + at) - largest) * share;
                const vf w = if_kept(p * keep, words, r, threshold);
                vf_store(s->weights + at, w);
                vf_store(slopes + at, vf_fma(w, vf_load(slopes + at), p * mean));
            }
        }
    }
}

static void add_diagonals(const square *x, const float *slopes)
{
    const ls_tiled_args *a = x->a;
    float *diagonals = x->s->diagonals;
    ALONG (t, LS_DIAGONALS) {
        vf sum = vf_set(0);
        const int64_t end = ls_min(x->keys, x->lanes + LS_SPAN - 1 - t);
        for (int64_t j = ls_max(0, LS_SPAN - LANES - t); j < end; j++)
            sum += vf_load(slopes + j * PITCH + (t + j - (LS_SPAN - 1)));
        vf_store(diagonals + t, sum);
    }
    const int64_t row = (int64_t)x->sample * a->query_spans + x->first_query / LS_SPAN;
    const int32_t *buckets = a->buckets + (x->first_key - x->first_query + LS_SPAN - 1);
    for (int t = 0; t < LS_DIAGONALS;) {
        const int32_t bucket = buckets[-t];
        float sum = 0;
        for (; t < LS_DIAGONALS && buckets[-t] == bucket; t++)
            sum += diagonals[t];
        a->terms[(row * a->bucket_count + bucket) * a->heads + x->head] += sum;
    }
}

static void attend_backward(square *x)
{
    const ls_tiled_args *a = x->a;
    tiled_scratch *s = x->s;
    float *slopes = s->slopes + LINE_FLOATS;
    take_rows(x, s->dy, a->out, 1);
    turn_rows(x, s->result, s->dy);
    take_rows(x, s->dy, a->dy, 1);
    turn_rows(x, s->dy_turned, s->dy);
    ALONG (i, x->lanes) {
        vf mean = vf_set(0);
        for (int64_t c = 0; c < a->width; c++)
            mean = vf_fma(vf_load(s->dy_turned + c * PITCH + i), vf_load(s->result + c * PITCH + i), mean);
        vf_store(s->means + i, mean);
    }
    for (int64_t i = 0; i < x->lanes; i++) { /* a spare lane has no weight */
        s->largest[i] = i < x->queries ? x->moments[2 * i * a->heads] : INFINITY;
        s->factors[i] = i < x->queries ? x->moments[2 * i * a->heads + 1] : 0;
    }
    memset(s->slopes, 0, sizeof s->slopes);
    while (next_keys(x)) {
        make_scores(x, this_square(x, a->v));
        coming_rows later = {0};
        multiply_square(&(square_product){slopes, PITCH, x->keys, x->lanes, a->width,
                                          (operand){a->v + x->key_at, x->cols, 1}, s->dy_turned, PITCH,
                                          .later = &later});
        slope_scores(x, slopes);
        if (a->terms)
            add_diagonals(x, slopes);
        gather_keys(x, a->k, slopes, NULL, this_square(x, a->dk));
        gather_queries(x, a->dk, slopes, s->q, this_square(x, a->dv));
        gather_queries(x, a->dv, s->weights, s->dy, next_square(x, a->k));
    }
    ALONG (i, x->lanes)
        vf_store(s->factors + i, vf_set(a->scale));
    give_rows(x, a->dq);
}

static void clear_unseen_keys(const square *x)
{
    const ls_tiled_args *a = x->a;
    const int64_t queries = a->queries[x->sample + 1] - a->queries[x->sample];
    for (int64_t j = a->causal || !queries ? ls_round_up(queries, LS_SPAN) : x->all_keys; j < x->all_keys; j++) {
        const int64_t at = (a->keys[x->sample] + j) * x->cols + (int64_t)x->head * a->width;
        memset(a->dk + at, 0, (size_t)a->width * sizeof(float));
        memset(a->dv + at, 0, (size_t)a->width * sizeof(float));
    }
}

static void tiled_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_tiled_args *a = args;
    for (int64_t task = begin; task < end; task++) {
        square x = {a, scratch, (int)(task / a->heads), (int)(task % a->heads), .cols = (int64_t)a->heads * a->width};
        x.all_keys = (int)(a->keys[x.sample + 1] - a->keys[x.sample]);
        while (next_queries(&x)) {
            take_rows(&x, x.s->q, a->q, a->scale);
            turn_rows(&x, x.s->q_turned, x.s->q);
            (a->dy ? attend_backward : attend)(&x);
        }
        if (a->dy)
            clear_unseen_keys(&x);
    }
}

static void tiled_attention(ls_device *device, const ls_tiled_args *a)
{
    if (a->terms)
        memset(a->terms, 0, (size_t)ls_tiled_term_floats(a) * sizeof *a->terms);
    ls_device_split(device, (int64_t)a->samples * a->heads, (int64_t)a->query_spans * a->key_spans * LS_SPAN * a->width,
                    tiled_part, a);
}
