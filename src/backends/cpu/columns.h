/* Batch norm and pooling. */
#pragma once

#include "backends/columns.h"
#include "backends/device.h"

enum { NORM_RUN = 8 }; /* rows that share a load of their columns' constants, and still stream through the cache */

enum { NORM_AHEAD = 256 }; /* floats */

typedef struct norm_job {
    ls_batch_norm_args args;
    row_run group;
    norm_pass pass;
} norm_job;

LS_INLINE void fetch_run(const float *array, int64_t at)
{
    UNROLLED
    for (int i = 0; i < NORM_RUN * LANES; i += 16)
        __builtin_prefetch(array + at + i, 0, 3);
}

/* Going down the columns hides the stream from the CPU, so each vector of them asks for its share of later rows. */
LS_INLINE void norm_columns(const ls_batch_norm_args *a, norm_pass pass, row_run run)
{
    const int64_t ahead = run.end * a->cols + NORM_AHEAD;
    int64_t col = 0;
    for (; col + LANES <= a->cols; col += LANES) {
        const int64_t at = ahead + col * NORM_RUN;
        fetch_run(a->x, at);
        if (pass == SUM_GRADIENTS || pass == SCALE_GRADIENTS)
            fetch_run(a->dy, at);
        if (a->joined && (pass == SCALE_VALUES || pass == SUM_GRADIENTS))
            fetch_run(a->joined, at);
        if (pass == SCALE_VALUES || (pass == SCALE_GRADIENTS && a->out != a->dy))
            fetch_run(a->out, at);
        batch_norm_at(a, pass, run, col, LANES);
    }
    if (col < a->cols)
        batch_norm_at(a, pass, run, col, a->cols - col);
}

static void norm_chunks(const void *job, int64_t begin, int64_t end, void *scratch)
{
    const norm_job j = *(const norm_job *)job;
    row_run run = j.group;
    const int64_t last = ls_min(run.group_begin + end * LS_CHUNK_ROWS, run.group_end);
    for (run.begin += begin * LS_CHUNK_ROWS; run.begin < last; run.begin = run.end) {
        run.end = ls_min(run.begin + NORM_RUN, last);
        if (j.pass == SUM_VALUES)
            norm_columns(&j.args, SUM_VALUES, run);
        else if (j.pass == SCALE_VALUES)
            norm_columns(&j.args, SCALE_VALUES, run);
        else if (j.pass == SUM_GRADIENTS)
            norm_columns(&j.args, SUM_GRADIENTS, run);
        else
            norm_columns(&j.args, SCALE_GRADIENTS, run);
    }
}

/* A group at a time, so that its second pass finds it in the cache. */
static void batch_norm(ls_device *device, const ls_batch_norm_args *a)
{
    for (int64_t g = 0; g < a->groups.count; g++) {
        const int64_t begin = a->groups.offsets[g], end = a->groups.offsets[g + 1];
        const int64_t chunks = ls_ceil_div(end - begin, LS_CHUNK_ROWS), cost = LS_CHUNK_ROWS * (int64_t)a->cols;
        norm_job job = {*a, {g, begin, end, begin, end}, a->dy ? SUM_GRADIENTS : SUM_VALUES};
        if (!a->given)
            ls_device_split(device, chunks, cost, norm_chunks, &job);
        for (int64_t col = 0; col < a->cols; col += LANES)
            if (a->dy)
                join_gradients(a, job.group, col, a->cols - col);
            else
                join_values(a, job.group, col, a->cols - col);
        job.pass = a->dy ? SCALE_GRADIENTS : SCALE_VALUES;
        if (a->out)
            ls_device_split(device, chunks, cost, norm_chunks, &job);
    }
}

static void track(ls_device *device, const ls_track *t)
{
    for (int64_t row = 0; row < 2; row++)
        for (int64_t col = 0; col < t->cols; col += LANES)
            track_at(t, row, col);
}

static void max_pool_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_max_pool_args p = *(const ls_max_pool_args *)args;
    for (int64_t pixel = begin; pixel < end; pixel++)
        for (int64_t col = 0; col < p.cols; col += LANES)
            if (p.dy)
                max_pool_backward_at(&p, pixel, col);
            else
                max_pool_at(&p, pixel, col);
}

static void max_pool(ls_device *device, const ls_max_pool_args *p)
{
    ls_device_split(device, pooled_rows(p), 4 * p->cols, max_pool_part, p);
}
