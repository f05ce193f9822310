/* A table in a text file, read one row at a time. It finds its separator, and its header below any title. It takes CSV
 * quotes, any line ending and a byte order mark, drops the spaces around cells, and passes over empty rows. R's row
 * names, which have no title, become a first column with an empty one. */
#pragma once

#include "data/lines.h"

enum { LS_MAX_TABLE_COLUMNS = 1 << 16, LS_MAX_ROW_BYTES = 1 << 20, LS_MAX_TITLE_LINES = 20 };

/* Names match without regard to letter case, punctuation or a `:type` ending. */
typedef struct ls_column {
    const char *name;
    const char *spellings; /* "a|b": tried when no column has the name */
    const char *setting;   /* the one that renames it, for messages */
    bool optional;
    /* Filled in by the table. */
    int index; /* -1 if it is absent */
    char title[128], type[16];
    const char *cell; /* of the present row */
} ls_column;

/* Sentences are never split at spaces, and between tabs their quotes count only around a whole cell. Verbatim cells are
 * the same, but that between tabs their quotes count only if the header has them too. */
typedef enum ls_cell_style { LS_VALUES, LS_SENTENCES, LS_VERBATIM } ls_cell_style;

typedef struct ls_table {
    const char *path;
    ls_column *columns;    /* the first is not optional */
    int column_count;      /* with none, all are wanted, and opening leaves the header in `cells` */
    const char *separator; /* optional: tried before tab, comma, semicolon, |, :: and spaces */
    /* Optional: for a file with no header, the titles, joined by commas, that its first row implies; or NULL. */
    const char *(*implied_header)(const struct ls_table *table);
    const char *separator_origin; /* optional: how the user gave a separator, for messages */
    ls_cell_style style;
    /* Filled in by the table. */
    bool headless, is_pipe;
    int64_t line;                    /* where the present row starts */
    int64_t empty_rows, blank_lines; /* passed over so far; an empty row has separators */
    int cell_count, header_count;
    char **cells;
    FILE *file;
    char *buffer, *row;
    const char *row_start, *at, *end;
    int64_t next_line;
} ls_table;

/* Close the table even if this fails. */
ls_status ls_table_open(ls_table *table);
ls_status ls_table_next(ls_table *table, bool *found);
/* Refuses a pipe that has brought nothing of use for millions of lines, since it may never end. */
ls_status ls_table_check_idle(const ls_table *table, int64_t useful_line);
void ls_table_close(ls_table *table);

/* Whether the table finds this separator unaided. */
bool ls_is_usual_separator(const char *separator);
/* Empty, or one of the words that spreadsheets and pandas write for that. */
bool ls_cell_is_missing(const char *cell);
