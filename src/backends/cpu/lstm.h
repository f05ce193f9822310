/* The fused LSTM cell. */
#pragma once

#include "backends/device.h"
#include "backends/lanes.h"

/* Separate short loops over a row in L1 overlap better than one long dependent chain for each element. */
LS_INLINE void activate_gates(float *gates, const float *product, int64_t count, ls_activation function,
                              const float *ahead)
{
    for (int64_t u = 0; u < count; u += LANES) {
        const int64_t left = count - u;
        __builtin_prefetch(ahead + u, 1, 2);
        vf_put(gates + u, vf_activate(function, vf_get(gates + u, left) + vf_get(product + u, left)), left);
    }
}

static void lstm_forward_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_lstm_cell a = *(const ls_lstm_cell *)args;
    const int64_t n = a.hidden;
    for (int64_t s = begin; s < end; s++) {
        const int64_t row = s * a.steps * n, next = s + 1 < end ? a.steps * n : 0;
        float *gates = a.gates + 4 * row;
        const float *product = a.product + s * 4 * n, *ahead = gates + 4 * next;
        activate_gates(gates, product, 2 * n, LS_SIGMOID, ahead);
        activate_gates(gates + 2 * n, product + 2 * n, n, LS_TANH, ahead + 2 * n);
        activate_gates(gates + 3 * n, product + 3 * n, n, LS_SIGMOID, ahead + 3 * n);
        for (int64_t u = 0; u < n; u += LANES) {
            __builtin_prefetch(a.c + row + next + u, 1, 2);
            __builtin_prefetch(a.h + row + next + u, 1, 2);
            lstm_advance_at(&a, s, u, get_gates(gates + u, n, n - u));
        }
    }
}

static void lstm_forward(ls_device *device, const ls_lstm_cell *cell)
{
    ls_device_split(device, cell->streams, 8 * cell->hidden, lstm_forward_part, cell);
}

static void lstm_backward_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_lstm_cell a = *(const ls_lstm_cell *)args;
    const int64_t n = a.hidden;
    for (int64_t s = begin; s < end; s++) {
        const int64_t row = s * a.steps * n, next = s + 1 < end ? a.steps * n : 0;
        for (int64_t u = 0; u < n; u += LANES) {
            __builtin_prefetch(a.gates + 4 * (row + next + u), 1, 2);
            __builtin_prefetch(a.gates + 4 * (row + next + u) + 2 * LANES, 1, 2);
            __builtin_prefetch(a.h + row + next + u, 0, 2);
            __builtin_prefetch(a.c_before + (next ? s + 1 : s) * a.c_before_stride + u, 0, 2);
            lstm_backward_at(&a, s, u);
        }
    }
}

static void lstm_backward(ls_device *device, const ls_lstm_cell *cell)
{
    ls_device_split(device, cell->streams, 8 * cell->hidden, lstm_backward_part, cell);
}
