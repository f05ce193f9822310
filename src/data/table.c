#include "data/table.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "data/numbers.h"

enum { BUFFER_BYTES = 4 * LS_MAX_ROW_BYTES, MOST_IDLE_LINES = 1 << 22 };

static const char *const usual_separators[] = {"\t", ",", ";", "|", "::", " "};

bool ls_is_usual_separator(const char *separator)
{
    for (size_t i = 0; i < LS_COUNT(usual_separators); i++)
        if (strcmp(separator, usual_separators[i]) == 0)
            return true;
    return false;
}

bool ls_cell_is_missing(const char *cell)
{
    static const char *const words[] = {"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None"};
    for (size_t i = 0; i < LS_COUNT(words); i++)
        if (*cell == *words[i] && strcmp(cell, words[i]) == 0)
            return true;
    return false;
}

/* Keeps a whole row's bytes ahead, with a NUL after the last. */
static ls_status fill(ls_table *t)
{
    const size_t kept = (size_t)(t->end - t->at);
    if (kept > LS_MAX_ROW_BYTES || feof(t->file))
        return LS_OK;
    memmove(t->buffer, t->at, kept);
    const size_t size = kept + fread(t->buffer + kept, 1, BUFFER_BYTES - kept, t->file);
    t->buffer[size] = '\0';
    t->at = t->buffer;
    t->end = t->buffer + size;
    return ferror(t->file) ? LS_FAIL(LS_BAD_INPUT, "cannot read %s: %s", t->path, strerror(errno)) : LS_OK;
}

static bool ends_row(char c)
{
    return c == '\n' || c == '\r' || !c;
}

static inline bool ends_cell(const char *at, const char *separator)
{
    return ends_row(*at) || (*at == *separator && (!separator[1] || strncmp(at, separator, strlen(separator)) == 0));
}

/* Copies what lies between quotes, and gives what follows; or NULL if the quote is not closed. */
static const char *unquote(ls_table *t, const char *at, char **out)
{
    const int64_t first_line = t->next_line;
    for (at++; *at && (*at != '"' || at[1] == '"'); at += 1 + (*at == '"')) {
        t->next_line += *at == '\n';
        *(*out)++ = *at;
    }
    /* Over several lines, a quote in mid-cell is some later cell's opening one. */
    return *at && (t->next_line == first_line || ends_cell(at + 1, t->separator)) ? at + 1 : NULL;
}

static bool opens_quote(const ls_table *t, const char *at)
{
    if (*at != '"' || t->style == LS_VALUES || *t->separator != '\t')
        return *at == '"';
    for (at++; *at && (*at != '"' || at[1] == '"');)
        at += 1 + (*at == '"');
    return t->style == LS_SENTENCES && *at && ends_cell(at + 1 + strspn(at + 1, " "), t->separator);
}

/* Copies the next row's cells out of the buffer, which stays as it is. */
static ls_status split_row(ls_table *t)
{
    const char *at = t->at, *separator = t->separator;
    const size_t separator_length = strlen(separator);
    const char padding = (char)(*separator == ' ' && separator[1] ? '\t' : ' ');
    char *out = t->row;
    t->line = t->next_line++;
    if (*at == '\xEF' && strncmp(at, "\xEF\xBB\xBF", 3) == 0)
        at += 3;
    t->row_start = at;
    for (t->cell_count = 0;; at += separator_length) {
        if (t->cell_count == LS_MAX_TABLE_COLUMNS)
            return LS_LINE_FAIL(t, "a row may have %d cells at most; look for lost line ends, or use a sparse format",
                                LS_MAX_TABLE_COLUMNS);
        const char *cell = t->cells[t->cell_count++] = out;
        while (*at == padding)
            at++;
        if (opens_quote(t, at) && !(at = unquote(t, at, &out)))
            return LS_LINE_FAIL(t, "cell %d opens a quote that is not closed; close it or remove it", t->cell_count);
        while (!ends_cell(at, separator))
            *out++ = *at++;
        while (out > cell && (out[-1] == ' ' || out[-1] == '\t'))
            out--;
        *out++ = '\0';
        if (ends_row(*at))
            break;
    }
    if (at - t->at >= LS_MAX_ROW_BYTES)
        return LS_LINE_FAIL(t, "a row may take %ld MiB at most; look for lost line ends or a stray quote",
                            LS_MAX_ROW_BYTES / LS_MIB);
    if (!*at && at != t->end)
        return LS_LINE_FAIL(t, "%s", "a NUL byte, so the file is damaged, or is not text");
    t->at = at + (at[0] == '\r' && at[1] == '\n' ? 2 : at[0] != '\0');
    return LS_OK;
}

/* Up to the last that holds something. */
static int used_cells(const ls_table *t)
{
    int count = t->cell_count;
    while (count && !*t->cells[count - 1])
        count--;
    return count;
}

static const char *type_of(const char *title)
{
    const char *colon = strrchr(title, ':');
    return colon ? colon + 1 + strspn(colon + 1, " ") : "";
}

/* The next letter or digit before `end`, in lower case; or 0. */
static int next_letter(const char **at, const char *end)
{
    while (*at < end && (unsigned char)**at < 128 && !isalnum((unsigned char)**at))
        ++*at;
    return *at < end ? tolower((unsigned char)*(*at)++) : 0;
}

static bool is_named(const char *title, const char *names)
{
    const char *colon = strrchr(title, ':'), *title_end = colon ? colon : title + strlen(title);
    for (const char *end; names && *names; names = end + (*end == '|')) {
        const char *at = title;
        end = names + strcspn(names, "|");
        for (int letter; (letter = next_letter(&names, end)) == next_letter(&at, title_end);)
            if (!letter)
                return true;
    }
    return false;
}

static const char *shown_separator(const ls_table *t)
{
    return strcmp(t->separator, "\t") == 0 ? "\\t" : t->separator;
}

static size_t separators_tried(const ls_table *t)
{
    return LS_COUNT(usual_separators) - (t->style != LS_VALUES);
}

static ls_status refuse_header(const ls_table *t, const ls_column *missing)
{
    if (t->cell_count == 1 && t->separator_origin && *t->separator_origin)
        return LS_LINE_FAIL(
            t,
            "no columns in \"%.200s\" with \"%s\", nor when it is split at a tab, comma, semicolon, |, :: or space. "
            "Change that setting to the file's separator",
            t->cells[0], t->separator_origin);
    if (t->cell_count == 1 && t->style == LS_VALUES)
        return LS_LINE_FAIL(
            t,
            "no columns in \"%.200s\" when it is split at \"%s\", nor at a tab, comma, semicolon, |, :: "
            "or space. Give the file's separator with --field-separator",
            t->cells[0], shown_separator(t));
    char found[1024] = "";
    for (int i = 0; i < t->cell_count; i++)
        snprintf(found + strlen(found), sizeof found - strlen(found), "%s\"%.60s\"", i ? ", " : "", t->cells[i]);
    return LS_LINE_FAIL(
        t, "there is no column %s. Split at \"%s\", the columns are %s. %s%s, or add a header if this is none",
        missing->name, shown_separator(t), found, missing->setting ? "Name it with --" : "Add it",
        missing->setting ? missing->setting : "");
}

/* Takes the present row as the header. Counts the columns that it has, and fails on the first that it lacks. */
static ls_status match_columns(ls_table *t, int *matched)
{
    ls_status status = LS_OK;
    *matched = 0;
    for (int number = t->column_count - 1; number >= 0; number--) {
        ls_column *c = &t->columns[number];
        int second = -1;
        c->index = -1;
        for (int pass = 0; pass < 2 && c->index < 0; pass++)
            for (int i = 0; i < t->cell_count; i++)
                if (is_named(t->cells[i], pass ? c->spellings : c->name))
                    *(c->index < 0 ? &c->index : &second) = i;
        *matched += c->index >= 0;
        snprintf(c->title, sizeof c->title, "%s", c->index < 0 ? "" : t->cells[c->index]);
        snprintf(c->type, sizeof c->type, "%s", type_of(c->title));
        if (second >= 0)
            status = LS_LINE_FAIL(t, "both \"%s\" and \"%s\" could be %s; rename one%s%s", c->title, t->cells[second],
                                  c->name, c->setting ? ", or choose with --" : "", c->setting ? c->setting : "");
        if (c->index < 0 && !c->optional)
            status = refuse_header(t, c);
    }
    t->header_count = used_cells(t);
    return status;
}

/* The try that came nearest to a header, whose fault is the one to report. */
typedef struct nearest {
    int score;
    char message[LS_MESSAGE_SIZE];
} nearest;

static bool try_implied_header(ls_table *t)
{
    const char *header = t->implied_header ? t->implied_header(t) : NULL;
    if (!header)
        return false;
    ls_table titles = *t;
    titles.separator = ",";
    titles.at = header;
    titles.end = header + strlen(header);
    int matched;
    t->headless = split_row(&titles) == LS_OK && match_columns(&titles, &matched) == LS_OK;
    t->header_count = titles.header_count;
    if (t->headless) {
        t->at = t->row_start;
        t->next_line = t->line;
    }
    return t->headless;
}

static void start_again(ls_table *t, const char *separator)
{
    t->separator = separator;
    t->at = t->buffer;
    t->next_line = 1;
}

static bool try_separator(ls_table *t, const char *separator, nearest *best)
{
    start_again(t, separator);
    int widest = 0; /* of the rows above: one that is as wide as the header is data, not a title */
    for (int rows = 0; rows <= LS_MAX_TITLE_LINES && t->at < t->end;) {
        int matched = 0;
        ls_status status = split_row(t);
        const bool readable = status == LS_OK;
        const int width = readable ? used_cells(t) : 0;
        if (readable && !width)
            continue;
        if (readable && rows++ == 0 && try_implied_header(t))
            return true;
        if (readable && (status = match_columns(t, &matched)) == LS_OK && width > 1 && widest >= width)
            status = LS_LINE_FAIL(t, "%s", "the header has rows of data above it; move it to the top");
        if (status == LS_OK)
            return true;
        const int score = 1 + 2 * matched + (width > 1 && *separator != ' ');
        if (score > best->score) {
            best->score = score;
            snprintf(best->message, sizeof best->message, "%s", ls_error());
        }
        if (!readable)
            break;
        widest = *separator == ' ' || *t->cells[0] == '#' ? widest : (int)ls_max(widest, width);
    }
    return false;
}

/* A row that starts before this lies whole in the buffer. */
static const char *sure_end(const ls_table *t)
{
    return feof(t->file) ? t->end : t->end - LS_MAX_ROW_BYTES;
}

/* Moves a copy of the table on to a row that holds something. That spoils the cells, which the two share. */
static bool look_ahead(ls_table *copy)
{
    while (copy->at < sure_end(copy) && split_row(copy) == LS_OK)
        if (used_cells(copy))
            return true;
    return false;
}

static ls_status split_again(ls_table *t)
{
    t->at = t->row_start;
    t->next_line = t->line;
    return split_row(t);
}

static bool has_values(const ls_table *t)
{
    for (int i = 0; i < t->cell_count; i++)
        if (isfinite(ls_parse_float(t->cells[i])) || strcmp(t->cells[i], "TRUE") == 0 ||
            strcmp(t->cells[i], "FALSE") == 0)
            return true;
    return false;
}

/* Under a title come more names, and under a header values. */
static bool heads_values(ls_table *t)
{
    if (t->cell_count < 2 || has_values(t))
        return false;
    ls_table below = *t;
    const bool heads = look_ahead(&below) && has_values(&below);
    return split_again(t) == LS_OK && heads;
}

/* R's write.table gives its row names no title. Without its quotes, the title that is lacking could be any. */
static ls_status allow_row_names(ls_table *t)
{
    if (t->headless)
        return LS_OK;
    ls_table below = *t;
    int rows = 0, longer = 0;
    bool quoted = *t->row_start == '"', filled = false;
    for (; rows < LS_MAX_TITLE_LINES && look_ahead(&below); rows++) {
        longer += below.cell_count == t->cell_count + 1;
        filled |= used_cells(&below) == t->cell_count + 1;
        quoted &= *below.row_start == '"';
    }
    LS_TRY(split_again(t));
    if (!filled || 2 * longer <= rows || (rows == 1 && !quoted))
        return LS_OK;
    if (!quoted)
        return LS_LINE_FAIL(t,
                            "the header has %d cells, but the rows have %d. Add the title that it lacks. If each row "
                            "starts with its name, as from R's write.table, that is the first; or save with "
                            "row.names = FALSE",
                            t->cell_count, t->cell_count + 1);
    memmove(t->cells + 1, t->cells, (size_t)t->cell_count++ * sizeof *t->cells);
    t->cells[0] += strlen(t->cells[0]);
    return match_columns(t, &(int){0});
}

static int compare_widths(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* Sentences may leave any cell empty, even in the header; but a row with only its first is a title. */
static int64_t find_wide_row(ls_table *t, const int *widths, int rows)
{
    const int usual = widths[rows / 2];
    while (t->at < sure_end(t) && split_row(t) == LS_OK)
        if (t->cell_count >= usual && used_cells(t) > (usual > 1)) {
            t->header_count = t->cell_count;
            int64_t cells = 0;
            for (int row = 0; row < rows; row++)
                cells += widths[row] == usual ? usual : 0;
            return usual > 1 ? cells + rows : 1;
        }
    return 0;
}

/* Stops at the first row that is as full as most of the first rows are, or at a header that is one short. Gives the
 * cells in the rows of its width. */
static int64_t find_full_row(ls_table *t, const char *separator, ls_status *status)
{
    int used[2 * LS_MAX_TITLE_LINES + 3], widths[LS_COUNT(used)], rows = 0;
    start_again(t, separator);
    for (ls_status read = LS_OK; rows < (int)LS_COUNT(used) && t->at < sure_end(t) && read == LS_OK;) {
        if ((read = split_row(t)) != LS_OK)
            *status = read;
        else if ((used[rows] = used_cells(t)))
            widths[rows++] = t->cell_count;
    }
    qsort(used, (size_t)rows, sizeof *used, compare_widths);
    if (!rows || (used[rows / 2] < 2 && t->style == LS_VALUES))
        return 0;
    start_again(t, separator);
    if (t->style != LS_VALUES) {
        qsort(widths, (size_t)rows, sizeof *widths, compare_widths);
        return find_wide_row(t, widths, rows);
    }
    while (split_row(t) == LS_OK && used_cells(t) < used[rows / 2])
        if (used_cells(t) == t->cell_count && t->cell_count == used[rows / 2] - 1 && heads_values(t))
            break;
    t->header_count = used_cells(t);
    int64_t cells = 0;
    for (int row = 0; row < rows; row++)
        cells += widths[row] >= t->header_count && widths[row] <= t->cell_count + 1 ? t->header_count : 0;
    return cells;
}

/* With no names to look for, the separator is the one that makes the largest even table. */
static ls_status find_unknown_header(ls_table *t)
{
    const char *best = NULL;
    int64_t most = 0;
    ls_status status = LS_OK;
    for (size_t i = 0; i < separators_tried(t); i++) {
        const bool needless = *usual_separators[i] == ' ' && (best || status != LS_OK);
        const int64_t cells = needless ? 0 : find_full_row(t, usual_separators[i], &status);
        best = cells > most ? usual_separators[i] : best;
        most = ls_max(most, cells);
    }
    if (best && (most > 1 || status == LS_OK || t->style == LS_VALUES)) {
        find_full_row(t, best, &status);
        return allow_row_names(t);
    }
    if (status != LS_OK)
        return status;
    return t->at == t->buffer
               ? LS_FAIL(LS_BAD_INPUT, "%s is empty", t->path)
               : LS_FAIL(LS_BAD_INPUT, "%s has no columns when it is split at a tab, comma, semicolon, |, :: or space",
                         t->path);
}

static ls_status refuse_uneven(const ls_table *t)
{
    return LS_LINE_FAIL(t, "%d cell%s, but the header has %d. Look for a lost or stray \"%s\"", t->cell_count,
                        ls_plural(t->cell_count), t->header_count, shown_separator(t));
}

ls_status ls_table_open(ls_table *t)
{
    if (!(t->file = fopen(t->path, "re")))
        return LS_FAIL(LS_BAD_INPUT, "cannot read %s: %s", t->path, strerror(errno));
    t->is_pipe = ftell(t->file) < 0;
    t->at = t->end = t->buffer = malloc(BUFFER_BYTES + 1);
    t->row = malloc(BUFFER_BYTES + 1);
    t->cells = malloc(LS_MAX_TABLE_COLUMNS * sizeof *t->cells);
    if (!t->buffer || !t->row || !t->cells)
        return LS_OUT_OF_MEMORY();
    LS_TRY(fill(t));
    LS_TRY(ls_check_text(t->path, t->buffer, t->end - t->buffer));
    if (t->style == LS_VERBATIM && t->buffer[strspn(t->buffer, "\xEF\xBB\xBF")] == '"')
        t->style = LS_SENTENCES;
    if (!t->column_count)
        return find_unknown_header(t);
    nearest best = {0};
    if (t->separator && *t->separator && try_separator(t, t->separator, &best))
        return allow_row_names(t);
    for (size_t i = 0; i < separators_tried(t); i++)
        if (try_separator(t, usual_separators[i], &best))
            return allow_row_names(t);
    return best.score ? LS_FAIL(LS_BAD_INPUT, "%s", best.message) : LS_FAIL(LS_BAD_INPUT, "%s is empty", t->path);
}

ls_status ls_table_check_idle(const ls_table *t, int64_t useful_line)
{
    if (t->is_pipe && t->line - useful_line > MOST_IDLE_LINES)
        return LS_LINE_FAIL(t, "the pipe has had no usable row for %d lines; look at what writes to it",
                            MOST_IDLE_LINES);
    return LS_OK;
}

ls_status ls_table_next(ls_table *t, bool *found)
{
    const int64_t useful_line = t->line;
    for (*found = false; !*found;) {
        LS_TRY(ls_table_check_idle(t, useful_line));
        LS_TRY(fill(t));
        if (t->at == t->end)
            return LS_OK;
        LS_TRY(split_row(t));
        const int used = used_cells(t);
        if (!used) {
            ++*(t->cell_count > 1 ? &t->empty_rows : &t->blank_lines);
            continue;
        }
        /* A stray or lost separator moves every cell after it, so only the first is then sure. */
        const bool uneven = used > t->header_count || t->cell_count < t->header_count;
        if (!t->column_count) {
            *found = true;
            return uneven ? refuse_uneven(t) : LS_OK;
        }
        for (int number = 0; number < t->column_count; number++) {
            ls_column *c = &t->columns[number];
            if (c->index >= t->cell_count || ((c->index > 0 || t->style != LS_VALUES) && uneven))
                return refuse_uneven(t);
            c->cell = c->index < 0 ? NULL : t->cells[c->index];
            *found |= c->cell && strcmp(c->cell, c->title) != 0; /* joined files repeat their header */
        }
    }
    return LS_OK;
}

void ls_table_close(ls_table *t)
{
    if (t->file)
        fclose(t->file);
    free(t->buffer);
    free(t->row);
    free(t->cells);
}
