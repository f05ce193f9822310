/* Kernels that sum along a row or down a group. */
#pragma once

#include "definitions/common.h"

static void fold(ls_device *device, const ls_fold *f)
{
    for (int64_t g = 0; g < f->groups.count; g++)
        for (int64_t c = 0; c < f->cols; c++) {
            double sum = 0;
            for (int64_t r = f->groups.offsets[g]; r < f->groups.offsets[g + 1]; r++)
                sum += f->x[r * f->cols + c];
            f->out[g * f->cols + c] = (float)sum;
        }
}

static void spread(ls_device *device, const ls_fold *f)
{
    for (int64_t g = 0; g < f->groups.count; g++)
        for (int64_t i = f->groups.offsets[g] * f->cols; i < f->groups.offsets[g + 1] * f->cols; i++)
            f->out[i] = f->x[g * f->cols + i % f->cols];
}

static void squares(ls_device *device, const ls_squares *s)
{
    for (int64_t first = 0; first < s->count; first += s->run)
        s->out[first / s->run] = lane_dot(s->x + first, s->x + first, ls_min(s->run, s->count - first));
}

static void dot(ls_device *device, const ls_dot_args *d)
{
    for (int64_t r = 0; r < d->rows; r++)
        d->out[r] = lane_dot(d->a + (d->a_ids ? d->a_ids[r] : r) * d->cols,
                             d->b + (d->b_ids ? d->b_ids[r] : r) * d->cols, d->cols);
}

static void log_sum_exp(ls_device *device, const ls_fold *f)
{
    for (int64_t g = 0; g < f->groups.count; g++) {
        const float *x = f->x + f->groups.offsets[g];
        const int64_t count = f->groups.offsets[g + 1] - f->groups.offsets[g];
        const float max = greatest(x, count);
        float lanes[SUM_LANES] = {0};
        for (int64_t i = 0; i < count; i++)
            lanes[i % SUM_LANES] += vf_exp(x[i] - max);
        f->out[g] = count ? vf_log(halve(lanes)) + max : 0;
    }
}

static void contrast(ls_device *device, const ls_contrast_args *a)
{
    for (int64_t r = 0; r < a->rows; r++) {
        const int64_t own = a->own[r], twin = (own + a->cols / 2) % a->cols;
        float *s = a->x + r * a->cols;
        for (int64_t k = 0; k < a->cols; k++)
            s[k] = k == own ? -INFINITY : s[k] * a->sharpness;
        for (int64_t k = 0; a->known && k < a->cols; k++)
            s[k] = (vf_exp(s[k] - a->known[own]) + vf_exp(s[k] - a->known[k]) - (k == twin ? 2.0F : 0)) * a->scale;
        if (!a->known) {
            log_sum_exp(device, &(ls_fold){a->totals + r, s, 1, {(int64_t[]){0, a->cols}, 1}});
            a->loss[r] = (a->totals[r] - s[twin]) / 2;
        }
    }
}

static void softmax_loss(ls_device *device, const ls_softmax_args *a)
{
    for (int64_t r = 0; r < a->rows; r++) {
        float *x = a->logits + r * a->cols, lanes[SUM_LANES] = {0};
        int64_t best = 0;
        for (int64_t c = 0; c < a->cols; c++)
            best = x[c] > x[best] ? c : best;
        const float max = x[best], target = x[a->targets[r]];
        for (int64_t c = 0; c < a->cols; c++)
            lanes[c % SUM_LANES] += x[c] = vf_exp(x[c] - max);
        const float total = halve(lanes);
        a->loss[r] = vf_log(total) - (target - max);
        if (a->hit)
            a->hit[r] = (float)(best == a->targets[r]);
        for (int64_t c = 0; c < a->cols; c++)
            x[c] = x[c] * (a->gradient_scale / total) - (c == a->targets[r] ? a->gradient_scale : 0);
    }
}

enum { WIDEST_NORM = 2048 };

static void layer_norm(ls_device *device, const ls_norm_args *a)
{
    const int64_t n = a->cols;
    assert_true(n <= WIDEST_NORM);
    for (int64_t row = 0; row < a->rows; row++) {
        float u[WIDEST_NORM] = {0}, g[WIDEST_NORM] = {0}, *out = a->out + row * n;
        const float mean = a->bias ? lane_sum(a->x + row * n, n) / (float)n : 0;
        for (int64_t i = 0; i < n; i++)
            u[i] = a->x[row * n + i] - mean;
        const float r = 1 / sqrtf(lane_dot(u, u, n) / (float)n + a->epsilon);
        for (int64_t i = 0; i < n; i++)
            u[i] *= r;
        if (!a->for_weight) {
            for (int64_t i = 0; i < n; i++)
                out[i] = fmaf(u[i], a->weight[i], a->bias ? a->bias[i] : 0);
            a->moments[2 * row] = mean;
            a->moments[2 * row + 1] = r;
            continue;
        }
        for (int64_t i = 0; i < n; i++) {
            a->for_weight[row * n + i] = out[i] * u[i];
            g[i] = out[i] * a->weight[i];
        }
        const float along_u = lane_dot(g, u, n), total = a->bias ? lane_sum(g, n) : 0;
        for (int64_t i = 0; i < n; i++)
            out[i] = fmaf(u[i], -along_u / (float)n, g[i] - total / (float)n) * r;
    }
}
