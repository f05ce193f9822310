/* Reading one setting's value from what a person typed. */
#include <ctype.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/files.h"
#include "base/settings.h"
#include "base/structure.h"

#define LARGEST_WHOLE 0x1p53

int ls_parse_truth(const char *text)
{
    size_t length;
    return ls_find_in_list("true|yes|on|t|y|1", text, &length)    ? 1
           : ls_find_in_list("false|no|off|f|n|0", text, &length) ? 0
                                                                  : -1;
}

double ls_leading_number(const char *text, const char **rest)
{
    const locale_t plain = newlocale(LC_NUMERIC_MASK, "C", NULL);
    char *end;
    const double number = strtod_l(text, &end, plain);
    freelocale(plain);
    *rest = end + strspn(end, " ");
    return end == text || !isfinite(number) ? NAN : number;
}

static double parse_bytes(const char *text)
{
    static const char prefixes[] = "KMGT";
    const char *unit;
    size_t length;
    double bytes = ls_leading_number(text, &unit);
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    for (const char *p = prefixes; prefix && p <= prefix; p++)
        bytes *= 1024;
    unit += prefix != NULL;
    return !*unit || ls_find_in_list("b|ib|i", unit, &length) ? floor(bytes) : NAN;
}

/* 90, 1h30m or 1:30:00. */
static double parse_seconds(const char *text)
{
    static const struct {
        const char *spellings;
        double seconds;
    } units[] = {{"s|sec|secs|second|seconds", 1},
                 {"m|min|mins|minute|minutes", 60},
                 {"h|hr|hrs|hour|hours", 3600},
                 {"d|day|days", 86400}};
    const char *rest;
    double number = ls_leading_number(text, &rest), total = 0;
    for (int colons = 0; *rest == ':' && colons < 2; colons++)
        number = number * 60 + ls_leading_number(rest + 1, &rest);
    if (!*rest || strchr(text, ':'))
        return *rest ? NAN : number;
    while (!isnan(number)) {
        char word[16] = "";
        size_t length = 0, unit = 0;
        while (isalpha((unsigned char)*rest) && length < sizeof word - 1)
            word[length++] = *rest++;
        while (unit < LS_COUNT(units) && !ls_find_in_list(units[unit].spellings, word, &length))
            unit++;
        total += unit < LS_COUNT(units) ? number * units[unit].seconds : NAN;
        if (!*rest || isnan(total))
            return total;
        number = ls_leading_number(rest, &rest);
    }
    return NAN;
}

static ls_status parse_number(json_t **out, const ls_setting *row, const char *text, const char *origin)
{
    static const char *const expected[] = {[LS_INTEGER] = "a whole number",
                                           [LS_REAL] = "a number, such as 0.5 or 1e-3",
                                           [LS_BYTES] = "a size, such as 512MiB or 2G",
                                           [LS_SECONDS] = "a time, such as 90s, 30m or 1:30:00"};
    const char *rest = "";
    const bool whole = row->type == LS_INTEGER || row->type == LS_BYTES;
    const double number = row->type == LS_BYTES     ? parse_bytes(text)
                          : row->type == LS_SECONDS ? parse_seconds(text)
                                                    : ls_leading_number(text, &rest);
    if (*rest || isnan(number) || (whole && (number != floor(number) || fabs(number) >= LARGEST_WHOLE)))
        return LS_FAIL(LS_BAD_INPUT, "%s takes %s, not \"%s\"", origin, expected[row->type], text);
    if ((row->min != 0 || row->max != 0) && (number < row->min || number > row->max))
        return LS_FAIL(LS_BAD_INPUT, "%s must be %s %.15g, not %s", origin, number < row->min ? "at least" : "at most",
                       number < row->min ? row->min : row->max, text);
    *out = whole ? json_integer((json_int_t)number) : json_real(ls_json_rounded(number) + 0.0);
    return LS_OK;
}

static ls_status parse_words(json_t **out, const ls_setting *row, const char *text, const char *origin)
{
    static const char between[] = " ,|[]'\"";
    char list[1024] = "";
    for (const char *at = text; *(at += strspn(at, between)); at += strcspn(at, between)) {
        char word[64];
        size_t length;
        snprintf(word, sizeof word, "%.*s", (int)strcspn(at, between), at);
        if (row->choices && !ls_find_in_list(row->choices, word, &length))
            return LS_FAIL(LS_BAD_INPUT, "%s takes some of %s, not \"%s\"", origin, row->choices, word);
        if (!ls_find_in_list(list, word, &length))
            snprintf(list + strlen(list), sizeof list - strlen(list), "%s%s", *list ? "|" : "", word);
    }
    *out = json_string_nocheck(list);
    return LS_OK;
}

ls_status ls_parse_value(json_t **out, const ls_setting *row, const char *text, const char *origin)
{
    *out = NULL;
    size_t length;
    if (row->fallback && strcmp(row->fallback, "auto") == 0 && strcasecmp(text, "auto") == 0)
        return LS_OK;
    if (row->type == LS_SWITCH) {
        if (ls_parse_truth(text) < 0)
            return LS_FAIL(LS_BAD_INPUT, "%s takes true or false, not \"%s\"", origin, text);
        *out = json_boolean(ls_parse_truth(text));
    } else if (row->type == LS_CHOICE) {
        const char *choice = ls_find_in_list(row->choices, text, &length);
        if (!choice)
            return LS_FAIL(LS_BAD_INPUT, "%s takes one of %s, not \"%s\"", origin, row->choices, text);
        *out = json_stringn(choice, length);
    } else if (row->type == LS_WORDS) {
        LS_TRY(parse_words(out, row, text, origin));
    } else if (row->type == LS_STRUCTURE) {
        *out = ls_parse_literal(text);
    } else if (row->type == LS_PATH && !*text) {
        return LS_FAIL(LS_BAD_INPUT, "%s needs a path, and was given an empty one", origin);
    } else if (row->type == LS_PATH && strncmp(text, "~/", 2) == 0 && getenv("HOME")) {
        /* No shell has expanded it in a file, or after `--flag=`. */
        *out = json_string_nocheck(ls_path_join(getenv("HOME"), text + 2).text);
    } else if (row->type == LS_PATH || row->type == LS_TEXT) {
        *out = json_string_nocheck(text);
    } else {
        LS_TRY(parse_number(out, row, text, origin));
    }
    return *out ? LS_OK : LS_OUT_OF_MEMORY();
}

char *ls_value_text(const ls_setting *row, const json_t *value)
{
    if (json_is_string(value) && row->type != LS_STRUCTURE)
        return strdup(json_string_value(value));
    return json_dumps(value, JSON_ENCODE_ANY | JSON_SORT_KEYS | LS_JSON_DIGITS);
}
