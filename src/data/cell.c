#include "data/cell.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool has_suffix(const char *path, const char *wanted)
{
    const char *suffix = path ? strrchr(path, '.') : NULL;
    return suffix && strcasecmp(suffix, wanted) == 0;
}

char ls_separator_for(const char *path)
{
    return has_suffix(path, ".csv") ? ',' : '\t';
}

bool ls_is_named_json(const char *path)
{
    return has_suffix(path, ".json") || has_suffix(path, ".jsonl");
}

/* To a spreadsheet, -inf and -0x1 are no numbers. */
static bool is_number(const char *text)
{
    char *end;
    strtod(text, &end);
    return !*end && !text[strspn(text, "0123456789+-.eE")];
}

void ls_write_cell(FILE *out, const char *text, char separator, bool for_sheet)
{
    const bool formula = for_sheet && *text && strchr("=+-@", *text) && !is_number(text);
    const bool quoted = strchr(text, separator) || (for_sheet && strchr(text, '"'));
    fputs(quoted ? "\"" : "", out);
    fputs(formula ? "'" : "", out);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (*at < ' ' || *at == 0x7F)
            fprintf(out, "\\u%04X", *at);
        else if (quoted && *at == '"')
            fputs("\"\"", out);
        else
            fputc(*at, out);
    fprintf(out, "%s%c", quoted ? "\"" : "", separator);
}

void ls_write_visibly(FILE *out, const char *text, bool keep_newlines)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at == '\n' && !keep_newlines)
            fputs("\\n", out);
        else if (*at == 0xC2 && at[1] < 0xA0)
            fprintf(out, "\\u%04X", *++at);
        else if ((*at < ' ' && *at != '\n' && *at != '\t') || *at == 0x7F)
            fprintf(out, "\\u%04X", *at);
        else
            fputc(*at, out);
    }
}
