/* The fused LSTM cell. */
#pragma once

#include "backends/device.h"
#include "numerics/activation.h"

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
        float *gates = a.gates + 4 * row, *carry_c = a.carry_c + s * n, *carry_h = a.carry_h + s * n;
        const float *product = a.product + s * 4 * n, *ahead = gates + 4 * next;
        activate_gates(gates, product, 2 * n, LS_SIGMOID, ahead);
        activate_gates(gates + 2 * n, product + 2 * n, n, LS_TANH, ahead + 2 * n);
        activate_gates(gates + 3 * n, product + 3 * n, n, LS_SIGMOID, ahead + 3 * n);
        for (int64_t u = 0; u < n; u += LANES) {
            const int64_t left = n - u;
            __builtin_prefetch(a.c + row + next + u, 1, 2);
            __builtin_prefetch(a.h + row + next + u, 1, 2);
            const vf added = vf_get(gates + u, left) * vf_get(gates + 2 * n + u, left);
            const vf c = vf_fma(vf_get(gates + n + u, left), vf_get(carry_c + u, left), added);
            const vf h = vf_get(gates + 3 * n + u, left) * vf_tanh(c);
            vf_put(a.c + row + u, c, left);
            vf_put(a.h + row + u, h, left);
            vf_put(carry_c + u, c, left);
            vf_put(carry_h + u, h, left);
        }
    }
}

static void lstm_forward(ls_device *device, const ls_lstm_cell *cell)
{
    ls_device_split(device, cell->streams, 8 * cell->hidden, lstm_forward_part, cell);
}

LS_INLINE void put_gates(float *p, int64_t hidden, lstm_gates gates, int64_t left)
{
    vf_put(p, gates.i, left);
    vf_put(p + hidden, gates.f, left);
    vf_put(p + 2 * hidden, gates.g, left);
    vf_put(p + 3 * hidden, gates.o, left);
}

static void lstm_backward_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_lstm_cell a = *(const ls_lstm_cell *)args;
    const int64_t n = a.hidden;
    for (int64_t s = begin; s < end; s++) {
        const int64_t row = s * a.steps * n, next = s + 1 < end ? a.steps * n : 0;
        for (int64_t u = 0; u < n; u += LANES) {
            const int64_t left = n - u;
            float *p = a.gates + 4 * row + u, *carry_c = a.carry_c + s * n + u;
            const float *c_before = a.c_before + s * a.c_before_stride + u;
            __builtin_prefetch(a.gates + 4 * (row + next + u), 1, 2);
            __builtin_prefetch(a.gates + 4 * (row + next + u) + 2 * LANES, 1, 2);
            __builtin_prefetch(a.h + row + next + u, 0, 2);
            __builtin_prefetch(c_before + (next ? a.c_before_stride : 0), 0, 2);
            const lstm_gates gates = {vf_get(p, left), vf_get(p + n, left), vf_get(p + 2 * n, left),
                                      vf_get(p + 3 * n, left)};
            const vf dh = vf_get(a.h + row + u, left) + vf_get(a.carry_h + s * n + u, left);
            vf dc = vf_get(carry_c, left);
            const lstm_gates d = lstm_gradient(gates, vf_get(c_before, left), vf_get(a.c + row + u, left), dh, &dc);
            vf_put(carry_c, dc, left);
            put_gates(p, n, d, left);
            put_gates(a.product + s * 4 * n + u, n, d, left);
        }
    }
}

static void lstm_backward(ls_device *device, const ls_lstm_cell *cell)
{
    ls_device_split(device, cell->streams, 8 * cell->hidden, lstm_backward_part, cell);
}
