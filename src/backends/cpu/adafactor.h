/* Two passes over the gradient. In the first, a chunk's columns find its rows in the cache. */
#pragma once

#include "backends/cpu/row_sum.h"
#include "backends/device.h"
#include "backends/factors.h"

static void square_chunks(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_adafactor_args a = *(const ls_adafactor_args *)args;
    for (int64_t chunk = begin; chunk < end; chunk++) {
        for (int64_t row = chunk * LS_FACTOR_ROWS; row < ls_min((chunk + 1) * LS_FACTOR_ROWS, a.rows); row++)
            move_row_moment(&a, row);
        ALONG (col, a.cols)
            square_columns(&a, chunk, col);
    }
}

static void scale_rows(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_adafactor_args a = *(const ls_adafactor_args *)args;
    for (int64_t row = begin; row < end; row++)
        scale_row(&a, row);
}

static void adafactor(ls_device *device, const ls_adafactor_args *a)
{
    ls_device_split(device, ls_ceil_div(a->rows, LS_FACTOR_ROWS), LS_FACTOR_ROWS * a->cols, square_chunks, a);
    ALONG (col, a->cols)
        move_column_moments(a, col);
    average_moments(a);
    ls_device_split(device, a->rows, a->cols, scale_rows, a);
    average_direction(a);
}
