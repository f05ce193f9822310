/* What a kernel does to one vector of elements. The CPU loops over these; on a GPU each thread is one lane of them. */
#pragma once

#include <math.h>

#include "backends/kernels.h"
#include "numerics/activation.h"
#include "numerics/optimise.h"
#include "numerics/philox.h"

LS_INLINE void combine_at(const ls_combine *c, int64_t row, int64_t col)
{
    const int64_t left = c->cols - col;
    const vf a = vf_get(c->a + row * c->cols + col, left), factor = vf_set(c->factor);
    vf_put(c->out + row * c->cols + col,
           c->b ? vf_fma(a, factor, vf_get(c->b + row * c->b_stride + col, left)) : a * factor, left);
}

LS_INLINE void multiply_at(const ls_multiply_args *m, int64_t row, int64_t col)
{
    const int64_t left = m->cols - col, at = row * m->cols + col;
    vf_put(m->out + at, vf_get(m->a + at, left) * (m->b_cols == 1 ? vf_set(m->b[row]) : vf_get(m->b + at, left)), left);
}

LS_INLINE void activate_at(const ls_activate_args *a, int64_t i, int64_t left)
{
    const vf x = vf_get(a->x + i, left);
    if (a->slope)
        vf_put(a->slope + i, vf_slope(a->function, x), left);
    vf_put(a->out + i, a->dy ? vf_get(a->dy + i, left) * vf_slope(a->function, x) : vf_activate(a->function, x), left);
}

enum { DRAW_LANES = 16, DRAW_COLS = 4 * DRAW_LANES };

static inline float dropout_scale(const ls_dropout_args *d)
{
    return 1 / (1 - d->probability);
}

/* The four columns that one Philox block serves, in the row that begins at element `row`. */
LS_INLINE void dropout_at(const ls_dropout_args *d, float scale, ls_address address, uint32_t block, int64_t row,
                          int64_t first_col)
{
    vu words[4];
    vu_philox(words, address, vu_lane_numbers() + block);
    UNROLLED
    for (int64_t w = 0; w < 4; w++) {
        const int64_t col = first_col + w * DRAW_LANES, left = d->cols - col;
        const vm dropped = vf_less(vf_unit_interval(words[w]), vf_set(d->probability));
        if (left > 0)
            vf_put(d->out + row + col, vf_select(dropped, vf_set(0), vf_get(d->x + row + col, left) * scale), left);
    }
}

/* The same for a row of attention's weights, which are never negative: the sign marks those that are dropped. */
LS_INLINE void drop_weights_at(const ls_attention_args *a, float *weights, int64_t keys, int64_t sample, int64_t row,
                               int64_t block)
{
    ls_address address = a->address;
    address.sample += (uint32_t)sample;
    vu words[4];
    vu_philox(words, address,
              vu_lane_numbers() + (uint32_t)(row * ((keys + DRAW_COLS - 1) / DRAW_COLS) * DRAW_LANES + block));
    UNROLLED
    for (int64_t w = 0; w < 4; w++) {
        const int64_t col = block / DRAW_LANES * DRAW_COLS + block % DRAW_LANES + w * DRAW_LANES, left = keys - col;
        if (left > 0) {
            const vf p = vf_get(weights + col, left);
            vf_put(weights + col, vf_select(vf_less(vf_unit_interval(words[w]), vf_set(a->probability)), -p, p), left);
        }
    }
}

/* A NaN passes, so that it shows in the loss. */
LS_INLINE vf kept_weight(vf marked, float keep)
{
    return vf_max(vf_set(0), marked) * keep + 0.0F;
}

LS_INLINE lstm_gates get_gates(const float *p, int64_t hidden, int64_t left)
{
    const lstm_gates gates = {vf_get(p, left), vf_get(p + hidden, left), vf_get(p + 2 * hidden, left),
                              vf_get(p + 3 * hidden, left)};
    return gates;
}

LS_INLINE void put_gates(float *p, int64_t hidden, lstm_gates gates, int64_t left)
{
    vf_put(p, gates.i, left);
    vf_put(p + hidden, gates.f, left);
    vf_put(p + 2 * hidden, gates.g, left);
    vf_put(p + 3 * hidden, gates.o, left);
}

/* From the activated gates to the new state. */
LS_INLINE void lstm_advance_at(const ls_lstm_cell *a, int64_t stream, int64_t unit, lstm_gates gates)
{
    const int64_t left = a->hidden - unit, at = stream * a->steps * a->hidden + unit, carry = stream * a->hidden + unit;
    const vf c = vf_fma(gates.f, vf_get(a->carry_c + carry, left), gates.i * gates.g), h = gates.o * vf_tanh(c);
    vf_put(a->c + at, c, left);
    vf_put(a->h + at, h, left);
    vf_put(a->carry_c + carry, c, left);
    vf_put(a->carry_h + carry, h, left);
}

LS_INLINE void lstm_backward_at(const ls_lstm_cell *a, int64_t stream, int64_t unit)
{
    const int64_t n = a->hidden, left = n - unit, row = stream * a->steps * n, carry = stream * n + unit;
    const vf dh = vf_get(a->h + row + unit, left) + vf_get(a->carry_h + carry, left);
    const vf c_before = vf_get(a->c_before + stream * a->c_before_stride + unit, left);
    vf dc = vf_get(a->carry_c + carry, left);
    float *gates = a->gates + 4 * row + unit;
    const lstm_gates d = lstm_gradient(get_gates(gates, n, left), c_before, vf_get(a->c + row + unit, left), dh, &dc);
    vf_put(a->carry_c + carry, dc, left);
    put_gates(gates, n, d, left);
    put_gates(a->product + stream * 4 * n + unit, n, d, left);
}

LS_INLINE float adapted_rate(const ls_update *u)
{
    if (u->mean_square && *u->mean_square > 1)
        return u->rate / sqrtf(*u->mean_square);
    const bool adapts = u->squares && u->squares[0] > 0 && u->squares[1] > 0;
    return adapts ? u->rate * (u->trust * sqrtf(u->squares[0]) / sqrtf(u->squares[1])) : u->rate;
}

LS_INLINE void update_weights(const ls_update *u, float rate, int64_t i, int64_t left)
{
    const vf w = vf_get(u->weights + i, left);
    vf step = vf_fma(vf_set(u->decay), w, vf_get(u->gradient + i, left) * u->clip);
    if (u->lars)
        step *= rate;
    if (u->second) {
        const vf m = next_moment(vf_get(u->first + i, left), u->beta1, step * u->rest1);
        const vf v = next_moment(vf_get(u->second + i, left), u->beta2, step * u->rest2 * step);
        vf_put(u->first + i, m, left);
        vf_put(u->second + i, v, left);
        step = m / vf_fma(vf_sqrt(v), vf_set(u->correction), vf_set(u->epsilon));
    } else if (u->first) {
        const vf m = next_moment(vf_get(u->first + i, left), u->beta1, step);
        vf_put(u->first + i, m, left);
        step = u->nesterov ? vf_fma(vf_set(u->beta1), m, step) : m;
    }
    vf_put(u->weights + i, vf_fma(vf_set(u->lars ? -1 : -rate), step, w * u->keep), left);
}
