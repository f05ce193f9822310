/* The op suite: every kernel of every table against its definition, byte for byte. */
#include <math.h>
#include <string.h>

#include "numerics/exact.h"
#include "op_suite.h"

/* Round the widths of vectors (4, 8, 16), of a row's sum (32) and of tiles (up to 64). */
static const int64_t widths[] = {1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 129};

/* Each variant at each width, and then at a size that threads divide and that passes the kernels' column blocks. */
static void sweep(op_case *run, int variants)
{
    for (int variant = 0; variant < variants; variant++) {
        FOR_EACH (cols, widths)
            expect_definition(run, (shape){7, *cols, .variant = variant});
        expect_definition(run, (shape){19, 1031, .variant = variant});
    }
}

/* Some of the groups are empty. */
static ls_groups ragged_groups(int64_t count)
{
    static const int64_t lengths[] = {3, 0, 1, 7};
    int64_t *offsets = on_host((count + 1) * (int64_t)sizeof *offsets);
    for (int64_t g = 0; g < count; g++)
        offsets[g + 1] = offsets[g] + lengths[g % 4];
    return (ls_groups){offsets, count};
}

static int64_t rows_of(ls_groups groups)
{
    return groups.offsets[groups.count];
}

static int32_t *draw_ids(int64_t count, int64_t limit)
{
    int32_t *ids = observed(count * (int64_t)sizeof *ids);
    for (int64_t i = 0; i < count; i++)
        ids[i] = (int32_t)(draw_bits() % limit);
    return ids;
}

static float *packing_room(const ls_device *device, int64_t depth, int64_t cols)
{
    return workspace(device->kernels->packed_floats(depth, cols) * (int64_t)sizeof(float));
}

enum { WITH_BIAS = 1, TRANSPOSED = 2, IN_SLICES = 4, UNDERFLOWING = 8 };

static void matmul_case(ls_device *device, shape s)
{
    const bool transposed = s.variant & TRANSPOSED;
    const float bound = s.variant & UNDERFLOWING ? 0x1p-73F : 1;
    const float *a = input(s.rows * s.depth, bound), *b = input(s.depth * s.cols, bound);
    const float *bias = s.variant & WITH_BIAS ? input(s.cols, 1) : NULL;
    float *packed = packing_room(device, s.depth, s.cols), *out = output(s.rows * s.cols, 1);
    LS_LAUNCH(device, pack, &(ls_pack){packed, b, s.depth, s.cols, transposed ? 1 : s.cols, transposed ? s.depth : 1});
    const int64_t cut = s.variant & IN_SLICES && device->kernels != &definitions ? s.rows / 3 : 0;
    LS_LAUNCH(device, matmul, &(ls_matmul){out, a, packed, bias, cut, s.cols, s.depth});
    LS_LAUNCH(device, matmul,
              &(ls_matmul){out + cut * s.cols, a + cut * s.depth, packed, bias, s.rows - cut, s.cols, s.depth});
}

static void matmul_at_the_edges_of_tiles(void **state)
{
    int turn = 0;
    FOR_EACH (cols, widths)
        for (int64_t rows = 1; rows <= 14; rows++, turn++)
            expect_definition(matmul_case, (shape){rows, *cols, 1 + turn % 9, turn % 8});
}

static void matmul_adds_segments_in_order(void **state)
{
    static const int64_t depths[] = {1023, 1024, 1025, 2048, 3075};
    FOR_EACH (depth, depths) {
        expect_definition(matmul_case, (shape){7, 17, *depth, TRANSPOSED});
        expect_definition(matmul_case, (shape){3, 67, *depth, WITH_BIAS});
    }
}

static void matmul_over_blocks_and_threads(void **state)
{
    expect_definition(matmul_case, (shape){151, 9, 1030, WITH_BIAS});
    expect_definition(matmul_case, (shape){13, 261, 70, TRANSPOSED});
    expect_definition(matmul_case, (shape){100, 70, 50, IN_SLICES});
}

/* Shapes that a GPU gives to each of its tiles, with and without aligned rows and a second segment. */
static void matmul_over_large_tiles(void **state)
{
    static const shape shapes[] = {
        {250, 252, 20}, {249, 251, 19, WITH_BIAS}, {125, 127, 1027}, {127, 124, 1028, WITH_BIAS},
        {60, 188, 36},  {189, 61, 35, WITH_BIAS},  {59, 61, 1027},   {61, 60, 1028, WITH_BIAS}};
    FOR_EACH (s, shapes)
        expect_definition(matmul_case, *s);
}

/* The sums are subnormal, or zeros of either sign. Padding the depth with +0 would turn -0 into +0. */
static void matmul_keeps_subnormals_and_the_sign_of_zero(void **state)
{
    for (int64_t depth = 1; depth <= 5; depth++)
        expect_definition(matmul_case, (shape){9, 33, depth, UNDERFLOWING});
}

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
    expect_definition(weight_gradient_case, (shape){2, 259, .variant = OVER_A_SEGMENT});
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

static void moving_case(ls_device *device, shape s)
{
    const int64_t size = s.rows * s.cols, wide = s.cols + 3;
    const float *x = input(s.rows * wide, 1);
    const int32_t *ids = draw_ids(s.rows, s.rows);
    LS_LAUNCH(device, clear, output(size, 1), size * (int64_t)sizeof(float));
    LS_LAUNCH(device, copy, &(ls_copy){output(size, 1), x, ids, s.rows, s.cols, s.cols, wide});
    LS_LAUNCH(device, copy, &(ls_copy){output(s.rows * wide, 1), x, NULL, s.rows, s.cols, wide, s.cols});
    LS_LAUNCH(device, copy, &(ls_copy){output(size, 1), x, NULL, s.rows, s.cols, s.cols, 0});
    LS_LAUNCH(device, transpose, &(ls_transpose){output(size, 1), x, s.rows, s.cols});
}

static void clear_copy_and_transpose(void **state)
{
    sweep(moving_case, 1);
}

static void combine_case(ls_device *device, shape s)
{
    const int64_t size = s.rows * s.cols;
    const float *a = input(size, 1), *row = input(s.cols, 1);
    float *total = output(size, 1);
    LS_LAUNCH(device, combine, &(ls_combine){output(size, 1), a, NULL, -0.3F, s.rows, s.cols, 0});
    LS_LAUNCH(device, combine, &(ls_combine){output(size, 1), a, row, 0.7F, s.rows, s.cols, 0});
    LS_LAUNCH(device, combine, &(ls_combine){total, a, total, 1.1F, s.rows, s.cols, s.cols});
}

static void combine_rounds_once(void **state)
{
    sweep(combine_case, 1);
}

static void activate_case(ls_device *device, shape s)
{
    static const float edges[] = {0, -0.0F, 0x1p-140F, 1e-7F, 0.625F, -1, 10, -30.5F, 80, -80, -80.1F, 89, 1e18F};
    const int64_t count = s.rows * s.cols;
    float *x = input(count, 6), *dy = output(count, 1);
    memcpy(x, edges, (size_t)ls_min(count, LS_COUNT(edges)) * sizeof *x);
    LS_LAUNCH(device, activate, &(ls_activate_args){output(count, 1), x, NULL, count, (ls_activation)s.variant});
    LS_LAUNCH(device, activate, &(ls_activate_args){dy, x, dy, count, (ls_activation)s.variant});
}

static void activations_and_their_slopes(void **state)
{
    sweep(activate_case, LS_GELU + 1);
}

static void dropout_case(ls_device *device, shape s)
{
    const ls_groups samples = ragged_groups(s.rows);
    const ls_address address = {0x123456789ABCD, 7, ls_site(LS_FOR_DROPOUT, 1, 5), 1000};
    const int64_t size = rows_of(samples) * s.cols;
    const float *x = input(size, 1);
    LS_LAUNCH(device, dropout, &(ls_dropout_args){output(size, 1), x, s.cols, samples, address, 0.3F});
}

static void dropout_draws_from_philox(void **state)
{
    sweep(dropout_case, 1);
}

static void fold_case(ls_device *device, shape s)
{
    const ls_groups groups = ragged_groups(s.rows);
    const int64_t size = rows_of(groups) * s.cols;
    const float *x = input(size, 1);
    LS_LAUNCH(device, fold, &(ls_fold){output(s.rows * s.cols, 1), x, s.cols, groups});
    LS_LAUNCH(device, spread, &(ls_fold){output(size, 1), x, s.cols, groups});
}

static void fold_and_spread(void **state)
{
    sweep(fold_case, 1);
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

/* The middle step of three, so that the steps round it act as guards. */
static void lstm_case(ls_device *device, shape s)
{
    const int64_t steps = 3, size = s.rows * s.cols;
    ls_lstm_cell cell = {.c_before_stride = s.cols + 1, .streams = s.rows, .steps = steps, .hidden = s.cols};
    cell.gates = output(4 * size * steps, s.variant ? 1 : 4) + 4 * s.cols;
    cell.c = output(size * steps, 3) + s.cols;
    cell.h = output(size * steps, 1) + s.cols;
    cell.product = output(4 * size, 4);
    cell.carry_c = output(size, 3);
    cell.carry_h = output(size, 1);
    cell.c_before = input(s.rows * cell.c_before_stride, 3);
    (s.variant ? device->kernels->lstm_backward : device->kernels->lstm_forward)(device, &cell);
}

static void lstm_cells(void **state)
{
    sweep(lstm_case, 2);
}

enum { ORDINARY, FAR_APART, TIES, SIGNED_ZEROS, SCORES_ONLY, SOFTMAX_VARIANTS };

static void softmax_case(ls_device *device, shape s)
{
    const int64_t size = s.rows * s.cols;
    float *logits = output(size, s.variant == FAR_APART ? 100 : 4);
    for (int64_t i = 0; i < size && (s.variant == TIES || s.variant == SIGNED_ZEROS); i++)
        logits[i] = s.variant == TIES ? rintf(logits[i] / 4) : copysignf(0, logits[i]);
    int32_t *targets = draw_ids(s.rows, s.cols);
    for (int64_t r = 0; r < s.rows; r += 2) /* early targets are often the first of a tie */
        targets[r] %= 3;
    float *loss = output(s.rows, 1), *hit = s.variant == ORDINARY ? NULL : output(s.rows, 1);
    const float scale = s.variant == SCORES_ONLY ? 0 : 0.01F;
    LS_LAUNCH(device, softmax_loss, &(ls_softmax_args){logits, loss, hit, targets, s.rows, s.cols, scale});
    if (scale == 0) /* they are then left undefined */
        memset(logits, 0, (size_t)size * sizeof *logits);
}

static void softmax_loss_with_ties_and_zeros(void **state)
{
    sweep(softmax_case, SOFTMAX_VARIANTS);
}

static void squares_case(ls_device *device, shape s)
{
    const int64_t count = s.rows * s.cols - s.cols / 2; /* the last run is short */
    const float *x = input(count, 1);
    LS_LAUNCH(device, squares, &(ls_squares){output(s.rows, 1), x, count, s.cols});
}

static void squares_add_by_lanes(void **state)
{
    sweep(squares_case, 1);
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

enum { ADAM, IDLE_ADAM, MOMENTUM, PLAIN_SGD, NO_GRADIENT, UPDATE_VARIANTS };

/* The idle moments lie on both sides of 2^-120. */
static void update_case(ls_device *device, shape s)
{
    const bool idle = s.variant == IDLE_ADAM;
    ls_update u = {.count = s.rows * s.cols,
                   .clip = 0.9F,
                   .decay = idle ? 0 : 0.01F,
                   .keep = 0.999F,
                   .rate = 0.02F,
                   .beta1 = 0.9F,
                   .rest1 = 0.1F,
                   .beta2 = 0.99F,
                   .rest2 = 0.01F,
                   .correction = 3,
                   .epsilon = 1e-8F};
    u.weights = output(u.count, 1);
    u.gradient = s.variant == NO_GRADIENT ? NULL : input(u.count, idle ? 0 : 1);
    u.first = s.variant == PLAIN_SGD ? NULL : output(u.count, idle ? 0x1p-119F : 1);
    u.second = s.variant == ADAM || idle ? output(u.count, idle ? 0x1p-119F : 1) : NULL;
    for (int64_t i = 0; u.second && i < u.count; i++)
        u.second[i] = fabsf(u.second[i]);
    u.digest = observed(sizeof *u.digest);
    u.digest->fingerprint = 1;
    LS_LAUNCH(device, update, &u);
}

static void update_flushes_and_digests(void **state)
{
    sweep(update_case, UPDATE_VARIANTS);
}

int main(int argc, char **argv)
{
    only_cards = argc > 1 && strcmp(argv[1], "--only-cards") == 0;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matmul_at_the_edges_of_tiles),
        cmocka_unit_test(matmul_adds_segments_in_order),
        cmocka_unit_test(matmul_over_blocks_and_threads),
        cmocka_unit_test(matmul_over_large_tiles),
        cmocka_unit_test(matmul_keeps_subnormals_and_the_sign_of_zero),
        cmocka_unit_test(weight_gradient_rounds_each_grain),
        cmocka_unit_test(weight_gradient_over_several_blocks),
        cmocka_unit_test(row_gradient_rounds_each_grain),
        cmocka_unit_test(sums_notice_terms_that_are_not_finite),
        cmocka_unit_test(terms_round_rightly_over_the_whole_range),
        cmocka_unit_test(groups_past_the_limits_of_a_launch),
        cmocka_unit_test(clear_copy_and_transpose),
        cmocka_unit_test(combine_rounds_once),
        cmocka_unit_test(activations_and_their_slopes),
        cmocka_unit_test(dropout_draws_from_philox),
        cmocka_unit_test(fold_and_spread),
        cmocka_unit_test(lstm_cells),
        cmocka_unit_test(softmax_loss_with_ties_and_zeros),
        cmocka_unit_test(squares_add_by_lanes),
        cmocka_unit_test(settle_rounds_and_clears),
        cmocka_unit_test(update_flushes_and_digests),
    };
    return cmocka_run_group_tests(tests, open_suite, close_suite);
}
