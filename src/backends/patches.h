/* What a convolution's kernels do to one vector of channels. On a GPU each thread is one lane of these. */
#pragma once

#include "backends/kernels.h"
#include "numerics/simd.h"

/* These points give less than half the error of the usual 1 and 2, and their powers are exact too. */
#define POINT_A 0.625F
#define POINT_B 1.5F
#define SQUARE_A (POINT_A * POINT_A)
#define SQUARE_B (POINT_B * POINT_B)

enum { PATCH_SIDE = LS_WINOGRAD_SIDE, TILE_SIDE = LS_WINOGRAD_TILE };

/* Before a loop. A GPU needs a patch in its registers. A CPU has too few, and does better with short code. */
#ifdef __CUDACC__
#define OVER_LINES UNROLLED
#else
#define OVER_LINES _Pragma("GCC unroll 1")
#endif

LS_INLINE vf scaled_onto(float factor, vf x, vf addend)
{
    return vf_fma(vf_set(factor), x, addend);
}

/* Each transform works in place, on one line of a patch. */
LS_INLINE void input_transform(vf *x)
{
    const vf x0 = x[0], x1 = x[1], x2 = x[2], x3 = x[3], x4 = x[4], x5 = x[5];
    const vf even_a = scaled_onto(-SQUARE_B, x2, x4), odd_a = scaled_onto(-SQUARE_B, x1, x3);
    const vf even_b = scaled_onto(-SQUARE_A, x2, x4), odd_b = scaled_onto(-SQUARE_A, x1, x3);
    x[0] = scaled_onto(-SQUARE_A, scaled_onto(-SQUARE_B, x0, x2), even_a);
    x[1] = scaled_onto(POINT_A, odd_a, even_a);
    x[2] = scaled_onto(-POINT_A, odd_a, even_a);
    x[3] = scaled_onto(POINT_B, odd_b, even_b);
    x[4] = scaled_onto(-POINT_B, odd_b, even_b);
    x[5] = scaled_onto(-SQUARE_A, odd_a, scaled_onto(-SQUARE_B, x3, x5));
}

/* One over the product of a point's distances from the others. Filters take these, so that tiles need not. */
LS_INLINE void scale_points(vf *x)
{
    const float a = 1 / (2 * SQUARE_A * (SQUARE_A - SQUARE_B)), b = 1 / (2 * SQUARE_B * (SQUARE_B - SQUARE_A));
    x[0] *= 1 / (SQUARE_A * SQUARE_B);
    x[1] *= a;
    x[2] *= a;
    x[3] *= b;
    x[4] *= b;
}

/* From a polynomial's coefficients, 4 of a tile or 3 of a filter, to its values. */
LS_INLINE void to_points(vf *x, int count)
{
    const vf x0 = x[0], x1 = x[1], x2 = x[2], last = x[count - 1];
    const vf even_a = scaled_onto(SQUARE_A, x2, x0), odd_a = count == TILE_SIDE ? scaled_onto(SQUARE_A, last, x1) : x1;
    const vf even_b = scaled_onto(SQUARE_B, x2, x0), odd_b = count == TILE_SIDE ? scaled_onto(SQUARE_B, last, x1) : x1;
    x[1] = scaled_onto(POINT_A, odd_a, even_a);
    x[2] = scaled_onto(-POINT_A, odd_a, even_a);
    x[3] = scaled_onto(POINT_B, odd_b, even_b);
    x[4] = scaled_onto(-POINT_B, odd_b, even_b);
    x[5] = last;
    if (count != TILE_SIDE)
        scale_points(x);
}

/* Its transpose. */
LS_INLINE void from_points(vf *x, int count)
{
    if (count != TILE_SIDE)
        scale_points(x);
    const vf sum_a = x[1] + x[2], gap_a = x[1] - x[2];
    const vf sum_b = x[3] + x[4], gap_b = x[3] - x[4], infinity = x[5];
    x[0] = x[0] + sum_a + sum_b;
    x[1] = scaled_onto(POINT_B, gap_b, gap_a * POINT_A);
    x[2] = scaled_onto(SQUARE_B, sum_b, count == TILE_SIDE ? sum_a * SQUARE_A : scaled_onto(SQUARE_A, sum_a, infinity));
    x[3] = scaled_onto(SQUARE_B * POINT_B, gap_b, scaled_onto(SQUARE_A * POINT_A, gap_a, infinity));
}

/* Where a patch lies. */
typedef struct patch_place {
    float *image;
    int32_t top, left;
} patch_place;

LS_INLINE patch_place place_of(const ls_patch_args *p, int64_t patch)
{
    const uint32_t stride = (uint32_t)p->stride, number = (uint32_t)(p->first + patch);
    const uint32_t down = (p->height + stride - 1) / stride, across = (p->width + stride - 1) / stride;
    const uint32_t line = number / across, margin = p->form == LS_WINDOW ? p->kernel / 2 : p->form == LS_WINOGRAD_INPUT;
    const patch_place place = {p->images + (int64_t)(line / down) * p->height * p->width * p->channels,
                               (int32_t)(line % down * stride - margin), (int32_t)(number % across * stride - margin)};
    return place;
}

LS_INLINE bool is_within(int32_t index, int32_t count)
{
    return (uint32_t)index < (uint32_t)count;
}

LS_INLINE int64_t pixel_offset(const ls_patch_args *p, patch_place at, int row, int col)
{
    return ((int64_t)(at.top + row) * p->width + at.left + col) * p->channels;
}

/* `side` is a constant: PATCH_SIDE for LS_WINOGRAD_INPUT, and TILE_SIDE for LS_WINOGRAD_OUTPUT. */
LS_INLINE void unfold_line(vf *x, int side)
{
    if (side == PATCH_SIDE)
        input_transform(x);
    else
        to_points(x, TILE_SIDE);
}

LS_INLINE void unfold_tile_at(const ls_patch_args *p, int side, patch_place at, float *patch, int64_t channel,
                              int64_t left)
{
    const int64_t channels = p->channels;
    vf x[PATCH_SIDE][PATCH_SIDE];
    OVER_LINES
    for (int r = 0; r < side; r++) {
        const int32_t width = is_within(at.top + r, p->height) ? p->width : 0;
        const int64_t first = pixel_offset(p, at, r, 0) + channel;
        vf line[PATCH_SIDE];
        UNROLLED
        for (int c = 0; c < side; c++)
            line[c] = __builtin_expect(is_within(at.left + c, width), 1) ? vf_get(at.image + first + c * channels, left)
                                                                         : vf_set(0);
        unfold_line(line, side);
        UNROLLED
        for (int c = 0; c < PATCH_SIDE; c++)
            x[c][r] = line[c];
    }
    OVER_LINES
    for (int c = 0; c < PATCH_SIDE; c++) {
        vf line[PATCH_SIDE];
        UNROLLED
        for (int r = 0; r < side; r++)
            line[r] = x[c][r];
        unfold_line(line, side);
        UNROLLED
        for (int r = 0; r < PATCH_SIDE; r++)
            vf_put(patch + (r * PATCH_SIDE + c) * channels + channel, line[r], left);
    }
}

/* The half of a way back that goes along the rows. Each column of x is then ready for `from_points`. */
LS_INLINE void from_rows(vf x[TILE_SIDE][PATCH_SIDE], int count, const float *positions, int64_t channels, int64_t left)
{
    OVER_LINES
    for (int r = 0; r < PATCH_SIDE; r++) {
        vf line[PATCH_SIDE];
        UNROLLED
        for (int c = 0; c < PATCH_SIDE; c++)
            line[c] = vf_get(positions + (r * PATCH_SIDE + c) * channels, left);
        from_points(line, count);
        UNROLLED
        for (int c = 0; c < count; c++)
            x[c][r] = line[c];
    }
}

LS_INLINE void put_pixel(const ls_patch_args *p, float *pixel, vf value, int64_t left)
{
    vf_put(pixel, p->adding ? vf_get(pixel, left) + value : value, left);
}

LS_INLINE void fold_tile_at(const ls_patch_args *p, patch_place at, const float *patch, int64_t channel, int64_t left)
{
    vf x[TILE_SIDE][PATCH_SIDE];
    from_rows(x, TILE_SIDE, patch + channel, p->channels, left);
    OVER_LINES
    for (int c = 0; c < TILE_SIDE; c++) {
        const int32_t height = at.left + c < p->width ? p->height - at.top : 0;
        vf line[PATCH_SIDE];
        UNROLLED
        for (int r = 0; r < PATCH_SIDE; r++)
            line[r] = x[c][r];
        from_points(line, TILE_SIDE);
        UNROLLED
        for (int r = 0; r < TILE_SIDE; r++)
            if (__builtin_expect(r < height, 1))
                put_pixel(p, at.image + pixel_offset(p, at, r, c) + channel, line[r], left);
    }
}

/* Leaves the gradient of the tap in row r and column c in x[c][r]. */
LS_INLINE void filter_from_positions(vf x[TILE_SIDE][PATCH_SIDE], const float *positions, int64_t channels,
                                     int64_t left)
{
    from_rows(x, 3, positions, channels, left);
    OVER_LINES
    for (int c = 0; c < 3; c++)
        from_points(x[c], 3);
}

/* The windows that hold a pixel: the first one's copy of it, and how many there are down and across. */
typedef struct pixel_copies {
    float *pixel;
    const float *first;
    int32_t down, across;
    int64_t next_down, next_across;
} pixel_copies;

/* Of the pixel `col` in the line `line` of these patches' images. The stride is 1 or 2, so a shift divides by it. */
LS_INLINE pixel_copies copies_of(const ls_patch_args *p, int64_t first_image, uint32_t line, int32_t col)
{
    const int32_t shift = p->stride - 1, margin = p->kernel / 2, row = (int32_t)(line % (uint32_t)p->height);
    const int32_t down = (p->height + shift) >> shift, across = (p->width + shift) >> shift;
    const int32_t top = row > margin ? (row - margin + shift) >> shift : 0, bottom = ((row + margin) >> shift) + 1;
    const int32_t left = col > margin ? (col - margin + shift) >> shift : 0, right = ((col + margin) >> shift) + 1;
    const int64_t patch = ((int64_t)(line / (uint32_t)p->height) * down + top) * across + left;
    const int64_t tap = (row + margin - top * p->stride) * p->kernel + col + margin - left * p->stride;
    const pixel_copies copies = {p->images + ((first_image * p->height + line) * p->width + col) * p->channels,
                                 p->patches + patch * p->patch_stride + tap * p->channels,
                                 (bottom < down ? bottom : down) - top,
                                 (right < across ? right : across) - left,
                                 across * p->patch_stride - (int64_t)p->stride * p->kernel * p->channels,
                                 p->patch_stride - (int64_t)p->stride * p->channels};
    return copies;
}

LS_INLINE void fold_pixel_at(const ls_patch_args *p, const pixel_copies *copies, int64_t channel, int64_t left)
{
    vf sum = vf_set(0);
    for (int32_t r = 0; r < copies->down; r++)
        for (int32_t c = 0; c < copies->across; c++)
            sum += vf_get(copies->first + r * copies->next_down + c * copies->next_across + channel, left);
    put_pixel(p, copies->pixel + channel, sum, left);
}

/* B[k][n] of windows. */
LS_INLINE float window_weight(const ls_pack_filters *p, uint32_t k, uint32_t n)
{
    const uint32_t inputs = (uint32_t)p->filters.inputs, at = p->backward ? n : k;
    return p->weights[((int64_t)(p->backward ? k : n) * inputs + at % inputs) * p->filters.taps + at / inputs];
}

/* Writes B[k][n] for the next LANES columns, of which `left` exist, to `out` in each plane. The others become +0. */
LS_INLINE void pack_filter_at(const ls_pack_filters *p, float *out, int64_t k, int64_t n, int64_t left)
{
    float taps[9][LANES];
    if (!p->filters.winograd) {
        for (int lane = 0; lane < LANES; lane++)
            taps[0][lane] = lane < left ? window_weight(p, (uint32_t)k, (uint32_t)(n + lane)) : 0;
        vf_store(out, vf_load(taps[0]));
        return;
    }
    const int64_t inputs = p->filters.inputs;
    for (int lane = 0; lane < LANES; lane++) {
        const int64_t filter = p->backward ? k * inputs + n + lane : (n + lane) * inputs + k;
        UNROLLED
        for (int t = 0; t < 9; t++)
            taps[t][lane] = lane < left ? p->weights[9 * filter + t] : 0;
    }
    vf x[PATCH_SIDE][3];
    OVER_LINES
    for (int r = 0; r < 3; r++) {
        vf line[PATCH_SIDE];
        UNROLLED
        for (int c = 0; c < 3; c++)
            line[c] = p->backward ? vf_load(taps[8 - 3 * r - c]) : vf_load(taps[3 * r + c]);
        to_points(line, 3);
        UNROLLED
        for (int c = 0; c < PATCH_SIDE; c++)
            x[c][r] = line[c];
    }
    OVER_LINES
    for (int c = 0; c < PATCH_SIDE; c++) {
        vf line[PATCH_SIDE] = {x[c][0], x[c][1], x[c][2]};
        to_points(line, 3);
        UNROLLED
        for (int r = 0; r < PATCH_SIDE; r++)
            vf_store(out + (r * PATCH_SIDE + c) * p->plane, left > 0 ? line[r] : vf_set(0));
    }
}
