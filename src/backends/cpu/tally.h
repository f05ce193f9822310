/* How a term joins an exact sum: through a thread's own tally, or straight, once the thread holds its row. */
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

LS_INLINE void tally_straight(double *units, vf term, vf scale, vu *largest, int64_t left)
{
    if (left >= LANES) {
        tally_add(units, term, scale, largest);
        return;
    }
    tally_cell tally[LANES] = {0};
    tally_add(tally, term, scale, largest);
    tally_merge(units, tally, left);
}
