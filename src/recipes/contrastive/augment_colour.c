/* Jitter and grey. Each value has the precision that it has in Pillow, since the results are truncated. */
#include "recipes/contrastive/augment.h"

typedef int32_t ints __attribute__((vector_size(4 * IMAGE_LANES)));
typedef float floats __attribute__((vector_size(4 * IMAGE_LANES)));
typedef double doubles __attribute__((vector_size(8 * IMAGE_LANES)));

#define AS(type, lanes) __builtin_convertvector(lanes, type)
#define INLINE static inline __attribute__((always_inline))

typedef struct colours {
    ints red, green, blue;
} colours;

INLINE colours load(const uint8_t *at)
{
    const ints lanes = (ints)image_lanes_at(at);
    return (colours){lanes & 255, lanes >> 8 & 255, lanes >> 16};
}

INLINE void store(uint8_t *at, colours c)
{
    const ints lanes = c.red | c.green << 8 | c.blue << 16;
    memcpy(at, &lanes, sizeof lanes);
}

INLINE ints pick(ints mask, ints yes, ints no)
{
    return (mask & yes) | (~mask & no);
}

/* Exact in floats, which multiply faster: the sum is below 2^24. */
INLINE ints luma(colours c)
{
    return AS(ints, AS(floats, c.red) * 19595 + AS(floats, c.green) * 38470 + AS(floats, c.blue) * 7471 + 32768) >> 16;
}

INLINE ints blend_level(floats base, ints level, float factor)
{
    const ints mixed = AS(ints, base + factor * (AS(floats, level) - base));
    return ((mixed & (mixed > 0)) | (mixed > 255)) & 255;
}

INLINE colours blend(ints base, colours c, float factor)
{
    const floats from = AS(floats, base);
    return (colours){blend_level(from, c.red, factor), blend_level(from, c.green, factor),
                     blend_level(from, c.blue, factor)};
}

INLINE colours from_hsv(colours hsv, int32_t hue_shift)
{
    const ints hue = (hsv.red + hue_shift) & 255, saturation = hsv.green, value = hsv.blue;
    const floats sixths = AS(floats, hue) * 6, depth = AS(floats, saturation) / 255;
    const ints sector = AS(ints, (sixths + 0.5F) * (1.0F / 255));
    const floats part = (sixths - AS(floats, sector) * 255) / 255;
    const ints odd = (sector & 1) == 1;
    const doubles top = AS(doubles, value), deep = AS(doubles, depth);
    const ints low = AS(ints, AS(floats, value) * (1 - depth) + 0.5F);
    const ints middle = pick(odd, AS(ints, top * (1 - AS(doubles, depth * part)) + 0.5),
                             AS(ints, top * (1 - deep * (1 - AS(doubles, part))) + 0.5));
    /* Sector 6, which only a hue of 255 is in, is sector 0. */
    const ints a = (sector == 0) | (sector == 6), b = sector == 1, c = sector == 2, d = sector == 3, e = sector == 4,
               f = sector == 5;
    return (colours){pick(a | f, value, pick(b | e, middle, low)), pick(b | c, value, pick(a | d, middle, low)),
                     pick(d | e, value, pick(c | f, middle, low))};
}

/* Hue, saturation and value take the places of red, green and blue. */
INLINE colours to_hsv(colours c)
{
    const ints greener = c.green > c.red, higher = pick(greener, c.green, c.red), lower = pick(greener, c.red, c.green);
    const ints bluest = c.blue > higher, greenest = greener & ~bluest;
    const ints most = pick(bluest, c.blue, higher), least = pick(c.blue < lower, c.blue, lower);
    const ints before = pick(bluest, c.green, pick(greenest, c.red, c.blue));
    const ints after = pick(bluest, c.red, pick(greenest, c.blue, c.green));
    const floats range = AS(floats, most - least), divisor = AS(floats, most - least - (most == least));
    const floats sixths =
        AS(floats, AS(doubles, (bluest & 4) | (greenest & 2)) + AS(doubles, AS(floats, most - before) / divisor) -
                       AS(doubles, AS(floats, most - after) / divisor));
    const doubles turns = AS(doubles, sixths) / 6 + 1;
    const ints hue = AS(ints, AS(doubles, AS(floats, turns - AS(doubles, AS(ints, turns)))) * 255);
    const ints saturation = AS(ints, AS(doubles, range / AS(floats, most - (most == 0))) * 255);
    return (colours){hue, saturation, most};
}

/* The pixels past a row's last add nothing: no step before the contrast's lights up a black pixel. */
static int32_t mean_luma(ls_pixels canvas)
{
    const int64_t count = canvas.width * canvas.height;
    int64_t total = 0;
    for (int64_t y = 0; y < canvas.height; y++) {
        ints sums = {0};
        for (int64_t x = 0; x < canvas.width; x += IMAGE_LANES)
            sums += luma(load(ls_pixel_at(canvas, x, y)));
        for (int lane = 0; lane < IMAGE_LANES; lane++)
            total += sums[lane];
    }
    return (int32_t)((2 * total + count) / (2 * count));
}

/* Brightness and contrast blend with `base`. The hue has two loops: one would be too long for a CPU to overlap turns.
 */
static void change(ls_pixels part, image_jitter step, float amount, int32_t base)
{
    for (int64_t y = 0; y < part.height; y++) {
        uint8_t *const row = ls_pixel_at(part, 0, y), *const end = row + 4 * part.width;
        for (uint8_t *at = row; step == IMAGE_HUE && at < end; at += sizeof(ints))
            store(at, to_hsv(load(at)));
        for (uint8_t *at = row; step == IMAGE_HUE && at < end; at += sizeof(ints))
            store(at, from_hsv(load(at), (int32_t)amount));
        for (uint8_t *at = row; step != IMAGE_HUE && at < end; at += sizeof(ints))
            store(at, blend(step == IMAGE_SATURATION ? luma(load(at)) : (ints){0} + base, load(at), amount));
    }
}

void image_recolour(ls_pixels canvas, ls_box needed, const image_draws *draws)
{
    ls_pixels part = canvas; /* until the contrast has had its mean */
    for (int i = 0; draws->jitter && i < IMAGE_JITTERS; i++) {
        const image_jitter step = draws->order[i];
        part = step == IMAGE_CONTRAST ? ls_pixels_within(canvas, needed) : part;
        change(part, step, draws->amounts[step], step == IMAGE_CONTRAST ? mean_luma(canvas) : 0);
    }
    if (draws->grey)
        change(ls_pixels_within(canvas, needed), IMAGE_SATURATION, 0, 0);
}
