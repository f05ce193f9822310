/* A table's file. Whatever its form, its cells become those of WikiTableQuestions' .tsv, which UnifiedSKG leaves
 * escaped: \n for a new line, \p for | and \\ for a backslash. */
#include <fnmatch.h>
#include <stdlib.h>

#include "data/table.h"
#include "data/utf8.h"
#include "recipes/t5/loading/loading.h"

enum { MOST_CELLS = 1 << 22, MOST_MIB = 1024 };

typedef struct reading {
    t5_table *table;
    const char *path;
    int64_t line, cells;
    ls_string cell;
} reading;

static void append_escaped(ls_string *out, ls_span text)
{
    for (bool after_space = false; text.at < text.end; text.at++) {
        const char c = *text.at, *escape = c == '\n' ? "\\n" : c == '|' ? "\\p" : c == '\\' ? "\\\\" : NULL;
        const bool space = c == ' ' || c == '\t';
        if (escape)
            ls_append_text(out, escape);
        else if (c != '\r' && !(space && after_space))
            ls_append(out, space ? ls_span_of(" ") : (ls_span){text.at, text.at + 1});
        after_space = space;
    }
}

static ls_status add_cell(reading *r, ls_span text, bool is_escaped)
{
    t5_table *t = r->table;
    if (r->cells == MOST_CELLS)
        return LS_LINE_FAIL(r, "a table may have %d cells at most; keep the rows that matter", MOST_CELLS);
    r->cell.size = 0;
    ls_append_text(&r->cell, "");
    (is_escaped ? ls_append : append_escaped)(&r->cell, ls_trimmed(text));
    int32_t *cells = r->cell.failed ? NULL : ls_grow(t->cells, &t->room, r->cells + 1, sizeof *cells);
    if (!cells || !((t->cells = cells)[r->cells++] = ls_names_add(t->texts, r->cell.text)))
        return LS_OUT_OF_MEMORY();
    return ls_is_utf8(r->cell.text) ? LS_OK : LS_LINE_FAIL(r, "%s", "the text " LS_NOT_UTF8);
}

static ls_status end_row(reading *r)
{
    t5_table *t = r->table;
    const int64_t count = r->cells - t->rows * t->width;
    if (t->rows++ && count != t->width)
        return LS_LINE_FAIL(r, "%ld cell%s, but the header has %ld. Look for a lost or stray separator", count,
                            ls_plural(count), t->width);
    t->width = count;
    return LS_OK;
}

/* WikiTableQuestions keeps each .tsv beside its .csv, in folders such as 204-csv. */
static bool is_own_tsv(const char *path)
{
    const char *ending = strrchr(path, '.');
    if (!ending || strcmp(ending, ".tsv") != 0)
        return false;
    ls_path twin;
    snprintf(twin.text, sizeof twin.text, "%.*s.csv", (int)(ending - path), path);
    return ls_exists(twin.text) || fnmatch("*[0-9]-csv/*", path, 0) == 0;
}

/* Quotes mean nothing, and a row of empty cells is a row. */
static ls_status read_tsv(reading *r, ls_lines *lines)
{
    while (lines->text) {
        r->line = lines->line;
        for (char *rest = lines->text, *cell; lines->length && (cell = strsep(&rest, "\t"));)
            LS_TRY(add_cell(r, ls_span_of(cell), true));
        if (lines->length)
            LS_TRY(end_row(r));
        LS_TRY(ls_lines_next(lines));
    }
    return LS_OK;
}

/* In WikiTableQuestions' .csv every cell has quotes, inside which only \" and \\ are escapes. */
static bool is_own_csv(const char *at)
{
    for (; *at == '"'; at += *at == ',' ? 1 : strspn(at, "\n")) {
        for (at++; *at && *at != '"'; at++)
            if (*at == '\\' && *++at != '"' && *at != '\\')
                return false;
        if (!*at++ || (*at != ',' && *at != '\n'))
            return false;
    }
    return !*at;
}

static ls_status read_own_csv(reading *r, char *at)
{
    while (*at) {
        char *start = ++at, *out = start;
        for (; *at != '"'; at++) {
            r->line += *at == '\n';
            at += *at == '\\';
            *out++ = *at;
        }
        LS_TRY(add_cell(r, (ls_span){start, out}, false));
        if (*++at == ',')
            at++;
        else
            LS_TRY(end_row(r));
        for (; *at == '\n'; at++)
            r->line++;
    }
    return LS_OK;
}

/* Spreadsheets end rows with separators to spare. */
static void drop_empty_columns(t5_table *t)
{
    const int32_t empty = ls_name_id(t->texts, "");
    int64_t width = 1;
    for (int64_t cell = 0; cell < t->rows * t->width; cell++)
        width = t->cells[cell] == empty ? width : ls_max(width, cell % t->width + 1);
    for (int64_t row = 1; row < t->rows; row++)
        memmove(t->cells + row * width, t->cells + row * t->width, (size_t)width * sizeof *t->cells);
    t->width = width;
}

static ls_status read_ordinary(reading *r, ls_table *file)
{
    LS_TRY(ls_table_open(file));
    for (bool found = true; found;) {
        r->line = file->line;
        for (int i = 0; i < file->header_count; i++)
            LS_TRY(add_cell(r, ls_span_of(file->cells[i]), false));
        LS_TRY(end_row(r));
        LS_TRY(ls_table_next(file, &found));
    }
    drop_empty_columns(r->table);
    return LS_OK;
}

static ls_status read_file(reading *r, ls_lines *lines, ls_string *whole, ls_table *ordinary)
{
    LS_TRY(ls_check_size(r->path, MOST_MIB, "keep the rows that matter"));
    LS_TRY(ls_lines_open(lines, r->path));
    do
        LS_TRY(ls_lines_next(lines));
    while (lines->text && !lines->length);
    if (!lines->text)
        return LS_FAIL(LS_BAD_INPUT, "%s is empty", r->path);
    if (is_own_tsv(r->path))
        return read_tsv(r, lines);
    r->line = lines->line;
    for (const bool quoted = *lines->text == '"'; quoted && lines->text;) {
        ls_append_text(whole, lines->text);
        ls_append_text(whole, "\n");
        LS_TRY(ls_lines_next(lines));
    }
    if (whole->failed)
        return LS_OUT_OF_MEMORY();
    return whole->text && is_own_csv(whole->text) ? read_own_csv(r, whole->text) : read_ordinary(r, ordinary);
}

ls_status t5_read_table(t5_table *table, const char *path)
{
    *table = (t5_table){.texts = ls_names_new()};
    reading r = {table, path};
    ls_lines lines = {0};
    ls_string whole = {0};
    ls_table ordinary = {path, .style = LS_SENTENCES};
    const ls_status status = table->texts ? read_file(&r, &lines, &whole, &ordinary) : LS_OUT_OF_MEMORY();
    table->fingerprint = (uint64_t)table->width;
    for (int64_t cell = 0; status == LS_OK && cell < table->rows * table->width; cell++) {
        const char *text = ls_name(table->texts, table->cells[cell]);
        table->fingerprint = ls_fingerprint(text, strlen(text), table->fingerprint);
    }
    ls_table_close(&ordinary);
    ls_lines_close(&lines);
    free(whole.text);
    free(r.cell.text);
    return status;
}

void t5_table_free(t5_table *table)
{
    ls_names_free(table->texts);
    free(table->cells);
    free(table->short_cells);
    free(table->small_cells);
    free(table->pieces);
    *table = (t5_table){0};
}
