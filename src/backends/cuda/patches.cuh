/* The kernels of a convolution. Winograd's products are those of matmul.cuh, with a block for each position. */
#pragma once

#include "backends/cuda/gradient.cuh"
#include "backends/cuda/matmul.cuh"
#include "backends/patches.h"

struct unfold_window_cell : ls_patch_args {
    __device__ void operator()(int64_t patch, int64_t col) const
    {
        const patch_place at = place_of(this, patch);
        const int tap = (int)col / channels, r = tap / kernel, c = tap % kernel;
        const bool inside = is_within(at.top + r, height) && is_within(at.left + c, width);
        patches[patch * patch_stride + col] = inside ? at.image[pixel_offset(this, at, r, c) + (int)col % channels] : 0;
    }
};

template <int Side> struct unfold_tile_cell : ls_patch_args {
    __device__ void operator()(int64_t patch, int64_t channel) const
    {
        unfold_tile_at(this, Side, place_of(this, patch), patches + patch * patch_stride, channel, 1);
    }
};

static void unfold(ls_device *device, const ls_patch_args *p)
{
    if (p->form == LS_WINDOW)
        for_each_cell(device, p->count, (int64_t)p->kernel * p->kernel * p->channels, unfold_window_cell{*p});
    else if (p->form == LS_WINOGRAD_INPUT)
        for_each_cell(device, p->count, p->channels, unfold_tile_cell<PATCH_SIDE>{*p});
    else
        for_each_cell(device, p->count, p->channels, unfold_tile_cell<TILE_SIDE>{*p});
}

struct fold_tile_cell : ls_patch_args {
    __device__ void operator()(int64_t patch, int64_t channel) const
    {
        fold_tile_at(this, place_of(this, patch), patches + patch * patch_stride, channel, 1);
    }
};

struct fold_pixel_cell : ls_patch_args {
    int64_t first_image;

    __device__ void operator()(int64_t pixel, int64_t channel) const
    {
        const pixel_copies copies = copies_of(this, first_image, (int)pixel / width, (int)pixel % width);
        fold_pixel_at(this, &copies, channel, 1);
    }
};

static void fold_patches(ls_device *device, const ls_patch_args *p)
{
    const int64_t each = ls_patches_in_image(p);
    if (p->form == LS_WINDOW)
        for_each_cell(device, p->count / each * p->height * p->width, p->channels,
                      fold_pixel_cell{*p, p->first / each});
    else
        for_each_cell(device, p->count, p->channels, fold_tile_cell{*p});
}

struct pack_filter_cell : ls_pack_filters {
    int64_t stride;

    __device__ void operator()(int64_t k, int64_t n) const
    {
        pack_filter_at(this, packed + k * stride + n, k, n, k < depth && n < cols);
    }
};

static void pack_filters(ls_device *device, const ls_pack_filters *p)
{
    const int64_t stride = packed_cols(p->cols);
    for_each_cell(device, packed_floats(p->depth, p->cols) / stride, stride, pack_filter_cell{*p, stride});
}

static void patch_product(ls_device *device, const ls_patch_product *m)
{
    products(device,
             {{m->out, m->a, m->packed, nullptr, m->rows, m->cols, m->depth}, m->out_stride, m->a_stride, m->plane},
             LS_WINOGRAD_POSITIONS);
}

struct chain_args : ls_patch_gradient {
    float *out;
    int down, across; /* tiles at a position */
};

/* Each chain has its own blocks, since the filters alone would not fill a card. */
template <typename T>
__global__ void __launch_bounds__(T::THREADS, T::RESIDENTS) patch_gradient_kernel(const chain_args g)
{
    __shared__ slab<T> slabs[2];
    const int left = (int)blockIdx.x % g.across * T::SIDE, top = (int)blockIdx.x / g.across % g.down * T::SIDE;
    const int position = (int)blockIdx.x / g.across / g.down, first = (int)blockIdx.y * LS_PATCH_SEGMENT;
    const int end = min((int)g.rows, first + LS_PATCH_SEGMENT), outputs = (int)g.outputs, cols = (int)g.cols;
    gradient_fetch<T> dy, x;
    const auto fetch = [&](int row) {
        dy.fetch(g.dy + position * g.dy_cols, (int)g.dy_stride, outputs, top, row, end);
        x.fetch(g.x + position * g.cols, (int)g.x_stride, cols, left, row, end, -0.0F);
    };
    cells<T> chains;
    chains.clear();
    fetch(first);
    for (int row = first, side = 0; row < end; side ^= 1) {
        dy.stash(slabs[side].a);
        x.stash(slabs[side].b);
        fetch(row += T::SLAB);
        __syncthreads();
        chains.multiply(slabs[side]);
    }
    float *out = g.out + blockIdx.y * g.outputs * g.x_stride + position * g.cols;
    chains.for_each([&](int r, int c) {
        const int output = top + column_at(chains.row(r)), col = left + column_at(chains.col(c));
        if (output < outputs && col < cols)
            out[output * g.x_stride + col] = chains.at[r][c];
    });
}

struct add_chains_cell : ls_patch_gradient {
    __device__ void operator()(int64_t output, int64_t col) const
    {
        const int64_t at = output * x_stride + col;
        float sum = continues ? total[at] : -0.0F;
        for (int64_t chain = 0; chain * LS_PATCH_SEGMENT < rows; chain++)
            sum += workspace[chain * outputs * x_stride + at];
        total[at] = sum;
    }
};

static void patch_gradient(ls_device *device, const ls_patch_gradient *g)
{
    using T = tiling<64, 8, 4, 16, 4, 44>;
    const int64_t chains = ls_ceil_div(g->rows, LS_PATCH_SEGMENT);
    const bool adds = chains > 1 || g->continues;
    const chain_args args = {*g, adds ? g->workspace : g->total, (int)ls_ceil_div(g->outputs, T::SIDE),
                             (int)ls_ceil_div(g->cols, T::SIDE)};
    launch<patch_gradient_kernel<T>>(device, T::tiles(g->outputs, g->cols) * g->positions, chains, T::THREADS, args);
    if (adds)
        for_each_cell(device, g->outputs, g->positions * g->cols, add_chains_cell{*g});
}

struct tally_filter_cell {
    sum_args sum;
    const float *total;
    ls_filters f;
    int64_t total_stride;

    __device__ void operator()(int64_t output, int64_t input) const
    {
        const float *own = total + output * total_stride + input;
        double *units = sum.units + (output * f.inputs + input) * f.taps;
        uint32_t largest = 0;
        const auto add = [&](int tap, float term) {
            tally one = {};
            one.add(term, sum.scale);
            units[tap] += (double)one.units(1);
            largest = vu_max(largest, vf_magnitude_bits(term));
        };
        if (f.winograd) {
            float x[TILE_SIDE][PATCH_SIDE];
            filter_from_positions(x, own, f.inputs, 1);
            UNROLLED
            for (int tap = 0; tap < 9; tap++)
                add(tap, x[tap % 3][tap / 3]);
        } else {
            for (int tap = 0; tap < f.taps; tap++)
                add(tap, own[(int64_t)tap * f.inputs]);
        }
        if (largest > *(volatile uint32_t *)sum.largest)
            atomicMax(sum.largest, largest);
    }
};

static void tally_filters(ls_device *device, const ls_tally_filters *t)
{
    const ls_filters f = t->filters;
    const sum_args sum = {t->sum->units + t->first * f.inputs * f.taps, t->sum->largest, t->sum->scale};
    for_each_cell(device, t->count, f.inputs, tally_filter_cell{sum, t->total, f, t->total_stride});
    t->sum->terms += t->first == 0;
}
