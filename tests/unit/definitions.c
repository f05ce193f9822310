/* Each kernel as its comment in kernels.h states it, one output at a time. The sizes that fix an order of roundings are
 * spelt out again here, so that changing one in the product fails a test. */
#include <math.h>
#include <string.h>

#include "numerics/elementary.h"
#include "numerics/optimise.h"
#include "op_suite.h"

enum { SEGMENT = 1024, SUM_LANES = 32 };

static float dot(const float *bias, const float *a, int64_t a_stride, const float *b, int64_t b_stride, int64_t depth)
{
    float total = bias ? *bias : 0;
    for (int64_t first = 0; first < depth; first += SEGMENT) {
        float chain = 0;
        for (int64_t k = first; k < ls_min(first + SEGMENT, depth); k++)
            chain = fmaf(a[k * a_stride], b[k * b_stride], chain);
        total = bias || first ? total + chain : chain;
    }
    return total;
}

static float halve(float lanes[SUM_LANES])
{
    for (int half = SUM_LANES / 2; half; half /= 2)
        for (int i = 0; i < half; i++)
            lanes[i] += lanes[i + half];
    return lanes[0];
}

static void note_largest(uint32_t *largest, float x)
{
    *largest = (uint32_t)ls_max(*largest, vf_bits(fabsf(x)));
}

static void add_term(ls_exact_sum *sum, int64_t element, float term)
{
    sum->units[element] += rint((double)term * sum->scale);
    note_largest(sum->largest, term);
}

static int64_t packed_floats(int64_t depth, int64_t cols)
{
    return depth * cols;
}

static void pack(ls_device *device, const ls_pack *p)
{
    for (int64_t k = 0; k < p->depth; k++)
        for (int64_t n = 0; n < p->cols; n++)
            p->packed[k * p->cols + n] = p->b[k * p->depth_stride + n * p->col_stride];
}

static void matmul(ls_device *device, const ls_matmul *m)
{
    for (int64_t r = 0; r < m->rows; r++)
        for (int64_t c = 0; c < m->cols; c++)
            m->out[r * m->cols + c] =
                dot(m->bias ? m->bias + c : NULL, m->a + r * m->depth, 1, m->packed + c, m->cols, m->depth);
}

static void weight_gradient(ls_device *device, const ls_weight_gradient *w)
{
    for (int64_t g = 0; g < w->grains.count; g++, w->sum->terms++) {
        const int64_t first = w->grains.offsets[g], rows = w->grains.offsets[g + 1] - first;
        const float *dy = w->dy + first * w->outputs, *x = w->x + first * w->inputs;
        for (int64_t o = 0; rows && o < w->outputs; o++)
            for (int64_t i = 0; i < w->inputs; i++)
                add_term(w->sum, o * w->inputs + i, dot(NULL, dy + o, w->outputs, x + i, w->inputs, rows));
    }
}

static void row_gradient(ls_device *device, const ls_row_gradient *r)
{
    int64_t highest_id = 0;
    for (int64_t i = 0; r->ids && i < r->grains.offsets[r->grains.count]; i++)
        highest_id = ls_max(highest_id, r->ids[i]);
    for (int64_t g = 0; g < r->grains.count; g++, r->sum->terms++)
        for (int64_t id = 0; id <= highest_id; id++)
            for (int64_t c = 0; c < r->cols; c++) {
                float term = 0;
                for (int64_t i = r->grains.offsets[g]; i < r->grains.offsets[g + 1]; i++)
                    if (!r->ids || r->ids[i] == id)
                        term += r->dy[i * r->cols + c];
                add_term(r->sum, id * r->cols + c, term);
            }
}

static void clear(ls_device *device, void *out, int64_t bytes)
{
    for (int64_t i = 0; i < bytes; i++)
        ((char *)out)[i] = 0;
}

static void copy(ls_device *device, const ls_copy *a)
{
    for (int64_t r = 0; r < a->rows; r++)
        for (int64_t c = 0; c < a->cols; c++)
            a->out[r * a->out_stride + c] = a->x[(a->ids ? a->ids[r] : r) * a->x_stride + c];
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

static void dropout(ls_device *device, const ls_dropout_args *d)
{
    ls_address address = d->address;
    for (int64_t s = 0; s < d->samples.count; s++, address.sample++)
        for (int64_t row = d->samples.offsets[s], t = 0; row < d->samples.offsets[s + 1]; row++, t++)
            for (int64_t c = 0, i = row * d->cols; c < d->cols; c++, i++) {
                const int64_t block = 16 * (t * ls_ceil_div(d->cols, 64) + c / 64) + c % 16;
                const double draw = (philox_word(address, (uint32_t)block, (int)(c % 64 / 16)) >> 8) * 0x1p-24;
                d->out[i] = draw < d->probability ? 0 : d->x[i] * (1 / (1 - d->probability));
            }
}

static void fold(ls_device *device, const ls_fold *f)
{
    for (int64_t g = 0; g < f->groups.count; g++)
        for (int64_t c = 0; c < f->cols; c++) {
            double sum = 0;
            for (int64_t r = f->groups.offsets[g]; r < f->groups.offsets[g + 1]; r++)
                sum += f->x[r * f->cols + c];
            f->out[g * f->cols + c] = (float)sum;
        }
}

static void spread(ls_device *device, const ls_fold *f)
{
    for (int64_t g = 0; g < f->groups.count; g++)
        for (int64_t i = f->groups.offsets[g] * f->cols; i < f->groups.offsets[g + 1] * f->cols; i++)
            f->out[i] = f->x[g * f->cols + i % f->cols];
}

static void squares(ls_device *device, const ls_squares *s)
{
    for (int64_t first = 0; first < s->count; first += s->run) {
        float lanes[SUM_LANES] = {0};
        for (int64_t i = 0; i < ls_min(s->run, s->count - first); i++)
            lanes[i % SUM_LANES] = fmaf(s->x[first + i], s->x[first + i], lanes[i % SUM_LANES]);
        s->out[first / s->run] = halve(lanes);
    }
}

static void settle(ls_device *device, const ls_settle *s)
{
    for (int64_t i = 0; i < s->count; i++) {
        s->out[i] = (float)(s->units[i] * s->unit);
        s->units[i] = 0;
    }
}

static void softmax_loss(ls_device *device, const ls_softmax_args *a)
{
    for (int64_t r = 0; r < a->rows; r++) {
        float *x = a->logits + r * a->cols, lanes[SUM_LANES] = {0};
        int64_t best = 0;
        for (int64_t c = 0; c < a->cols; c++)
            best = x[c] > x[best] ? c : best;
        const float max = x[best], target = x[a->targets[r]];
        for (int64_t c = 0; c < a->cols; c++)
            lanes[c % SUM_LANES] += x[c] = vf_exp(x[c] - max);
        const float total = halve(lanes);
        a->loss[r] = vf_log(total) - (target - max);
        if (a->hit)
            a->hit[r] = (float)(best == a->targets[r]);
        for (int64_t c = 0; c < a->cols; c++)
            x[c] = x[c] * (a->gradient_scale / total) - (c == a->targets[r] ? a->gradient_scale : 0);
    }
}

static float flushed(float moment)
{
    return fabsf(moment) < 0x1p-120F ? 0 : moment;
}

static float updated(const ls_update *u, int64_t i)
{
    const float w = u->weights[i], g = fmaf(u->decay, w, u->gradient[i] * u->clip);
    float step = g;
    if (u->first)
        step = u->first[i] = flushed(fmaf(u->beta1, u->first[i], u->second ? u->rest1 * g : g));
    if (u->second) {
        u->second[i] = flushed(fmaf(u->beta2, u->second[i], u->rest2 * g * g));
        step /= fmaf(sqrtf(u->second[i]), u->correction, u->epsilon);
    }
    return fmaf(-u->rate, step, w * u->keep);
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
    for (int64_t i = 0; i < a->count; i++)
        LS_LAUNCH(&alone, activate,
                  &(ls_activate_args){a->out + i, a->x + i, a->dy ? a->dy + i : NULL, 1, a->function});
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

/* Positional, so that a kernel that is added to the table does not go unnoticed. */
#pragma GCC diagnostic error "-Wmissing-field-initializers"
const ls_kernels definitions = {"definitions",
                                0,
                                packed_floats,
                                pack,
                                matmul,
                                weight_gradient,
                                row_gradient,
                                clear,
                                copy,
                                transpose,
                                combine,
                                activate,
                                dropout,
                                fold,
                                spread,
                                lstm_forward,
                                lstm_backward,
                                softmax_loss,
                                squares,
                                settle,
                                update,
                                NULL,
                                NULL,
                                NULL,
                                NULL,
                                NULL,
                                NULL,
                                NULL,
                                NULL,
                                0,
                                0};
