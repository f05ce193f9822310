/* How a term joins an exact sum: first a thread's own tally, and later, under the lock, the sum itself. */
#pragma once

#include "numerics/simd.h"

typedef double tally_cell;

LS_INLINE void tally_add(tally_cell *tally, vf term, vf scale, vu *largest)
{
    *largest = vu_max(*largest, vf_magnitude_bits(term));
    vf_add_to_doubles(tally, vf_round(term * scale));
}

LS_INLINE void tally_merge(double *units, const tally_cell *tally, int64_t count)
{
    typedef double doubles __attribute__((vector_size(LANES < 4 ? 16 : LANES * 4), aligned(8)));
    const int64_t width = sizeof(doubles) / sizeof(double);
    int64_t i = 0;
    for (; i + width <= count; i += width)
        *(doubles *)(units + i) += *(const doubles *)(tally + i);
    for (; i < count; i++)
        units[i] += tally[i];
}
