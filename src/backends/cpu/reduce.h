/* Kernels that sum along a row or down a group of rows. */
#pragma once

#include "backends/device.h"
#include "numerics/elementary.h"

enum { FOLD_COLS = 256 };

/* The lanes of a row's sum, whatever the vector width. */
typedef struct row_sum {
    _Alignas(64) float lanes[LS_SUM_LANES];
} row_sum;

LS_INLINE float row_sum_total(row_sum *sum)
{
    for (int half = LS_SUM_LANES / 2; half > 0; half /= 2)
        for (int i = 0; i < half; i++)
            sum->lanes[i] += sum->lanes[i + half];
    return sum->lanes[0];
}

LS_INLINE float first_lane(vf x)
{
    float lanes[LANES];
    vf_store(lanes, x);
    return lanes[0];
}

/* Which of +0 and -0 wins would depend on the vector width, so adding +0 settles it. */
LS_INLINE float row_max(const float *x, int64_t count)
{
    vf most = vf_set(x[0]);
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        most = vf_max(vf_load(x + i), most);
    float lanes[LANES], max = x[0];
    vf_store(lanes, most);
    for (int lane = 0; lane < LANES; lane++)
        max = lanes[lane] > max ? lanes[lane] : max;
    for (; i < count; i++)
        max = x[i] > max ? x[i] : max;
    return max + 0.0F;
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
        row_sum sum = {0};
        for (int64_t i = 0; i < a.cols; i += LANES) {
            const int64_t left = a.cols - i;
            float *lanes = sum.lanes + i % LS_SUM_LANES;
            const vf e = vf_exp(vf_get(x + i, left) - max);
            vf_put(x + i, e, left);
            vf_put(lanes, vf_load(lanes) + e, left);
        }
        const float total = row_sum_total(&sum), factor = a.gradient_scale / total;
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
        const int64_t count = ls_min(a.run, a.count - r * a.run);
        row_sum sum = {0};
        for (int64_t i = 0; i < count; i += LANES) {
            float *lanes = sum.lanes + i % LS_SUM_LANES;
            const vf x = vf_get(a.x + r * a.run + i, count - i);
            vf_store(lanes, vf_fma(x, x, vf_load(lanes)));
        }
        a.out[r] = row_sum_total(&sum);
    }
}

static void squares(ls_device *device, const ls_squares *a)
{
    ls_device_split(device, ls_ceil_div(a->count, a->run), a->run, squares_part, a);
}

static void fold_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_fold f = *(const ls_fold *)args;
    for (int64_t g = begin; g < end; g++)
        for (int64_t first = 0; first < f.cols; first += FOLD_COLS) {
            const int64_t width = ls_min(FOLD_COLS, f.cols - first);
            double sums[FOLD_COLS] = {0};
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
