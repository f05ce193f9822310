/* What picture.c and the decoders share. */
#pragma once

#include <stdio.h>

#include "data/picture.h"

typedef struct ls_decoding {
    const char *path;
    FILE *file;
    int64_t least_side; /* a decoder may save work by reducing the shorter side as far as this; 0 for not at all */
    bool header_only;
    int64_t width, height; /* the file's */
    int orientation;       /* Exif's, from 1 to 8; or 0 */
    ls_picture picture;    /* as decoded */
    bool has_turn;         /* among the large pictures, which are decoded one at a time */
} ls_decoding;

/* Takes the size from the header, and refuses one that is too large. */
ls_status ls_decoding_admit(ls_decoding *d, int64_t width, int64_t height);
ls_status ls_decoding_allocate(ls_decoding *d, int64_t width, int64_t height, int channels);
/* Says that the file is damaged or, without a reason, that it is truncated. */
ls_status ls_decoding_fail(const ls_decoding *d, const char *reason);

ls_status ls_decode_jpeg(ls_decoding *d);
ls_status ls_decode_png(ls_decoding *d);
