/* Kernels with a thread for each element. */
#pragma once

#include "backends/cuda/launch.cuh"

static void clear(ls_device *device, void *out, int64_t bytes)
{
    cudaStream_t stream = bytes ? ls_gpu_stream(device) : nullptr;
    if (stream)
        ls_gpu_check(device->gpu, cudaMemsetAsync(out, 0, (size_t)bytes, stream));
}

struct copy_cell : ls_copy {
    __device__ void operator()(int64_t row, int64_t col) const
    {
        const int64_t source = ids ? ids[row] : row;
        out[row * out_stride + col] = source < 0 ? 0 : x[source * x_stride + col];
    }
};

static void copy(ls_device *device, const ls_copy *c)
{
    for_each_cell(device, c->rows, c->cols, copy_cell{*c});
}

struct spread_cell {
    float *out;
    const float *x;
    int64_t cols;
    group_run groups;

    __device__ void operator()(int64_t index, int64_t col) const
    {
        const int64_t row = groups.first_row + index;
        out[row * cols + col] = x[(groups.first + groups.group_of(row)) * cols + col];
    }
};

static void spread(ls_device *device, const ls_fold *f)
{
    for_each_run(device, f->groups, [&](const group_run &groups) {
        for_each_cell(device, groups.rows, f->cols, spread_cell{f->out, f->x, f->cols, groups});
    });
}

struct combine_cell : ls_combine {
    __device__ void operator()(int64_t row, int64_t col) const { combine_at(this, row, col); }
};

static void combine(ls_device *device, const ls_combine *c)
{
    for_each_cell(device, c->rows, c->cols, combine_cell{*c});
}

struct multiply_cell : ls_multiply_args {
    __device__ void operator()(int64_t row, int64_t col) const { multiply_at(this, row, col); }
};

static void multiply(ls_device *device, const ls_multiply_args *m)
{
    for_each_cell(device, m->rows, m->cols, multiply_cell{*m});
}

struct activate_cell : ls_activate_args {
    __device__ void operator()(int64_t, int64_t i) const { activate_at(this, i, 1); }
};

static void activate(ls_device *device, const ls_activate_args *a)
{
    for_each_cell(device, 1, a->count, activate_cell{*a});
}

/* A thread for each Philox block. */
struct dropout_cell {
    ls_dropout_args d;
    group_run samples;
    float scale;
    uint32_t row_blocks;

    __device__ void operator()(int64_t index, int64_t block) const
    {
        const int64_t row = samples.first_row + index, sample = samples.group_of(row);
        ls_address address = d.address;
        address.sample += (uint32_t)(samples.first + sample);
        dropout_at(&d, scale, address, (uint32_t)(row - samples.begin(sample)) * row_blocks + (uint32_t)block,
                   row * d.cols, block / DRAW_LANES * DRAW_COLS + block % DRAW_LANES);
    }
};

static void dropout(ls_device *device, const ls_dropout_args *d)
{
    const int64_t row_blocks = ls_ceil_div(d->cols, DRAW_COLS) * DRAW_LANES;
    ls_dropout_args args = *d;
    args.samples = {}; /* the host's */
    for_each_run(device, d->samples, [&](const group_run &samples) {
        for_each_cell(device, samples.rows, row_blocks,
                      dropout_cell{args, samples, dropout_scale(d), (uint32_t)row_blocks});
    });
}

struct lstm_forward_cell : ls_lstm_cell {
    __device__ void operator()(int64_t stream, int64_t unit) const
    {
        float *own = gates + 4 * stream * steps * hidden + unit;
        const lstm_gates a = get_gates(own, hidden, 1), b = get_gates(product + 4 * stream * hidden + unit, hidden, 1);
        const lstm_gates activated = {vf_sigmoid(a.i + b.i), vf_sigmoid(a.f + b.f), vf_tanh(a.g + b.g),
                                      vf_sigmoid(a.o + b.o)};
        lstm_advance_at(this, stream, unit, activated);
        put_gates(own, hidden, activated, 1);
    }
};

static void lstm_forward(ls_device *device, const ls_lstm_cell *cell)
{
    for_each_cell(device, cell->streams, cell->hidden, lstm_forward_cell{*cell});
}

struct lstm_backward_cell : ls_lstm_cell {
    __device__ void operator()(int64_t stream, int64_t unit) const { lstm_backward_at(this, stream, unit); }
};

static void lstm_backward(ls_device *device, const ls_lstm_cell *cell)
{
    for_each_cell(device, cell->streams, cell->hidden, lstm_backward_cell{*cell});
}

struct settle_cell : ls_settle {
    __device__ void operator()(int64_t, int64_t i) const
    {
        out[i] = (float)(units[i] * unit);
        units[i] = 0;
    }
};

static void settle(ls_device *device, const ls_settle *s)
{
    for_each_cell(device, 1, s->count, settle_cell{*s});
}
