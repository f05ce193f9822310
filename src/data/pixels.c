#include "data/pixels.h"

#include <math.h>
#include <stdlib.h>

enum { FRACTION_BITS = 22, LINES_AT_ONCE = 32 };

static void copy(ls_pixels out, ls_pixels in)
{
    for (int64_t y = 0; y < out.height; y++)
        for (int64_t x = 0; x < out.width; x++) {
            const uint8_t *from = ls_pixel_at(in, x, y);
            const uint8_t red = from[0], green = from[in.gap], blue = from[2 * in.gap];
            uint8_t *to = ls_pixel_at(out, x, y);
            to[0] = red;
            to[out.gap] = green;
            to[2 * out.gap] = blue;
        }
}

static double triangle(int64_t input, double centre, double narrowing)
{
    const double distance = fabs(((double)input - centre + 0.5) * narrowing);
    return distance < 1 ? 1 - distance : 0;
}

/* Writes the first input that an output takes, their count, and their weights. */
static void find_taps(uint32_t *taps, int64_t output, double scale, int64_t inputs)
{
    const double centre = ((double)output + 0.5) * scale, reach = scale > 1 ? scale : 1, narrowing = 1 / reach;
    const int64_t first = ls_max((int64_t)(centre - reach + 0.5), 0);
    const int64_t end = ls_min((int64_t)(centre + reach + 0.5), inputs);
    double total = 0;
    for (int64_t i = first; i < end; i++)
        total += triangle(i, centre, narrowing);
    taps[0] = (uint32_t)first;
    taps[1] = (uint32_t)(end - first);
    for (int64_t i = first; i < end; i++)
        taps[2 + i - first] = (uint32_t)(0.5 + triangle(i, centre, narrowing) / total * (1 << FRACTION_BITS));
}

static uint8_t level(uint32_t sum)
{
    return (uint8_t)ls_min(sum >> FRACTION_BITS, UINT8_MAX);
}

static void fill_column(ls_pixels out, ls_pixels in, const uint32_t *weights)
{
    for (int64_t y = 0; y < out.height; y++) {
        uint32_t red = 1 << (FRACTION_BITS - 1), green = red, blue = red;
        for (int64_t i = 0; i < in.width; i++) {
            const uint8_t *from = ls_pixel_at(in, i, y);
            red += from[0] * weights[i];
            green += from[in.gap] * weights[i];
            blue += from[2 * in.gap] * weights[i];
        }
        uint8_t *to = ls_pixel_at(out, 0, y);
        to[0] = level(red);
        to[out.gap] = level(green);
        to[2 * out.gap] = level(blue);
    }
}

static ls_status change_width(ls_pixels out, ls_pixels in)
{
    const int64_t room = 2 * ls_ceil_div(in.width, out.width) + 3;
    uint32_t *all = malloc((size_t)(out.width * room) * sizeof *all);
    if (!all)
        return LS_OUT_OF_MEMORY();
    for (int64_t y = 0; y < out.height; y += LINES_AT_ONCE)
        for (int64_t x = 0; x < out.width; x++) {
            const int64_t lines = ls_min(LINES_AT_ONCE, out.height - y);
            uint32_t *taps = all + x * room;
            if (!y)
                find_taps(taps, x, (double)in.width / (double)out.width, in.width);
            fill_column(ls_pixels_within(out, (ls_box){x, y, 1, lines}),
                        ls_pixels_within(in, (ls_box){taps[0], y, taps[1], lines}), taps + 2);
        }
    free(all);
    return LS_OK;
}

ls_status ls_pixels_resize(ls_pixels out, ls_pixels in)
{
    if (out.width == in.width && out.height == in.height) {
        copy(out, in);
        return LS_OK;
    }
    const int64_t channels = in.gap ? 3 : 1;
    uint8_t *bytes = calloc((size_t)(out.width * in.height), (size_t)channels);
    if (!bytes)
        return LS_OUT_OF_MEMORY();
    const ls_pixels between = ls_packed_pixels(bytes, out.width, in.height, channels);
    ls_status status = change_width(between, in);
    if (status == LS_OK)
        status = change_width(ls_pixels_transposed(out), ls_pixels_transposed(between));
    free(bytes);
    return status;
}
