#pragma once

#include "backends/kernels.h"

enum { LS_FACTOR_ROWS = 64 };

/* Turns a gradient, in place, into Adafactor's direction U. A vector is a matrix of one row. With g = gradient clip,
 * a row's sum of g g is by lanes. A column's is a chain down each LS_FACTOR_ROWS rows, and those add in order from +0.
 * A moment becomes fma(beta, itself, rest (that sum / its terms + 1e-30)). With R and C the row's and the column's,
 * U = (g (1 / sqrt C)) (sqrt(sum(C) / cols) / sqrt R), that sum being by lanes: C has the same mean as R.
 * `mean_square` gets sum(each row's sum of U U) / (rows cols), both by lanes. */
struct ls_adafactor_args {
    float *gradient, *row_moments, *col_moments, *mean_square;
    float *work; /* ls_adafactor_work */
    int64_t rows, cols;
    float clip, beta, rest;
};

static inline int64_t ls_adafactor_work(int64_t rows, int64_t cols)
{
    return 1 + rows + ls_ceil_div(rows, LS_FACTOR_ROWS) * cols;
}
