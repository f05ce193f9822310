/* The kernels of a convolution. Its products run on the same tile as all others. */
#pragma once

#include "backends/cpu/gradient.h"
#include "backends/patches.h"

/* Runs the statement for each vector of `count` channels. Whole vectors get code of their own, with no masks. */
#define FOR_VECTORS(channel, left, count, statement)                                                                   \
    do {                                                                                                               \
        int64_t channel = 0;                                                                                           \
        for (; (channel) + LANES <= (count); (channel) += LANES) {                                                     \
            const int64_t left = LANES;                                                                                \
            statement;                                                                                                 \
        }                                                                                                              \
        if ((count) % LANES) {                                                                                         \
            const int64_t left = (count) % LANES;                                                                      \
            statement;                                                                                                 \
        }                                                                                                              \
    } while (0)

LS_INLINE void fetch_floats(const float *p, int64_t count)
{
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i += LINE_FLOATS)
        __builtin_prefetch(p + i, 0, 2);
}

/* A processor cannot follow 36 streams. So each vector's turn fetches a part of the next patch, and of the pixels of
 * the next row of tiles, in the order of memory. */
LS_INLINE void fetch_ahead(const ls_patch_args *p, int side, patch_place at, const float *patch, int64_t channel)
{
    at.left = (at.left + (side - TILE_SIDE) / 2) * TILE_SIDE;
    fetch_floats(at.image + pixel_offset(p, at, side, 0) + channel * TILE_SIDE * TILE_SIDE,
                 TILE_SIDE * TILE_SIDE * LANES);
    fetch_floats(patch + p->patch_stride + channel * LS_WINOGRAD_POSITIONS, LS_WINOGRAD_POSITIONS * LANES);
}

/* Each row of a window is one run of the image, with zeros at either end. */
static void unfold_windows(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_patch_args p = *(const ls_patch_args *)args;
    const int64_t run = (int64_t)p.kernel * p.channels;
    for (int64_t i = begin; i < end; i++) {
        const patch_place at = place_of(&p, i);
        const int64_t from = ls_max(-at.left, 0), to = ls_min(p.kernel, p.width - at.left);
        float *patch = p.patches + i * p.patch_stride;
        for (int r = 0; r < ls_min(p.kernel, p.stride); r++) /* what is new in the window further down */
            fetch_floats(at.image + pixel_offset(&p, at, p.kernel - 1 - r + 2 * p.stride, 0),
                         ls_min(p.kernel, p.stride) * p.channels);
        if (to - from < p.kernel || at.top < 0 || at.top + p.kernel > p.height)
            memset(patch, 0, (size_t)(p.kernel * run) * sizeof(float));
        for (int r = 0; r < p.kernel; r++)
            if (is_within(at.top + r, p.height))
                memcpy(patch + r * run + from * p.channels, at.image + pixel_offset(&p, at, r, (int)from),
                       (size_t)((to - from) * p.channels) * sizeof(float));
    }
}

LS_INLINE void unfold_tiles(const ls_patch_args p, int side, int64_t begin, int64_t end)
{
    for (int64_t i = begin; i < end; i++) {
        const patch_place at = place_of(&p, i);
        float *patch = p.patches + i * p.patch_stride;
        FOR_VECTORS(c, left, p.channels,
                    (fetch_ahead(&p, side, at, patch, c), unfold_tile_at(&p, side, at, patch, c, left)));
    }
}

static void unfold_inputs(const void *args, int64_t begin, int64_t end, void *scratch)
{
    unfold_tiles(*(const ls_patch_args *)args, PATCH_SIDE, begin, end);
}

static void unfold_outputs(const void *args, int64_t begin, int64_t end, void *scratch)
{
    unfold_tiles(*(const ls_patch_args *)args, TILE_SIDE, begin, end);
}

static void unfold(ls_device *device, const ls_patch_args *p)
{
    ls_part *const parts[] = {unfold_windows, unfold_inputs, unfold_outputs};
    ls_device_split(device, p->count, p->patch_stride, parts[p->form], p);
}

static void fold_tiles(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_patch_args p = *(const ls_patch_args *)args;
    for (int64_t i = begin; i < end; i++) {
        const patch_place at = place_of(&p, i);
        float *patch = p.patches + i * p.patch_stride;
        FOR_VECTORS(c, left, p.channels,
                    (fetch_ahead(&p, TILE_SIDE, at, patch, c), fold_tile_at(&p, at, patch, c, left)));
    }
}

static void fold_lines(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_patch_args p = *(const ls_patch_args *)args;
    const int64_t first_image = p.first / ls_patches_in_image(&p);
    for (int64_t line = begin; line < end; line++)
        for (int32_t col = 0; col < p.width; col++) {
            const pixel_copies copies = copies_of(&p, first_image, (uint32_t)line, col);
            FOR_VECTORS(c, left, p.channels, fold_pixel_at(&p, &copies, c, left));
        }
}

static void fold_patches(ls_device *device, const ls_patch_args *p)
{
    if (p->form == LS_WINDOW)
        ls_device_split(device, p->count / ls_patches_in_image(p) * p->height, (int64_t)p->width * p->channels,
                        fold_lines, p);
    else
        ls_device_split(device, p->count, p->patch_stride, fold_tiles, p);
}

static void pack_filter_panels(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_pack_filters p = *(const ls_pack_filters *)args;
    for (int64_t col = begin * TILE_COLS; col < end * TILE_COLS; col += TILE_COLS)
        for (int64_t k = 0; k < p.depth; k++)
            for (int64_t c = 0; c < TILE_COLS; c += LANES)
                pack_filter_at(&p, p.packed + col * p.depth + k * TILE_COLS + c, k, col + c, p.cols - col - c);
}

static void pack_filters(ls_device *device, const ls_pack_filters *p)
{
    ls_device_split(device, ls_ceil_div(p->cols, TILE_COLS), p->depth * TILE_COLS * 9, pack_filter_panels, p);
}

static void product_at_positions(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_patch_product m = *(const ls_patch_product *)args;
    const int64_t tiles = ls_ceil_div(m.rows, TILE_ROWS);
    tile_job job = {.out_stride = m.out_stride, .a_stride = m.a_stride, .addend_stride = m.out_stride};
    for (int64_t position = begin; position < end; position++)
        for (int64_t k = 0; k < m.depth; k += LS_SEGMENT)
            for (int64_t col = 0; col < m.cols; col += TILE_COLS) {
                job.b = m.packed + position * m.plane + col * m.depth + k * TILE_COLS;
                job.depth = ls_min(LS_SEGMENT, m.depth - k);
                job.cols = m.cols - col;
                for (int64_t i = 0, row = 0; i < tiles; i++) {
                    const int64_t height = i + 2 == tiles ? (m.rows - row + 1) / 2 : ls_min(TILE_ROWS, m.rows - row);
                    const int64_t fetched = i * (job.depth / 4) * LINE_FLOATS;
                    job.out = m.out + row * m.out_stride + position * m.cols + col;
                    job.a = m.a + row * m.a_stride + position * m.depth + k;
                    job.addend = k ? job.out : NULL;
                    job.ahead = job.b + (fetched < job.depth * TILE_COLS ? m.depth * TILE_COLS + fetched : 0);
                    /* Each panel fetches a part of the next position's A. */
                    for (int64_t r = 0; col < m.depth && r < height; r++)
                        __builtin_prefetch(job.a + r * m.a_stride + m.depth + col, 0, 2);
                    product_tile_of(&job, height);
                    row += height;
                }
            }
}

static void patch_product(ls_device *device, const ls_patch_product *m)
{
    ls_device_split(device, LS_WINOGRAD_POSITIONS, m->rows * m->cols * m->depth / 16, product_at_positions, m);
}

_Static_assert((int)TILE_COLS <= (int)LS_PATCH_SLACK, "a whole tile must be readable");

/* One chain of each cell of a panel of the total. The tiles are always whole, and what lies outside is dropped. */
LS_INLINE void gradient_panel(const ls_patch_gradient *g, int vectors, int64_t row, int64_t position, int64_t col)
{
    const int64_t depth = ls_min(LS_PATCH_SEGMENT, g->rows - row), stride = g->x_stride;
    const float *x = g->x + row * stride + position * g->cols + col;
    const float *dy = g->dy + row * g->dy_stride + position * g->dy_cols;
    for (int64_t top = 0; top < g->outputs; top += TILE_ROWS) {
        float *total = g->total + top * stride + position * g->cols + col;
        UNROLLED
        for (int r = 0; r < TILE_ROWS; r++)
            __builtin_prefetch(total + r * stride, 1, 3);
        /* Four tiles fetch the next panel of x, and the next four a line of each row of dy at the next position. */
        const int64_t turn = top / TILE_ROWS;
        const float *ahead =
            turn & 4 ? dy + g->dy_cols + col + turn % 4 * g->dy_stride : x + TILE_COLS + turn % 4 * stride;
        tile t;
        strided_chains(&t, TILE_ROWS, vectors, dy + top, 1, g->dy_stride, x, stride, depth, ahead,
                       4 * (turn & 4 ? g->dy_stride : stride));
        const bool adding = g->continues || row;
        const int64_t rows = g->outputs - top, cols = g->cols - col;
        UNROLLED
        for (int r = 0; r < TILE_ROWS; r++) {
            UNROLLED
            for (int64_t v = 0; v < vectors; v++) {
                float *cell = total + r * stride + v * LANES;
                const int64_t left = cols - v * LANES;
                if (r < rows && left > 0)
                    vf_put(cell, adding ? vf_get(cell, left) + t.at[r][v] : t.at[r][v], left);
            }
        }
    }
}

static void gradient_panels(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_patch_gradient g = *(const ls_patch_gradient *)args;
    const int64_t panels = ls_ceil_div(g.cols, TILE_COLS);
    for (int64_t row = 0; row < g.rows; row += LS_PATCH_SEGMENT)
        for (int64_t i = begin; i < end; i++) {
            const int64_t col = i % panels * TILE_COLS;
            if (g.cols - col <= LANES)
                gradient_panel(&g, 1, row, i / panels, col);
            else
                gradient_panel(&g, TILE_VECTORS, row, i / panels, col);
        }
}

static void patch_gradient(ls_device *device, const ls_patch_gradient *g)
{
    ls_device_split(device, g->positions * ls_ceil_div(g->cols, TILE_COLS), g->rows * g->outputs, gradient_panels, g);
}

enum { TALLIED_INPUTS = 256, MOST_TAPS = 49 };

typedef struct filter_scratch {
    _Alignas(64) float by_tap[9][TALLIED_INPUTS];
    float by_input[TALLIED_INPUTS * MOST_TAPS];
} filter_scratch;

/* The terms of some of an output's filters, in the order of the weights. Meanwhile it fetches `units` and `ahead`. */
static void filter_terms(const ls_filters f, const float *total, int64_t inputs, const double *units,
                         const float *ahead, filter_scratch *scratch)
{
    for (int64_t i = 0; f.winograd && i < inputs; i += LANES) {
        fetch_floats((const float *)(units + 9 * i), 2 * 9 * LANES);
        fetch_floats(ahead + i * LS_WINOGRAD_POSITIONS, LS_WINOGRAD_POSITIONS * LANES);
        vf x[TILE_SIDE][PATCH_SIDE];
        filter_from_positions(x, total + i, f.inputs, inputs - i);
        UNROLLED
        for (int t = 0; t < 9; t++)
            vf_store(scratch->by_tap[t] + i, x[t % 3][t / 3]);
    }
    for (int64_t t = 0; t < f.taps; t++) {
        const float *tap = f.winograd ? scratch->by_tap[t] : total + t * f.inputs;
#pragma GCC unroll 8
        for (int64_t i = 0; i < inputs; i++)
            scratch->by_input[i * f.taps + t] = tap[i];
    }
}

static void tally_outputs(const void *args, int64_t begin, int64_t end, void *memory)
{
    const ls_tally_filters t = *(const ls_tally_filters *)args;
    filter_scratch *scratch = memory;
    const int64_t width = (int64_t)t.filters.inputs * t.filters.taps;
    const vf scale = vf_set(t.sum->scale);
    vu largest = vu_set(0);
    stripe_turn turn = turn_at(t.sum, width);
    for (int64_t output = begin; output < end; output++)
        for (int64_t input = 0; input < t.filters.inputs; input += TALLIED_INPUTS) {
            const int64_t inputs = ls_min(TALLIED_INPUTS, t.filters.inputs - input), count = inputs * t.filters.taps;
            double *units = t.sum->units + (t.first + output) * width + input * t.filters.taps;
            filter_terms(t.filters, t.total + output * t.total_stride + input, inputs, units,
                         t.total + (output + 1) * t.total_stride + input * LS_WINOGRAD_POSITIONS, scratch);
            hold_row(&turn, t.first + output);
            for (int64_t i = 0; i < count; i += LANES)
                tally_straight(units + i, vf_get(scratch->by_input + i, count - i), scale, &largest, count - i);
        }
    leave_stripe(&turn);
    note_largest(t.sum, largest);
}

static void tally_filters(ls_device *device, const ls_tally_filters *t)
{
    ls_device_split(device, t->count, t->total_stride, tally_outputs, t);
    count_terms(t->sum, t->first == 0);
}
