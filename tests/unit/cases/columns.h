/* Batch norm and pooling. */
#pragma once

#include "cases/common.h"

enum { NORM_ALONE, NORM_RELU, NORM_SHORTCUT, NORM_GIVEN, NORM_ONLY_TERMS, NORM_VARIANTS };

/* Three groups: two of `rows`, and one of `depth`. Column 0 is flat, and the last lies far from zero. */
static void batch_norm_case(ls_device *device, shape s)
{
    int64_t *offsets = on_host(4 * sizeof *offsets);
    for (int g = 1; g <= 3; g++)
        offsets[g] = offsets[g - 1] + (g < 3 ? s.rows : s.depth);
    const int64_t size = offsets[3] * s.cols, stride = 2 * s.cols + 1;
    float *x = input(size, 3);
    for (int64_t at = 0; at < size; at += s.cols) {
        x[at + s.cols - 1] += 1000;
        x[at] = s.cols > 1 ? 0.5F : x[at];
    }
    ls_batch_norm_args a = {.x = x,
                            .groups = {offsets, 3},
                            .cols = (int32_t)s.cols,
                            .stride = (int32_t)stride,
                            .epsilon = 1e-5F,
                            .relu = s.variant != NORM_ALONE,
                            .given = s.variant == NORM_GIVEN};
    a.weight = input(s.cols, 2);
    a.bias = input(s.cols, 1);
    a.joined = s.variant >= NORM_SHORTCUT ? input(size, 1) : NULL;
    a.mean = s.variant == NORM_RELU ? NULL : output(3 * stride, 1);
    a.variance = a.mean ? a.mean + s.cols : NULL;
    for (int64_t c = 0; a.given && c < s.cols; c++)
        a.variance[c] = fabsf(a.variance[c]);
    a.out = output(size, 1);
    a.moments = output(6 * s.cols, 1);
    a.work = workspace(ls_batch_norm_work(offsets[3], 3, s.cols) * (int64_t)sizeof(float));
    LS_LAUNCH(device, batch_norm, &a);
    if (a.given)
        return;
    a.joined = a.joined ? a.out : NULL;
    a.dy = output(size, 1);
    a.out = s.variant == NORM_ONLY_TERMS ? NULL : a.joined ? output(size, 1) : a.dy;
    a.terms = output(6 * s.cols, 1);
    LS_LAUNCH(device, batch_norm, &a);
}

static void batch_norm_both_ways(void **state)
{
    static const shape shapes[] = {{2, 1, 3}, {9, 7, 2}, {5, 16, 5}, {3, 37, 4}, {129, 3, 256}, {128, 8, 127}};
    for (int variant = 0; variant < NORM_VARIANTS; variant++)
        FOR_EACH (s, shapes)
            expect_definition(batch_norm_case, (shape){s->rows, s->cols, s->depth, variant});
    expect_definition(batch_norm_case, (shape){2, 65, 700, NORM_SHORTCUT}); /* which threads divide */
}

static void track_case(ls_device *device, shape s)
{
    ls_track t = {.rows = s.rows, .cols = s.cols, .stride = 2 * s.cols + 3, .keep = 0.9F, .factor = 0.03F};
    t.mean = output(s.cols, 1);
    t.variance = output(s.cols, 1);
    t.sums = input(s.rows * t.stride, 1);
    t.count = observed(sizeof *t.count);
    *t.count = UINT32_MAX;
    LS_LAUNCH(device, track, &t);
}

static void track_moves_statistics_and_counts(void **state)
{
    FOR_EACH (cols, widths)
        expect_definition(track_case, (shape){1 + *cols % 3, *cols});
}

/* Two images of `rows` x `depth`, with many ties. */
static void max_pool_case(ls_device *device, shape s)
{
    const int64_t size = 2 * s.rows * s.depth * s.cols;
    const int64_t results = 2 * ls_ceil_div(s.rows, 2) * ls_ceil_div(s.depth, 2) * s.cols;
    float *x = input(size, 3);
    for (int64_t i = 0; i < size; i++)
        x[i] = i % 5 ? rintf(x[i]) : -INFINITY;
    ls_max_pool_args p = {.x = x, .images = 2, .cols = s.cols, .height = (int32_t)s.rows, .width = (int32_t)s.depth};
    p.out = output(results, 1);
    LS_LAUNCH(device, max_pool, &p);
    p.out = output(results, 1);
    p.taps = output(results, 1);
    LS_LAUNCH(device, max_pool, &p);
    p.dy = input(results, 1);
    p.out = output(size, 1);
    LS_LAUNCH(device, max_pool, &p);
}

static void max_pool_takes_the_first_of_a_tie(void **state)
{
    static const shape shapes[] = {{1, 1, 1}, {2, 3, 1}, {1, 8, 4}, {5, 17, 4}, {6, 16, 7}, {12, 37, 13}};
    FOR_EACH (s, shapes)
        expect_definition(max_pool_case, *s);
}
