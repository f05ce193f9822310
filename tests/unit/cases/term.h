#pragma once

#include "backends/term.h"
#include "cases/common.h"

/* `depth` tensors side by side, of up to rows x cols values. Some are empty, and their units differ. Sparse ones fill
 * every other row of their sums, from the last. */
static ls_term_args draw_terms(shape s, bool sparse)
{
    const int64_t size = s.rows * s.cols;
    float *values = output(s.depth * size, 1);
    double *units = observed(2 * s.depth * size * (int64_t)sizeof *units);
    uint32_t *largest = observed(s.depth * (int64_t)sizeof *largest);
    int64_t *rows = observed(s.rows * (int64_t)sizeof *rows);
    for (int64_t i = 0; i < 2 * s.depth * size; i++)
        units[i] = rint(ldexp((int32_t)draw_bits(), (int)(i % 42) - 22));
    for (int64_t i = 0; i < s.depth * size; i += 5) /* ties, where the unit is 2^-3 */
        values[i] = rintf(values[i] * 16) / 16;
    for (int64_t r = 0; r < s.rows; r++)
        rows[r] = 2 * (s.rows - r) - 1;
    ls_term_args a = {.count = s.depth, .factor = s.variant ? 1.0 / 37 : 1};
    for (int64_t t = 0; t < s.depth; t++) {
        largest[t] = t % 3 == 2 ? 0x3F7FFF00 : 0;
        a.terms[t] = (ls_term){values + t * size,
                               units + 2 * t * size,
                               largest + t,
                               t % 5 == 3 ? 0 : (s.rows - t % 2) * s.cols,
                               -3 - (int32_t)(t % 3) * 22,
                               (int32_t)s.cols,
                               sparse ? rows : NULL};
    }
    return a;
}

static void add_terms_case(ls_device *device, shape s)
{
    const ls_term_args a = draw_terms(s, s.variant);
    LS_LAUNCH(device, add_terms, &a);
}

static void settle_terms_case(ls_device *device, shape s)
{
    const ls_term_args a = draw_terms(s, false);
    LS_LAUNCH(device, settle_terms, &a);
}

static void sweep_terms(op_case *run)
{
    for (int variant = 0; variant < 2; variant++) {
        FOR_EACH (cols, widths)
            expect_definition(run, (shape){3, *cols, 5, variant});
        expect_definition(run, (shape){19, 1031, 2, variant});
        expect_definition(run, (shape){2, 515, LS_TERMS_AT_ONCE, variant});
    }
}

static void terms_add_whole_units(void **state)
{
    sweep_terms(add_terms_case);
}

static void terms_settle_and_clear(void **state)
{
    sweep_terms(settle_terms_case);
}

/* Each is followed by a comma. */
#define TERM_TESTS cmocka_unit_test(terms_add_whole_units), cmocka_unit_test(terms_settle_and_clear),
