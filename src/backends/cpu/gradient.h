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
    WIDE_COLS = 512,  /* for long grains, where packing dy again for each block costs more than a large tally */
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

static void tally_piece(const ls_weight_gradient *w, ls_range outputs, ls_range inputs, gradient_job *job,
                        gradient_scratch *scratch)
{
    const int64_t first = job->piece.offsets[0], rows = job->piece.offsets[job->piece.grains] - first;
    const int64_t all_rows = w->grains.offsets[w->grains.count], height = outputs.end - outputs.begin;
    pack_dy(scratch->dy, w->dy + first * w->outputs + outputs.begin, w->outputs, rows, height);
    /* The tiles share the fetching of the next piece, further down these columns or at the top of the next block. Those
     * of the last piece also fetch the units that the tally will join. */
    const int64_t width = inputs.end - inputs.begin,
                  tiles = ls_ceil_div(width, TILE_COLS) * ls_ceil_div(height, TILE_ROWS);
    const int64_t next = (first + rows) % all_rows, next_output = next ? outputs.begin : outputs.end % w->outputs;
    coming_rows dy = coming(w->dy + next * w->outputs + next_output, ls_min(rows, all_rows - next), w->outputs,
                            ls_min(BLOCK_ROWS, w->outputs - next_output), sizeof(float));
    coming_rows units = coming(w->sum->units + outputs.begin * w->inputs + inputs.begin, next ? 0 : height, w->inputs,
                               width, sizeof(double));
    for (int64_t col = inputs.begin; col < inputs.end; col += TILE_COLS) {
        job->x = w->workspace + col * all_rows + first * TILE_COLS;
        const float *next_panel = col + TILE_COLS < inputs.end
                                      ? job->x + all_rows * TILE_COLS
                                      : w->workspace + inputs.begin * all_rows + (first + rows) * TILE_COLS;
        for (int64_t t = 0; t * TILE_ROWS < height; t++) {
            const int64_t cell = (col - inputs.begin) * BLOCK_ROWS + t * TILE_ROWS * TILE_COLS;
            const int64_t fetched = t * (rows / 4) * LINE_FLOATS;
            job->tally = scratch->tally + cell;
            job->earlier = scratch->earlier + cell;
            job->dy = scratch->dy + t * packed_dy_stride(rows);
            job->ahead = fetched < rows * TILE_COLS ? next_panel + fetched : job->x;
            fetch_share(&dy, 1, tiles);
            fetch_share(&units, 1, tiles);
            tally_tile(job);
        }
    }
}

static void tally_block(const ls_weight_gradient *w, ls_range outputs, ls_range inputs, gradient_scratch *scratch)
{
    const int64_t *offsets = w->grains.offsets, width = inputs.end - inputs.begin;
    gradient_job job = {.scale = w->sum->scale, .largest = vu_set(0)};
    memset(scratch->tally, 0, (size_t)(ls_round_up(width, TILE_COLS) * BLOCK_ROWS) * sizeof(tally_cell));
    for (int64_t g = 0, next = 1; g < w->grains.count; g = next++) {
        while (next < w->grains.count && offsets[next + 1] - offsets[g] <= PIECE_ROWS)
            next++;
        for (int64_t row = offsets[g]; row < offsets[next]; row += LS_SEGMENT) {
            const int64_t segment[2] = {row, ls_min(row + LS_SEGMENT, offsets[next])};
            job.piece =
                (piece){next - g > 1 ? offsets + g : segment, next - g, row > offsets[g], segment[1] == offsets[next]};
            tally_piece(w, outputs, inputs, &job, scratch);
        }
    }
    stripe_turn turn = turn_at(w->sum, w->inputs);
    for (int64_t row = outputs.begin; row < outputs.end; row++) {
        hold_row(&turn, row);
        for (int64_t col = 0; col < width; col += TILE_COLS)
            tally_merge(w->sum->units + row * w->inputs + inputs.begin + col,
                        scratch->tally + col * BLOCK_ROWS + (row - outputs.begin) * TILE_COLS,
                        ls_min(TILE_COLS, width - col));
    }
    leave_stripe(&turn);
    note_largest(w->sum, job.largest);
}

static void weight_gradient_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_weight_gradient *w = args;
    const int64_t last = ls_min(end * TILE_ROWS, w->outputs);
    const bool long_grains = w->grains.offsets[w->grains.count] > w->grains.count * PIECE_ROWS;
    const int64_t width = long_grains ? WIDE_COLS : BLOCK_COLS;
    for (int64_t col = 0; col < w->inputs; col += width)
        for (int64_t row = begin * TILE_ROWS; row < last; row += BLOCK_ROWS)
            tally_block(w, (ls_range){row, ls_min(row + BLOCK_ROWS, last)},
                        (ls_range){col, ls_min(col + width, w->inputs)}, scratch);
}

static void weight_gradient(ls_device *device, const ls_weight_gradient *w)
{
    const int64_t rows = w->grains.offsets[w->grains.count];
    pack(device, &(ls_pack){w->workspace, w->x, rows, w->inputs, w->inputs, 1});
    ls_device_split(device, ls_ceil_div(w->outputs, TILE_ROWS), rows * w->inputs, weight_gradient_part, w);
    count_terms(w->sum, w->grains.count);
}
