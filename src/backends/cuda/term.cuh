/* Whole tensors into exact sums, and out again. One launch serves all the tensors of a call, which travel in its
 * arguments. A value costs one conversion and one sum in double, which even a consumer card does faster than it can
 * fetch them. */
#pragma once

#include "backends/cuda/launch.cuh"
#include "backends/term.h"

enum { TERM_RUN = 4 }; /* values of a thread, all fetched before any is stored */

struct term_grid {
    ls_term_args a;
    int32_t first_blocks[LS_TERMS_AT_ONCE]; /* past the last term: all the blocks */
};

/* The block's term, and in it the thread's first value. Its others follow a BLOCK apart. */
LS_INLINE ls_term own_term(const term_grid &g, int64_t *first)
{
    int t = 0;
    UNROLLED
    for (int half = LS_TERMS_AT_ONCE / 2; half > 0; half /= 2)
        t += g.first_blocks[t + half] <= (int)blockIdx.x ? half : 0;
    *first = (int64_t)((int)blockIdx.x - g.first_blocks[t]) * (BLOCK * TERM_RUN) + threadIdx.x;
    return g.a.terms[t];
}

LS_INLINE float power_of_two(int exponent)
{
    return vf_from_bits((uint32_t)(exponent + 127) << 23);
}

static __global__ void __launch_bounds__(BLOCK) add_terms_kernel(const term_grid g)
{
    int64_t first;
    const ls_term t = own_term(g, &first);
    double *places[TERM_RUN] = {}, sums[TERM_RUN] = {};
    uint32_t largest = 0;
    UNROLLED
    for (int k = 0; k < TERM_RUN; k++)
        if (const int64_t i = first + k * BLOCK; i < t.count) {
            places[k] = t.units + (t.rows ? t.rows[i / t.cols] * t.cols + i % t.cols : i);
            sums[k] = *places[k] + (double)vf_round(t.values[i] * power_of_two(-t.exponent));
            largest = vu_max(largest, vf_magnitude_bits(t.values[i]));
        }
    UNROLLED
    for (int k = 0; k < TERM_RUN; k++)
        if (places[k])
            *places[k] = sums[k];
    note_largest(t.largest, largest);
}

static __global__ void __launch_bounds__(BLOCK) settle_terms_kernel(const term_grid g)
{
    int64_t first;
    const ls_term t = own_term(g, &first);
    const double unit = (double)power_of_two(t.exponent) * g.a.factor;
    double sums[TERM_RUN];
    UNROLLED
    for (int k = 0; k < TERM_RUN; k++)
        sums[k] = first + k * BLOCK < t.count ? t.units[first + k * BLOCK] : 0;
    UNROLLED
    for (int k = 0; k < TERM_RUN; k++)
        if (const int64_t i = first + k * BLOCK; i < t.count) {
            t.values[i] = (float)(sums[k] * unit);
            t.units[i] = 0;
        }
}

/* The arguments are too large for an ls_launch. */
template <auto kernel> static void launch_terms(ls_device *device, const ls_term_args *a)
{
    term_grid g = {*a, {}};
    int32_t blocks = 0;
    for (int t = 0; t < LS_TERMS_AT_ONCE; t++) {
        g.first_blocks[t] = blocks;
        blocks += t < a->count ? (int32_t)ls_ceil_div(a->terms[t].count, BLOCK * TERM_RUN) : 0;
    }
    void *arguments[] = {&g};
    if (cudaStream_t stream = ls_gpu_stream(device); stream && blocks)
        ls_gpu_check(device->gpu, cudaLaunchKernel(kernel, dim3(blocks), dim3(BLOCK), arguments, 0, stream));
}

static void add_terms(ls_device *device, const ls_term_args *a)
{
    launch_terms<add_terms_kernel>(device, a);
}

static void settle_terms(ls_device *device, const ls_term_args *a)
{
    launch_terms<settle_terms_kernel>(device, a);
}
