/* A Gaussian blur as Pillow makes it: three passes of a box across and three down, with the edges repeated. */
#include <math.h>
#include <stdlib.h>

#include "recipes/contrastive/augment.h"

enum { PASSES = 3, FRACTION_BITS = 24, MOST_TAPS = 2 * IMAGE_MOST_SIGMA + 3 };

/* The two pixels at the box's reach weigh `outer`, and each one between them `inner`. */
typedef struct box {
    int64_t reach;
    uint32_t last; /* tap: twice the reach */
    uint32_t inner, outer;
} box;

static box box_for(float sigma)
{
    const float variance = sigma * sigma / PASSES;
    const float whole = (float)floor(((double)(float)sqrt(12.0 * variance + 1) - 1) / 2);
    const float part = (2 * whole + 1) * (whole * (whole + 1) - 3 * variance);
    const float radius = whole + part / (6 * (variance - (whole + 1) * (whole + 1)));
    const uint32_t inner = (uint32_t)((1 << FRACTION_BITS) / (radius * 2 + 1));
    const uint32_t reach = (uint32_t)radius + 1;
    return (box){reach, 2 * reach, inner, ((1U << FRACTION_BITS) - (2 * reach - 1) * inner) / 2};
}

int64_t image_blur_reach(float sigma)
{
    return PASSES * box_for(sigma).reach;
}

static inline image_lanes weigh(box b, image_lanes inner, image_lanes outer)
{
    return (inner * b.inner + outer * b.outer + (1U << (FRACTION_BITS - 1))) >> FRACTION_BITS;
}

/* Red and blue are summed together, in the halves of a lane. */
static void blur_row(uint8_t *out, const uint8_t *const *taps, int64_t width, box b)
{
    const uint32_t ends = 0xFF00FF, green = 0xFF00, half = 0xFFFF;
    for (int64_t at = 0; at < 4 * width; at += 4 * IMAGE_LANES) {
        const image_lanes first = image_lanes_at(taps[0] + at), last = image_lanes_at(taps[b.last] + at);
        const image_lanes outer = (first & ends) + (last & ends), outer_green = (first & green) + (last & green);
        image_lanes inner = {0}, inner_green = {0};
        for (uint32_t t = 1; t < b.last; t++) {
            inner += image_lanes_at(taps[t] + at) & ends;
            inner_green += image_lanes_at(taps[t] + at) & green;
        }
        const image_lanes blurred = weigh(b, inner & half, outer & half) |
                                    weigh(b, inner_green >> 8, outer_green >> 8) << 8 |
                                    weigh(b, inner >> 16, outer >> 16) << 16;
        memcpy(out + at, &blurred, sizeof blurred);
    }
}

/* `line` has room for a row and the box's reach on each side. */
static void blur_across(uint8_t *out, const uint8_t *row, uint8_t *line, int64_t width, box b)
{
    const uint8_t *taps[MOST_TAPS];
    for (uint32_t t = 0; t <= b.last; t++)
        taps[t] = line + 4 * t;
    for (int pass = 0; pass < PASSES; pass++, row = out) {
        memcpy(line + 4 * b.reach, row, (size_t)(4 * width));
        for (int64_t i = 0; i < b.reach; i++) {
            memcpy(line + 4 * i, row, 4);
            memcpy(line + 4 * (b.reach + width + i), row + 4 * (width - 1), 4);
        }
        blur_row(out, taps, width, b);
    }
}

static void blur_down(ls_pixels out, ls_pixels in, box b)
{
    const uint8_t *taps[MOST_TAPS];
    for (int64_t y = 0; y < in.height; y++) {
        for (uint32_t t = 0; t <= b.last; t++)
            taps[t] = ls_pixel_at(in, 0, ls_min(ls_max(y + t - b.reach, 0), in.height - 1));
        blur_row(ls_pixel_at(out, 0, y), taps, in.width, b);
    }
}

ls_status image_blur(ls_pixels part, float sigma)
{
    const box b = box_for(sigma);
    const ls_pixels room = image_canvas(part.width + 2 * b.reach, part.height + 1);
    if (!room.at)
        return LS_OUT_OF_MEMORY();
    const ls_pixels spare = ls_pixels_within(room, (ls_box){0, 1, part.width, part.height});
    for (int64_t y = 0; y < part.height; y++)
        blur_across(ls_pixel_at(spare, 0, y), ls_pixel_at(part, 0, y), room.at, part.width, b);
    blur_down(part, spare, b);
    blur_down(spare, part, b);
    blur_down(part, spare, b);
    free(room.at);
    return LS_OK;
}
