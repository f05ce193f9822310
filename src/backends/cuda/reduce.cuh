/* Kernels that sum along a row, where a warp's threads are the 32 lanes, or down a group of rows. */
#pragma once

#include "backends/cuda/row_sum.cuh"

struct softmax_row : ls_softmax_args {
    __device__ void operator()(int64_t row, int64_t lane) const
    {
        float *x = logits + row * cols;
        const int32_t target = targets[row];
        const float own = x[target];
        float most = own;
        for (int64_t i = lane; i < cols; i += WARP)
            most = vf_max(x[i], most);
        most = across_warp(most, [](float a, float b) { return vf_max(a, b); }) + 0.0F;
        __syncwarp(); /* all have read the target's logit */
        float total = 0;
        int earlier_maxima = 0;
        for (int64_t i = lane; i < cols; i += WARP) {
            earlier_maxima += i < target && x[i] == most;
            total += x[i] = vf_exp(x[i] - most);
        }
        total = warp_sum(total);
        earlier_maxima = hit ? warp_sum(earlier_maxima) : 0;
        if (lane == 0) {
            loss[row] = vf_log(total) - (own - most);
            if (hit)
                hit[row] = own - most == 0 && !earlier_maxima;
        }
        const float factor = gradient_scale / total;
        for (int64_t i = lane; gradient_scale != 0 && i < cols; i += WARP)
            x[i] = i == target ? x[i] * factor - gradient_scale : x[i] * factor;
    }
};

static void softmax_loss(ls_device *device, const ls_softmax_args *a)
{
    for_each_warp(device, a->rows, softmax_row{*a});
}

struct squares_run : ls_squares {
    __device__ void operator()(int64_t index, int64_t lane) const
    {
        const float total = row_dot(x + index * run, x + index * run, min(run, count - index * run));
        if (lane == 0)
            out[index] = total;
    }
};

static void squares(ls_device *device, const ls_squares *a)
{
    for_each_warp(device, ls_ceil_div(a->count, a->run), squares_run{*a});
}

struct dot_warp : ls_dot_args {
    __device__ void operator()(int64_t row, int64_t) const { dot_row(this, row); }
};

static void dot(ls_device *device, const ls_dot_args *d)
{
    for_each_warp(device, d->rows, dot_warp{*d});
}

struct norm_warp : ls_norm_args {
    __device__ void operator()(int64_t row, int64_t) const
    {
        if (for_weight)
            layer_norm_backward_row(this, row);
        else
            layer_norm_row(this, row);
    }
};

static void layer_norm(ls_device *device, const ls_norm_args *a)
{
    for_each_warp(device, a->rows, norm_warp{*a});
}

struct log_sum_exp_warp {
    float *out;
    const float *x;
    group_run groups;

    __device__ void operator()(int64_t group, int64_t) const
    {
        const float total = log_sum_exp_row(x + groups.begin(group), groups.begin(group + 1) - groups.begin(group));
        if (ONCE)
            out[groups.first + group] = total;
    }
};

static void log_sum_exp(ls_device *device, const ls_fold *f)
{
    for_each_run(device, f->groups, [&](const group_run &groups) {
        for_each_warp(device, groups.count, log_sum_exp_warp{f->out, f->x, groups});
    });
}

struct contrast_warp : ls_contrast_args {
    __device__ void operator()(int64_t row, int64_t) const { contrast_row(this, row); }
};

static void contrast(ls_device *device, const ls_contrast_args *a)
{
    for_each_warp(device, a->rows, contrast_warp{*a});
}

struct mix_cell : ls_mix_args {
    __device__ void operator()(int64_t row, int64_t col) const
    {
        float sum = 0;
        for (int64_t e = offsets ? offsets[row] : row, end = offsets ? offsets[row + 1] : row + 1; e < end; e++)
            for (int64_t i = 0; i < depth; i++)
                sum = vf_fma(factors ? factors[e * depth + i] : 1, table[ids[e] * id_stride + i * depth_stride + col],
                             sum);
        out[row * cols + col] = sum;
    }
};

static void mix(ls_device *device, const ls_mix_args *m)
{
    for_each_cell(device, m->rows, m->cols, mix_cell{*m});
}

struct fold_cell {
    float *out;
    const float *x;
    int64_t cols;
    group_run groups;

    __device__ void operator()(int64_t group, int64_t col) const
    {
        double total = 0;
        for (int64_t row = groups.begin(group), end = groups.begin(group + 1); row < end; row++)
            total += (double)x[row * cols + col];
        out[(groups.first + group) * cols + col] = (float)total;
    }
};

static void fold(ls_device *device, const ls_fold *f)
{
    for_each_run(device, f->groups, [&](const group_run &groups) {
        for_each_cell(device, groups.count, f->cols, fold_cell{f->out, f->x, f->cols, groups});
    });
}

/* A warp digests a run of weights, so that few atomics meet at the one digest. */
struct update_run : ls_update {
    int64_t run;

    __device__ void operator()(int64_t index, int64_t lane) const
    {
        const float adapted = adapted_rate(this);
        unsigned long long fingerprint = 0;
        uint32_t largest = 0;
        for (int64_t i = index * run + lane, end = min(index * run + run, count); i < end; i += WARP) {
            if (gradient)
                update_weights(this, adapted, i, 1);
            fingerprint += ls_mix((uint64_t)i << 32 | vf_bits(weights[i]));
            largest = vu_max(largest, vf_magnitude_bits(weights[i]));
        }
        fingerprint = warp_sum(fingerprint);
        if (lane == 0)
            atomicAdd(reinterpret_cast<unsigned long long *>(&digest->fingerprint), fingerprint);
        note_largest(&digest->largest, largest);
    }
};

static void update(ls_device *device, const ls_update *u)
{
    const int64_t warps = 64 * device->gpu->card.multiprocessors; /* as many as a card can hold */
    const int64_t run = ls_max(4 * WARP, ls_round_up(ls_ceil_div(u->count, warps), WARP));
    for_each_warp(device, ls_ceil_div(u->count, run), update_run{*u, run});
}
