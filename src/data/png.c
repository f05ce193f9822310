/* Levels are taken as they are stored: no gamma, no colour profile, and no blending of what is transparent. */
#include <png.h>
#include <stdlib.h>

#include "data/decoder.h"

static void fail(png_structp png, png_const_charp reason)
{
    const ls_decoding *d = png_get_error_ptr(png);
    ls_decoding_fail(d, feof(d->file) ? NULL : reason);
    png_longjmp(png, 1);
}

static void keep_quiet(png_structp png, png_const_charp warning) {}

/* libpng reports a lack of memory as it does a damaged file. */
static png_voidp take(png_structp png, png_alloc_size_t bytes)
{
    void *block = malloc(bytes);
    *(bool *)png_get_mem_ptr(png) |= !block;
    return block;
}

static ls_status read_rows(ls_decoding *d, png_structp png, png_infop info)
{
    png_init_io(png, d->file);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX); /* ours have a clearer message */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_read_info(png, info);
    LS_TRY(ls_decoding_admit(d, png_get_image_width(png, info), png_get_image_height(png, info)));
    if (d->header_only)
        return LS_OK;
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_strip_alpha(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    LS_TRY(ls_decoding_allocate(d, d->width, d->height, png_get_channels(png, info)));
    for (int pass = 0; pass < passes; pass++)
        for (int64_t y = 0; y < d->height; y++)
            png_read_row(png, ls_pixel_at(ls_picture_pixels(d->picture), 0, y), NULL);
    png_read_end(png, NULL);
    return LS_OK;
}

static ls_status catch_failure(ls_decoding *d, png_structp png, png_infop info)
{
    if (setjmp(png_jmpbuf(png)))
        return LS_BAD_INPUT;
    return read_rows(d, png, info);
}

ls_status ls_decode_png(ls_decoding *d)
{
    bool starved = false;
    png_structp png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, d, fail, keep_quiet, &starved, take, NULL);
    png_infop info = png ? png_create_info_struct(png) : NULL;
    const ls_status status = info ? catch_failure(d, png, info) : LS_OUT_OF_MEMORY();
    png_destroy_read_struct(&png, &info, NULL);
    return starved ? LS_OUT_OF_MEMORY() : status;
}
