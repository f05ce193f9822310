/* Moments, from numbers or dates, kept so that they compare exactly. */
#pragma once

#include "base/common.h"

typedef struct ls_moment {
    int64_t whole;      /* in the number's own unit; for a date, seconds since 1970 */
    int32_t billionths; /* added to that; later digits are dropped */
    bool is_date;
} ls_moment;

/* `date_format` is strptime's, for the day alone; with NULL, only forms that have one meaning are read. A time of day
 * and a zone may follow. The message says neither file nor line. */
ls_status ls_parse_moment(ls_moment *out, const char *text, const char *date_format);
