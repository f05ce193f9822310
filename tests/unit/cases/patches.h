/* Convolutions. A shape's columns are the channels. */
#pragma once

#include "cases/gradients.h"

enum { POSITIONS = LS_WINOGRAD_POSITIONS, FOLDING = 1, ADDING = 2 };

static const ls_patch_args cuts[] = {
    {.height = 9, .width = 6, .stride = 4, .form = LS_WINOGRAD_OUTPUT},
    {.height = 4, .width = 4, .stride = 4, .form = LS_WINOGRAD_OUTPUT},
    {.height = 3, .width = 4, .kernel = 3, .stride = 1},
    {.height = 5, .width = 4, .kernel = 3, .stride = 2},
    {.height = 2, .width = 9, .kernel = 7, .stride = 2},
    {.height = 4, .width = 3, .kernel = 1, .stride = 2},
    {.height = 10, .width = 9, .stride = 4, .form = LS_WINOGRAD_INPUT},
    {.height = 2, .width = 1, .stride = 4, .form = LS_WINOGRAD_INPUT},
};

/* The middle two of four images, or but for a fold of windows one patch more. */
static void patch_case(ls_device *device, shape s)
{
    ls_patch_args p = cuts[s.depth];
    const bool folding = s.variant & FOLDING;
    p.channels = (int32_t)s.cols;
    p.first = ls_patches_in_image(&p);
    p.count = 2 * p.first;
    if (!folding || p.form != LS_WINDOW) {
        p.first--;
        p.count++;
    }
    p.patch_stride = (p.form == LS_WINDOW ? p.kernel * p.kernel : POSITIONS) * s.cols + 3;
    p.adding = s.variant & ADDING;
    p.images = output(4 * s.cols * p.height * p.width, 1);
    p.patches = output(p.count * p.patch_stride, 1);
    if (folding)
        LS_LAUNCH(device, fold_patches, &p);
    else
        LS_LAUNCH(device, unfold, &p);
}

static void patches_unfold_and_fold(void **state)
{
    static const int64_t channels[] = {3, 16, 37};
    for (size_t cut = 0; cut < LS_COUNT(cuts); cut++)
        FOR_EACH (cols, channels) {
            expect_definition(patch_case, (shape){0, *cols, (int64_t)cut});
            if (cuts[cut].form != LS_WINOGRAD_INPUT)
                expect_definition(patch_case, (shape){0, *cols, (int64_t)cut, FOLDING | (*cols == 16 ? 0 : ADDING)});
        }
}

enum { WINOGRAD = 1, BACKWARD = 2 };

/* A packed form is the back end's own, so the product shows it. The depth is the inputs. */
static void filter_case(ls_device *device, shape s)
{
    const ls_filters f = {(int32_t)s.cols, (int32_t)s.depth, 9, s.variant & WINOGRAD};
    const bool backward = s.variant & BACKWARD;
    const int64_t inputs = s.depth * (f.winograd ? 1 : f.taps), planes = f.winograd ? POSITIONS : 1;
    const int64_t depth = backward ? s.cols : inputs, cols = backward ? inputs : s.cols;
    const int64_t plane = device->kernels->packed_floats(depth, cols) + 4, gap = f.winograd ? 4 + s.rows % 2 : 0;
    const int64_t a_stride = planes * depth + gap, out_stride = planes * cols + gap;
    float *packed = workspace(planes * plane * (int64_t)sizeof(float)), *out = output(s.rows * out_stride, 1);
    const float *a = input(s.rows * a_stride, 1), *weights = input(s.cols * s.depth * f.taps, 1);
    LS_LAUNCH(device, pack_filters, &(ls_pack_filters){packed, weights, f, depth, cols, plane, backward});
    if (f.winograd)
        LS_LAUNCH(device, patch_product,
                  &(ls_patch_product){out, a, packed, s.rows, cols, depth, out_stride, a_stride, plane});
    else
        LS_LAUNCH(device, matmul, &(ls_matmul){out, a, packed, NULL, s.rows, cols, depth});
}

static void filters_pack_and_multiply(void **state)
{
    for (int variant = 0; variant < 4; variant++)
        expect_definition(filter_case, (shape){7 + variant, 19, 5, variant});
    expect_definition(filter_case, (shape){14, 68, 4, WINOGRAD});
    expect_definition(filter_case, (shape){1, 1, 1025, WINOGRAD});
}

enum { CONTINUES = 2 };

/* The shape's rows are the outputs, and its depth the patches. */
static void patch_gradient_case(ls_device *device, shape s)
{
    const int64_t positions = s.variant & WINOGRAD ? 3 : 1, dy_cols = s.rows + 2;
    ls_patch_gradient g = {.rows = s.depth,
                           .outputs = s.rows,
                           .positions = positions,
                           .cols = s.cols,
                           .dy_cols = dy_cols,
                           .dy_stride = positions * dy_cols + 1,
                           .x_stride = positions * s.cols + 3,
                           .continues = s.variant & CONTINUES};
    g.total = output(s.rows * g.x_stride, 1);
    g.workspace = workspace(ls_ceil_div(s.depth, LS_PATCH_SEGMENT) * s.rows * g.x_stride * (int64_t)sizeof(float));
    g.dy = input(s.depth * g.dy_stride + LS_PATCH_SLACK, 1);
    g.x = input(s.depth * g.x_stride + LS_PATCH_SLACK, 1);
    LS_LAUNCH(device, patch_gradient, &g);
}

static void patch_gradient_adds_chains_in_order(void **state)
{
    static const shape shapes[] = {
        {1, 1, 1}, {7, 17, 128, WINOGRAD}, {5, 8, 129, CONTINUES}, {67, 3, 18, WINOGRAD | CONTINUES}, {6, 69, 261}};
    FOR_EACH (s, shapes)
        expect_definition(patch_gradient_case, *s);
}

/* In two calls, as the blocks of one grain come. The depth is the taps. */
static void tally_filters_case(ls_device *device, shape s)
{
    const ls_filters f = {(int32_t)s.rows, (int32_t)s.cols, (int32_t)s.depth, s.variant & WINOGRAD};
    const int64_t stride = (f.winograd ? POSITIONS : f.taps) * s.cols + 1;
    ls_exact_sum sum = begun_sum(s.rows * s.cols * s.depth);
    const float *total = input(s.rows * stride, 1);
    LS_LAUNCH(device, tally_filters, &(ls_tally_filters){&sum, total, f, 0, 1, stride});
    LS_LAUNCH(device, tally_filters, &(ls_tally_filters){&sum, total + stride, f, 1, s.rows - 1, stride});
    observe_sum(&sum);
}

static void filters_are_tallied_in_the_order_of_the_weights(void **state)
{
    static const shape shapes[] = {{2, 3, 9, WINOGRAD}, {3, 261, 9, WINOGRAD}, {5, 3, 49}, {3, 257, 9}, {4, 17, 1}};
    FOR_EACH (s, shapes)
        expect_definition(tally_filters_case, *s);
}
