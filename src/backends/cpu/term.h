/* Whole tensors into exact sums, and out again. */
#pragma once

#include "backends/cpu/gradient.h"
#include "backends/cpu/update.h"
#include "backends/term.h"
#include "numerics/exact.h"

typedef struct term_job {
    const ls_term *term;
    ls_exact_sum *sum;
} term_job;

static void add_term_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const term_job *job = args;
    const ls_term t = *job->term;
    const vf scale = vf_set(job->sum->scale);
    const int64_t cols = t.rows ? t.cols : t.count;
    vu largest = vu_set(0);
    for (int64_t row = begin / cols; begin < end; row++) {
        const int64_t width = ls_min((row + 1) * cols, end) - begin;
        const float *values = t.values + begin;
        double *units = t.units + (t.rows ? (t.rows[row] - row) * cols + begin : begin);
        int64_t i = 0;
        for (; i + LANES <= width; i += LANES)
            tally_straight(units + i, vf_load(values + i), scale, &largest, LANES);
        if (i < width)
            tally_straight(units + i, vf_get(values + i, width - i), scale, &largest, width - i);
        begin += width;
    }
    note_largest(job->sum, largest);
}

static void add_terms(ls_device *device, const ls_term_args *a)
{
    for (const ls_term *t = a->terms; t < a->terms + a->count; t++) {
        ls_exact_sum sum = {t->units, ls_power_of_two(-t->exponent), t->largest, .lock = PTHREAD_MUTEX_INITIALIZER};
        ls_device_split(device, t->count, 1, add_term_part, &(term_job){t, &sum});
    }
}

static void settle_terms(ls_device *device, const ls_term_args *a)
{
    for (const ls_term *t = a->terms; t < a->terms + a->count; t++)
        settle(device, &(ls_settle){t->values, t->units, t->count, ls_power_of_two(t->exponent) * a->factor});
}
