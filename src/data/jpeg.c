/* Only libjpeg-turbo's accurate integer transforms give the same pixels with and without vector instructions. */
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

#include "data/decoder.h"

#ifndef LIBJPEG_TURBO_VERSION
#error "lockstep needs libjpeg-turbo: another libjpeg decodes other pixels"
#endif

enum { MOST_SCANS = 500, START_OF_SCAN = 0xDA, EXIF = JPEG_APP0 + 1, ORIENTATION_TAG = 0x112 };

typedef struct decoder {
    struct jpeg_decompress_struct jpeg; /* first, since the callbacks get it */
    struct jpeg_error_mgr errors;
    ls_decoding *d;
    ls_status status;
    jmp_buf escape;
} decoder;

static void leave(decoder *self, ls_status status)
{
    self->status = status;
    longjmp(self->escape, 1);
}

static void fail(j_common_ptr jpeg)
{
    decoder *self = (decoder *)jpeg;
    char reason[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, reason);
    switch (jpeg->err->msg_code) {
    case JERR_OUT_OF_MEMORY:
        leave(self, LS_FAIL(LS_FAILED, "out of memory for %s", self->d->path));
        break;
    case JERR_IMAGE_TOO_BIG:
        leave(self, ls_decoding_admit(self->d, self->jpeg.image_width, self->jpeg.image_height));
        break;
    case JERR_BAD_PRECISION:
    case JERR_SOF_UNSUPPORTED:
        leave(self, LS_FAIL(LS_BAD_INPUT, "%s is a rare kind of JPEG (%s); convert it to PNG", self->d->path, reason));
        break;
    default:
        leave(self, ls_decoding_fail(self->d, jpeg->err->msg_code == JWRN_JPEG_EOF ? NULL : reason));
    }
}

/* After any other warning the library would make up pixels. */
static void warn(j_common_ptr jpeg, int level)
{
    const int code = jpeg->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR && code != JWRN_ADOBE_XFORM &&
        code != JWRN_NOT_SEQUENTIAL)
        fail(jpeg);
}

/* Each scan of a progressive file visits the whole picture, however few bytes it has, so they are counted first. */
static bool has_too_many_scans(FILE *file)
{
    const long place = ftell(file);
    int scans = 0;
    rewind(file);
    for (int before = 0, c; scans <= MOST_SCANS && (c = getc_unlocked(file)) != EOF; before = c) {
        if (before != 0xFF || c == 0xFF || c <= 1 || (c >= JPEG_RST0 && c < JPEG_EOI)) /* no segment starts here */
            continue;
        uint8_t length[2];
        if (c == JPEG_EOI || !fread(length, sizeof length, 1, file))
            break;
        scans += c == START_OF_SCAN;
        fseek(file, ls_max((length[0] << 8 | length[1]) - 2, 0), SEEK_CUR);
    }
    fseek(file, place, SEEK_SET);
    return scans > MOST_SCANS;
}

/* 0 past the end. The first byte of a TIFF structure gives its byte order. */
static int64_t tiff_number(const uint8_t *tiff, int64_t size, int64_t at, int bytes)
{
    int64_t number = 0;
    for (int i = 0; i < bytes && at + bytes <= size; i++)
        number = number << 8 | tiff[at + (*tiff == 'M' ? i : bytes - 1 - i)];
    return number;
}

static int orientation(jpeg_saved_marker_ptr marker)
{
    while (marker && (marker->data_length < 6 || memcmp(marker->data, "Exif\0", 6) != 0))
        marker = marker->next;
    if (!marker)
        return 0;
    const uint8_t *tiff = marker->data + 6;
    const int64_t size = marker->data_length - 6, directory = tiff_number(tiff, size, 4, 4);
    for (int64_t i = 0; i < tiff_number(tiff, size, directory, 2); i++) {
        const int64_t entry = directory + 2 + 12 * i, value = tiff_number(tiff, size, entry + 8, 2);
        if (tiff_number(tiff, size, entry, 2) == ORIENTATION_TAG)
            return value <= 8 ? (int)value : 0;
    }
    return 0;
}

/* Files hold 255 less each ink, as Adobe's programs write them. */
static void light_from_inks(uint8_t *row, const uint8_t *inks, int64_t width)
{
    for (int64_t x = 0; x < width; x++)
        for (int c = 0; c < 3; c++)
            row[3 * x + c] = (uint8_t)((inks[4 * x + c] * inks[4 * x + 3] + 127) / 255);
}

static ls_status read_rows(decoder *self)
{
    struct jpeg_decompress_struct *jpeg = &self->jpeg;
    ls_decoding *d = self->d;
    jpeg_create_decompress(jpeg);
    jpeg_stdio_src(jpeg, d->file);
    jpeg_save_markers(jpeg, EXIF, UINT16_MAX);
    jpeg_read_header(jpeg, TRUE);
    LS_TRY(ls_decoding_admit(d, jpeg->image_width, jpeg->image_height));
    if (d->header_only)
        return LS_OK;
    if (jpeg_has_multiple_scans(jpeg) && has_too_many_scans(d->file))
        return LS_FAIL(LS_BAD_INPUT, "%s has more than %d scans; save it again", d->path, MOST_SCANS);
    d->orientation = orientation(jpeg->marker_list);
    jpeg->dct_method = JDCT_ISLOW;
    jpeg->out_color_space = jpeg->num_components == 1 ? JCS_GRAYSCALE : jpeg->num_components == 4 ? JCS_CMYK : JCS_RGB;
    while (d->least_side && jpeg->scale_denom < 8 &&
           ls_min(d->width, d->height) >= 2 * d->least_side * jpeg->scale_denom)
        jpeg->scale_denom *= 2;
    jpeg_start_decompress(jpeg);
    LS_TRY(ls_decoding_allocate(d, jpeg->output_width, jpeg->output_height, jpeg->num_components == 1 ? 1 : 3));
    JSAMPARRAY inks = jpeg->out_color_space == JCS_CMYK
                          ? jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, 4 * jpeg->output_width, 1)
                          : NULL;
    while (jpeg->output_scanline < jpeg->output_height) {
        JSAMPROW row = ls_pixel_at(ls_picture_pixels(d->picture), 0, jpeg->output_scanline);
        jpeg_read_scanlines(jpeg, inks ? inks : &row, 1);
        if (inks)
            light_from_inks(row, *inks, jpeg->output_width);
    }
    jpeg_finish_decompress(jpeg);
    return LS_OK;
}

static void catch_failure(decoder *self)
{
    if (!setjmp(self->escape))
        self->status = read_rows(self);
}

ls_status ls_decode_jpeg(ls_decoding *d)
{
    decoder self = {.d = d};
    self.jpeg.err = jpeg_std_error(&self.errors);
    self.errors.error_exit = fail;
    self.errors.emit_message = warn;
    catch_failure(&self);
    jpeg_destroy_decompress(&self.jpeg);
    return self.status;
}
