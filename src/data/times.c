#include "data/times.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#define DIGITS "0123456789"

enum { BILLION = 1000000000 };

typedef struct decimal {
    const char *digits; /* with the point, if there is one */
    int before, count;  /* of digits: before that point, and in all */
    int exponent;
    bool negative;
} decimal;

/* Gives what follows the number, or NULL if there is none. */
static const char *scan_decimal(decimal *d, const char *text)
{
    *d = (decimal){text + (*text == '-' || *text == '+'), .negative = *text == '-'};
    d->count = d->before = (int)strspn(d->digits, DIGITS);
    text = d->digits + d->before;
    if (*text == '.') {
        d->count += (int)strspn(text + 1, DIGITS);
        text = d->digits + d->count + 1;
    }
    if (*text == 'e' || *text == 'E') {
        char *end;
        d->exponent = (int)ls_max(-99, ls_min(strtol(text + 1, &end, 10), 99));
        text = end > text + 1 ? end : text;
    }
    return d->count ? text : NULL;
}

static int digit_at(const decimal *d, int i)
{
    return i < 0 || i >= d->count ? 0 : d->digits[i + (i >= d->before)] - '0';
}

static bool read_decimal(ls_moment *out, const decimal *d)
{
    const int point = d->before + d->exponent;
    *out = (ls_moment){0};
    for (int i = 0; i < point; i++)
        if (__builtin_mul_overflow(out->whole, 10, &out->whole) ||
            __builtin_add_overflow(out->whole, digit_at(d, i), &out->whole))
            return false;
    for (int i = point; i < point + 9 && point < d->count; i++)
        out->billionths = out->billionths * 10 + digit_at(d, i);
    if (d->negative)
        *out = (ls_moment){-out->whole - (out->billionths > 0), out->billionths ? BILLION - out->billionths : 0};
    return true;
}

/* What may follow the day: [T]13:05[:09[.25]] [PM] [Z | UTC | +01:00]. */
static bool add_time_of_day(ls_moment *out, const char *text)
{
    struct tm clock = {0};
    const char *rest = strptime(text + strspn(text, "T, "), "%H:%M", &clock), *more;
    if (!rest)
        return !*text;
    rest = (more = strptime(rest, ":%S", &clock)) ? more : rest;
    if (*rest == '.' || *rest == ',')
        for (int32_t unit = BILLION / 10; *++rest >= '0' && *rest <= '9'; unit /= 10)
            out->billionths += unit * (*rest - '0');
    rest += strspn(rest, " ");
    if (strncasecmp(rest, "AM", 2) == 0 || strncasecmp(rest, "PM", 2) == 0) {
        clock.tm_hour = clock.tm_hour % 12 + (*rest == 'P' || *rest == 'p' ? 12 : 0);
        rest += 2 + strspn(rest + 2, " ");
    }
    rest += strncmp(rest, "UTC", 3) == 0 || strncmp(rest, "GMT", 3) == 0 ? 3 : 0;
    rest = *rest ? strptime(rest, "%z", &clock) : rest;
    out->whole += clock.tm_hour * 3600 + clock.tm_min * 60 + clock.tm_sec - clock.tm_gmtoff;
    return rest && !*rest;
}

static bool read_date(ls_moment *out, const char *text, const char *format)
{
    struct tm day = {.tm_mday = 1};
    const char *rest = strptime(text, format, &day);
    const int day_of_month = day.tm_mday;
    if (!rest || day.tm_year + 1900 < 1000)
        return false;
    *out = (ls_moment){timegm(&day), .is_date = true};
    return day.tm_mday == day_of_month && add_time_of_day(out, rest);
}

ls_status ls_parse_moment(ls_moment *out, const char *text, const char *date_format)
{
    static const char *const formats[] = {"%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d",  "%d.%m.%Y",
                                          "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y"};
    if (date_format)
        return read_date(out, text, date_format)
                   ? LS_OK
                   : LS_FAIL(LS_BAD_INPUT, "\"%.60s\" does not fit --date-format %s", text, date_format);
    decimal d;
    const char *rest = scan_decimal(&d, text);
    if (rest && !*rest) {
        if (d.before + d.exponent > d.count && strchr(text, 'E'))
            return LS_FAIL(LS_BAD_INPUT, "a spreadsheet has rounded the time %.60s; export it with all its digits",
                           text);
        return read_decimal(out, &d) ? LS_OK : LS_FAIL(LS_BAD_INPUT, "the time %.60s is not below 2^63", text);
    }
    for (size_t i = 0; i < LS_COUNT(formats); i++)
        if (read_date(out, text, formats[i]))
            return LS_OK;
    return LS_FAIL(LS_BAD_INPUT,
                   "the time \"%.60s\" is neither a number like 881250949.5 nor a date like 2024-01-31 13:05:09. For "
                   "other dates, give the order of day and month, as in --date-format %%d/%%m/%%Y or %%m/%%d/%%Y",
                   text);
}
