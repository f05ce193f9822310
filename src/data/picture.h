/* JPEG and PNG files, told apart by their content. Any thread may read one. */
#pragma once

#include "data/pixels.h"

enum { LS_MOST_PIXELS = 200000000, LS_LONGEST_SIDE = 65500 };

/* Packed, upright and without transparency. */
typedef struct ls_picture {
    uint8_t *bytes;
    int32_t width, height, channels; /* 1 or 3 */
} ls_picture;

static inline int64_t ls_picture_bytes(ls_picture picture)
{
    return (int64_t)picture.width * picture.height * picture.channels;
}

static inline ls_pixels ls_picture_pixels(ls_picture picture)
{
    return ls_packed_pixels(picture.bytes, picture.width, picture.height, picture.channels);
}

/* The caller frees the bytes. A shorter side that is over `most_side` is reduced to it, unless that is 0. A fault of
 * the file is LS_BAD_INPUT, and the message starts with its path. */
ls_status ls_picture_read(ls_picture *out, const char *path, int64_t most_side);
/* From the header alone. */
ls_status ls_picture_shorter_side(int32_t *out, const char *path);
