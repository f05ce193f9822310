#pragma once

#include "backends/cuda/row_sum.cuh"
#include "backends/factors.h"

struct row_moment_warp : ls_adafactor_args {
    __device__ void operator()(int64_t row, int64_t) const { move_row_moment(this, row); }
};

struct column_square_cell : ls_adafactor_args {
    __device__ void operator()(int64_t chunk, int64_t col) const { square_columns(this, chunk, col); }
};

struct column_moment_cell : ls_adafactor_args {
    __device__ void operator()(int64_t, int64_t col) const { move_column_moments(this, col); }
};

struct moment_mean_warp : ls_adafactor_args {
    __device__ void operator()(int64_t, int64_t) const { average_moments(this); }
};

struct direction_warp : ls_adafactor_args {
    __device__ void operator()(int64_t row, int64_t) const { scale_row(this, row); }
};

struct direction_mean_warp : ls_adafactor_args {
    __device__ void operator()(int64_t, int64_t) const { average_direction(this); }
};

static void adafactor(ls_device *device, const ls_adafactor_args *a)
{
    for_each_warp(device, a->rows, row_moment_warp{*a});
    for_each_cell(device, ls_ceil_div(a->rows, LS_FACTOR_ROWS), a->cols, column_square_cell{*a});
    for_each_cell(device, 1, a->cols, column_moment_cell{*a});
    for_each_warp(device, 1, moment_mean_warp{*a});
    for_each_warp(device, a->rows, direction_warp{*a});
    for_each_warp(device, 1, direction_mean_warp{*a});
}
