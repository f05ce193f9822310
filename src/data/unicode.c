#include "data/unicode.h"

#include <stdlib.h>
#include <unicase.h>
#include <unictype.h>
#include <unistr.h>

#include "base/memory.h"

/* Gives the first character's length. */
static inline int first_character(ls_span text, bool *is_space)
{
    ucs4_t c = (uint8_t)*text.at;
    const int length = c < 0x80 ? 1 : u8_mbtouc(&c, (const uint8_t *)text.at, ls_span_size(text));
    *is_space = c < 0x80 ? c == ' ' || (c >= '\t' && c <= '\r') : uc_is_property_white_space(c);
    return length;
}

static const char *past(ls_span text, bool spaces)
{
    while (text.at < text.end) {
        bool is_space;
        const int length = first_character(text, &is_space);
        if (is_space != spaces)
            break;
        text.at += length;
    }
    return text.at;
}

ls_span ls_take_word(ls_span *rest)
{
    const char *start = rest->at = past(*rest, true);
    rest->at = past(*rest, false);
    return (ls_span){start, rest->at};
}

ls_span ls_take_until(ls_span *rest, char separator)
{
    const char *start = rest->at, *stop = memchr(start, separator, ls_span_size(*rest));
    rest->at = stop ? stop + 1 : NULL;
    return (ls_span){start, stop ? stop : rest->end};
}

ls_span ls_trimmed(ls_span text)
{
    text.at = past(text, true);
    while (text.end > text.at) {
        const char *last = text.end - 1;
        while (last > text.at && (*last & 0xC0) == 0x80)
            last--;
        if (past((ls_span){last, text.end}, true) != text.end)
            break;
        text.end = last;
    }
    return text;
}

void ls_append(ls_string *s, ls_span text)
{
    const int64_t size = text.end - text.at;
    char *grown = s->failed ? NULL : ls_grow(s->text, &s->room, s->size + size + 1, 1);
    if ((s->failed = !grown))
        return;
    s->text = grown;
    memcpy(grown + s->size, text.at, (size_t)size);
    grown[s->size += size] = '\0';
}

void ls_append_text(ls_string *s, const char *text)
{
    ls_append(s, ls_span_of(text));
}

void ls_append_lowered(ls_string *s, ls_span text)
{
    uint8_t small[256];
    size_t size = sizeof small;
    uint8_t *lowered = u8_tolower((const uint8_t *)text.at, ls_span_size(text), NULL, NULL, small, &size);
    s->failed |= !lowered;
    if (lowered)
        ls_append(s, (ls_span){(char *)lowered, (char *)lowered + size});
    if (lowered != small)
        free(lowered);
}

void ls_append_valid(ls_string *s, ls_span text)
{
    for (const char *bad; (bad = (const char *)u8_check((const uint8_t *)text.at, ls_span_size(text)));
         text.at = bad + 1)
        ls_append(s, (ls_span){text.at, bad});
    ls_append(s, text);
}

char *ls_string_take(ls_string *s)
{
    ls_append_text(s, "");
    char *text = s->failed ? NULL : s->text;
    if (!text)
        free(s->text);
    *s = (ls_string){0};
    return text;
}
