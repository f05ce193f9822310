/* Convolutions. */
#pragma once

#include <stdlib.h>

#include "definitions/products.h"

enum { PATCH_SEGMENT = 128, POINTS = 6 };

static const float points[POINTS - 1] = {0, 0.625F, -0.625F, 1.5F, -1.5F};

static float square_of(int point)
{
    return points[point] * points[point];
}

static float point_scale(int point)
{
    float distances = 1;
    for (int other = 0; point < POINTS - 1 && other < POINTS - 1; other++)
        distances *= other == point ? 1 : points[point] - points[other];
    return 1 / distances;
}

/* Each gives one value of a transform. A `count` of 3 is a filter's. */
typedef float transform(const float *x, int at, int count);

static float of_input(const float *x, int at, int count)
{
    if (at == 0 || at == POINTS - 1) {
        x += at > 0;
        return fmaf(-square_of(1), fmaf(-square_of(3), x[0], x[2]), fmaf(-square_of(3), x[2], x[4]));
    }
    const float other = -square_of(POINTS - 1 - at);
    return fmaf(points[at], fmaf(other, x[1], x[3]), fmaf(other, x[2], x[4]));
}

static float to_points(const float *x, int at, int count)
{
    float value = at ? x[count - 1] : x[0];
    if (at && at < POINTS - 1)
        value = fmaf(points[at], count == 3 ? x[1] : fmaf(square_of(at), x[3], x[1]), fmaf(square_of(at), x[2], x[0]));
    return count == 3 ? value * point_scale(at) : value;
}

static float from_points(const float *values, int at, int count)
{
    float x[POINTS], a = 1, b = 1;
    for (int i = 0; i < POINTS; i++)
        x[i] = count == 3 ? values[i] * point_scale(i) : values[i];
    for (int i = 0; i < at; i++) {
        a *= points[1];
        b *= points[3];
    }
    const float pair_a = at % 2 ? x[1] - x[2] : x[1] + x[2], pair_b = at % 2 ? x[3] - x[4] : x[3] + x[4];
    return at ? fmaf(b, pair_b, at == count - 1 ? fmaf(a, pair_a, x[5]) : a * pair_a) : x[0] + pair_a + pair_b;
}

/* Of a square of the side `side`, whose values are `step` apart. */
static float both_ways(transform *f, int count, const float *square, int side, int64_t step, int row, int col)
{
    float line[POINTS] = {0}, column[POINTS] = {0};
    for (int r = 0; r < side; r++) {
        for (int c = 0; c < side; c++)
            line[c] = square[(r * side + c) * step];
        column[r] = f(line, col, count);
    }
    return f(column, row, count);
}

static int side_of(const ls_patch_args *p)
{
    return p->form == LS_WINDOW ? p->kernel : p->form == LS_WINOGRAD_INPUT ? POINTS : 4;
}

/* The first channel of a patch's pixel; NULL outside the image. */
static float *pixel_of(const ls_patch_args *p, int64_t patch, int pixel)
{
    const int64_t across = ls_ceil_div(p->width, p->stride), each = across * ls_ceil_div(p->height, p->stride);
    const int64_t margin = p->form == LS_WINDOW ? p->kernel / 2 : (side_of(p) - 4) / 2, number = p->first + patch;
    const int64_t row = number % each / across * p->stride - margin + pixel / side_of(p);
    const int64_t col = number % across * p->stride - margin + pixel % side_of(p);
    const bool inside = row >= 0 && row < p->height && col >= 0 && col < p->width;
    return inside ? p->images + ((number / each * p->height + row) * p->width + col) * p->channels : NULL;
}

static void unfold(ls_device *device, const ls_patch_args *p)
{
    const int side = side_of(p), positions = p->form == LS_WINDOW ? side * side : POINTS * POINTS;
    for (int64_t patch = 0; patch < p->count; patch++)
        for (int64_t c = 0; c < p->channels; c++) {
            float square[7 * 7] = {0};
            for (int i = 0; i < side * side; i++) {
                const float *pixel = pixel_of(p, patch, i);
                square[i] = pixel ? pixel[c] : 0;
            }
            for (int i = 0; i < positions; i++)
                p->patches[patch * p->patch_stride + (int64_t)i * p->channels + c] =
                    p->form == LS_WINDOW
                        ? square[i]
                        : both_ways(side == 4 ? to_points : of_input, 4, square, side, 1, i / POINTS, i % POINTS);
        }
}

static void fold_windows(const ls_patch_args *p)
{
    const int64_t each = ls_patches_in_image(p), image = (int64_t)p->height * p->width * p->channels;
    float *first = p->images + p->first / each * image, *sums = calloc((size_t)(p->count / each * image), sizeof *sums);
    for (int64_t patch = 0; patch < p->count; patch++)
        for (int i = 0; i < p->kernel * p->kernel; i++) {
            const float *pixel = pixel_of(p, patch, i);
            for (int64_t c = 0; pixel && c < p->channels; c++)
                sums[pixel - first + c] += p->patches[patch * p->patch_stride + (int64_t)i * p->channels + c];
        }
    for (int64_t i = 0; i < p->count / each * image; i++)
        first[i] = p->adding ? first[i] + sums[i] : sums[i];
    free(sums);
}

static void fold_patches(ls_device *device, const ls_patch_args *p)
{
    if (p->form == LS_WINDOW)
        fold_windows(p);
    for (int64_t patch = 0; p->form != LS_WINDOW && patch < p->count; patch++)
        for (int i = 0; i < 4 * 4; i++) {
            float *pixel = pixel_of(p, patch, i);
            for (int64_t c = 0; pixel && c < p->channels; c++) {
                const float *positions = p->patches + patch * p->patch_stride + c;
                const float value = both_ways(from_points, 4, positions, POINTS, p->channels, i / 4, i % 4);
                pixel[c] = p->adding ? pixel[c] + value : value;
            }
        }
}

static void pack_filters(ls_device *device, const ls_pack_filters *p)
{
    const ls_filters f = p->filters;
    for (int64_t o = 0; o < f.outputs; o++)
        for (int64_t i = 0; i < f.inputs; i++) {
            const float *filter = p->weights + (o * f.inputs + i) * f.taps;
            for (int at = 0; at < (f.winograd ? POINTS * POINTS : f.taps); at++) {
                const int64_t input = f.winograd ? i : (int64_t)at * f.inputs + i;
                p->packed[(f.winograd ? at * p->plane : 0) +
                          (p->backward ? o * p->cols + input : input * p->cols + o)] =
                    f.winograd ? both_ways(to_points, 3, filter + (p->backward ? 8 : 0), 3, p->backward ? -1 : 1,
                                           at / POINTS, at % POINTS)
                               : filter[at];
            }
        }
}

static void patch_product(ls_device *device, const ls_patch_product *m)
{
    for (int64_t r = 0; r < m->rows; r++)
        for (int64_t at = 0; at < POINTS * POINTS; at++)
            for (int64_t c = 0; c < m->cols; c++)
                m->out[r * m->out_stride + at * m->cols + c] = product(
                    NULL, m->a + r * m->a_stride + at * m->depth, 1, m->packed + at * m->plane + c, m->cols, m->depth);
}

static void patch_gradient(ls_device *device, const ls_patch_gradient *g)
{
    for (int64_t row = 0; row < g->rows; row += PATCH_SEGMENT)
        for (int64_t o = 0; o < g->outputs; o++)
            for (int64_t c = 0; c < g->positions * g->cols; c++) {
                float *total = g->total + o * g->x_stride + c;
                *total = product(row || g->continues ? total : NULL,
                                 g->dy + row * g->dy_stride + c / g->cols * g->dy_cols + o, g->dy_stride,
                                 g->x + row * g->x_stride + c, g->x_stride, ls_min(PATCH_SEGMENT, g->rows - row));
            }
}

static void tally_filters(ls_device *device, const ls_tally_filters *t)
{
    const ls_filters f = t->filters;
    for (int64_t o = 0; o < t->count; o++)
        for (int64_t i = 0; i < f.inputs; i++)
            for (int tap = 0; tap < f.taps; tap++) {
                const float *total = t->total + o * t->total_stride + i;
                add_term(t->sum, ((t->first + o) * f.inputs + i) * f.taps + tap,
                         f.winograd ? both_ways(from_points, 3, total, POINTS, f.inputs, tap / 3, tap % 3)
                                    : total[(int64_t)tap * f.inputs]);
            }
    t->sum->terms += t->first == 0;
}
