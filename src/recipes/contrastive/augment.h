/* A view is first drawn and then made, with the pixels that torchvision gets from Pillow for the same draws. The
 * arithmetic is in integers and in IEEE's basic operations, so it is the same everywhere. */
#pragma once

#include <string.h>

#include "data/pixels.h"
#include "recipes/contrastive/images.h"

typedef enum image_jitter { IMAGE_BRIGHTNESS, IMAGE_CONTRAST, IMAGE_SATURATION, IMAGE_HUE, IMAGE_JITTERS } image_jitter;

typedef struct image_draws {
    ls_box crop;
    bool crop_last, jitter, grey, flip;
    image_jitter order[IMAGE_JITTERS];
    float amounts[IMAGE_JITTERS]; /* by image_jitter: three factors, and the hue's shift in 255ths of a turn */
    float sigma;                  /* of the blur; 0 for none */
} image_draws;

image_draws image_draw(const image_format *format, const ls_sample *sample, image_style style, int64_t width,
                       int64_t height);
ls_status image_make(float *rows, const image_format *format, ls_pixels source, const image_draws *draws);

/* The steps below work on a canvas, or on a part of one, IMAGE_LANES pixels at a time. A canvas has four bytes for each
 * pixel, and starts black, with room after each row for what they do to the pixels past the last. */
enum { IMAGE_LANES = 4 };
typedef uint32_t image_lanes __attribute__((vector_size(4 * IMAGE_LANES)));

static inline image_lanes image_lanes_at(const uint8_t *at)
{
    image_lanes lanes;
    memcpy(&lanes, at, sizeof lanes);
    return lanes;
}

/* The caller frees `at`, which is NULL when there is no memory. */
ls_pixels image_canvas(int64_t width, int64_t height);
/* Jitter and grey, for the part of the canvas that is needed later. */
void image_recolour(ls_pixels canvas, ls_box needed, const image_draws *draws);

enum { IMAGE_MOST_SIGMA = 20 };
/* How far a pixel's colour spreads. */
int64_t image_blur_reach(float sigma);
ls_status image_blur(ls_pixels part, float sigma);
