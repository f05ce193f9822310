#pragma once

#include "backends/term.h"
#include "definitions/common.h"

static void add_terms(ls_device *device, const ls_term_args *a)
{
    for (const ls_term *t = a->terms; t < a->terms + a->count; t++)
        for (int64_t i = 0; i < t->count; i++) {
            const int64_t place = t->rows ? t->rows[i / t->cols] * t->cols + i % t->cols : i;
            t->units[place] += rintf(ldexpf(t->values[i], -t->exponent));
            note_largest(t->largest, t->values[i]);
        }
}

static void settle_terms(ls_device *device, const ls_term_args *a)
{
    for (const ls_term *t = a->terms; t < a->terms + a->count; t++)
        for (int64_t i = 0; i < t->count; i++) {
            t->values[i] = (float)(t->units[i] * ldexp(a->factor, t->exponent));
            t->units[i] = 0;
        }
}
