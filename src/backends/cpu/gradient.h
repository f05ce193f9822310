/* Gradients of matrices. A grain's term goes from registers into whole units, and never exists in memory. */
#pragma once

#include <string.h>

#include "backends/cpu/coming.h"
#include "backends/cpu/matmul.h"
#include "backends/cpu/stripes.h"
#include "backends/cpu/tally.h"

enum {
    BLOCK_TILES = 16, /* a thread tallies a block of BLOCK_ROWS x BLOCK_COLS weights at a time */
    BLOCK_ROWS = BLOCK_TILES * TILE_ROWS,
    BLOCK_COLS = 256,
    WIDE_COLS = 512, /* for long grains, where packing dy again for each block costs more than a large tally */
    STRIP_COLS = 64, /* of a block, that join the sum together */
    FEW_ROWS = 64,   /* up to which the weights go in bands instead of blocks */
    BAND_ROWS = 4,
    PIECE_ROWS = 256, /* small grains are packed together up to this many rows, which keeps a panel in L1 */
};

typedef struct gradient_scratch {
    _Alignas(64) tally_cell tally[BLOCK_ROWS * WIDE_COLS]; /* tile after tile, down each panel */
    float earlier[BLOCK_ROWS * WIDE_COLS];                 /* a long grain's segments so far, laid out likewise */
    float dy[BLOCK_TILES * (LS_SEGMENT * TILE_ROWS + LINE_FLOATS)];
} gradient_scratch;

/* Rows that are packed together: some whole grains, or one segment of a long grain. */
typedef struct piece {
    const int64_t *offsets;
    int64_t grains;
    bool continues, finishes;
} piece;

static void note_largest(ls_exact_sum *sum, vu largest)
{
    uint32_t lanes[LANES];
    memcpy(lanes, &largest, sizeof lanes);
    pthread_mutex_lock(&sum->lock);
    for (int i = 0; i < LANES; i++)
        *sum->largest = lanes[i] > *sum->largest ? lanes[i] : *sum->largest;
    pthread_mutex_unlock(&sum->lock);
}

static void count_terms(ls_exact_sum *sum, int64_t terms)
{
    pthread_mutex_lock(&sum->lock);
    sum->terms += terms;
    pthread_mutex_unlock(&sum->lock);
}

/* The extra line keeps the tiles out of each other's cache sets. */
static int64_t packed_dy_stride(int64_t rows)
{
    return rows * TILE_ROWS + LINE_FLOATS;
}

static void pack_dy(float *packed, const float *dy, int64_t stride, int64_t rows, int64_t cols)
{
    const int64_t whole = cols / TILE_ROWS, rest = cols % TILE_ROWS, tile_stride = packed_dy_stride(rows);
    for (int64_t r = 0; r < rows; r++, dy += stride, packed += TILE_ROWS) {
        for (int64_t c = 0; r + 8 < rows && c < cols; c += LINE_FLOATS)
            __builtin_prefetch(dy + 8 * stride + c, 0, 2);
#pragma GCC unroll 8
        for (int64_t t = 0; t < whole - 1; t++) /* one move; the next row overwrites what is too much */
            memcpy(packed + t * tile_stride, dy + t * TILE_ROWS, 8 * sizeof(float));
        if (whole)
            memcpy(packed + (whole - 1) * tile_stride, dy + (whole - 1) * TILE_ROWS, TILE_ROWS * sizeof(float));
        for (int64_t c = 0; rest && c < TILE_ROWS; c++)
            packed[whole * tile_stride + c] = c < rest ? dy[whole * TILE_ROWS + c] : 0;
    }
}

typedef struct gradient_job {
    tally_cell *tally;
    float *earlier;
    const float *dy, *x, *ahead;
    piece piece;
    float scale;
    vu largest;
} gradient_job;

static __attribute__((noinline)) void tally_tile(gradient_job *job)
{
    for (size_t i = 0; i < (size_t)TILE_ROWS * TILE_COLS; i += 64 / sizeof(tally_cell))
        __builtin_prefetch(job->tally + i, 1, 3);
    const int64_t *offsets = job->piece.offsets;
    for (int64_t g = 0; g < job->piece.grains; g++) {
        const int64_t row = offsets[g] - offsets[0];
        tile t;
        tile_chains(&t, TILE_ROWS, TILE_VECTORS, job->dy + row * TILE_ROWS, 1, TILE_ROWS, job->x + row * TILE_COLS,
                    offsets[g + 1] - offsets[g], job->ahead + row / 4 * LINE_FLOATS);
        if (job->piece.continues) {
            UNROLLED
            for (int64_t i = 0; i < TILE_ROWS; i++) {
                UNROLLED
                for (int64_t v = 0; v < TILE_VECTORS; v++)
                    t.at[i][v] = vf_load(job->earlier + i * TILE_COLS + v * LANES) + t.at[i][v];
            }
        }
        tally_cell *tally = job->tally;
        float *earlier = job->piece.finishes ? NULL : job->earlier;
        const vf scale = vf_set(job->scale);
        vu largest = job->largest;
        UNROLLED
        for (int64_t i = 0; i < TILE_ROWS; i++) {
            UNROLLED
            for (int64_t v = 0; v < TILE_VECTORS; v++)
                if (earlier)
                    vf_store(earlier + i * TILE_COLS + v * LANES, t.at[i][v]);
                else
                    tally_add(tally + i * TILE_COLS + v * LANES, t.at[i][v], scale, &largest);
        }
        job->largest = largest;
    }
}

static void merge_strip(const ls_weight_gradient *w, ls_range outputs, ls_range inputs, const tally_cell *tally)
{
    const int64_t width = inputs.end - inputs.begin, height = ls_round_up(outputs.end - outputs.begin, TILE_ROWS);
    stripe_turn turn = turn_at(w->sum, w->inputs);
    for (int64_t row = outputs.begin; row < outputs.end; row++) {
        hold_row(&turn, row);
        for (int64_t col = 0; col < width; col += TILE_COLS)
            tally_merge(w->sum->units + row * w->inputs + inputs.begin + col,
                        tally + col * height + (row - outputs.begin) * TILE_COLS, ls_min(TILE_COLS, width - col));
    }
    leave_stripe(&turn);
}

/* The tiles share the fetching of the next piece, further down these columns or at the top of the next block. Those of
 * the last piece also fetch their strip's units, and the strip joins them while all is still in the cache. */
static void tally_piece(const ls_weight_gradient *w, ls_range outputs, ls_range inputs, gradient_job *job,
                        gradient_scratch *scratch)
{
    const int64_t first = job->piece.offsets[0], rows = job->piece.offsets[job->piece.grains] - first;
    const int64_t all_rows = w->grains.offsets[w->grains.count], height = outputs.end - outputs.begin;
    const int64_t tiles = ls_ceil_div(height, TILE_ROWS), panels = ls_ceil_div(inputs.end - inputs.begin, TILE_COLS);
    const int64_t next = (first + rows) % all_rows, next_output = next ? outputs.begin : outputs.end % w->outputs;
    pack_dy(scratch->dy, w->dy + first * w->outputs + outputs.begin, w->outputs, rows, height);
    coming_rows dy = coming(w->dy + next * w->outputs + next_output, ls_min(rows, all_rows - next), w->outputs,
                            ls_min(height, w->outputs - next_output), sizeof(float));
    for (int64_t left = inputs.begin; left < inputs.end; left += STRIP_COLS) {
        const ls_range strip = {left, ls_min(left + STRIP_COLS, inputs.end)};
        const int64_t strip_tiles = tiles * ls_ceil_div(strip.end - left, TILE_COLS);
        const int64_t corner = rows == all_rows ? 0 : (left - inputs.begin) * tiles * TILE_ROWS;
        coming_rows units = coming(w->sum->units + outputs.begin * w->inputs + left, next ? 0 : height, w->inputs,
                                   strip.end - left, sizeof(double));
        if (!first)
            memset(scratch->tally + corner, 0, (size_t)strip_tiles * TILE_ROWS * TILE_COLS * sizeof(tally_cell));
        for (int64_t col = left, cell = corner; col < strip.end; col += TILE_COLS) {
            job->x = w->workspace + col * all_rows + first * TILE_COLS;
            const float *next_panel = col + TILE_COLS < inputs.end
                                          ? job->x + all_rows * TILE_COLS
                                          : w->workspace + inputs.begin * all_rows + next * TILE_COLS;
            for (int64_t t = 0; t < tiles; t++, cell += (int64_t)TILE_ROWS * TILE_COLS) {
                const int64_t fetched = t * (rows / 4) * LINE_FLOATS;
                job->tally = scratch->tally + cell;
                job->earlier = scratch->earlier + cell;
                job->dy = scratch->dy + t * packed_dy_stride(rows);
                job->ahead = fetched < rows * TILE_COLS ? next_panel + fetched : job->x;
                fetch_share(&dy, 1, tiles * panels);
                fetch_share(&units, 1, strip_tiles);
                tally_tile(job);
            }
        }
        if (!next)
            merge_strip(w, outputs, strip, scratch->tally + corner);
    }
}

static void tally_block(const ls_weight_gradient *w, ls_range outputs, ls_range inputs, gradient_job *job,
                        gradient_scratch *scratch)
{
    const int64_t *offsets = w->grains.offsets;
    for (int64_t g = 0, next = 1; g < w->grains.count; g = next++) {
        while (next < w->grains.count && offsets[next + 1] - offsets[g] <= PIECE_ROWS)
            next++;
        for (int64_t row = offsets[g]; row < offsets[next]; row += LS_SEGMENT) {
            const int64_t segment[2] = {row, ls_min(row + LS_SEGMENT, offsets[next])};
            job->piece =
                (piece){next - g > 1 ? offsets + g : segment, next - g, row > offsets[g], segment[1] == offsets[next]};
            tally_piece(w, outputs, inputs, job, scratch);
        }
    }
}

static void weight_gradient_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_weight_gradient *w = args;
    const int64_t last = ls_min(end * TILE_ROWS, w->outputs), rows = w->grains.offsets[w->grains.count];
    const int64_t width = rows > w->grains.count * PIECE_ROWS ? WIDE_COLS : BLOCK_COLS;
    gradient_job job = {.scale = w->sum->scale, .largest = vu_set(0)};
    for (int64_t col = 0; col < w->inputs; col += width)
        for (int64_t row = begin * TILE_ROWS; row < last; row += BLOCK_ROWS)
            tally_block(w, (ls_range){row, ls_min(row + BLOCK_ROWS, last)},
                        (ls_range){col, ls_min(col + width, w->inputs)}, &job, scratch);
    note_largest(w->sum, job.largest);
}

/* With few rows, the time goes in streaming the units. So a band of them, which lies in one stripe, takes its terms
 * straight from the registers while the next band is fetched. */
static void band_gradient_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_weight_gradient w = *(const ls_weight_gradient *)args;
    const int64_t *offsets = w.grains.offsets, rows = offsets[w.grains.count];
    const vf scale = vf_set(w.sum->scale);
    stripe_turn turn = turn_at(w.sum, w.inputs);
    vu largest = vu_set(0);
    for (int64_t band = begin; band < end; band++) {
        double *units = w.sum->units + band * BAND_ROWS * w.inputs;
        const double *next = band + 1 < end ? units + BAND_ROWS * w.inputs : units;
        hold_row(&turn, band * BAND_ROWS);
        for (int64_t col = 0; col < w.inputs; col += TILE_COLS)
            for (int64_t g = 0; g < w.grains.count; g++) {
                const float *x = w.workspace + col * rows + offsets[g] * TILE_COLS;
                tile t;
                tile_chains(&t, BAND_ROWS, TILE_VECTORS, w.dy + offsets[g] * w.outputs + band * BAND_ROWS, 1, w.outputs,
                            x, offsets[g + 1] - offsets[g], x);
                UNROLLED
                for (int64_t r = 0; r < BAND_ROWS; r++) {
                    UNROLLED
                    for (int64_t v = 0; v < TILE_VECTORS; v++) {
                        UNROLLED
                        for (int64_t c = 0; c < LANES; c += 8)
                            __builtin_prefetch(next + col * BAND_ROWS + r * TILE_COLS + v * LANES + c, 1, 2);
                        tally_straight(units + r * w.inputs + col + v * LANES, t.at[r][v], scale, &largest, LANES);
                    }
                }
            }
    }
    leave_stripe(&turn);
    note_largest(w.sum, largest);
}

static void weight_gradient(ls_device *device, const ls_weight_gradient *w)
{
    const int64_t rows = w->grains.offsets[w->grains.count];
    pack(device, &(ls_pack){w->workspace, w->x, rows, w->inputs, w->inputs, 1});
    const bool whole_bands =
        w->outputs % BAND_ROWS == 0 && w->inputs % TILE_COLS == 0 && 1 << turn_at(w->sum, w->inputs).shift >= BAND_ROWS;
    if (whole_bands && rows > 0 && rows <= FEW_ROWS)
        ls_device_split(device, w->outputs / BAND_ROWS, rows * w->inputs, band_gradient_part, w);
    else
        ls_device_split(device, ls_ceil_div(w->outputs, TILE_ROWS), rows * w->inputs, weight_gradient_part, w);
    count_terms(w->sum, w->grains.count);
}
