/* Products. */
#pragma once

#include "cases/common.h"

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

enum { BAG, WEIGHTED_BAG, MATRICES, TURNED_MATRICES, DEEP_BAG, MIX_VARIANTS };

static void mix_case(ls_device *device, shape s)
{
    enum { TABLE_ROWS = 5 };
    const ls_groups bags = ragged_groups(s.rows);
    const bool bagged = s.variant != MATRICES && s.variant != TURNED_MATRICES;
    ls_mix_args m = {.rows = s.rows,
                     .entries = bagged ? rows_of(bags) : s.rows,
                     .depth = s.variant < MATRICES ? 1 : ls_max(s.depth, 3),
                     .cols = s.cols};
    m.id_stride = s.variant == TURNED_MATRICES ? s.cols : m.depth * s.cols;
    m.depth_stride = s.variant == TURNED_MATRICES ? TABLE_ROWS * s.cols : s.cols;
    m.out = output(s.rows * s.cols, 1);
    m.table = input(TABLE_ROWS * m.depth * s.cols, 1);
    m.factors = s.variant == BAG ? NULL : input(m.entries * m.depth, 1);
    m.ids = draw_ids(m.entries, TABLE_ROWS);
    m.offsets = bagged ? offsets_on_device(bags) : NULL;
    LS_LAUNCH(device, mix, &m);
}

static void mix_is_one_chain(void **state)
{
    sweep(mix_case, MIX_VARIANTS);
    for (int variant = MATRICES; variant <= TURNED_MATRICES; variant++) { /* a CPU sorts 1,024 rows into tiles */
        expect_definition(mix_case, (shape){23, 133, .variant = variant});
        expect_definition(mix_case, (shape){1031, 67, .variant = variant});
    }
    for (int64_t depth = 528; depth <= 529; depth++) /* the deepest that it tiles */
        expect_definition(mix_case, (shape){23, 64, depth, MATRICES});
    expect_definition(mix_case, (shape){0, 9, .variant = WEIGHTED_BAG});
}
