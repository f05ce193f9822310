/* Weka's ARFF, dense and sparse. As in Weka, a comma counts as a space, and % starts a comment outside quotes. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "base/settings.h"
#include "data/numbers.h"
#include "data/sheet.h"

enum { WIDE = 1 << 16 };

typedef enum token_kind { END, WORD, QUOTED, OPENING, CLOSING, UNCLOSED } token_kind;

typedef struct scanner {
    const char *at;
    char *out, *text; /* `text` is the last token's, and lasts until the next line */
    token_kind kind;
} scanner;

static bool is_gap(char c)
{
    return c == ',' || (c && (unsigned char)c <= ' ');
}

/* Java's escapes. `*at` is just past the backslash. */
static char unescape(const char **at)
{
    static const char letters[] = "abfnrtv", meanings[] = "\a\b\f\n\r\t\v";
    const char *letter = strchr(letters, **at);
    int code = 0;
    const char *end = *at;
    while (end < *at + 3 && *end >= '0' && *end <= '7' && code < 16)
        code = 8 * code + (*end++ - '0');
    if (code) {
        *at = end;
        return (char)code;
    }
    const char plain = *(*at)++;
    return (char)(letter ? meanings[letter - letters] : plain);
}

static token_kind scan(scanner *s)
{
    const char *at = s->at;
    char *out = s->text = s->out;
    while (is_gap(*at))
        at++;
    if (!*at || *at == '%') {
        s->kind = END;
    } else if (*at == '{' || *at == '}') {
        s->kind = *at == '{' ? OPENING : CLOSING;
        *out++ = *at++;
    } else if (*at == '\'' || *at == '"') {
        const char quote = *at++;
        while (*at && *at != quote) {
            const char c = *at++;
            *out++ = (char)(c == '\\' && *at ? unescape(&at) : c);
        }
        s->kind = *at ? QUOTED : UNCLOSED;
        at += *at != '\0';
    } else {
        while ((unsigned char)*at > ' ' && *at != ',' && *at != '%' && *at != '{' && *at != '}')
            *out++ = *at++;
        s->kind = WORD;
    }
    *out = '\0';
    s->out = out + (s->kind != END);
    s->at = at;
    return s->kind;
}

static bool is_text(token_kind kind)
{
    return kind == WORD || kind == QUOTED;
}

static ls_status unexpected(const ls_sheet *sheet, const scanner *s, const char *wanted)
{
    if (s->kind == UNCLOSED)
        return LS_LINE_FAIL(sheet, "the quote before \"%.60s\" is not closed", s->text);
    if (s->kind == END)
        return LS_LINE_FAIL(sheet, "the line ends where there should be %s", wanted);
    return LS_LINE_FAIL(sheet, "\"%.60s\" stands where there should be %s", s->text, wanted);
}

/* Scans the first token of the next line that has one; END at the end of the file. */
static ls_status next_line(ls_sheet *sheet, scanner *s)
{
    for (s->kind = END; s->kind == END; scan(s)) {
        LS_TRY(ls_lines_next(&sheet->lines));
        if (!sheet->lines.text)
            return LS_OK;
        sheet->line = sheet->lines.line;
        char *tokens = ls_grow(sheet->tokens, &sheet->token_room, 2 * sheet->lines.length + 1, 1);
        if (!tokens)
            return LS_OUT_OF_MEMORY();
        *s = (scanner){sheet->lines.text, sheet->tokens = tokens};
        sheet->empty_rows += sheet->cells && !s->at[strspn(s->at, ", \t")] && strchr(s->at, ',');
    }
    return LS_OK;
}

static ls_status read_values(ls_sheet *sheet, scanner *s, ls_attribute *attribute)
{
    char *last_brace = strrchr(s->at, '}');
    if (last_brace)
        last_brace[1] = '\0'; /* a comment would make like declarations differ */
    const int32_t known = sheet->declarations->count;
    ls_names **domains = ls_grow(sheet->domains, &sheet->domain_room, known + 1, sizeof(ls_names *));
    sheet->domains = domains ? domains : sheet->domains;
    const int32_t id = domains ? ls_names_add(sheet->declarations, s->at) : 0;
    if (!id || (id == known && !(domains[id] = ls_names_new())))
        return LS_OUT_OF_MEMORY();
    *attribute = (ls_attribute){LS_NOMINAL, domains[id]};
    if (id < known)
        return LS_OK;
    while (is_text(scan(s)))
        if (!ls_names_add(domains[id], s->text))
            return LS_OUT_OF_MEMORY();
    if (domains[id]->count == 1)
        return unexpected(sheet, s, "a nominal value");
    return s->kind == CLOSING ? LS_OK : unexpected(sheet, s, "a value or the closing }");
}

/* To reach the limit by keeping them would take gigabytes, so the attributes of a wide file are first counted. */
static ls_status count_attributes(const char *path)
{
    ls_lines lines;
    ls_status status = ls_lines_open(&lines, path);
    for (int64_t count = 0; status == LS_OK && (status = ls_lines_next(&lines)) == LS_OK && lines.text;) {
        if (*lines.text == '@' && tolower((unsigned char)lines.text[1]) == 'd')
            break;
        if (*lines.text == '@' && tolower((unsigned char)lines.text[1]) == 'a' && ++count > LS_MAX_ATTRIBUTES)
            status = LS_LINE_FAIL(&lines, LS_TOO_WIDE, LS_MAX_ATTRIBUTES);
    }
    ls_lines_close(&lines);
    return status;
}

static ls_status read_attribute(ls_sheet *sheet, scanner *s)
{
    if (!is_text(scan(s)))
        return unexpected(sheet, s, "the attribute's name");
    const char *name = s->text;
    ls_attribute attribute;
    size_t length;
    if (scan(s) == OPENING)
        LS_TRY(read_values(sheet, s, &attribute));
    else if (ls_find_in_list("numeric|real|integer", s->text, &length))
        attribute = (ls_attribute){LS_NUMERIC};
    else if (ls_find_in_list("string|date", s->text, &length))
        attribute = (ls_attribute){strcasecmp(s->text, "date") == 0 ? LS_DATE : LS_STRING};
    else if (strcasecmp(s->text, "relational") == 0)
        return LS_LINE_FAIL(sheet, "\"%.200s\" is relational; flatten it into plain attributes", name);
    else
        return unexpected(sheet, s,
                          "numeric, real, integer, string, date or {values}. A name with spaces needs quotes");
    if (sheet->width == WIDE)
        LS_TRY(count_attributes(sheet->path));
    return ls_sheet_add_column(sheet, name, attribute);
}

/* As in 'Music: -C 6', with or without the quotes. */
static int64_t meka_option(const char *relation)
{
    for (const char *at = relation; (at = strstr(at, "-C")); at++) {
        const long count = strtol(at + 2, NULL, 10);
        if (strchr(": \t'\"", at[-1]) && count)
            return count;
    }
    return 0;
}

static ls_status read_header(ls_sheet *sheet)
{
    for (int title_lines = 0;;) {
        scanner s;
        LS_TRY(next_line(sheet, &s));
        if (s.kind == END)
            return LS_FAIL(LS_BAD_INPUT, sheet->width ? "%s has no @data line" : "%s has no @attribute line",
                           sheet->path);
        if (strcasecmp(s.text, "@data") == 0 && sheet->width)
            return scan(&s) == END ? LS_OK : unexpected(sheet, &s, "nothing: rows start on the next line");
        if (strcasecmp(s.text, "@relation") == 0)
            sheet->meka_labels = meka_option(s.at);
        else if (strcasecmp(s.text, "@attribute") == 0)
            LS_TRY(read_attribute(sheet, &s));
        else if (sheet->width || *s.text == '@' || title_lines++ == LS_MAX_TITLE_LINES)
            return unexpected(sheet, &s, sheet->width ? "@attribute or @data" : "@relation or @attribute");
    }
}

static ls_status add_cell(ls_sheet *sheet, const scanner *s, int32_t column)
{
    const ls_names *values = sheet->attributes[column].values;
    const bool missing = s->kind == WORD && s->text[0] == '?' && !s->text[1];
    if (values && !missing && !ls_name_id(values, s->text))
        return LS_LINE_FAIL(sheet, "\"%.60s\" is not among the values that the header declares for \"%.200s\"", s->text,
                            ls_title(sheet, column));
    sheet->cells[sheet->cell_count++] = (ls_cell){column, missing ? NULL : s->text};
    return LS_OK;
}

static ls_status read_sparse(ls_sheet *sheet, scanner *s)
{
    while (scan(s) != CLOSING) {
        const int64_t column = is_text(s->kind) ? ls_parse_count(s->text) : -1;
        if (column < 0)
            return unexpected(sheet, s, "an index, as in {0 1,5 0.3}, or the closing }");
        if (column >= sheet->width)
            return LS_LINE_FAIL(sheet, "index %ld is past the last attribute, which is %d; they count from 0", column,
                                sheet->width - 1);
        if (sheet->attributes[column].given_on == sheet->line)
            return LS_LINE_FAIL(sheet, "index %ld comes twice", column);
        sheet->attributes[column].given_on = sheet->line;
        /* Were this comma a space too, {3,7} would be misread as one entry. */
        if (s->at[strspn(s->at, " \t")] == ',' || !is_text(scan(s)))
            return LS_LINE_FAIL(sheet, "index %ld has no value, or one whose quote is not closed", column);
        LS_TRY(add_cell(sheet, s, (int32_t)column));
    }
    scan(s);
    return LS_OK;
}

static ls_status read_dense(ls_sheet *sheet, scanner *s)
{
    const scanner start = *s;
    int64_t count = 0;
    ls_status status = LS_OK;
    for (; is_text(s->kind); scan(s), count++)
        if (count < sheet->width && status == LS_OK)
            status = add_cell(sheet, s, (int32_t)count);
    if (s->kind == UNCLOSED)
        return unexpected(sheet, s, "a value");
    /* A lost value moves the others, so the count explains more than a value that is out of place. */
    if (count != sheet->width)
        return LS_LINE_FAIL(sheet,
                            "%ld value%s, but the header has %d attributes. The row starts with \"%.40s\"; commas go "
                            "between values, and a missing one is written ?",
                            count, ls_plural(count), sheet->width, start.text);
    return status;
}

static ls_status next_row(ls_sheet *sheet, bool *found)
{
    scanner s;
    LS_TRY(next_line(sheet, &s));
    if (!(*found = s.kind != END))
        return LS_OK;
    sheet->cell_count = 0;
    sheet->weighted = false;
    sheet->sparse = s.kind == OPENING;
    LS_TRY(sheet->sparse ? read_sparse(sheet, &s) : read_dense(sheet, &s));
    if (s.kind == OPENING) {
        const float weight = scan(&s) == WORD ? ls_parse_float(s.text) : NAN;
        if (isnan(weight) || scan(&s) != CLOSING)
            return unexpected(sheet, &s, "the row's weight, as in {0.5}");
        sheet->weighted = weight != 1;
        scan(&s);
    }
    return s.kind == END ? LS_OK : unexpected(sheet, &s, "the end of the row");
}

ls_status ls_arff_open(ls_sheet *sheet, const char *path)
{
    *sheet = (ls_sheet){.path = path, .next = next_row, .declarations = ls_names_new()};
    if (!sheet->declarations)
        return LS_OUT_OF_MEMORY();
    LS_TRY(ls_lines_open(&sheet->lines, path));
    LS_TRY(read_header(sheet));
    sheet->cells = calloc((size_t)sheet->width, sizeof *sheet->cells);
    return sheet->cells ? LS_OK : LS_OUT_OF_MEMORY();
}
