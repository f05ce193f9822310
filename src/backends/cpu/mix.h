/* Weighted sums of a table's rows. */
#pragma once

#include <string.h>

#include "backends/cpu/tile.h"
#include "base/sort.h"

enum { MIX_VECTORS = 8, MIX_AHEAD = 12 }; /* chains that hide an FMA's latency; entries whose rows are fetched early */
enum { SORTED_ROWS = 1024, FEWEST_TILED = 4, TILED_STRIDE = 528 }; /* the last is no power of two, for the cache */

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

LS_INLINE void mix_row(const ls_mix_args *m, int64_t row, int64_t col)
{
    const ls_range entries = m->offsets ? (ls_range){m->offsets[row], m->offsets[row + 1]} : (ls_range){row, row + 1};
    for (; col + MIX_VECTORS * LANES <= m->cols; col += MIX_VECTORS * LANES)
        mix_columns(m, row, entries, col, MIX_VECTORS, LANES);
    for (; col + 2 * LANES <= m->cols; col += 2 * LANES)
        mix_columns(m, row, entries, col, 2, LANES);
    for (; col < m->cols; col += LANES)
        mix_columns(m, row, entries, col, 1, m->cols - col);
}

static void mix_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_mix_args m = *(const ls_mix_args *)args;
    for (int64_t row = begin; row < end; row++)
        mix_row(&m, row, 0);
}

/* Up to TILE_ROWS rows that have one matrix are a small product. Gives the columns that it has done. */
static int64_t mix_tile(const ls_mix_args *m, const ls_keyed *rows, int64_t count, float *factors)
{
    const int64_t depth = m->depth, stride = m->depth_stride;
    for (int64_t r = 0; r < TILE_ROWS; r++)
        memcpy(factors + r * TILED_STRIDE, m->factors + rows[ls_min(r, count - 1)].value * depth,
               (size_t)depth * sizeof *factors);
    int64_t col = 0;
    for (; col + TILE_COLS <= m->cols; col += TILE_COLS) {
        const float *matrix = m->table + rows->id * m->id_stride + col;
        tile t = {0};
#pragma GCC unroll 2
        for (int64_t i = 0; i < depth; i++)
            tile_step(&t, TILE_ROWS, TILE_VECTORS, factors + i, TILED_STRIDE, matrix + i * stride);
        UNROLLED
        for (int64_t r = 0; r < TILE_ROWS; r++) {
            UNROLLED
            for (int64_t v = 0; v < TILE_VECTORS; v++)
                vf_store(m->out + rows[ls_min(r, count - 1)].value * m->cols + col + v * LANES, t.at[r][v]);
        }
    }
    return col;
}

/* Where each row has a matrix, those that share one go together, while it is in the cache. */
static void mix_matrices_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_mix_args m = *(const ls_mix_args *)args;
    ls_keyed keyed[2][SORTED_ROWS];
    float factors[TILE_ROWS * TILED_STRIDE];
    for (int64_t first = begin; first < end; first += SORTED_ROWS) {
        const int64_t count = ls_min(SORTED_ROWS, end - first);
        for (int64_t i = 0; i < count; i++)
            keyed[0][i] = (ls_keyed){m.ids[first + i], (int32_t)(first + i)};
        const ls_keyed *sorted = ls_sort_by_id(keyed[0], keyed[1], count);
        for (int64_t i = 0, next = 1; i < count; next++) {
            while (next < ls_min(count, i + TILE_ROWS) && sorted[next].id == sorted[i].id)
                next++;
            const int64_t done = next - i >= FEWEST_TILED ? mix_tile(&m, sorted + i, next - i, factors) : 0;
            for (; i < next; i++)
                mix_row(&m, sorted[i].value, done);
        }
    }
}

static void mix(ls_device *device, const ls_mix_args *m)
{
    const bool matrices = !m->offsets && m->factors && m->depth > 1 && m->depth <= TILED_STRIDE;
    ls_device_split(device, m->rows, m->entries / ls_max(m->rows, 1) * m->depth * m->cols,
                    matrices ? mix_matrices_part : mix_part, m);
}
