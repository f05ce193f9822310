/* The exact sums of gradients. */
#pragma once

#include "cases/common.h"
#include "numerics/exact.h"

enum { RAGGED, EVEN, TINY, OVER_A_PIECE, OVER_A_SEGMENT, ALL_EMPTY, LAYOUTS };

static ls_groups grains_for(int layout)
{
    static const int64_t over_a_piece[] = {0, 100, 256, 257, 513, 513, 770, 775};
    static const int64_t over_a_segment[] = {0, 2, 1026, 2051, 2051, 4102, 4105}, all_empty[] = {0, 0, 0};
    static const int64_t even[] = {0, 20, 40, 60, 80, 100, 107};
    static int64_t tiny[301];
    for (size_t g = 0; g < LS_COUNT(tiny); g++)
        tiny[g] = (int64_t)g;
    const ls_groups layouts[LAYOUTS] = {ragged_groups(9),
                                        {even, LS_COUNT(even) - 1},
                                        {tiny, LS_COUNT(tiny) - 1},
                                        {over_a_piece, LS_COUNT(over_a_piece) - 1},
                                        {over_a_segment, LS_COUNT(over_a_segment) - 1},
                                        {all_empty, LS_COUNT(all_empty) - 1}};
    return layouts[layout];
}

/* A sum that other workers have added to. At this scale terms have a few bits below the unit, and so many ties. */
static ls_exact_sum begun_sum(int64_t count)
{
    double *units = observed(count * (int64_t)sizeof *units);
    for (int64_t i = 0; i < count; i++)
        units[i] = draw_bits();
    uint32_t *largest = observed(sizeof *largest);
    *largest = 1;
    return (ls_exact_sum){units, 0x1p21F, largest, .terms = 2, .lock = PTHREAD_MUTEX_INITIALIZER};
}

static void observe_sum(const ls_exact_sum *sum)
{
    *(int64_t *)observed(sizeof sum->terms) = sum->terms;
}

static void weight_gradient_case(ls_device *device, shape s)
{
    const ls_groups grains = grains_for(s.variant);
    const int64_t rows = rows_of(grains);
    ls_exact_sum sum = begun_sum(s.rows * s.cols);
    const float *dy = input(rows * s.rows, 1), *x = input(rows * s.cols, 1);
    LS_LAUNCH(device, weight_gradient,
              &(ls_weight_gradient){&sum, dy, x, s.rows, s.cols, grains, packing_room(device, rows, s.cols)});
    observe_sum(&sum);
}

static void weight_gradient_rounds_each_grain(void **state)
{
    int turn = 0;
    FOR_EACH (inputs, widths)
        expect_definition(weight_gradient_case, (shape){1 + turn++ % 13, *inputs, .variant = RAGGED});
    for (int layout = 0; layout < LAYOUTS; layout++)
        expect_definition(weight_gradient_case, (shape){13, 19, .variant = layout});
}

static void weight_gradient_over_several_blocks(void **state)
{
    expect_definition(weight_gradient_case, (shape){101, 530, .variant = RAGGED});
    expect_definition(weight_gradient_case, (shape){251, 123, .variant = EVEN});
    expect_definition(weight_gradient_case, (shape){121, 127, .variant = OVER_A_PIECE});
    expect_definition(weight_gradient_case, (shape){2, 515, .variant = OVER_A_SEGMENT});
    expect_definition(weight_gradient_case, (shape){44, 576, .variant = RAGGED}); /* bands, in two stripes */
    expect_definition(weight_gradient_case, (shape){4, 64, .variant = RAGGED});
    expect_definition(weight_gradient_case, (shape){98, 3, .variant = OVER_A_SEGMENT});
}

/* A table of one row stands for a bias, which has no ids. */
static void row_gradient_case(ls_device *device, shape s)
{
    const ls_groups grains = grains_for(s.variant);
    const int64_t rows = rows_of(grains);
    ls_exact_sum sum = begun_sum(s.rows * s.cols);
    const int32_t *ids = s.rows > 1 ? draw_ids(rows, s.rows) : NULL;
    int32_t *keys = ids ? workspace(4 * rows * (int64_t)sizeof *keys) : NULL;
    LS_LAUNCH(device, row_gradient, &(ls_row_gradient){&sum, input(rows * s.cols, 1), ids, s.cols, grains, keys});
    observe_sum(&sum);
}

static void row_gradient_rounds_each_grain(void **state)
{
    for (int64_t table_rows = 1; table_rows <= 5; table_rows += 4) {
        FOR_EACH (cols, widths)
            expect_definition(row_gradient_case, (shape){table_rows, *cols, .variant = RAGGED});
        for (int layout = 0; layout < LAYOUTS; layout++)
            expect_definition(row_gradient_case, (shape){table_rows, 43, .variant = layout});
        expect_definition(row_gradient_case, (shape){table_rows, 2051, .variant = RAGGED});
    }
}

enum { FACTORS = 1, SOURCES = 2 };

static void weighted_rows_case(ls_device *device, shape s)
{
    enum { SOURCE_ROWS = 4 };
    const ls_groups grains = ragged_groups(9);
    const int64_t rows = rows_of(grains);
    ls_exact_sum sum = begun_sum(s.rows * s.depth * s.cols);
    ls_row_gradient r = {&sum, .cols = s.cols, .grains = grains, .depth = s.depth};
    r.dy = input((s.variant & SOURCES ? SOURCE_ROWS : rows) * s.cols, 1);
    r.ids = s.rows > 1 ? draw_ids(rows, s.rows) : NULL;
    r.workspace = r.ids ? workspace(4 * rows * (int64_t)sizeof(int32_t)) : NULL;
    r.factors = s.variant & FACTORS ? input(rows * s.depth, 1) : NULL;
    r.sources = s.variant & SOURCES ? draw_ids(rows, SOURCE_ROWS) : NULL;
    LS_LAUNCH(device, row_gradient, &r);
    observe_sum(&sum);
}

static void row_gradient_with_factors_and_sources(void **state)
{
    int turn = 0;
    FOR_EACH (cols, widths) {
        expect_definition(weighted_rows_case, (shape){5, *cols, 1 + turn % 3, 1 + turn / 3 % 3});
        turn++;
    }
    expect_definition(weighted_rows_case, (shape){1, 19, 3, FACTORS | SOURCES});
    expect_definition(weighted_rows_case, (shape){3, 1031, 5, FACTORS | SOURCES});
}

/* Two grains, each with `rows` ids that lie `depth` apart and then three of them again. */
static void distinct_ids_case(ls_device *device, shape s)
{
    const int64_t each = s.rows + 3, offsets[] = {0, each, 2 * each};
    ls_exact_sum sum = begun_sum((s.rows * s.depth + 1) * s.cols);
    int32_t *ids = draw_ids(2 * each, 1), *keys = workspace(8 * each * (int64_t)sizeof *keys);
    for (int64_t i = 0; i < 2 * each; i++)
        ids[i] = (int32_t)((i % s.rows + 1) * s.depth);
    LS_LAUNCH(device, row_gradient,
              &(ls_row_gradient){&sum, input(2 * each * s.cols, 1), ids, s.cols, {offsets, 2}, keys});
}

/* A CPU sorts the rows by id: in digits of 8 bits, or of 11 from 1,024 rows on. */
static void row_gradient_with_ids_of_several_digits(void **state)
{
    static const shape shapes[] = {{20, 1, 12}, {20, 1, 13}, {20, 1, 3277}, {508, 1, 4}, {509, 1, 4}, {1030, 1, 2}};
    FOR_EACH (s, shapes)
        expect_definition(distinct_ids_case, *s);
}

/* Threads take turns at runs of about 2^14 values, and the 65th run has the flag of the first. */
static void row_gradient_over_many_stripes(void **state)
{
    static const shape shapes[] = {{257, 96, 1}, {129, 97, 3}, {25, 1025, 43}, {2, 16385, 1}};
    FOR_EACH (s, shapes)
        expect_definition(distinct_ids_case, *s);
}

/* Which NaN comes out, and what the units then hold, is each back end's own affair. */
static void poisoned_case(ls_device *device, shape s)
{
    const ls_groups one_row = {(int64_t[]){0, 1}, 1};
    float *dy = input(3, 1), *x = input(1, 1);
    dy[1] = s.variant ? NAN : -INFINITY;
    dy[2] = 3e38F;
    uint32_t *largest = memset(workspace(2 * sizeof *largest), 0, 2 * sizeof *largest);
    double *units = memset(workspace(3 * sizeof *units), 0, 3 * sizeof *units);
    ls_exact_sum weight = {units, 1, largest, .lock = PTHREAD_MUTEX_INITIALIZER};
    ls_exact_sum bias = {units, 1, largest + 1, .lock = PTHREAD_MUTEX_INITIALIZER};
    LS_LAUNCH(device, weight_gradient,
              &(ls_weight_gradient){&weight, dy, x, 3, 1, one_row, packing_room(device, 1, 1)});
    LS_LAUNCH(device, row_gradient, &(ls_row_gradient){&bias, dy, NULL, 3, one_row});
    assert_true(largest[0] >= LS_INFINITE_BITS && largest[1] >= LS_INFINITE_BITS);
}

static void sums_notice_terms_that_are_not_finite(void **state)
{
    for (int variant = 0; variant < 2; variant++)
        expect_definition(poisoned_case, (shape){.variant = variant});
}

/* One term for each weight, of every size up to 2^53 units, with ties at each bit and those just beside them. */
static void range_case(ls_device *device, shape s)
{
    static const float digits[] = {
        1, 1.5F, 1.25F, 0x1.000002p0F, 0x1.fffffep0F, 0x1.800002p0F, 0x1.7ffffep0F, 0x1.000006p0F};
    const int64_t count = 2 * 56 * LS_COUNT(digits);
    const ls_groups one_row = {(int64_t[]){0, 1}, 1};
    float *dy = input(count, 1), *x = input(1, 1);
    ls_exact_sum weight = begun_sum(count), bias = begun_sum(count);
    *x = 1;
    for (int64_t i = 0; i < count; i++) {
        dy[i] = ldexpf(i % 2 ? -digits[i / 112] : digits[i / 112], (int)(i / 2 % 56) - 3) / weight.scale;
        weight.units[i] = bias.units[i] = 0;
    }
    LS_LAUNCH(device, weight_gradient,
              &(ls_weight_gradient){&weight, dy, x, count, 1, one_row, packing_room(device, 1, 1)});
    LS_LAUNCH(device, row_gradient, &(ls_row_gradient){&bias, dy, NULL, count, one_row});
}

static void terms_round_rightly_over_the_whole_range(void **state)
{
    expect_definition(range_case, (shape){0});
}

/* More groups than a GPU takes the offsets of at once. */
static void many_groups_case(ls_device *device, shape s)
{
    int64_t *offsets = on_host((s.rows + 1) * (int64_t)sizeof *offsets);
    for (int64_t g = 0; g < s.rows; g++)
        offsets[g + 1] = offsets[g] + (g % 64 < 2) * (1 + g % 64);
    const ls_groups groups = {offsets, s.rows};
    const int64_t rows = rows_of(groups);
    const float *x = input(s.rows, 1);
    ls_exact_sum sum = begun_sum(3);
    LS_LAUNCH(device, fold, &(ls_fold){output(s.rows, 1), x, 1, groups});
    LS_LAUNCH(device, spread, &(ls_fold){output(rows, 1), x, 1, groups});
    LS_LAUNCH(device, dropout, &(ls_dropout_args){output(rows, 1), x, 1, groups, {.seed = 1}, 0.5F});
    LS_LAUNCH(device, row_gradient, &(ls_row_gradient){&sum, x, draw_ids(rows, 3), 1, groups, workspace(16 * rows)});
}

static void groups_past_the_limits_of_a_launch(void **state)
{
    expect_definition(many_groups_case, (shape){66000});
}

static void settle_case(ls_device *device, shape s)
{
    const int64_t count = s.rows * s.cols;
    double *units = observed(count * (int64_t)sizeof *units);
    for (int64_t i = 0; i < count; i++)
        units[i] = rint(ldexp((int32_t)draw_bits(), (int)(i % 44) - 22));
    LS_LAUNCH(device, settle, &(ls_settle){output(count, 1), units, count, s.variant ? 0x1p-126 : 0x1p-40});
}

static void settle_rounds_and_clears(void **state)
{
    sweep(settle_case, 2);
}
