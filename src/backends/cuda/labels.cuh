/* Counting right and wrong labels. */
#pragma once

#include "backends/cuda/launch.cuh"

LS_INLINE void add_count(int64_t *count, int64_t more)
{
    atomicAdd(reinterpret_cast<unsigned long long *>(count), (unsigned long long)more);
}

#include "backends/labels.h"

struct said_cell : ls_label_args {
    __device__ void operator()(int64_t row, int64_t label) const { count_said(this, row, label); }
};

/* A row's threads read the same probability at the same time, so they share one load. */
struct threshold_cell : ls_label_args {
    __device__ void operator()(int64_t row, int64_t threshold) const
    {
        const float least = thresholds[threshold];
        int64_t said = 0;
        for (int64_t label = 0; label < labels; label++)
            said += probabilities[row * labels + label] >= least;
        count_row(this, row, threshold, said);
    }
};

static void count_labels(ls_device *device, const ls_label_args *a)
{
    for_each_cell(device, a->rows, a->labels, said_cell{*a});
    for_each_cell(device, a->rows, a->threshold_count, threshold_cell{*a});
}
