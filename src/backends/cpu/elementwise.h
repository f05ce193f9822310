/* Kernels in which an output depends on one element of each input. */
#pragma once

#include <string.h>

#include "backends/cpu/turn.h"
#include "backends/device.h"
#include "backends/lanes.h"

enum { CLEARED_BLOCK = 1 << 17 }; /* bytes that are worth a thread */

static void clear_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    memset(*(char *const *)args + begin * CLEARED_BLOCK, 0, (size_t)(end - begin) * CLEARED_BLOCK);
}

static void clear(ls_device *device, void *out, int64_t bytes)
{
    char *memory = out;
    const int64_t blocks = bytes / CLEARED_BLOCK;
    if (blocks)
        ls_device_split(device, blocks, CLEARED_BLOCK, clear_part, &memory);
    memset(memory + blocks * CLEARED_BLOCK, 0, (size_t)(bytes % CLEARED_BLOCK));
}

static void copy_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_copy c = *(const ls_copy *)args;
    for (; c.cols == 1 && c.ids && begin < end; begin++) /* a call would cost more than the copy */
        c.out[begin * c.out_stride] = c.ids[begin] < 0 ? 0 : c.x[c.ids[begin] * c.x_stride];
    if (!c.ids && c.out_stride == c.cols && c.x_stride == c.cols) {
        memcpy(c.out + begin * c.cols, c.x + begin * c.cols, (size_t)((end - begin) * c.cols) * sizeof(float));
        return;
    }
    for (int64_t r = begin; r < end; r++) {
        const int64_t source = c.ids ? c.ids[r] : r;
        if (source < 0)
            memset(c.out + r * c.out_stride, 0, (size_t)c.cols * sizeof(float));
        else if (c.cols == 1)
            c.out[r * c.out_stride] = c.x[source * c.x_stride];
        else
            memcpy(c.out + r * c.out_stride, c.x + source * c.x_stride, (size_t)c.cols * sizeof(float));
    }
}

static void copy(ls_device *device, const ls_copy *c)
{
    ls_device_split(device, c->rows, c->cols, copy_part, c);
}

static void spread_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_fold *f = args;
    for (int64_t g = begin; g < end; g++)
        copy_part(&(ls_copy){.out = f->out, .x = f->x + g * f->cols, .cols = f->cols, .out_stride = f->cols},
                  f->groups.offsets[g], f->groups.offsets[g + 1], scratch);
}

static void spread(ls_device *device, const ls_fold *f)
{
    ls_device_split(device, f->groups.count, f->cols, spread_part, f);
}

static void transpose_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_transpose t = *(const ls_transpose *)args;
    turn(t.out + begin * t.rows, t.rows, t.x + begin, t.cols, t.rows, end - begin);
}

static void transpose(ls_device *device, const ls_transpose *t)
{
    ls_device_split(device, t->cols, t->rows, transpose_part, t);
}

static void combine_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_combine c = *(const ls_combine *)args;
    for (int64_t r = begin; r < end; r++)
        for (int64_t i = 0; i < c.cols; i += LANES)
            combine_at(&c, r, i);
}

/* Rows without gaps are one long row, which suits narrow ones. */
static void combine_run(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_combine *whole = args;
    const int64_t first = begin * whole->cols;
    combine_part(&(ls_combine){whole->out + first, whole->a + first, whole->b ? whole->b + first : NULL, whole->factor,
                               1, (end - begin) * whole->cols},
                 0, 1, scratch);
}

static void combine(ls_device *device, const ls_combine *c)
{
    ls_device_split(device, c->rows, c->cols, !c->b || c->b_stride == c->cols ? combine_run : combine_part, c);
}

static void multiply_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_multiply_args m = *(const ls_multiply_args *)args;
    for (int64_t r = begin; r < end; r++)
        for (int64_t i = 0; i < m.cols; i += LANES)
            multiply_at(&m, r, i);
}

static void multiply(ls_device *device, const ls_multiply_args *m)
{
    ls_device_split(device, m->rows, m->cols, multiply_part, m);
}

enum { GELU_RUN = 256 };

/* Short loops over a run in L1 overlap better than one long dependent chain for each element. */
static void gelu_run(const ls_activate_args *a, int64_t first)
{
    const float *x = a->x + first;
    _Alignas(64) float work[GELU_RUN];
    for (int64_t i = 0; i < GELU_RUN; i += LANES)
        vf_store(work + i, log_erfc(vf_load(x + i) * ROOT_HALF));
    for (int64_t i = 0; i < GELU_RUN; i += LANES) {
        __builtin_prefetch(x + GELU_RUN + i, 0, 3);
        __builtin_prefetch(a->out + first + i, 1, 3);
        vf_store(work + i, vf_exp(vf_load(work + i)));
    }
    for (int64_t i = 0; i < GELU_RUN; i += LANES)
        vf_store(work + i, cdf_from_erf(erf_from_tail(vf_load(x + i) * ROOT_HALF, vf_load(work + i))));
    for (int64_t i = 0; i < GELU_RUN; i += LANES) {
        const vf value = vf_load(x + i), cdf = vf_load(work + i);
        vf_store(a->out + first + i, value * cdf);
        if (a->slope)
            vf_store(a->slope + first + i, gelu_slope(value, cdf));
    }
}

static void activate_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_activate_args a = *(const ls_activate_args *)args;
    for (; a.function == LS_GELU && !a.dy && begin + GELU_RUN <= end; begin += GELU_RUN)
        gelu_run(&a, begin);
    for (int64_t i = begin; i < end; i += LANES)
        activate_at(&a, i, end - i);
}

static void activate(ls_device *device, const ls_activate_args *a)
{
    ls_device_split(device, a->count, 2, activate_part, a);
}
