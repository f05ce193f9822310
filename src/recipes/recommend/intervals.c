#include "recipes/recommend/intervals.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/files.h"
#include "base/settings.h"

static double read_end(const char **at)
{
    const char *text = *at + strspn(*at, " \""), *word = text + strspn(text, "+-.");
    double end = *text == '-' ? -INFINITY : INFINITY;
    if (strncasecmp(word, "inf", 3) == 0)
        *at = word + 3;
    else
        end = ls_leading_number(text, at);
    *at += strspn(*at, " \"");
    return end;
}

bool rec_parse_intervals(rec_intervals *out, const json_t *value)
{
    char list[128] = "";
    if (json_is_array(value) && json_dumpb(value, list, sizeof list - 1, 0) >= sizeof list)
        return false;
    const char *at = json_is_string(value) ? json_string_value(value) : list;
    for (out->count = 0; out->count < REC_MAX_INTERVALS; at++) {
        struct rec_interval *one = &out->at[out->count++];
        at += strspn(at, " ");
        if (*at != '[' && *at != '(')
            return false;
        one->has_low = *at++ == '[';
        one->low = read_end(&at);
        if (*at++ != ',')
            return false;
        one->high = read_end(&at);
        if ((*at != ']' && *at != ')') || !(one->low <= one->high))
            return false;
        one->has_high = *at++ == ']' && isfinite(one->high);
        one->has_low &= isfinite(one->low) != 0;
        at += strspn(at, " ");
        if (*at != ';')
            return !*at;
    }
    return false;
}

static int digits(double number)
{
    return ls_json_rounded(number) == number ? 15 : 17;
}

json_t *rec_intervals_text(const rec_intervals *intervals)
{
    char text[64 * REC_MAX_INTERVALS] = "";
    for (const struct rec_interval *one = intervals->at; one < intervals->at + intervals->count; one++)
        snprintf(text + strlen(text), sizeof text - strlen(text), "%s%c%.*g,%.*g%c", *text ? ";" : "",
                 one->has_low ? '[' : '(', digits(one->low), one->low, digits(one->high), one->high,
                 one->has_high ? ']' : ')');
    return json_string(text);
}

bool rec_within(const rec_intervals *intervals, double number)
{
    for (const struct rec_interval *one = intervals->at; one < intervals->at + intervals->count; one++)
        if ((one->has_low ? number >= one->low : number > one->low) &&
            (one->has_high ? number <= one->high : number < one->high))
            return true;
    return false;
}
