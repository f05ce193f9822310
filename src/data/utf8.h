/* Text as code points, whatever the locale. */
#pragma once

#include "base/common.h"

enum { LS_CODE_POINTS = 0x110000, LS_BYTE_ORDER_MARK = 0xFEFF };

bool ls_is_ascii(const char *text);

/* Decodes until the end, an invalid byte or an unfinished character. `out` has room for `size` code points.
 * Returns their count, and in `used` the bytes that they took. */
int64_t ls_utf8_decode(uint32_t *out, const char *text, int64_t size, int64_t *used);

/* The caller frees the result. Fails, naming `what`, unless all of the text is UTF-8. */
ls_status ls_utf8_decode_all(uint32_t **out, int64_t *count, const char *text, const char *what);

bool ls_is_utf8(const char *text);
#define LS_NOT_UTF8 "is not UTF-8; convert the file, as with `iconv -f LATIN1 -t UTF-8`"

/* A new string, or NULL when out of memory. */
char *ls_utf8_encode(const uint32_t *code_points, int64_t count);
