/* UTF-8 text by Unicode's own rules, whatever the locale. */
#pragma once

#include <string.h>

#include "base/common.h"

/* Part of a text, which need not end with a NUL. */
typedef struct ls_span {
    const char *at, *end;
} ls_span;

static inline ls_span ls_span_of(const char *text)
{
    return (ls_span){text, text + strlen(text)};
}

static inline size_t ls_span_size(ls_span span)
{
    return (size_t)(span.end - span.at);
}

static inline bool ls_spans_equal(ls_span a, ls_span b)
{
    return ls_span_size(a) == ls_span_size(b) && memcmp(a.at, b.at, ls_span_size(a)) == 0;
}

ls_span ls_trimmed(ls_span text);
/* Takes the next run of characters that are not white space from `rest`; it is empty if there is none. */
ls_span ls_take_word(ls_span *rest);
/* Takes what comes before the next separator. After the last part, rest->at is NULL. */
ls_span ls_take_until(ls_span *rest, char separator);

/* A text that grows. It starts as zero. Once memory has run out, nothing more is added. */
typedef struct ls_string {
    char *text;
    int64_t size, room;
    bool failed;
} ls_string;

void ls_append(ls_string *string, ls_span text);
void ls_append_text(ls_string *string, const char *text);
/* By the full rules: İ becomes two characters, and Σ depends on its place in the word. */
void ls_append_lowered(ls_string *string, ls_span text);
/* Leaves out the bytes that are not UTF-8. */
void ls_append_valid(ls_string *string, ls_span text);
/* Hands over the text, which the caller frees; NULL if memory ran out. */
char *ls_string_take(ls_string *string);
