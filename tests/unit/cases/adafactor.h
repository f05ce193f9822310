#pragma once

#include "backends/adafactor.h"
#include "cases/common.h"

enum { LATER_UPDATE, FIRST_WITH_IDLE_LINES, ADAFACTOR_VARIANTS };

static float *moments(int64_t count, float bound)
{
    float *values = output(count, bound);
    for (int64_t i = 0; i < count; i++)
        values[i] = fabsf(values[i]);
    return values;
}

static void adafactor_case(ls_device *device, shape s)
{
    const bool first = s.variant == FIRST_WITH_IDLE_LINES;
    ls_adafactor_args a = {.rows = s.rows, .cols = s.cols, .clip = 0.7F, .beta = first ? 0 : 0.6F};
    a.rest = 1 - a.beta;
    a.gradient = output(s.rows * s.cols, 2);
    for (int64_t i = 0; first && i < s.rows * s.cols; i++)
        if (i / s.cols % 3 == 1 || i % s.cols % 5 == 2)
            a.gradient[i] = 0;
    a.row_moments = moments(s.rows, first ? 0 : 1);
    a.col_moments = moments(s.cols, first ? 0 : 1);
    a.mean_square = output(1, 1);
    a.work = workspace(ls_adafactor_work(s.rows, s.cols) * (int64_t)sizeof(float));
    LS_LAUNCH(device, adafactor, &a);
}

static void adafactor_sums_by_lanes_and_chunks(void **state)
{
    static const shape shapes[] = {{1, 1}, {1, 70}, {63, 5}, {64, 17}, {65, 1}, {129, 33}, {450, 260}};
    sweep(adafactor_case, ADAFACTOR_VARIANTS);
    FOR_EACH (s, shapes)
        for (int variant = 0; variant < ADAFACTOR_VARIANTS; variant++)
            expect_definition(adafactor_case, (shape){s->rows, s->cols, .variant = variant});
}

/* Each is followed by a comma. */
#define ADAFACTOR_TESTS cmocka_unit_test(adafactor_sums_by_lanes_and_chunks),
