#include "data/utf8.h"

#include <iconv.h>
#include <stdlib.h>
#include <string.h>

/* Both encodings are built into the C library. Returns the bytes written. */
static int64_t convert(const char *to, const char *from, void *out, int64_t room, const void *in, int64_t *size)
{
    iconv_t converter = iconv_open(to, from);
    char *source = (char *)in, *target = out;
    size_t unread = (size_t)*size, unwritten = (size_t)room;
    if ((intptr_t)converter != -1) {
        iconv(converter, &source, &unread, &target, &unwritten);
        iconv_close(converter);
    }
    *size -= (int64_t)unread;
    return room - (int64_t)unwritten;
}

int64_t ls_utf8_decode(uint32_t *out, const char *text, int64_t size, int64_t *used)
{
    *used = size;
    const int64_t count = convert("WCHAR_T", "UTF-8", out, 4 * size, text, used) / 4;
    for (int64_t i = 0; i < count; i++)
        if (out[i] >= LS_CODE_POINTS) { /* iconv takes the longer forms that Unicode has since ruled out */
            *used = size;
            return convert("WCHAR_T", "UTF-8", out, 4 * i, text, used) / 4;
        }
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
    uint32_t *code_points = NULL;
    const bool valid = ls_is_ascii(text) || ls_utf8_decode_all(&code_points, &(int64_t){0}, text, "") == LS_OK;
    free(code_points);
    return valid;
}

char *ls_utf8_encode(const uint32_t *code_points, int64_t count)
{
    int64_t size = 4 * count;
    char *text = malloc((size_t)size + 1);
    if (text)
        text[convert("UTF-8", "WCHAR_T", text, size, code_points, &size)] = '\0';
    return text;
}
