/* Pixels of 8-bit red, green and blue, wherever they lie. Cutting, turning and mirroring move no bytes. */
#pragma once

#include "base/common.h"

typedef struct ls_pixels {
    uint8_t *at; /* the red of the top left pixel */
    int64_t width, height;
    int64_t across, down; /* bytes to the next pixel and to the next row */
    int64_t gap;          /* and to the next colour: 0 for grey */
} ls_pixels;

typedef struct ls_box {
    int64_t left, top, width, height;
} ls_box;

/* Row after row, with one byte or three for each pixel. */
static inline ls_pixels ls_packed_pixels(uint8_t *bytes, int64_t width, int64_t height, int64_t channels)
{
    return (ls_pixels){bytes, width, height, channels, width * channels, channels > 1};
}

static inline uint8_t *ls_pixel_at(ls_pixels p, int64_t x, int64_t y)
{
    return p.at + x * p.across + y * p.down;
}

static inline ls_pixels ls_pixels_within(ls_pixels p, ls_box box)
{
    return (ls_pixels){ls_pixel_at(p, box.left, box.top), box.width, box.height, p.across, p.down, p.gap};
}

static inline ls_pixels ls_pixels_mirrored(ls_pixels p)
{
    return (ls_pixels){ls_pixel_at(p, p.width - 1, 0), p.width, p.height, -p.across, p.down, p.gap};
}

static inline ls_pixels ls_pixels_transposed(ls_pixels p)
{
    return (ls_pixels){p.at, p.height, p.width, p.down, p.across, p.gap};
}

/* Fills `out` as Pillow's bilinear resize does, which averages where it shrinks. At the same size it copies. */
ls_status ls_pixels_resize(ls_pixels out, ls_pixels in);
