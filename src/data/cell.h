/* Writing a user's text into a table. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* A comma for a .csv, and else a tab. `path` may be NULL. */
char ls_separator_for(const char *path);
/* A .json or a .jsonl. `path` may be NULL. */
bool ls_is_named_json(const char *path);

/* Writes the text and then the separator. It stays one cell of text: it cannot split a row, command a terminal, or,
 * with `for_sheet`, start a spreadsheet's formula. */
void ls_write_cell(FILE *out, const char *text, char separator, bool for_sheet);
/* Control characters that a model has learnt must not reach a terminal as commands, nor split a list's line. */
void ls_write_visibly(FILE *out, const char *text, bool keep_newlines);
