/* Writing the page, so that no text can become markup. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/common.h"

/* As fprintf, but the format alone is markup: each %s is escaped, fit for an element or a quoted attribute. Bytes that
 * are not UTF-8, and characters that control or reorder the display, become U+FFFD. It takes %s, %d, %ld, %%, and %f
 * or %g with a precision. */
__attribute__((format(printf, 2, 3))) void ls_html(FILE *out, const char *format, ...);

/* A setting or a logged value, as text. NULL and null read "unset". */
void ls_html_value(FILE *out, const json_t *value);

/* A step of 1, 2 or 5 times a power of ten, that cuts `span` into `most` parts or fewer. */
double ls_tick_step(double span, int most);
