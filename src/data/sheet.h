/* Named columns and their rows, from an ARFF or a CSV file. */
#pragma once

#include "base/names.h"
#include "data/table.h"

enum { LS_MAX_ATTRIBUTES = 1 << 24 };
#define LS_TOO_WIDE "a file may have %d columns at most; keep the features that matter"

typedef enum ls_attribute_type { LS_UNDECLARED, LS_NUMERIC, LS_NOMINAL, LS_STRING, LS_DATE } ls_attribute_type;

typedef struct ls_attribute {
    ls_attribute_type type;
    const ls_names *values; /* of a nominal one, as declared */
    int64_t given_on;       /* the last line on which a sparse row gave it */
} ls_attribute;

typedef struct ls_cell {
    int32_t column;
    char *text; /* NULL if it is missing */
} ls_cell;

typedef struct ls_sheet {
    const char *path;
    int32_t width;
    ls_names *titles;
    ls_attribute *attributes;
    int64_t meka_labels; /* -C in the relation's name: so many first columns, or if negative last ones; or 0 */
    ls_status (*next)(struct ls_sheet *sheet, bool *found);
    /* The present row. */
    int64_t line;
    ls_cell *cells;
    int32_t cell_count;
    bool sparse, weighted;
    /* Passed over so far: rows of nothing but separators, and a CSV's blank lines and repeated headers. */
    int64_t empty_rows, other_lines;
    /* The readers' own. */
    int64_t attribute_room, token_room, domain_room;
    ls_lines lines;
    ls_table table;
    char *tokens;
    ls_names *declarations, **domains; /* attributes that are declared alike share their values */
} ls_sheet;

/* Close the sheet even if these fail. */
ls_status ls_arff_open(ls_sheet *sheet, const char *path);
ls_status ls_csv_open(ls_sheet *sheet, const char *path);
void ls_sheet_close(ls_sheet *sheet);

/* For the readers. */
ls_status ls_sheet_add_column(ls_sheet *sheet, const char *title, ls_attribute attribute);

static inline const char *ls_title(const ls_sheet *sheet, int32_t column)
{
    return ls_name(sheet->titles, column + 1);
}

/* What the column holds in a sparse row that leaves it out. */
static inline const char *ls_omitted_text(const ls_sheet *sheet, int32_t column)
{
    return sheet->attributes[column].values ? ls_name(sheet->attributes[column].values, 1) : "0";
}
