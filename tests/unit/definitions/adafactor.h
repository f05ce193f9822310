#pragma once

#include <stdlib.h>

#include "backends/adafactor.h"
#include "definitions/common.h"

static void move_moment(const ls_adafactor_args *a, float *moment, float squares, int64_t terms)
{
    *moment = fmaf(a->beta, *moment, a->rest * (squares / (float)terms + 1e-30F));
}

static void adafactor(ls_device *device, const ls_adafactor_args *a)
{
    const int64_t rows = a->rows, cols = a->cols, chunk = 64;
    float *g = a->gradient, *row_squares = malloc((size_t)rows * sizeof(float));
    for (int64_t i = 0; i < rows * cols; i++)
        g[i] *= a->clip;
    for (int64_t r = 0; r < rows; r++)
        move_moment(a, &a->row_moments[r], lane_dot(g + r * cols, g + r * cols, cols), cols);
    for (int64_t c = 0; c < cols; c++) {
        float squares = 0;
        for (int64_t r = 0; r < rows; r += chunk)
            squares += product(NULL, g + r * cols + c, cols, g + r * cols + c, cols, ls_min(chunk, rows - r));
        move_moment(a, &a->col_moments[c], squares, rows);
    }
    const float root = sqrtf(lane_sum(a->col_moments, cols) / (float)cols);
    for (int64_t r = 0; r < rows; r++, g += cols) {
        for (int64_t c = 0; c < cols; c++)
            g[c] = g[c] * (1 / sqrtf(a->col_moments[c])) * (root / sqrtf(a->row_moments[r]));
        row_squares[r] = lane_dot(g, g, cols);
    }
    *a->mean_square = lane_sum(row_squares, rows) / (float)(rows * cols);
    free(row_squares);
}
