#include "recipes/contrastive/augment.h"

#include <math.h>
#include <stdlib.h>

enum { CROP_SITE = IMAGE_FIRST_SITE, CHANCE_SITE, ORDER_SITE, AMOUNT_SITE, CROP_TRIES = 10 };
enum { FLIPS, JITTERS, GREYS, BLURS };

static double draw_between(const ls_sample *sample, uint32_t site, uint32_t element, double low, double high)
{
    return low + (high - low) * (ls_sample_random(sample, site, element) * 0x1p-32);
}

static int64_t draw_below(const ls_sample *sample, uint32_t site, uint32_t element, int64_t count)
{
    return ls_sample_random(sample, site, element) * count >> 32;
}

static bool happens(const ls_sample *sample, uint32_t what, double probability)
{
    return draw_between(sample, CHANCE_SITE, what, 0, 1) < probability;
}

/* For arguments near 0. The C library's last bit differs between machines. */
static double exponential(double x)
{
    double sum = 1;
    for (int n = 10; n >= 1; n--)
        sum = 1 + sum * x / n;
    return sum;
}

static int64_t nearest(double x)
{
    return (int64_t)floor(x + 0.5);
}

static ls_box centred(int64_t width, int64_t height, int64_t whole_width, int64_t whole_height)
{
    return (ls_box){(whole_width - width) / 2, (whole_height - height) / 2, width, height};
}

static ls_box draw_crop(const ls_sample *sample, double least_area, int64_t width, int64_t height)
{
    const double widest = 4.0 / 3, log_widest = 0.28768207245178093;
    for (uint32_t at = 0; at < 4 * CROP_TRIES; at += 4) {
        const double area = (double)(width * height) * draw_between(sample, CROP_SITE, at, least_area, 1);
        const double ratio = exponential(draw_between(sample, CROP_SITE, at + 1, -log_widest, log_widest));
        const int64_t w = nearest(sqrt(area * ratio)), h = nearest(sqrt(area / ratio));
        if (w > 0 && w <= width && h > 0 && h <= height)
            return (ls_box){draw_below(sample, CROP_SITE, at + 2, width - w + 1),
                            draw_below(sample, CROP_SITE, at + 3, height - h + 1), w, h};
    }
    return centred(ls_min(width, nearest((double)height * widest)), ls_min(height, nearest((double)width * widest)),
                   width, height);
}

static void draw_jitter(image_draws *draws, const ls_sample *sample, double strength)
{
    const double spread = 0.8 * strength, turn = 0.2 * strength;
    for (image_jitter step = 0; step < IMAGE_JITTERS; step++) {
        const int64_t place = draw_below(sample, ORDER_SITE, step, step + 1);
        draws->order[step] = draws->order[place];
        draws->order[place] = step;
        draws->amounts[step] =
            (float)(step == IMAGE_HUE
                        ? trunc(255 * draw_between(sample, AMOUNT_SITE, step, -turn, turn))
                        : draw_between(sample, AMOUNT_SITE, step, spread < 1 ? 1 - spread : 0, 1 + spread));
    }
}

image_draws image_draw(const image_format *format, const ls_sample *sample, image_style style, int64_t width,
                       int64_t height)
{
    if (style == IMAGE_PLAIN)
        return (image_draws){centred(ls_min(width, height), ls_min(width, height), width, height)};
    image_draws draws = {draw_crop(sample, format->crop_area, width, height),
                         .flip = happens(sample, FLIPS, format->flip_p)};
    if (style == IMAGE_CROPPED)
        return draws;
    draws.crop_last = style == IMAGE_SIMCLR;
    draws.grey = happens(sample, GREYS, format->grey_p);
    draws.jitter = format->jitter_d > 0 && happens(sample, JITTERS, format->jitter_p);
    if (draws.jitter)
        draw_jitter(&draws, sample, format->jitter_d);
    if (happens(sample, BLURS, format->blur_p))
        draws.sigma =
            (float)draw_between(sample, AMOUNT_SITE, IMAGE_JITTERS, format->blur_sigma[0], format->blur_sigma[1]);
    return draws;
}

ls_pixels image_canvas(int64_t width, int64_t height)
{
    const int64_t down = 4 * (width + IMAGE_LANES);
    return (ls_pixels){calloc((size_t)height, (size_t)down), width, height, 4, down, 1};
}

static ls_box widened(ls_box box, int64_t margin, ls_pixels whole)
{
    const int64_t left = ls_max(box.left - margin, 0), top = ls_max(box.top - margin, 0);
    return (ls_box){left, top, ls_min(box.left + box.width + margin, whole.width) - left,
                    ls_min(box.top + box.height + margin, whole.height) - top};
}

static ls_status recolour_and_blur(ls_pixels canvas, ls_box kept, const image_draws *draws)
{
    const ls_box needed = draws->sigma > 0 ? widened(kept, image_blur_reach(draws->sigma), canvas) : kept;
    image_recolour(canvas, needed, draws);
    return draws->sigma > 0 ? image_blur(ls_pixels_within(canvas, needed), draws->sigma) : LS_OK;
}

static ls_status crop_first(ls_pixels view, ls_pixels source, const image_draws *draws)
{
    LS_TRY(ls_pixels_resize(view, ls_pixels_within(source, draws->crop)));
    return recolour_and_blur(view, (ls_box){0, 0, view.width, view.height}, draws);
}

static ls_status crop_last(ls_pixels view, ls_pixels source, const image_draws *draws)
{
    const ls_pixels whole = image_canvas(source.width, source.height);
    ls_status status = whole.at ? ls_pixels_resize(whole, source) : LS_OUT_OF_MEMORY();
    if (status == LS_OK)
        status = recolour_and_blur(whole, draws->crop, draws);
    if (status == LS_OK)
        status = ls_pixels_resize(view, ls_pixels_within(whole, draws->crop));
    free(whole.at);
    return status;
}

static void normalise(float *rows, const image_format *format, ls_pixels view)
{
    for (int64_t y = 0; y < view.height; y++)
        for (int64_t x = 0; x < view.width; x++) {
            const uint8_t *pixel = ls_pixel_at(view, x, y);
            *rows++ = format->levels[0][pixel[0]];
            *rows++ = format->levels[1][pixel[1]];
            *rows++ = format->levels[2][pixel[2]];
        }
}

ls_status image_make(float *rows, const image_format *format, ls_pixels source, const image_draws *draws)
{
    const ls_pixels view = image_canvas(format->size, format->size);
    if (!view.at)
        return LS_OUT_OF_MEMORY();
    const ls_status status = (draws->crop_last ? crop_last : crop_first)(view, source, draws);
    normalise(rows, format, draws->flip ? ls_pixels_mirrored(view) : view);
    free(view.at);
    return status;
}
