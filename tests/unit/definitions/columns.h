/* Batch norm and pooling. */
#pragma once

#include "definitions/common.h"

enum { CHUNK_ROWS = 128 };

/* One column of a chunk, about its first value. */
typedef struct chunk_spread {
    float first, rows, sum, squares;
} chunk_spread;

static chunk_spread spread_of_chunk(const float *x, int64_t cols, int64_t rows)
{
    chunk_spread c = {x[0], (float)rows};
    for (int64_t r = 0; r < rows; r++) {
        const float d = x[r * cols] - c.first;
        c.sum += d;
        c.squares = fmaf(d, d, c.squares);
    }
    return c;
}

static void measure_column(const ls_batch_norm_args *a, int64_t g, int64_t col, float *mean, float *variance)
{
    const int64_t cols = a->cols, rows = a->groups.offsets[g + 1] - a->groups.offsets[g];
    const float *x = a->x + a->groups.offsets[g] * cols + col;
    float sum = 0, squares = 0;
    for (int64_t r = 0; r < rows; r += CHUNK_ROWS) {
        const chunk_spread c = spread_of_chunk(x + r * cols, cols, ls_min(CHUNK_ROWS, rows - r));
        sum += fmaf(c.rows, c.first - x[0], c.sum);
    }
    *mean = x[0] + sum / (float)rows;
    for (int64_t r = 0; r < rows; r += CHUNK_ROWS) {
        const chunk_spread c = spread_of_chunk(x + r * cols, cols, ls_min(CHUNK_ROWS, rows - r));
        const float e = c.first - *mean;
        squares += fmaf(e, fmaf(c.rows, e, 2 * c.sum), c.squares);
    }
    *variance = squares / (float)rows;
    if (a->mean) {
        a->mean[g * a->stride + col] = *mean;
        a->variance[g * a->stride + col] = squares / (float)(rows - 1);
    }
}

static void normalise_column(const ls_batch_norm_args *a, int64_t g, int64_t col)
{
    float mean = a->given ? a->mean[col] : 0, variance = a->given ? a->variance[col] : 0;
    if (!a->given)
        measure_column(a, g, col, &mean, &variance);
    const float inverse = 1 / sqrtf(variance + a->epsilon);
    a->moments[2 * g * a->cols + col] = mean;
    a->moments[(2 * g + 1) * a->cols + col] = inverse;
    for (int64_t r = a->groups.offsets[g]; r < a->groups.offsets[g + 1]; r++) {
        float y = fmaf(a->x[r * a->cols + col] - mean, a->weight[col] * inverse, a->bias[col]);
        y = a->joined ? y + a->joined[r * a->cols + col] : y;
        a->out[r * a->cols + col] = a->relu && y < 0 ? 0 : y;
    }
}

static float past_relu(const ls_batch_norm_args *a, int64_t at, float centred, float scale)
{
    const float y = a->joined ? a->joined[at] : fmaf(centred, scale, a->bias[at % a->cols]);
    return !a->relu || y > 0 ? a->dy[at] : 0;
}

static void normalise_column_backward(const ls_batch_norm_args *a, int64_t g, int64_t col)
{
    const int64_t cols = a->cols, begin = a->groups.offsets[g], end = a->groups.offsets[g + 1];
    const float mean = a->moments[2 * g * cols + col], inverse = a->moments[(2 * g + 1) * cols + col];
    const float scale = a->weight[col] * inverse, share = 1 / (float)(end - begin);
    float for_bias = 0, for_weight = 0;
    for (int64_t first = begin; first < end; first += CHUNK_ROWS) {
        float plain = 0, weighted = 0;
        for (int64_t at = first * cols + col; at < ls_min(first + CHUNK_ROWS, end) * cols; at += cols) {
            const float gradient = past_relu(a, at, a->x[at] - mean, scale);
            plain += gradient;
            weighted = fmaf(gradient, a->x[at] - mean, weighted);
        }
        for_bias += plain;
        for_weight += weighted;
    }
    for_weight *= inverse;
    a->terms[g * cols + col] = for_bias;
    a->terms[(a->groups.count + g) * cols + col] = for_weight;
    for (int64_t at = begin * cols + col; at < end * cols; at += cols) {
        const float gradient = past_relu(a, at, a->x[at] - mean, scale);
        if (a->joined)
            a->dy[at] = gradient;
        if (a->out)
            a->out[at] = fmaf(a->x[at] - mean, -for_weight * share * inverse, gradient - for_bias * share) * scale;
    }
}

static void batch_norm(ls_device *device, const ls_batch_norm_args *a)
{
    for (int64_t g = 0; g < a->groups.count; g++)
        for (int64_t col = 0; col < a->cols; col++)
            (a->dy ? normalise_column_backward : normalise_column)(a, g, col);
}

static void track(ls_device *device, const ls_track *t)
{
    for (int64_t col = 0; col < 2 * t->cols; col++) {
        float *running = col < t->cols ? t->mean + col : t->variance + col - t->cols, total = 0;
        for (int64_t r = 0; r < t->rows; r++)
            total += t->sums[r * t->stride + col];
        *running = fmaf(total, t->factor, *running * t->keep);
    }
    ++*t->count;
}

/* Where a window's tap lies among all the inputs, or -1 in the padding. */
static int64_t tapped(const ls_max_pool_args *p, int64_t window, int64_t tap)
{
    const int64_t height = ls_ceil_div(p->height, 2), width = ls_ceil_div(p->width, 2);
    const int64_t y = window / width % height * 2 + tap / 3 - 1, x = window % width * 2 + tap % 3 - 1;
    const bool inside = y >= 0 && y < p->height && x >= 0 && x < p->width;
    return inside ? (window / width / height * p->height + y) * p->width + x : -1;
}

static void max_pool(ls_device *device, const ls_max_pool_args *p)
{
    const int64_t results = p->images * ls_ceil_div(p->height, 2) * ls_ceil_div(p->width, 2) * p->cols;
    for (int64_t i = 0; p->dy && i < p->images * p->height * p->width * p->cols; i++)
        p->out[i] = 0;
    for (int64_t i = 0; p->dy && i < results; i++)
        p->out[tapped(p, i / p->cols, (int64_t)p->taps[i]) * p->cols + i % p->cols] += p->dy[i];
    for (int64_t i = 0; !p->dy && i < results; i++) {
        int64_t best = 4;
        p->out[i] = -INFINITY;
        for (int64_t tap = 0; tap < 9; tap++) {
            const int64_t pixel = tapped(p, i / p->cols, tap);
            if (pixel >= 0 && p->x[pixel * p->cols + i % p->cols] > p->out[i]) {
                p->out[i] = p->x[pixel * p->cols + i % p->cols];
                best = tap;
            }
        }
        if (p->taps)
            p->taps[i] = (float)best;
    }
}
