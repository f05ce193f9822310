#include "data/words.h"

#include <stdlib.h>

#include "data/utf8.h"

/* No letter here grows in UTF-8. */
static uint32_t small_letter(uint32_t c)
{
    static const struct {
        uint32_t first, last, stride;
        int32_t shift;
    } capitals[] = {
        {'A', 'Z', 1, 32},      {0xC0, 0xD6, 1, 32},    {0xD8, 0xDE, 1, 32},   {0x100, 0x12E, 2, 1},
        {0x132, 0x136, 2, 1},   {0x139, 0x147, 2, 1},   {0x14A, 0x176, 2, 1},  {0x178, 0x178, 1, -121},
        {0x179, 0x17D, 2, 1},   {0x1A0, 0x1A4, 2, 1},   {0x1AF, 0x1AF, 1, 1},  {0x218, 0x21A, 2, 1},
        {0x386, 0x386, 1, 38},  {0x388, 0x38A, 1, 37},  {0x38C, 0x38C, 1, 64}, {0x38E, 0x38F, 1, 63},
        {0x391, 0x3AB, 1, 32},  {0x400, 0x40F, 1, 80},  {0x410, 0x42F, 1, 32}, {0x48A, 0x4BE, 2, 1},
        {0x1E00, 0x1E94, 2, 1}, {0x1EA0, 0x1EFE, 2, 1},
    };
    for (size_t i = 0; i < LS_COUNT(capitals) && c >= capitals[i].first; i++)
        if (c <= capitals[i].last && (c - capitals[i].first) % capitals[i].stride == 0)
            return c + (uint32_t)capitals[i].shift;
    return c;
}

/* As for Python's split(). */
static bool is_wide_space(uint32_t c)
{
    return c == 0x85 || c == 0xA0 || c == 0x1680 || (c >= 0x2000 && c <= 0x200A) || c == 0x2028 || c == 0x2029 ||
           c == 0x202F || c == 0x205F || c == 0x3000;
}

ls_status ls_prepare_words(ls_lines *lines, bool keep_case)
{
    if (ls_is_ascii(lines->text)) {
        for (char *at = lines->text; *at && !keep_case; at++)
            *at = (char)(*at >= 'A' && *at <= 'Z' ? *at - 'A' + 'a' : *at);
        return LS_OK;
    }
    uint32_t *letters;
    int64_t count;
    const ls_status status = ls_utf8_decode_all(&letters, &count, lines->text, "");
    if (status != LS_OK)
        return status == LS_BAD_INPUT ? LS_LINE_FAIL(lines, "%s", "this " LS_NOT_UTF8) : status;
    for (int64_t i = 0; i < count; i++)
        letters[i] = is_wide_space(letters[i]) ? ' ' : keep_case ? letters[i] : small_letter(letters[i]);
    char *text = ls_utf8_encode(letters, count);
    free(letters);
    if (!text)
        return LS_OUT_OF_MEMORY();
    snprintf(lines->text, (size_t)lines->length + 1, "%s", text);
    free(text);
    return LS_OK;
}
