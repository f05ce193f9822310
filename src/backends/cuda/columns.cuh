/* Batch norm and pooling. Neighbouring threads take neighbouring columns. */
#pragma once

#include "backends/cuda/launch.cuh"

#include "backends/columns.h"

/* A thread for each column of a run of `length` rows. Each group gets the `runs` that the longest needs. */
template <norm_pass pass> struct batch_norm_cell {
    ls_batch_norm_args a;
    group_run groups;
    uint32_t runs, length;

    __device__ void operator()(int64_t index, int64_t col) const
    {
        const int64_t group = (uint32_t)index / runs, first = groups.begin(group), end = groups.begin(group + 1);
        const int64_t begin = first + (index - group * runs) * length;
        if (begin < end || begin == first)
            batch_norm_at(&a, pass, row_run{groups.first + group, first, end, begin, min(begin + length, end)}, col, 1);
    }
};

template <norm_pass pass>
static void over_runs(ls_device *device, const ls_batch_norm_args &a, const group_run &groups, int64_t length)
{
    const int64_t runs = ls_max(ls_ceil_div(groups.longest, length), 1);
    for_each_cell(device, groups.count * runs, a.cols,
                  batch_norm_cell<pass>{a, groups, (uint32_t)runs, (uint32_t)length});
}

static void batch_norm(ls_device *device, const ls_batch_norm_args *given)
{
    enum { SCALED_ROWS = 4 };
    ls_batch_norm_args a = *given;
    a.groups.offsets = nullptr; /* the host's */
    for_each_run(device, given->groups, [&](const group_run &groups) {
        if (a.dy) {
            over_runs<SUM_GRADIENTS>(device, a, groups, LS_CHUNK_ROWS);
            over_runs<JOIN_GRADIENTS>(device, a, groups, INT32_MAX);
            if (a.out)
                over_runs<SCALE_GRADIENTS>(device, a, groups, SCALED_ROWS);
            return;
        }
        if (!a.given)
            over_runs<SUM_VALUES>(device, a, groups, LS_CHUNK_ROWS);
        over_runs<JOIN_VALUES>(device, a, groups, INT32_MAX);
        over_runs<SCALE_VALUES>(device, a, groups, SCALED_ROWS);
    });
}

struct track_cell : ls_track {
    __device__ void operator()(int64_t row, int64_t col) const { track_at(this, row, col); }
};

static void track(ls_device *device, const ls_track *t)
{
    for_each_cell(device, 2, t->cols, track_cell{*t});
}

struct max_pool_cell : ls_max_pool_args {
    __device__ void operator()(int64_t pixel, int64_t col) const
    {
        if (dy)
            max_pool_backward_at(this, pixel, col);
        else
            max_pool_at(this, pixel, col);
    }
};

static void max_pool(ls_device *device, const ls_max_pool_args *p)
{
    for_each_cell(device, pooled_rows(p), p->cols, max_pool_cell{*p});
}
