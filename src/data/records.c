#include "data/records.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/memory.h"
#include "data/lines.h"

/* Pictures shrink to a half or a fifth. Past the first part, more than this ratio is not pictures. */
enum { MOST_RATIO = 200, UNCHECKED_MIB = 64 };

static ls_status refuse_size(const char *path, int64_t most_bytes)
{
    return LS_FAIL(LS_BAD_INPUT, "%s does not fit in the memory that is left, %ld MiB; raise --memory", path,
                   most_bytes / LS_MIB);
}

static ls_status read_to_end(ls_records *out, gzFile file, const char *path, int64_t most_bytes)
{
    int64_t room = 0;
    for (int got = 1; got > 0; out->size += ls_max(got, 0)) {
        if (out->size > most_bytes)
            return refuse_size(path, most_bytes);
        if (out->size > UNCHECKED_MIB * LS_MIB && out->size / MOST_RATIO > gzoffset(file))
            return LS_FAIL(LS_BAD_INPUT, "%s unpacks to over %d times its size; if that is right, gunzip it first",
                           path, MOST_RATIO);
        uint8_t *grown = ls_grow(out->bytes, &room, out->size + LS_MIB, 1);
        if (!grown)
            return LS_OUT_OF_MEMORY();
        out->bytes = grown;
        got = gzread(file, grown + out->size, LS_MIB);
    }
    int error;
    gzerror(file, &error);
    if (error == Z_MEM_ERROR)
        return LS_OUT_OF_MEMORY();
    if (error == Z_ERRNO)
        return LS_FAIL(LS_BAD_INPUT, "%s cannot be read: %s", path, strerror(errno));
    if (error != Z_OK || !out->size)
        return LS_FAIL(LS_BAD_INPUT, "%s is %s; fetch it again", path,
                       error == Z_OK          ? "empty"
                       : error == Z_BUF_ERROR ? "truncated"
                                              : "damaged");
    return LS_OK;
}

static ls_status read_whole(ls_records *out, const char *path, int64_t most_bytes)
{
    *out = (ls_records){0};
    struct stat info;
    LS_TRY(ls_check_file(path));
    if (stat(path, &info) == 0 && info.st_size > most_bytes)
        return refuse_size(path, most_bytes);
    gzFile file = gzopen(path, "rbe");
    if (!file)
        return LS_FAIL(LS_BAD_INPUT, "%s cannot be read: %s", path, strerror(errno));
    gzbuffer(file, 1 << 17);
    const ls_status status = read_to_end(out, file, path, most_bytes);
    gzclose(file);
    return status;
}

static void interleave(uint8_t *picture)
{
    enum { PLANE = LS_CIFAR_BYTES / 3 };
    uint8_t planes[3][PLANE];
    memcpy(planes, picture, sizeof planes);
    for (int i = 0; i < PLANE; i++) {
        picture[3 * i] = planes[0][i];
        picture[3 * i + 1] = planes[1][i];
        picture[3 * i + 2] = planes[2][i];
    }
}

/* CIFAR-100's records have a coarse label before the fine one. */
ls_status ls_read_cifar(ls_records *out, const char *path, int classes, int64_t most_bytes)
{
    const int labels = classes == 100 ? 2 : 1;
    LS_TRY(read_whole(out, path, most_bytes));
    out->stride = labels + LS_CIFAR_BYTES;
    out->count = out->size / out->stride;
    if (out->size % out->stride)
        return LS_FAIL(
            LS_BAD_INPUT,
            "%s is truncated, or is not CIFAR-%d's binary version: its %ld bytes are not whole records of %ld", path,
            classes, out->size, out->stride);
    out->first = (ls_picture){out->bytes + labels, LS_CIFAR_SIDE, LS_CIFAR_SIDE, 3};
    for (int64_t i = 0; i < out->count; i++) {
        uint8_t *picture = out->first.bytes + i * out->stride;
        if (picture[-1] >= classes)
            return LS_FAIL(LS_BAD_INPUT, "%s, record %ld: the label is %d, and CIFAR-%d's are below %d", path, i,
                           picture[-1], classes, classes);
        interleave(picture);
    }
    return LS_OK;
}

ls_status ls_read_idx(ls_records *out, const char *path, bool labels, int64_t most_bytes)
{
    enum { UNSIGNED_BYTE = 8 };
    LS_TRY(read_whole(out, path, most_bytes));
    const uint8_t *start = out->bytes;
    if (out->size < 4 || start[0] || start[1])
        return LS_FAIL(LS_BAD_INPUT, "%s is not an IDX file, which starts with two zero bytes", path);
    const int rank = start[3];
    if (start[2] != UNSIGNED_BYTE || (labels ? rank != 1 : rank != 3 && rank != 4))
        return LS_FAIL(LS_BAD_INPUT, "%s has values of type %02X in %d dimension%s, and %s", path, start[2], rank,
                       ls_plural(rank), labels ? "labels are bytes (08) in 1" : "images are bytes (08) in 3 or 4");
    const int64_t header = 4 + 4 * rank;
    if (out->size < header)
        return LS_FAIL(LS_BAD_INPUT, "%s is truncated; fetch it again", path);
    int64_t sizes[4] = {1, 1, 1, 1}; /* count, height, width, channels */
    for (int i = 0; i < rank; i++) {
        const uint8_t *size = start + 4 + 4 * i;
        sizes[i] = (int64_t)size[0] << 24 | size[1] << 16 | size[2] << 8 | size[3];
    }
    if (!sizes[1] || !sizes[2] || ls_max(sizes[1], sizes[2]) > LS_LONGEST_SIDE ||
        sizes[1] * sizes[2] > LS_MOST_PIXELS || (sizes[3] != 1 && sizes[3] != 3))
        return LS_FAIL(LS_BAD_INPUT,
                       "%s has images of %ld x %ld pixels and %ld channel%s; a side is from 1 to %d, and the channels, "
                       "1 or 3, come last",
                       path, sizes[2], sizes[1], sizes[3], ls_plural(sizes[3]), LS_LONGEST_SIDE);
    out->first = (ls_picture){out->bytes + header, (int32_t)sizes[2], (int32_t)sizes[1], (int32_t)sizes[3]};
    out->count = sizes[0];
    out->stride = ls_picture_bytes(out->first);
    const int64_t promised = header + out->count * out->stride;
    if (promised != out->size)
        return LS_FAIL(LS_BAD_INPUT, "%s is %s: its header promises %ld bytes, and it has %ld", path,
                       promised > out->size ? "truncated" : "damaged", promised, out->size);
    return LS_OK;
}
