/* Gradients that touch only some rows of a tensor: biases, embeddings and tables of matrices. Terms go from registers
 * straight into the sum, in the order of their ids. */
#pragma once

#include "backends/cpu/gradient.h"
#include "base/sort.h"

enum {
    CHAINS = 8,
    ROW_BLOCK = 1024,
    STRIP_ROWS = 32,
    LONG_CHAIN = 64, /* rows, which are not worth keeping another worker waiting for */
    TERMS_AHEAD = 6, /* whose units are fetched early */
};

typedef struct row_job {
    ls_row_gradient r;
    double *units;
    float scale;
    stripe_turn turn;
    vu largest;
} row_job;

/* Rows of dy that belong to one term: some of `sorted`, or without it a run. */
typedef struct row_list {
    const ls_keyed *sorted;
    int64_t first, end, id;
    int64_t run;    /* of the term */
    float *partial; /* holds the term's earlier rows, if it `continues`, and gets these, unless it `finishes` */
    bool continues, finishes;
} row_list;

LS_INLINE void chain_rows(row_job *job, row_list rows, int64_t col, int vectors, int64_t left)
{
    const ls_row_gradient *r = &job->r;
    vf sums[CHAINS];
    UNROLLED
    for (int64_t v = 0; v < vectors; v++)
        sums[v] = rows.continues ? vf_load(rows.partial + col % ROW_BLOCK + v * LANES) : vf_set(0);
    for (int64_t i = rows.first; i < rows.end; i++) {
        const int64_t row = rows.sorted ? rows.sorted[i].value : i;
        const float *values = r->dy + (r->sources ? r->sources[row] : row) * r->cols + col;
        const vf factor = vf_set(r->factors ? r->factors[row * r->depth + rows.run] : 1);
        UNROLLED
        for (int64_t v = 0; v < vectors; v++)
            sums[v] = vf_fma(factor, vf_get(values + v * LANES, left), sums[v]);
    }
    if (!rows.finishes) {
        UNROLLED
        for (int64_t v = 0; v < vectors; v++)
            vf_store(rows.partial + col % ROW_BLOCK + v * LANES, sums[v]);
        return;
    }
    hold_row(&job->turn, rows.id);
    double *units = job->units + (rows.id * r->depth + rows.run) * r->cols + col;
    const vf scale = vf_set(job->scale);
    vu largest = job->largest;
    UNROLLED
    for (int64_t v = 0; v < vectors; v++)
        tally_straight(units + v * LANES, sums[v], scale, &largest, left);
    job->largest = largest;
}

LS_INLINE void chain_columns(row_job *job, row_list rows, int64_t col, int64_t end)
{
    for (; col + CHAINS * LANES <= end; col += CHAINS * LANES)
        chain_rows(job, rows, col, CHAINS, LANES);
    for (; col < end; col += LANES)
        chain_rows(job, rows, col, 1, end - col);
}

/* In strips, so that wide rows are still read in about the order of memory. */
static void add_run(row_job *job, int64_t first, int64_t end, float *partial)
{
    for (int64_t run = 0; run < job->r.depth; run++)
        for (int64_t col = 0; col < job->r.cols; col += ROW_BLOCK) {
            for (int64_t row = first; row < end; row += STRIP_ROWS) {
                const int64_t last = ls_min(row + STRIP_ROWS, end);
                chain_columns(job, (row_list){NULL, row, last, 0, run, partial, row > first, last == end}, col,
                              ls_min(col + ROW_BLOCK, job->r.cols));
            }
            leave_stripe(&job->turn);
        }
}

/* A term is the sorted rows that share an id and a grain. Gives the count of terms, and where each ends. */
static int64_t find_terms(int32_t *ends, const ls_keyed *sorted, const int64_t *offsets, int64_t grains)
{
    const int64_t first = offsets[0], count = offsets[grains] - first;
    int32_t *grain_of = ends + count;
    for (int64_t g = 0; g < grains; g++)
        for (int64_t row = offsets[g]; row < offsets[g + 1]; row++)
            grain_of[row - first] = (int32_t)g;
    int64_t terms = 0;
    for (int64_t i = 1; i < count; i++) {
        ends[terms] = (int32_t)i;
        terms += (sorted[i].id != sorted[i - 1].id) |
                 (grain_of[sorted[i].value - first] != grain_of[sorted[i - 1].value - first]);
    }
    ends[terms] = (int32_t)count;
    return terms + 1;
}

static void add_by_id(row_job *job, const int64_t *offsets, int64_t grains)
{
    const int64_t first = offsets[0], count = offsets[grains] - first, width = job->r.depth * job->r.cols;
    ls_keyed *one = (ls_keyed *)job->r.workspace + 2 * first, *other = one + count;
    for (int64_t i = 0; i < count; i++)
        one[i] = (ls_keyed){job->r.ids[first + i], (int32_t)(first + i)};
    const ls_keyed *sorted = ls_sort_by_id(one, other, count);
    int32_t *ends = (int32_t *)(sorted == one ? other : one);
    const int64_t terms = find_terms(ends, sorted, offsets, grains);
    for (int64_t t = 0, begin = 0; t < terms; begin = ends[t++]) {
        const double *later = job->units + sorted[ends[ls_min(t + TERMS_AHEAD, terms - 1)] - 1].id * width;
        for (int64_t c = 0; c < ls_min(width, 128); c += 8)
            __builtin_prefetch(later + c, 1, 3);
        for (int64_t run = 0; run < job->r.depth; run++) {
            if (ends[t] - begin >= LONG_CHAIN)
                leave_stripe(&job->turn);
            chain_columns(job, (row_list){sorted, begin, ends[t], sorted[begin].id, run, .finishes = true}, 0,
                          job->r.cols);
        }
    }
    leave_stripe(&job->turn);
}

static void row_gradient_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_row_gradient *r = args;
    const int64_t *offsets = r->grains.offsets, depth = r->factors ? r->depth : 1;
    row_job job = {*r, r->sum->units, r->sum->scale, turn_at(r->sum, depth * r->cols), vu_set(0)};
    job.r.depth = depth;
    if (r->ids && offsets[end] > offsets[begin])
        add_by_id(&job, offsets + begin, end - begin);
    for (int64_t g = begin; !r->ids && g < end; g++)
        add_run(&job, offsets[g], offsets[g + 1], ((gradient_scratch *)scratch)->earlier);
    note_largest(r->sum, job.largest);
}

static void row_gradient(ls_device *device, const ls_row_gradient *r)
{
    const int64_t grain_rows = r->grains.offsets[r->grains.count] / r->grains.count;
    ls_device_split(device, r->grains.count, grain_rows * r->cols, row_gradient_part, r);
    count_terms(r->sum, r->grains.count);
}
