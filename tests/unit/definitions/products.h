/* Products, and the exact sums of their gradients. */
#pragma once

#include "definitions/common.h"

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
                product(m->bias ? m->bias + c : NULL, m->a + r * m->depth, 1, m->packed + c, m->cols, m->depth);
}

static void weight_gradient(ls_device *device, const ls_weight_gradient *w)
{
    for (int64_t g = 0; g < w->grains.count; g++, w->sum->terms++) {
        const int64_t first = w->grains.offsets[g], rows = w->grains.offsets[g + 1] - first;
        const float *dy = w->dy + first * w->outputs, *x = w->x + first * w->inputs;
        for (int64_t o = 0; rows && o < w->outputs; o++)
            for (int64_t i = 0; i < w->inputs; i++)
                add_term(w->sum, o * w->inputs + i, product(NULL, dy + o, w->outputs, x + i, w->inputs, rows));
    }
}

static int64_t id_of(const ls_row_gradient *r, int64_t row)
{
    return r->ids ? r->ids[row] : 0;
}

static float row_term(const ls_row_gradient *r, int64_t id, int64_t run, int64_t col, ls_range rows)
{
    float term = 0;
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const float dy = r->dy[(r->sources ? r->sources[row] : row) * r->cols + col];
        if (id_of(r, row) == id)
            term = r->factors ? fmaf(r->factors[row * r->depth + run], dy, term) : term + dy;
    }
    return term;
}

static void row_gradient(ls_device *device, const ls_row_gradient *r)
{
    const int64_t width = r->factors ? r->depth * r->cols : r->cols;
    for (int64_t g = 0; g < r->grains.count; g++, r->sum->terms++) {
        const ls_range rows = {r->grains.offsets[g], r->grains.offsets[g + 1]};
        for (int64_t row = rows.begin; row < rows.end; row++) {
            int64_t first = rows.begin;
            while (id_of(r, first) != id_of(r, row))
                first++;
            for (int64_t i = 0; first == row && i < width; i++)
                add_term(r->sum, id_of(r, row) * width + i, row_term(r, id_of(r, row), i / r->cols, i % r->cols, rows));
        }
    }
}

static void mix(ls_device *device, const ls_mix_args *m)
{
    for (int64_t r = 0; r < m->rows; r++)
        for (int64_t c = 0; c < m->cols; c++) {
            const ls_range entries = m->offsets ? (ls_range){m->offsets[r], m->offsets[r + 1]} : (ls_range){r, r + 1};
            float chain = 0;
            for (int64_t n = entries.begin * m->depth; n < entries.end * m->depth; n++) {
                const float value = m->table[m->ids[n / m->depth] * m->id_stride + n % m->depth * m->depth_stride + c];
                chain = m->factors ? fmaf(m->factors[n], value, chain) : chain + value;
            }
            m->out[r * m->cols + c] = chain;
        }
}
