/* Gradients that touch only some rows of a tensor: biases, embeddings and tables of matrices. */
#pragma once

#include "backends/cpu/gradient.h"

enum { ROW_BLOCK = 1024, MOST_WAITING = 256, CHAINS = 8, STRIP_ROWS = 32 };

/* Rounded terms wait in the scratch, so that many share one turn at the lock. */
typedef struct waiting_terms {
    ls_exact_sum *sum;
    gradient_scratch *scratch;
    int64_t places[MOST_WAITING], widths[MOST_WAITING];
    int64_t count, cells;
    vu largest;
} waiting_terms;

static void merge_terms(waiting_terms *w)
{
    const tally_cell *tally = w->scratch->tally;
    pthread_mutex_lock(&w->sum->lock);
    for (int64_t i = 0; i < w->count; tally += ls_round_up(w->widths[i++], LANES))
        tally_merge(w->sum->units + w->places[i], tally, w->widths[i]);
    note_largest(w->sum, w->largest);
    pthread_mutex_unlock(&w->sum->lock);
    w->count = w->cells = 0;
}

static void add_term(waiting_terms *w, const float *term, int64_t place, int64_t width)
{
    const int64_t padded = ls_round_up(width, LANES);
    if (w->count == MOST_WAITING || w->cells + padded > (int64_t)LS_COUNT(w->scratch->tally))
        merge_terms(w);
    for (int64_t c = 0; c < ls_min(width, 128); c += 8)
        __builtin_prefetch(w->sum->units + place + c, 1, 2);
    tally_cell *tally = w->scratch->tally + w->cells;
    const vf scale = vf_set(w->sum->scale);
    vu largest = w->largest;
    for (int64_t c = 0; c < width; c += LANES) {
        memset(tally + c, 0, LANES * sizeof *tally);
        tally_add(tally + c, vf_load(term + c), scale, &largest);
    }
    w->largest = largest;
    w->places[w->count] = place;
    w->widths[w->count++] = width;
    w->cells += padded;
}

/* Some rows of dy: along `next` if there are ids, or else in a run. */
typedef struct row_list {
    int64_t first, end;
    const int32_t *next;
    const float *factors; /* of one run of the term, or NULL */
    bool continues;       /* the term holds earlier rows */
} row_list;

LS_INLINE void chain_rows(const ls_row_gradient *r, row_list rows, float *term, const float *dy, int vectors,
                          int64_t left)
{
    vf sums[CHAINS];
    UNROLLED
    for (int64_t v = 0; v < vectors; v++)
        sums[v] = rows.continues ? vf_load(term + v * LANES) : vf_set(0);
    for (int64_t row = rows.first; row < rows.end; row = rows.next ? rows.next[row] : row + 1) {
        const float *values = dy + (r->sources ? r->sources[row] : row) * r->cols;
        const vf factor = vf_set(rows.factors ? rows.factors[row * r->depth] : 1);
        UNROLLED
        for (int64_t v = 0; v < vectors; v++)
            sums[v] = vf_fma(factor, vf_get(values + v * LANES, left), sums[v]);
    }
    UNROLLED
    for (int64_t v = 0; v < vectors; v++)
        vf_store(term + v * LANES, sums[v]);
}

static void chain_columns(const ls_row_gradient *r, row_list rows, float *term, const float *dy, int64_t width)
{
    int64_t c = 0;
    for (; c + CHAINS * LANES <= width; c += CHAINS * LANES)
        chain_rows(r, rows, term + c, dy + c, CHAINS, LANES);
    for (; c < width; c += LANES)
        chain_rows(r, rows, term + c, dy + c, 1, width - c);
}

/* A run of rows goes in strips, so that wide rows are still read in about the order of memory. */
static void add_rows(const ls_row_gradient *r, waiting_terms *w, int64_t first, const int32_t *next, int64_t end)
{
    const int64_t depth = r->factors ? r->depth : 1, id = r->ids ? r->ids[first] : 0, strip = next ? end : STRIP_ROWS;
    float *term = w->scratch->earlier;
    for (int64_t i = 0; i < depth && first < end; i++)
        for (int64_t col = 0; col < r->cols; col += ROW_BLOCK) {
            const int64_t width = ls_min(ROW_BLOCK, r->cols - col);
            for (int64_t row = first; row < end; row += strip)
                chain_columns(
                    r, (row_list){row, ls_min(row + strip, end), next, r->factors ? r->factors + i : NULL, row > first},
                    term, r->dy + col, width);
            add_term(w, term, (id * depth + i) * r->cols + col, width);
        }
}

/* A hash table of the grain's ids holds the first row of each, and `next` leads on to its later ones. */
static void add_rows_by_id(const ls_row_gradient *r, waiting_terms *w, int64_t first, int64_t end)
{
    const int64_t size = 3 * (end - first);
    int32_t *next = r->workspace, *heads = next + r->grains.offsets[r->grains.count] + 3 * first;
    memset(heads, -1, (size_t)size * sizeof *heads);
    for (int64_t row = end - 1; row >= first; row--) {
        int64_t slot = (int64_t)((uint64_t)((uint32_t)r->ids[row] * 0x9E3779B9U) * (uint64_t)(size / 3) >> 32) * 3;
        while (heads[slot] >= 0 && r->ids[heads[slot]] != r->ids[row])
            slot = slot + 1 < size ? slot + 1 : 0;
        next[row] = heads[slot] >= 0 ? heads[slot] : (int32_t)end;
        heads[slot] = (int32_t)row;
    }
    for (int64_t slot = 0; slot < size; slot++)
        if (heads[slot] >= 0)
            add_rows(r, w, heads[slot], next, end);
}

static void row_gradient_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_row_gradient *r = args;
    waiting_terms waiting = {r->sum, scratch};
    for (int64_t g = begin; g < end; g++)
        if (r->ids)
            add_rows_by_id(r, &waiting, r->grains.offsets[g], r->grains.offsets[g + 1]);
        else
            add_rows(r, &waiting, r->grains.offsets[g], NULL, r->grains.offsets[g + 1]);
    merge_terms(&waiting);
}

static void row_gradient(ls_device *device, const ls_row_gradient *r)
{
    const int64_t grain_rows = r->grains.offsets[r->grains.count] / r->grains.count;
    ls_device_split(device, r->grains.count, grain_rows * r->cols, row_gradient_part, r);
    count_terms(r->sum, r->grains.count);
}
