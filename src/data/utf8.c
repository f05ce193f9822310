#include "data/utf8.h"

#include <stdlib.h>
#include <string.h>
#include <unistr.h>

int64_t ls_utf8_decode(uint32_t *out, const char *text, int64_t size, int64_t *used)
{
    const uint8_t *bytes = (const uint8_t *)text;
    int64_t count = 0, at = 0;
    for (int length; at < size; at += length, count++) {
        out[count] = bytes[at];
        length = bytes[at] < 128 ? 1 : u8_mbtoucr(&out[count], bytes + at, (size_t)(size - at));
        if (length < 0)
            break;
    }
    *used = at;
    return count;
}

ls_status ls_utf8_decode_all(uint32_t **out, int64_t *count, const char *text, const char *what)
{
    const int64_t size = (int64_t)strlen(text);
    int64_t used;
    *out = malloc((size_t)(size + 1) * sizeof **out);
    if (!*out)
        return LS_OUT_OF_MEMORY();
    *count = ls_utf8_decode(*out, text, size, &used);
    if (used == size)
        return LS_OK;
    free(*out);
    *out = NULL;
    return LS_FAIL(LS_BAD_INPUT, "%s is not UTF-8 (byte %ld)", what, used + 1);
}

bool ls_is_ascii(const char *text)
{
    while (*text && (unsigned char)*text < 128)
        text++;
    return !*text;
}

bool ls_is_utf8(const char *text)
{
    return !u8_check((const uint8_t *)text, strlen(text));
}

char *ls_utf8_encode(const uint32_t *code_points, int64_t count)
{
    uint8_t *text = malloc(4 * (size_t)count + 1), *end = text;
    for (int64_t i = 0; text && i < count; i++)
        end += ls_max(u8_uctomb(end, code_points[i], 4), 0);
    if (text)
        *end = '\0';
    return (char *)text;
}
