/* Kernels that move values or work on each one alone. */
#pragma once

#include "definitions/common.h"
#include "numerics/optimise.h"

static void clear(ls_device *device, void *out, int64_t bytes)
{
    for (int64_t i = 0; i < bytes; i++)
        ((char *)out)[i] = 0;
}

static void copy(ls_device *device, const ls_copy *a)
{
    for (int64_t r = 0; r < a->rows; r++)
        for (int64_t c = 0; c < a->cols; c++)
            a->out[r * a->out_stride + c] =
                a->ids && a->ids[r] < 0 ? 0 : a->x[(a->ids ? a->ids[r] : r) * a->x_stride + c];
}

static void transpose(ls_device *device, const ls_transpose *t)
{
    for (int64_t i = 0; i < t->rows * t->cols; i++)
        t->out[i % t->cols * t->rows + i / t->cols] = t->x[i];
}

static void combine(ls_device *device, const ls_combine *c)
{
    for (int64_t i = 0; i < c->rows * c->cols; i++)
        c->out[i] =
            c->b ? fmaf(c->a[i], c->factor, c->b[i / c->cols * c->b_stride + i % c->cols]) : c->a[i] * c->factor;
}

static void multiply(ls_device *device, const ls_multiply_args *m)
{
    for (int64_t i = 0; i < m->rows * m->cols; i++)
        m->out[i] = m->a[i] * m->b[m->b_cols == 1 ? i / m->cols : i];
}

static void dropout(ls_device *device, const ls_dropout_args *d)
{
    ls_address address = d->address;
    for (int64_t s = 0; s < d->samples.count; s++, address.sample++)
        for (int64_t row = d->samples.offsets[s], t = 0; row < d->samples.offsets[s + 1]; row++, t++)
            for (int64_t c = 0, i = row * d->cols; c < d->cols; c++, i++)
                d->out[i] =
                    is_dropped(address, t, c, d->cols, d->probability) ? 0 : d->x[i] * (1 / (1 - d->probability));
}

static void settle(ls_device *device, const ls_settle *s)
{
    for (int64_t i = 0; i < s->count; i++) {
        s->out[i] = (float)(s->units[i] * s->unit);
        s->units[i] = 0;
    }
}

static float flushed(float moment)
{
    return fabsf(moment) < 0x1p-120F ? 0 : moment;
}

static float updated(const ls_update *u, int64_t i)
{
    const bool adapts = u->squares && u->squares[0] > 0 && u->squares[1] > 0;
    const float ratio = adapts ? u->trust * sqrtf(u->squares[0]) / sqrtf(u->squares[1]) : 1;
    const float w = u->weights[i], g = fmaf(u->decay, w, u->gradient[i] * u->clip) * (u->lars ? u->rate * ratio : 1);
    float step = g;
    if (u->first)
        step = u->first[i] = flushed(fmaf(u->beta1, u->first[i], u->second ? u->rest1 * g : g));
    if (u->nesterov)
        step = fmaf(u->beta1, step, g);
    if (u->second) {
        u->second[i] = flushed(fmaf(u->beta2, u->second[i], u->rest2 * g * g));
        step /= fmaf(sqrtf(u->second[i]), u->correction, u->epsilon);
    }
    const float limit = u->mean_square ? fmaxf(1, sqrtf(*u->mean_square)) : 1;
    return fmaf(u->lars ? -1 : -u->rate / limit, step, w * u->keep);
}

static void update(ls_device *device, const ls_update *u)
{
    for (int64_t i = 0; i < u->count; i++) {
        if (u->gradient)
            u->weights[i] = updated(u, i);
        u->digest->fingerprint += ls_mix((uint64_t)i << 32 | vf_bits(u->weights[i]));
        note_largest(&u->digest->largest, u->weights[i]);
    }
}

/* The rest are defined by portable C, which here gets one element or stream at a time and so has no neighbours to know.
 * test_gradient.c shows that their values are right. */

static ls_device portable(const ls_device *device)
{
    return (ls_device){ls_kernels_at(0), device->team, device->scratch};
}

static void activate(ls_device *device, const ls_activate_args *a)
{
    ls_device alone = portable(device);
    for (int64_t i = 0; i < a->count; i++) {
        if (a->slope)
            LS_LAUNCH(&alone, activate, &(ls_activate_args){a->slope + i, a->x + i, &(float){1}, 1, a->function});
        LS_LAUNCH(&alone, activate,
                  &(ls_activate_args){a->out + i, a->x + i, a->dy ? a->dy + i : NULL, 1, a->function});
    }
}

static void each_stream(ls_device device, const ls_lstm_cell *a, void (*kernel)(ls_device *, const ls_lstm_cell *))
{
    for (int64_t s = 0; s < a->streams; s++) {
        const int64_t own = s * a->hidden, window = own * a->steps;
        kernel(&device, &(ls_lstm_cell){a->gates + 4 * window, a->c + window, a->h + window, a->product + 4 * own,
                                        a->carry_c + own, a->carry_h + own, a->c_before + s * a->c_before_stride,
                                        .streams = 1, .steps = a->steps, .hidden = a->hidden});
    }
}

static void lstm_forward(ls_device *device, const ls_lstm_cell *cell)
{
    each_stream(portable(device), cell, ls_kernels_at(0)->lstm_forward);
}

static void lstm_backward(ls_device *device, const ls_lstm_cell *cell)
{
    each_stream(portable(device), cell, ls_kernels_at(0)->lstm_backward);
}
