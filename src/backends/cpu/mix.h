/* Weighted sums of a table's rows. */
#pragma once

#include "backends/device.h"
#include "numerics/simd.h"

enum { MIX_VECTORS = 8, MIX_AHEAD = 12 }; /* chains that hide an FMA's latency; entries whose rows are fetched early */

LS_INLINE void mix_in(vf *sums, float factor, const float *source, int vectors, int64_t left)
{
    UNROLLED
    for (int64_t v = 0; v < vectors; v++)
        sums[v] = vf_fma(vf_set(factor), vf_get(source + v * LANES, left), sums[v]);
}

LS_INLINE void mix_columns(const ls_mix_args *m, int64_t row, ls_range entries, int64_t col, int vectors, int64_t left)
{
    const float *table = m->table + col;
    vf sums[MIX_VECTORS];
    UNROLLED
    for (int v = 0; v < vectors; v++)
        sums[v] = vf_set(0);
    for (int64_t e = entries.begin; m->depth == 1 && e < entries.end; e++) {
        const float *later = table + m->ids[ls_min(e + MIX_AHEAD, m->entries - 1)] * m->id_stride;
        UNROLLED
        for (int64_t c = 0; c < vectors * LANES; c += 16)
            __builtin_prefetch(later + c, 0, 3);
        mix_in(sums, m->factors ? m->factors[e] : 1, table + m->ids[e] * m->id_stride, vectors, left);
    }
    for (int64_t e = entries.begin; m->depth > 1 && e < entries.end; e++) {
        const float *source = table + m->ids[e] * m->id_stride;
        for (int64_t i = e * m->depth; i < (e + 1) * m->depth; i++, source += m->depth_stride)
            mix_in(sums, m->factors ? m->factors[i] : 1, source, vectors, left);
    }
    UNROLLED
    for (int64_t v = 0; v < vectors; v++)
        vf_put(m->out + row * m->cols + col + v * LANES, sums[v], left);
}

static void mix_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_mix_args m = *(const ls_mix_args *)args;
    for (int64_t row = begin; row < end; row++) {
        const ls_range entries = m.offsets ? (ls_range){m.offsets[row], m.offsets[row + 1]} : (ls_range){row, row + 1};
        int64_t col = 0;
        for (; col + MIX_VECTORS * LANES <= m.cols; col += MIX_VECTORS * LANES)
            mix_columns(&m, row, entries, col, MIX_VECTORS, LANES);
        for (; col + 2 * LANES <= m.cols; col += 2 * LANES)
            mix_columns(&m, row, entries, col, 2, LANES);
        for (; col < m.cols; col += LANES)
            mix_columns(&m, row, entries, col, 1, m.cols - col);
    }
}

static void mix(ls_device *device, const ls_mix_args *m)
{
    ls_device_split(device, m->rows, m->entries / ls_max(m->rows, 1) * m->depth * m->cols, mix_part, m);
}
