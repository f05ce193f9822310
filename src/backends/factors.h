/* The steps of the adafactor kernel, in order, for a row or a vector of columns. It follows backends/rows.h. */
#pragma once

#include "backends/adafactor.h"

/* The work holds the root of the moments' mean, each row's sum of U U, and then these, for each chunk of rows. The
 * first chunk's then make way for 1 / sqrt C. */
LS_INLINE float *column_squares(const ls_adafactor_args *a, int64_t chunk)
{
    return a->work + 1 + a->rows + chunk * a->cols;
}

LS_INLINE vf next_factor(const ls_adafactor_args *a, vf moment, vf squares, int64_t terms)
{
    return vf_fma(vf_set(a->beta), moment, (squares / (float)terms + 1e-30F) * a->rest);
}

LS_INLINE void move_row_moment(const ls_adafactor_args *a, int64_t row)
{
    const int64_t n = a->cols;
    const float *gradient = a->gradient + row * n, clip = a->clip;
    row_sum sum = {0};
    ALONG (i, n) {
        const vf g = vf_get(gradient + i, n - i) * clip;
        row_sum_add(&sum, i, g, g, n - i);
    }
    const float squares = row_sum_total(&sum);
    if (ONCE)
        a->row_moments[row] = first_lane(next_factor(a, vf_set(a->row_moments[row]), vf_set(squares), n));
}

LS_INLINE void square_columns(const ls_adafactor_args *a, int64_t chunk, int64_t col)
{
    const int64_t first = chunk * LS_FACTOR_ROWS, left = a->cols - col;
    const int64_t end = first + LS_FACTOR_ROWS < a->rows ? first + LS_FACTOR_ROWS : a->rows;
    vf chain = vf_set(0);
    for (int64_t row = first; row < end; row++) {
        const vf g = vf_get(a->gradient + row * a->cols + col, left) * a->clip;
        chain = vf_fma(g, g, chain);
    }
    vf_put(column_squares(a, chunk) + col, chain, left);
}

LS_INLINE void move_column_moments(const ls_adafactor_args *a, int64_t col)
{
    const int64_t left = a->cols - col;
    vf squares = vf_set(0);
    for (int64_t chunk = 0; chunk * LS_FACTOR_ROWS < a->rows; chunk++)
        squares += vf_get(column_squares(a, chunk) + col, left);
    const vf moment = next_factor(a, vf_get(a->col_moments + col, left), squares, a->rows);
    vf_put(a->col_moments + col, moment, left);
    vf_put(column_squares(a, 0) + col, vf_set(1) / vf_sqrt(moment), left);
}

LS_INLINE float lane_total(const float *x, int64_t count)
{
    row_sum sum = {0};
    ALONG (i, count)
        row_sum_add(&sum, i, vf_get(x + i, count - i), vf_set(1), count - i);
    return row_sum_total(&sum);
}

LS_INLINE void average_moments(const ls_adafactor_args *a)
{
    const float total = lane_total(a->col_moments, a->cols);
    if (ONCE)
        a->work[0] = sqrtf(total / (float)a->cols);
}

LS_INLINE void scale_row(const ls_adafactor_args *a, int64_t row)
{
    const int64_t n = a->cols;
    const float *col_factors = column_squares(a, 0), factor = a->work[0] / sqrtf(a->row_moments[row]), clip = a->clip;
    float *gradient = a->gradient + row * n;
    row_sum sum = {0};
    ALONG (i, n) {
        const vf u = vf_get(gradient + i, n - i) * clip * vf_get(col_factors + i, n - i) * factor;
        vf_put(gradient + i, u, n - i);
        row_sum_add(&sum, i, u, u, n - i);
    }
    const float squares = row_sum_total(&sum);
    if (ONCE)
        a->work[1 + row] = squares;
}

LS_INLINE void average_direction(const ls_adafactor_args *a)
{
    const float total = lane_total(a->work + 1, a->rows);
    if (ONCE)
        *a->mean_square = total / (float)(a->rows * a->cols);
}
