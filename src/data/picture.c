#include "data/picture.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "data/decoder.h"

/* Otherwise each core could hold hundreds of megabytes at once. */
enum { LARGE_PIXELS = 1 << 25 };
static pthread_mutex_t large_turn = PTHREAD_MUTEX_INITIALIZER;

ls_status ls_decoding_admit(ls_decoding *d, int64_t width, int64_t height)
{
    if (ls_max(width, height) > LS_LONGEST_SIDE || width * height > LS_MOST_PIXELS)
        return LS_FAIL(LS_BAD_INPUT,
                       "%s is too large: %ld x %ld pixels, where the most are %d million, and %d a side; shrink it",
                       d->path, width, height, LS_MOST_PIXELS / 1000000, LS_LONGEST_SIDE);
    d->width = width;
    d->height = height;
    d->has_turn = !d->header_only && width * height > LARGE_PIXELS && pthread_mutex_lock(&large_turn) == 0;
    return LS_OK;
}

ls_status ls_decoding_allocate(ls_decoding *d, int64_t width, int64_t height, int channels)
{
    d->picture = (ls_picture){NULL, (int32_t)width, (int32_t)height, channels};
    d->picture.bytes = malloc((size_t)ls_picture_bytes(d->picture));
    return d->picture.bytes ? LS_OK : LS_FAIL(LS_FAILED, "out of memory for %s", d->path);
}

ls_status ls_decoding_fail(const ls_decoding *d, const char *reason)
{
    if (ferror(d->file))
        return LS_FAIL(LS_BAD_INPUT, "%s cannot be read: %s", d->path, strerror(errno));
    return reason ? LS_FAIL(LS_BAD_INPUT, "%s is damaged: %s", d->path, reason)
                  : LS_FAIL(LS_BAD_INPUT, "%s is truncated", d->path);
}

static ls_status decode_by_content(ls_decoding *d)
{
    static const struct {
        int at;
        const char *mark, *kind;
    } others[] = {{8, "WEBP", "WebP"}, {0, "GIF8", "GIF"}, {0, "BM", "BMP"},
                  {0, "II*", "TIFF"},  {0, "MM", "TIFF"},  {4, "ftyp", "HEIC or AVIF"}};
    char start[16] = "";
    const size_t length = fread(start, 1, sizeof start, d->file);
    rewind(d->file);
    if (memcmp(start, "\xFF\xD8", 2) == 0)
        return ls_decode_jpeg(d);
    if (memcmp(start, "\x89PNG", 4) == 0)
        return ls_decode_png(d);
    for (size_t i = 0; i < LS_COUNT(others); i++)
        if (memcmp(start + others[i].at, others[i].mark, strlen(others[i].mark)) == 0)
            return LS_FAIL(LS_BAD_INPUT, "%s holds %s; convert it to JPEG or PNG", d->path, others[i].kind);
    return LS_FAIL(LS_BAD_INPUT, "%s is %s", d->path, length ? "neither a JPEG nor a PNG image" : "empty");
}

static ls_status decode(ls_decoding *d)
{
    struct stat info;
    const int descriptor = open(d->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe would wait for a writer */
    if (descriptor < 0)
        return LS_FAIL(errno == EMFILE || errno == ENFILE ? LS_FAILED : LS_BAD_INPUT, "%s cannot be read: %s", d->path,
                       strerror(errno));
    if (!(d->file = fdopen(descriptor, "r"))) {
        close(descriptor);
        return LS_OUT_OF_MEMORY();
    }
    const bool regular = fstat(descriptor, &info) == 0 && S_ISREG(info.st_mode);
    const ls_status status = regular ? decode_by_content(d) : LS_FAIL(LS_BAD_INPUT, "%s is not a file", d->path);
    fclose(d->file);
    return status;
}

/* Exif's 5 to 8 are 1 to 4 of the transposed picture. */
static ls_pixels upright(ls_pixels p, int orientation)
{
    const int turn = (orientation - 1) % 4;
    p = orientation > 4 ? ls_pixels_transposed(p) : p;
    p = turn == 1 || turn == 2 ? ls_pixels_mirrored(p) : p;
    return turn >= 2 ? ls_pixels_transposed(ls_pixels_mirrored(ls_pixels_transposed(p))) : p;
}

static ls_status finish(ls_picture *out, ls_decoding *d)
{
    const int64_t shorter = ls_min(d->width, d->height),
                  side = d->least_side ? ls_min(d->least_side, shorter) : shorter;
    const int32_t width = (int32_t)((d->width * side + shorter / 2) / shorter);
    const int32_t height = (int32_t)((d->height * side + shorter / 2) / shorter);
    if (side == shorter && d->orientation <= 1) {
        *out = d->picture;
        d->picture.bytes = NULL;
        return LS_OK;
    }
    const bool lies = d->orientation > 4;
    ls_picture made = {NULL, lies ? height : width, lies ? width : height, d->picture.channels};
    made.bytes = malloc((size_t)ls_picture_bytes(made));
    const ls_pixels decoded = upright(ls_picture_pixels(d->picture), d->orientation);
    const ls_status status = made.bytes ? ls_pixels_resize(ls_picture_pixels(made), decoded) : LS_OUT_OF_MEMORY();
    if (status == LS_OK)
        *out = made;
    else
        free(made.bytes);
    return status;
}

ls_status ls_picture_read(ls_picture *out, const char *path, int64_t most_side)
{
    ls_decoding d = {path, .least_side = most_side};
    ls_status status = decode(&d);
    if (status == LS_OK)
        status = finish(out, &d);
    free(d.picture.bytes);
    if (d.has_turn)
        pthread_mutex_unlock(&large_turn);
    return status;
}

ls_status ls_picture_shorter_side(int32_t *out, const char *path)
{
    ls_decoding d = {path, .header_only = true};
    LS_TRY(decode(&d));
    *out = (int32_t)ls_min(d.width, d.height);
    return LS_OK;
}
