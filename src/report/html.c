#include "report/html.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>
#include <unictype.h>
#include <unistr.h>

#include "base/files.h"

static int escape(const char *text, size_t size, void *out)
{
    for (const uint8_t *at = (const uint8_t *)text, *end = at + size; at < end;) {
        ucs4_t c;
        const int length = u8_mbtouc(&c, at, (size_t)(end - at));
        if (c == 0xFFFD || (c != '\n' && c != '\t' && uc_is_general_category(c, UC_CONTROL)) ||
            uc_is_property_bidi_control(c) || uc_is_property_not_a_character(c))
            fputs("\xEF\xBF\xBD", out);
        else if (c == '<' || c == '>' || c == '&' || c == '"')
            fputs(c == '<' ? "&lt;" : c == '>' ? "&gt;" : c == '&' ? "&amp;" : "&quot;", out);
        else
            fwrite(at, 1, (size_t)length, out);
        at += length;
    }
    return 0;
}

void ls_html(FILE *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    for (const char *mark; (mark = strchr(format, '%'));) {
        fwrite(format, 1, (size_t)(mark - format), out);
        char conversion[8];
        format = mark + 2 + strcspn(mark + 1, "sdfg%");
        snprintf(conversion, sizeof conversion, "%.*s", (int)(format - mark), mark);
        if (format[-1] == 's') {
            const char *text = va_arg(arguments, const char *);
            escape(text, strlen(text), out);
        } else if (format[-1] == 'd') {
            fprintf(out, "%ld", format[-2] == 'l' ? va_arg(arguments, long) : (long)va_arg(arguments, int));
        } else if (format[-1] == '%') {
            fputc('%', out);
        } else {
            fprintf(out, conversion, va_arg(arguments, double));
        }
    }
    fputs(format, out);
    va_end(arguments);
}

void ls_html_value(FILE *out, const json_t *value)
{
    if (!value || json_is_null(value))
        fputs("<i>unset</i>", out);
    else if (json_is_string(value))
        escape(json_string_value(value), json_string_length(value), out);
    else
        json_dump_callback(value, escape, out, JSON_ENCODE_ANY | JSON_SORT_KEYS | LS_JSON_DIGITS);
}

double ls_tick_step(double span, int most)
{
    const double least = span / most, power = pow(10, floor(log10(least)));
    return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}
