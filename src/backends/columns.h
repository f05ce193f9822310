/* What batch norm and pooling do to one vector of columns. `left` is the count of columns from `col` on, or LANES. */
#pragma once

#include <math.h>

#include "backends/kernels.h"
#include "numerics/simd.h"

/* Some rows of one chunk of a group. */
typedef struct row_run {
    int64_t group, group_begin, group_end;
    int64_t begin, end;
} row_run;

typedef struct column_scaling {
    vf mean, inverse, scale, bias;
} column_scaling;

/* A chunk's first sum. Its second, and in the forward pass its first row, follow at strides of `cols`. */
LS_INLINE float *chunk_sums(const ls_batch_norm_args *a, row_run run, int64_t col)
{
    const int64_t chunk = run.group_begin / LS_CHUNK_ROWS + run.group + (run.begin - run.group_begin) / LS_CHUNK_ROWS;
    return a->work + 3 * chunk * a->cols + col;
}

LS_INLINE bool opens_chunk(row_run run)
{
    return (run.begin - run.group_begin) % LS_CHUNK_ROWS == 0;
}

LS_INLINE column_scaling scaling_of(const ls_batch_norm_args *a, int64_t group, int64_t col, int64_t left)
{
    const float *moments = a->moments + 2 * group * a->cols + col;
    const vf inverse = vf_get(moments + a->cols, left);
    const column_scaling s = {vf_get(moments, left), inverse, vf_get(a->weight + col, left) * inverse,
                              vf_get(a->bias + col, left)};
    return s;
}

LS_INLINE vf where_positive(vf test, vf x)
{
    return vf_select(vf_less(vf_set(0), test), x, vf_set(0));
}

LS_INLINE void sum_values(const ls_batch_norm_args *a, row_run run, int64_t col, int64_t left)
{
    const int64_t cols = a->cols;
    float *sums = chunk_sums(a, run, col);
    const bool opens = opens_chunk(run);
    const vf first = vf_get(opens ? a->x + run.begin * cols + col : sums + 2 * cols, left);
    vf s = opens ? vf_set(0) : vf_get(sums, left), q = opens ? vf_set(0) : vf_get(sums + cols, left);
    for (int64_t at = run.begin * cols + col; at < run.end * cols; at += cols) {
        const vf d = vf_get(a->x + at, left) - first;
        s += d;
        q = vf_fma(d, d, q);
    }
    vf_put(sums, s, left);
    vf_put(sums + cols, q, left);
    vf_put(sums + 2 * cols, first, left);
}

LS_INLINE vf rows_in_chunk(int64_t rows_left)
{
    return vf_set((float)(rows_left < LS_CHUNK_ROWS ? rows_left : (int64_t)LS_CHUNK_ROWS));
}

/* `run` is a whole group, here and in join_gradients. */
LS_INLINE void join_values(const ls_batch_norm_args *a, row_run run, int64_t col, int64_t left)
{
    const int64_t cols = a->cols, rows = run.end - run.begin, kept = run.group * a->stride + col;
    vf mean, variance;
    if (a->given) {
        mean = vf_get(a->mean + col, left);
        variance = vf_get(a->variance + col, left);
    } else {
        const float *const first_sums = chunk_sums(a, run, col), *sums = first_sums;
        const vf origin = vf_get(sums + 2 * cols, left);
        vf s = vf_set(0), q = s;
        for (int64_t rest = rows; rest > 0; rest -= LS_CHUNK_ROWS, sums += 3 * cols)
            s += vf_fma(rows_in_chunk(rest), vf_get(sums + 2 * cols, left) - origin, vf_get(sums, left));
        mean = origin + s / (float)rows;
        sums = first_sums;
        for (int64_t rest = rows; rest > 0; rest -= LS_CHUNK_ROWS, sums += 3 * cols) {
            const vf e = vf_get(sums + 2 * cols, left) - mean;
            q += vf_fma(e, vf_fma(rows_in_chunk(rest), e, vf_get(sums, left) * 2.0F), vf_get(sums + cols, left));
        }
        variance = q / (float)rows;
        if (a->mean) {
            vf_put(a->mean + kept, mean, left);
            vf_put(a->variance + kept, q / (float)(rows - 1), left);
        }
    }
    float *moments = a->moments + 2 * run.group * cols + col;
    vf_put(moments, mean, left);
    vf_put(moments + cols, 1.0F / vf_sqrt(variance + a->epsilon), left);
}

LS_INLINE void scale_values(const ls_batch_norm_args *a, row_run run, int64_t col, int64_t left)
{
    const column_scaling s = scaling_of(a, run.group, col, left);
    for (int64_t at = run.begin * a->cols + col; at < run.end * a->cols; at += a->cols) {
        vf y = vf_fma(vf_get(a->x + at, left) - s.mean, s.scale, s.bias);
        if (a->joined)
            y += vf_get(a->joined + at, left);
        vf_put(a->out + at, a->relu ? vf_max(vf_set(0), y) : y, left);
    }
}

/* Without a shortcut, `x` tells where the ReLU was open, which saves reading the result. */
LS_INLINE vf gradient_at(const ls_batch_norm_args *a, column_scaling s, vf centred, int64_t at, int64_t left)
{
    const vf dy = vf_get(a->dy + at, left);
    return a->relu && !a->joined ? where_positive(vf_fma(centred, s.scale, s.bias), dy) : dy;
}

LS_INLINE void sum_gradients(const ls_batch_norm_args *a, row_run run, int64_t col, int64_t left)
{
    const int64_t cols = a->cols;
    const column_scaling s = scaling_of(a, run.group, col, left);
    float *sums = chunk_sums(a, run, col);
    const bool opens = opens_chunk(run);
    vf plain = opens ? vf_set(0) : vf_get(sums, left), weighted = opens ? vf_set(0) : vf_get(sums + cols, left);
    for (int64_t at = run.begin * cols + col; at < run.end * cols; at += cols) {
        const vf centred = vf_get(a->x + at, left) - s.mean;
        vf g = gradient_at(a, s, centred, at, left);
        if (a->joined) {
            g = where_positive(vf_get(a->joined + at, left), g);
            vf_put(a->dy + at, g, left);
        }
        plain += g;
        weighted = vf_fma(g, centred, weighted);
    }
    vf_put(sums, plain, left);
    vf_put(sums + cols, weighted, left);
}

LS_INLINE float *bias_term(const ls_batch_norm_args *a, int64_t group, int64_t col)
{
    return a->terms + group * a->cols + col;
}

LS_INLINE float *weight_term(const ls_batch_norm_args *a, int64_t group, int64_t col)
{
    return bias_term(a, a->groups.count + group, col);
}

LS_INLINE void join_gradients(const ls_batch_norm_args *a, row_run run, int64_t col, int64_t left)
{
    const int64_t cols = a->cols;
    const float *sums = chunk_sums(a, run, col);
    vf plain = vf_set(0), weighted = plain;
    for (int64_t row = run.begin; row < run.end; row += LS_CHUNK_ROWS, sums += 3 * cols) {
        plain += vf_get(sums, left);
        weighted += vf_get(sums + cols, left);
    }
    vf_put(bias_term(a, run.group, col), plain, left);
    vf_put(weight_term(a, run.group, col), weighted * scaling_of(a, run.group, col, left).inverse, left);
}

/* `share` is 1 / the group's rows. */
LS_INLINE void scale_gradients(const ls_batch_norm_args *a, row_run run, int64_t col, int64_t left, float share)
{
    const column_scaling s = scaling_of(a, run.group, col, left);
    const vf mean = vf_get(bias_term(a, run.group, col), left) * share;
    const vf slope = -vf_get(weight_term(a, run.group, col), left) * share * s.inverse;
    for (int64_t at = run.begin * a->cols + col; at < run.end * a->cols; at += a->cols) {
        const vf centred = vf_get(a->x + at, left) - s.mean;
        vf_put(a->out + at, vf_fma(centred, slope, gradient_at(a, s, centred, at, left) - mean) * s.scale, left);
    }
}

typedef enum norm_pass {
    SUM_VALUES,
    JOIN_VALUES,
    SCALE_VALUES,
    SUM_GRADIENTS,
    JOIN_GRADIENTS,
    SCALE_GRADIENTS
} norm_pass;

LS_INLINE void batch_norm_at(const ls_batch_norm_args *a, norm_pass pass, row_run run, int64_t col, int64_t left)
{
    if (pass == SUM_VALUES)
        sum_values(a, run, col, left);
    else if (pass == JOIN_VALUES)
        join_values(a, run, col, left);
    else if (pass == SCALE_VALUES)
        scale_values(a, run, col, left);
    else if (pass == SUM_GRADIENTS)
        sum_gradients(a, run, col, left);
    else if (pass == JOIN_GRADIENTS)
        join_gradients(a, run, col, left);
    else
        scale_gradients(a, run, col, left, 1 / (float)(run.group_end - run.group_begin));
}

/* Row 0 is the mean, and row 1 the variance. */
LS_INLINE void track_at(const ls_track *t, int64_t row, int64_t col)
{
    const int64_t left = t->cols - col;
    float *running = (row ? t->variance : t->mean) + col;
    vf total = vf_set(0);
    for (int64_t i = 0; i < t->rows; i++)
        total += vf_get(t->sums + i * t->stride + row * t->cols + col, left);
    vf_put(running, vf_fma(total, vf_set(t->factor), vf_get(running, left) * t->keep), left);
    if (row == 0 && col == 0)
        *t->count = (int64_t)((uint64_t)*t->count + 1);
}

/* `pixel` counts over all the results. */
LS_INLINE void max_pool_at(const ls_max_pool_args *p, int64_t pixel, int64_t col)
{
    const int32_t height = (p->height + 1) / 2, width = (p->width + 1) / 2, line = (int32_t)pixel / width;
    const int32_t top = line % height * 2 - 1, side = (int32_t)pixel % width * 2 - 1;
    const int64_t left = p->cols - col, image = (int64_t)(line / height) * p->height * p->width;
    vf best = vf_set(-INFINITY), tap = vf_set(4); /* the centre, which every window has */
    for (int32_t i = top < 0; i < 3 && top + i < p->height; i++)
        for (int32_t j = side < 0; j < 3 && side + j < p->width; j++) {
            const vf x = vf_get(p->x + (image + (int64_t)(top + i) * p->width + side + j) * p->cols + col, left);
            const vm better = vf_less(best, x);
            best = vf_select(better, x, best);
            tap = vf_select(better, vf_set((float)(3 * i + j)), tap);
        }
    vf_put(p->out + pixel * p->cols + col, best, left);
    if (p->taps)
        vf_put(p->taps + pixel * p->cols + col, tap, left);
}

/* `pixel` counts over all the inputs. */
LS_INLINE void max_pool_backward_at(const ls_max_pool_args *p, int64_t pixel, int64_t col)
{
    const int32_t height = (p->height + 1) / 2, width = (p->width + 1) / 2, line = (int32_t)pixel / p->width;
    const int32_t y = line % p->height, x = (int32_t)pixel % p->width;
    const int64_t left = p->cols - col, image = (int64_t)(line / p->height) * height * width;
    vf total = vf_set(0);
    for (int32_t i = y / 2; i <= (y + 1) / 2 && i < height; i++)
        for (int32_t j = x / 2; j <= (x + 1) / 2 && j < width; j++) {
            const int64_t at = (image + (int64_t)i * width + j) * p->cols + col;
            const vf miss = vf_abs(vf_get(p->taps + at, left) - (float)(3 * (y - 2 * i + 1) + x - 2 * j + 1));
            total += vf_select(vf_less(miss, vf_set(1)), vf_get(p->dy + at, left), vf_set(0));
        }
    vf_put(p->out + pixel * p->cols + col, total, left);
}

static inline int64_t pooled_rows(const ls_max_pool_args *p)
{
    return p->dy ? p->images * p->height * p->width : p->images * ((p->height + 1) / 2) * ((p->width + 1) / 2);
}
