/* Text as code points, whatever the locale. */
#pragma once

#include "base/common.h"

enum { LS_CODE_POINTS = 0x110000, LS_BYTE_ORDER_MARK = 0xFEFF };

/* Decodes until the end, an invalid byte or an unfinished character. `out` has room for `size` code points.
 * Returns their count, and in `used` the bytes that they took. */
int64_t ls_utf8_decode(uint32_t *out, const char *text, int64_t size, int64_t *used);

/* The caller frees the result. Fails, naming `what`, unless all of the text is UTF-8. */
ls_status ls_utf8_decode_all(uint32_t **out, int64_t *count, const char *text, const char *what);

/* A new string, or NULL when out of memory. */
char *ls_utf8_encode(const uint32_t *code_points, int64_t count);
