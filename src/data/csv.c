/* A table with a header, as a sheet whose columns have no declared types. */
#include <stdlib.h>
#include <string.h>

#include "data/sheet.h"

/* Joined files repeat their header. */
static bool repeats_header(const ls_sheet *sheet)
{
    int32_t same = 0;
    while (same < sheet->width && strcmp(sheet->table.cells[same], ls_title(sheet, same)) == 0)
        same++;
    return same == sheet->width;
}

static ls_status next_row(ls_sheet *sheet, bool *found)
{
    const int64_t blank_before = sheet->table.blank_lines;
    for (;; sheet->other_lines++) {
        LS_TRY(ls_table_next(&sheet->table, found));
        if (!*found || !repeats_header(sheet))
            break;
    }
    sheet->other_lines += sheet->table.blank_lines - blank_before;
    sheet->empty_rows = sheet->table.empty_rows;
    sheet->line = sheet->table.line;
    for (int32_t i = 0; *found && i < sheet->width; i++) {
        char *cell = sheet->table.cells[i];
        const bool is_digit = *cell >= '0' && *cell <= '9';
        sheet->cells[i] = (ls_cell){i, !is_digit && (ls_cell_is_missing(cell) || strcmp(cell, "?") == 0) ? NULL : cell};
    }
    return LS_OK;
}

ls_status ls_csv_open(ls_sheet *sheet, const char *path)
{
    *sheet = (ls_sheet){.path = path, .next = next_row, .table = {path}};
    LS_TRY(ls_table_open(&sheet->table));
    sheet->line = sheet->table.line;
    sheet->cell_count = sheet->table.header_count;
    for (int i = 0; i < sheet->cell_count; i++) {
        char unnamed[32]; /* as pandas calls it */
        snprintf(unnamed, sizeof unnamed, "Unnamed: %d", i);
        const char *title = sheet->table.cells[i];
        if (ls_sheet_add_column(sheet, *title ? title : unnamed, (ls_attribute){LS_UNDECLARED}) != LS_OK)
            return LS_FAIL(LS_BAD_INPUT, "%s, or add a header if this is none", ls_error());
    }
    sheet->cells = calloc((size_t)sheet->width + 1, sizeof *sheet->cells);
    return sheet->cells ? LS_OK : LS_OUT_OF_MEMORY();
}
