/* What a kernel does to one row. On a CPU a thread walks the row a vector at a time; on a GPU a warp shares it. Each
 * back end defines, before it includes this:
 *
 *   ALONG(i, count)            a loop over the first elements of the caller's vectors
 *   ONCE                       whether the caller is the one who writes the row's own results
 *   row_sum, row_sum_total     the 32 lanes of a sum, zeroed with {0}, and their halving tree
 *   row_sum_add(sum, i, a, b, left)      lane = fma(a, b, lane), for the elements that exist
 *   row_max(x, count), first_lane(x) */
#pragma once

#include <math.h>

#include "backends/lanes.h"

LS_INLINE float row_dot(const float *a, const float *b, int64_t count)
{
    row_sum sum = {0};
    ALONG (i, count)
        row_sum_add(&sum, i, vf_get(a + i, count - i), vf_get(b + i, count - i), count - i);
    return row_sum_total(&sum);
}

LS_INLINE void dot_row(const ls_dot_args *d, int64_t row)
{
    const int64_t a = d->a_ids ? d->a_ids[row] : row, b = d->b_ids ? d->b_ids[row] : row;
    const float total = row_dot(d->a + a * d->cols, d->b + b * d->cols, d->cols);
    if (ONCE)
        d->out[row] = total;
}

LS_INLINE void layer_norm_row(const ls_norm_args *a, int64_t row)
{
    const int64_t n = a->cols;
    const float *x = a->x + row * n;
    row_sum sum = {0}, squares = {0};
    ALONG (i, a->bias ? n : 0)
        row_sum_add(&sum, i, vf_get(x + i, n - i), vf_set(1), n - i);
    const float mean = row_sum_total(&sum) / (float)n;
    ALONG (i, n) {
        const vf centred = vf_get(x + i, n - i) - mean;
        row_sum_add(&squares, i, centred, centred, n - i);
    }
    const float inverse = 1 / sqrtf(row_sum_total(&squares) / (float)n + a->epsilon);
    ALONG (i, n) {
        const vf unit = (vf_get(x + i, n - i) - mean) * inverse;
        const vf bias = a->bias ? vf_get(a->bias + i, n - i) : vf_set(0);
        vf_put(a->out + row * n + i, vf_fma(unit, vf_get(a->weight + i, n - i), bias), n - i);
    }
    if (ONCE) {
        a->moments[2 * row] = mean;
        a->moments[2 * row + 1] = inverse;
    }
}

LS_INLINE void layer_norm_backward_row(const ls_norm_args *a, int64_t row)
{
    const int64_t n = a->cols;
    const float *x = a->x + row * n, mean = a->moments[2 * row], inverse = a->moments[2 * row + 1];
    float *d = a->out + row * n;
    row_sum plain = {0}, weighted = {0};
    ALONG (i, n) {
        const vf unit = (vf_get(x + i, n - i) - mean) * inverse, dy = vf_get(d + i, n - i);
        const vf g = dy * vf_get(a->weight + i, n - i);
        row_sum_add(&plain, i, g, vf_set(1), n - i);
        row_sum_add(&weighted, i, g, unit, n - i);
        vf_put(a->for_weight + row * n + i, dy * unit, n - i);
    }
    const float offset = a->bias ? row_sum_total(&plain) / (float)n : 0, slope = row_sum_total(&weighted) / (float)n;
    ALONG (i, n) {
        const vf unit = (vf_get(x + i, n - i) - mean) * inverse;
        const vf g = vf_get(d + i, n - i) * vf_get(a->weight + i, n - i);
        vf_put(d + i, vf_fma(unit, vf_set(-slope), g - offset) * inverse, n - i);
    }
}

/* Gives the sum of exp((x - max) * scale), and keeps those in `out` if it is given. */
LS_INLINE float exp_row(float *out, const float *x, int64_t n, float max, float scale)
{
    row_sum sum = {0};
    ALONG (i, n) {
        const vf e = vf_exp((vf_get(x + i, n - i) - max) * scale);
        row_sum_add(&sum, i, e, vf_set(1), n - i);
        if (out)
            vf_put(out + i, e, n - i);
    }
    return row_sum_total(&sum);
}

LS_INLINE float log_sum_exp_row(const float *x, int64_t n)
{
    if (!n)
        return 0;
    const float max = row_max(x, n);
    return first_lane(vf_log(vf_set(exp_row(NULL, x, n, max, 1)))) + max;
}

/* The lane of the vector at `i` that is column `col`, if any. */
LS_INLINE vm is_column(int64_t i, int64_t col)
{
    return vf_less(vf_abs(vf_from_int(vu_lane_numbers()) - (float)(col - i)), vf_set(0.5F));
}

LS_INLINE void contrast_row(const ls_contrast_args *a, int64_t row)
{
    const int64_t n = a->cols, own = a->own[row], twin = own + (own < n - n / 2 ? n / 2 : n / 2 - n);
    float *x = a->x + row * n;
    row_sum at_twin = {0};
    ALONG (i, n) {
        vf s = vf_select(is_column(i, own), vf_set(-INFINITY), vf_get(x + i, n - i) * a->sharpness);
        if (a->known) {
            const vf both = vf_exp(s - a->known[own]) + vf_exp(s - vf_get(a->known + i, n - i));
            s = (both - vf_select(is_column(i, twin), vf_set(2), vf_set(0))) * a->scale;
        }
        row_sum_add(&at_twin, i, vf_select(is_column(i, twin), s, vf_set(0)), vf_set(1), n - i);
        vf_put(x + i, s, n - i);
    }
    if (a->known)
        return;
    const float total = log_sum_exp_row(x, n), loss = (total - row_sum_total(&at_twin)) * 0.5F;
    if (ONCE) {
        a->totals[row] = total;
        a->loss[row] = loss;
    }
}

LS_INLINE void mask_scores(float *x, int64_t n, const uint32_t *allowed, int64_t query)
{
    allowed += query * ((n + 31) / 32);
    ALONG (i, n) {
        const vu bit = vu_set(allowed[i / 32] >> i % 32) >> vu_lane_numbers() & 1U;
        vf_put(x + i, vf_select(vf_less(vf_set(0), vf_from_int(bit)), vf_get(x + i, n - i), vf_set(-INFINITY)), n - i);
    }
}

LS_INLINE void softmax_in_place(float *x, int64_t n, float scale)
{
    const float share = 1 / exp_row(x, x, n, row_max(x, n), scale);
    ALONG (i, n)
        vf_put(x + i, vf_get(x + i, n - i) * share, n - i);
}

/* `d` holds the gradient of a row of attention's weights after dropout, and gets that of its scores. */
LS_INLINE void softmax_backward_row(float *d, const float *weights, int64_t n, float keep, float scale)
{
    row_sum sum = {0};
    ALONG (i, n)
        row_sum_add(&sum, i, kept_weight(vf_get(weights + i, n - i), keep), vf_get(d + i, n - i), n - i);
    const float mean = row_sum_total(&sum);
    ALONG (i, n) {
        const vf w = vf_get(weights + i, n - i);
        vf_put(d + i, vf_fma(kept_weight(w, keep), vf_get(d + i, n - i), vf_abs(w) * -mean) * scale, n - i);
    }
}
