/* Replaces the exact sum with the ordinary one, for lockstep-float-sum: the tests show that the equality check then
 * fails, and the benchmark what exactness costs. */
#pragma once

#include "numerics/simd.h"

typedef float tally_cell;

LS_INLINE void tally_add(tally_cell *tally, vf term, vf scale, vu *largest)
{
    vf_store(tally, vf_fma(term, scale, vf_load(tally)));
}

LS_INLINE void tally_merge(double *units, const tally_cell *tally, int64_t count)
{
    typedef double doubles __attribute__((vector_size(32), aligned(8)));
    typedef float floats __attribute__((vector_size(16), aligned(4)));
    int64_t i = 0;
    for (; i + 4 <= count; i += 4) {
        const floats sum = __builtin_convertvector(*(doubles *)(units + i), floats) + *(const floats *)(tally + i);
        *(doubles *)(units + i) = __builtin_convertvector(sum, doubles);
    }
    for (; i < count; i++)
        units[i] = (float)units[i] + tally[i];
}

LS_INLINE void tally_straight(double *units, vf term, vf scale, vu *largest, int64_t left)
{
    tally_cell tally[LANES];
    vf_store(tally, term * scale);
    tally_merge(units, tally, left < LANES ? left : LANES);
}
