/* Kernels that sum along a row or down a group of rows. */
#pragma once

#include "backends/cpu/row_sum.h"
#include "backends/device.h"

enum { FOLD_COLS = 256, DOTS_AHEAD = 8 };

/* row_dot for a multiple of LS_SUM_LANES, whose lanes can stay in registers. */
LS_INLINE float whole_dot(const float *a, const float *b, int64_t count)
{
    enum { VECTORS = LS_SUM_LANES / LANES };
    vf sums[VECTORS];
    UNROLLED
    for (int v = 0; v < VECTORS; v++)
        sums[v] = vf_set(0);
    for (int64_t i = 0; i < count; i += LS_SUM_LANES) {
        UNROLLED
        for (int64_t v = 0; v < VECTORS; v++)
            sums[v] = vf_fma(vf_load(a + i + v * LANES), vf_load(b + i + v * LANES), sums[v]);
    }
    UNROLLED
    for (int half = VECTORS / 2; half > 0; half /= 2) {
        UNROLLED
        for (int v = 0; v < half; v++)
            sums[v] += sums[v + half];
    }
    return vf_halving_sum(sums[0]);
}

static void softmax_loss_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_softmax_args a = *(const ls_softmax_args *)args;
    for (int64_t r = begin; r < end; r++) {
        float *x = a.logits + r * a.cols;
        const int32_t target = a.targets[r];
        const float max = row_max(x, a.cols), below_max = x[target] - max;
        if (a.hit) {
            bool first = below_max == 0;
            for (int32_t i = 0; first && i < target; i++)
                first = x[i] != max;
            a.hit[r] = first;
        }
        const float total = exp_row(x, x, a.cols, max, 1), factor = a.gradient_scale / total;
        a.loss[r] = first_lane(vf_log(vf_set(total))) - below_max;
        if (a.gradient_scale == 0)
            continue;
        for (int64_t i = 0; i < a.cols; i += LANES)
            vf_put(x + i, vf_get(x + i, a.cols - i) * factor, a.cols - i);
        x[target] -= a.gradient_scale;
    }
}

static void softmax_loss(ls_device *device, const ls_softmax_args *a)
{
    ls_device_split(device, a->rows, 2 * a->cols, softmax_loss_part, a);
}

static void squares_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_squares a = *(const ls_squares *)args;
    for (int64_t r = begin; r < end; r++) {
        const float *x = a.x + r * a.run;
        const int64_t count = ls_min(a.run, a.count - r * a.run);
        a.out[r] = count % LS_SUM_LANES ? row_dot(x, x, count) : whole_dot(x, x, count);
    }
}

static void squares(ls_device *device, const ls_squares *a)
{
    ls_device_split(device, ls_ceil_div(a->count, a->run), a->run, squares_part, a);
}

static void fold_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_fold f = *(const ls_fold *)args;
    for (; f.cols == 1 && begin < end; begin++) {
        double sum = 0;
        for (int64_t r = f.groups.offsets[begin]; r < f.groups.offsets[begin + 1]; r++)
            sum += (double)f.x[r];
        f.out[begin] = (float)sum;
    }
    for (int64_t g = begin; g < end; g++)
        for (int64_t first = 0; first < f.cols; first += FOLD_COLS) {
            const int64_t width = ls_min(FOLD_COLS, f.cols - first);
            double sums[FOLD_COLS];
            memset(sums, 0, (size_t)ls_round_up(width, LANES) * sizeof *sums);
            for (int64_t r = f.groups.offsets[g]; r < f.groups.offsets[g + 1]; r++)
                for (int64_t c = 0; c < width; c += LANES)
                    vf_add_to_doubles(sums + c, vf_get(f.x + r * f.cols + first + c, width - c));
            for (int64_t c = 0; c < width; c++)
                f.out[g * f.cols + first + c] = (float)sums[c];
        }
}

static void fold(ls_device *device, const ls_fold *f)
{
    const int64_t group_rows = f->groups.offsets[f->groups.count] / f->groups.count;
    ls_device_split(device, f->groups.count, group_rows * f->cols, fold_part, f);
}

static void dot_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_dot_args d = *(const ls_dot_args *)args;
    for (int64_t r = begin; r < end; r++) {
        for (int64_t c = 0; d.a_ids && r + DOTS_AHEAD < end && c < ls_min(d.cols, 128); c += 16)
            __builtin_prefetch(d.a + d.a_ids[r + DOTS_AHEAD] * d.cols + c, 0, 3);
        if (d.cols % LS_SUM_LANES)
            dot_row(&d, r);
        else
            d.out[r] =
                whole_dot(d.a + (d.a_ids ? d.a_ids[r] : r) * d.cols, d.b + (d.b_ids ? d.b_ids[r] : r) * d.cols, d.cols);
    }
}

static void dot(ls_device *device, const ls_dot_args *d)
{
    ls_device_split(device, d->rows, d->cols, dot_part, d);
}

static void log_sum_exp_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_fold *f = args;
    for (int64_t g = begin; g < end; g++)
        f->out[g] = log_sum_exp_row(f->x + f->groups.offsets[g], f->groups.offsets[g + 1] - f->groups.offsets[g]);
}

static void log_sum_exp(ls_device *device, const ls_fold *f)
{
    ls_device_split(device, f->groups.count, LS_SUM_LANES, log_sum_exp_part, f);
}

static void contrast_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_contrast_args a = *(const ls_contrast_args *)args;
    for (int64_t r = begin; r < end; r++)
        contrast_row(&a, r);
}

static void contrast(ls_device *device, const ls_contrast_args *a)
{
    ls_device_split(device, a->rows, 4 * a->cols, contrast_part, a);
}

static void layer_norm_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_norm_args a = *(const ls_norm_args *)args;
    for (int64_t r = begin; r < end; r++)
        if (a.for_weight)
            layer_norm_backward_row(&a, r);
        else
            layer_norm_row(&a, r);
}

static void layer_norm(ls_device *device, const ls_norm_args *a)
{
    ls_device_split(device, a->rows, 2 * a->cols, layer_norm_part, a);
}
