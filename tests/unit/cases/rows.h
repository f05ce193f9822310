/* Kernels that sum along a row or down a group. */
#pragma once

#include "cases/common.h"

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

static void dot_case(ls_device *device, shape s)
{
    const float *a = input(s.rows * s.cols, 1), *b = input(s.rows * s.cols, 1);
    const int32_t *a_ids = s.variant & 1 ? draw_ids(s.rows, s.rows) : NULL;
    const int32_t *b_ids = s.variant & 2 ? draw_ids(s.rows, s.rows) : NULL;
    LS_LAUNCH(device, dot, &(ls_dot_args){output(s.rows, 1), a, b, s.rows, s.cols, a_ids, b_ids});
}

static void dot_adds_by_lanes(void **state)
{
    sweep(dot_case, 4);
    for (int variant = 0; variant < 4; variant++)
        expect_definition(dot_case, (shape){21, 96, .variant = variant});
}

/* Groups of `cols` rows; in the second variant far apart, and with short and empty groups among them. */
static void log_sum_exp_case(ls_device *device, shape s)
{
    int64_t *offsets = on_host((s.rows + 1) * (int64_t)sizeof *offsets);
    for (int64_t g = 0; g < s.rows; g++)
        offsets[g + 1] = offsets[g] + (s.variant && g % 2 ? g / 2 : s.cols);
    const float *x = input(offsets[s.rows], s.variant ? 100 : 4);
    LS_LAUNCH(device, log_sum_exp, &(ls_fold){output(s.rows, 1), x, 1, {offsets, s.rows}});
}

static void log_sum_exp_of_groups(void **state)
{
    sweep(log_sum_exp_case, 2);
}

/* Forward and backward, with the first and the last view among the rows. */
static void contrast_case(ls_device *device, shape s)
{
    ls_contrast_args a = {.rows = s.rows, .cols = s.cols + 1, .sharpness = 1 / 0.07F, .scale = 0.3F};
    int32_t *own = draw_ids(a.rows, a.cols);
    own[0] = 0;
    own[1] = (int32_t)a.cols - 1;
    a.own = own;
    a.x = output(a.rows * a.cols, 1);
    a.totals = output(a.rows, 1);
    a.loss = output(a.rows, 1);
    a.known = s.variant ? input(a.cols, 16) : NULL;
    LS_LAUNCH(device, contrast, &a);
}

static void views_are_contrasted(void **state)
{
    sweep(contrast_case, 2);
}

/* The first row is flat, so that epsilon is all of its variance, and the second lies far from zero. */
static void layer_norm_case(ls_device *device, shape s)
{
    const int64_t size = s.rows * s.cols;
    float *x = input(size, 3);
    for (int64_t c = 0; c < s.cols; c++) {
        x[c] = 0.5F;
        x[s.cols + c] += 1000;
    }
    ls_norm_args a = {.x = x, .rows = s.rows, .cols = s.cols, .epsilon = s.cols % 2 ? 1e-12F : 1e-3F};
    a.weight = input(s.cols, 2);
    a.bias = s.variant ? NULL : input(s.cols, 1);
    a.out = output(size, 1);
    a.moments = output(2 * s.rows, 1);
    LS_LAUNCH(device, layer_norm, &a);
    a.out = output(size, 1);
    a.for_weight = output(size, 1);
    LS_LAUNCH(device, layer_norm, &a);
}

static void layer_norm_both_ways(void **state)
{
    sweep(layer_norm_case, 2);
}
