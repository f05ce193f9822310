/* Kernels that move values or work on each one alone. */
#pragma once

#include "cases/common.h"

static void moving_case(ls_device *device, shape s)
{
    const int64_t size = s.rows * s.cols, wide = s.cols + 3;
    const float *x = input(s.rows * wide, 1);
    int32_t *ids = draw_ids(s.rows, s.rows);
    ids[0] = ids[s.rows - 2] = -1;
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

static void multiply_case(ls_device *device, shape s)
{
    const int64_t size = s.rows * s.cols;
    const float *b = input(size, 1), *column = input(s.rows, 1);
    float *a = output(size, 1);
    LS_LAUNCH(device, multiply, &(ls_multiply_args){output(size, 1), a, b, s.rows, s.cols, s.cols});
    LS_LAUNCH(device, multiply, &(ls_multiply_args){a, a, column, s.rows, s.cols, 1});
}

static void multiply_by_a_matrix_or_a_column(void **state)
{
    sweep(multiply_case, 1);
}

static void activate_case(ls_device *device, shape s)
{
    static const float edges[] = {0,  -0.0F,  0x1p-140F, 1e-24F, 2e-24F, 1e-7F, 0.625F, -1,
                                  10, -30.5F, 80,        -80,    -80.1F, 89,    1e18F};
    const int64_t count = s.rows * s.cols;
    float *x = input(count, 6), *dy = output(count, 1);
    memcpy(x, edges, (size_t)ls_min(count, LS_COUNT(edges)) * sizeof *x);
    LS_LAUNCH(device, activate, &(ls_activate_args){output(count, 1), x, NULL, count, (ls_activation)s.variant});
    LS_LAUNCH(device, activate, &(ls_activate_args){dy, x, dy, count, (ls_activation)s.variant});
    float *slope = output(count, 1);
    LS_LAUNCH(device, activate, &(ls_activate_args){output(count, 1), x, NULL, count, (ls_activation)s.variant, slope});
}

static void activations_and_their_slopes(void **state)
{
    sweep(activate_case, LS_GELU_TANH + 1);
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

enum { ADAM, IDLE_ADAM, MOMENTUM, PLAIN_SGD, NO_GRADIENT, NESTEROV, LARS, LIMITED, UPDATE_VARIANTS };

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
    u.first = s.variant == PLAIN_SGD || s.variant == LIMITED ? NULL : output(u.count, idle ? 0x1p-119F : 1);
    u.second = s.variant == ADAM || idle ? output(u.count, idle ? 0x1p-119F : 1) : NULL;
    for (int64_t i = 0; u.second && i < u.count; i++)
        u.second[i] = fabsf(u.second[i]);
    u.lars = s.variant == LARS;
    u.nesterov = s.variant == NESTEROV || (u.lars && s.cols % 3 == 0);
    if (u.lars && s.cols != 8) {
        float *squares = input(2, 9);
        for (int i = 0; i < 2; i++)
            squares[i] = s.cols == 3 + i ? 0 : fabsf(squares[i]);
        u.squares = squares;
        u.trust = 0.3F;
    }
    if (s.variant == LIMITED) {
        float *mean_square = input(1, 1);
        *mean_square = s.cols % 2 ? 0.7F : 1.3F;
        u.mean_square = mean_square;
    }
    u.digest = observed(sizeof *u.digest);
    u.digest->fingerprint = 1;
    LS_LAUNCH(device, update, &u);
}

static void update_flushes_and_digests(void **state)
{
    sweep(update_case, UPDATE_VARIANTS);
}
