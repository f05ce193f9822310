/* Weighted sums of a table's rows. */
#pragma once

#include "backends/device.h"
#include "numerics/simd.h"

enum { MIX_VECTORS = 8, MIX_AHEAD = 8 }; /* chains that hide an FMA's latency; entries whose rows are fetched early */

LS_INLINE void mix_columns(const ls_mix_args *m, int64_t row, ls_range entries, int64_t col, int vectors, int64_t left)
{
    vf sums[MIX_VECTORS];
    UNROLLED
    for (int v = 0; v < vectors; v++)
        sums[v] = vf_set(0);
    for (int64_t e = entries.begin; e < entries.end; e++) {
        const float *source = m->table + m->ids[e] * m->id_stride + col;
        const float *later = m->table + m->ids[ls_min(e + MIX_AHEAD, m->entries - 1)] * m->id_stride + col;
        UNROLLED
        for (int64_t c = 0; c < vectors * LANES; c += 16)
            __builtin_prefetch(later + c, 0, 3);
        for (int64_t i = 0; i < m->depth; i++, source += m->depth_stride) {
            const vf factor = vf_set(m->factors ? m->factors[e * m->depth + i] : 1);
            UNROLLED
            for (int64_t v = 0; v < vectors; v++)
                sums[v] = vf_fma(factor, vf_get(source + v * LANES, left), sums[v]);
        }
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
