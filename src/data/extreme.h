/* The Extreme Classification repository's text format: a line "ROWS FEATURES LABELS", and then for each row a line like
 * "3,7 0:0.5 12:1". Ids count from 0. */
#pragma once

#include "data/lines.h"

typedef struct ls_extreme {
    ls_lines lines;
    int64_t rows, features, labels; /* as the first line says */
    int64_t rows_read, blank_lines, blank_rows;
    char *label_text, *feature_text; /* what is left of the present row */
} ls_extreme;

/* From the first bytes of a file. */
bool ls_looks_extreme(const char *start);

/* Close it with ls_lines_close, even if this fails. */
ls_status ls_extreme_open(ls_extreme *file, const char *path);
/* Fails at the end unless the first line's count of rows was right. */
ls_status ls_extreme_next(ls_extreme *file, bool *found);
/* The present row's next label or feature, or -1 after the last. */
ls_status ls_extreme_label(ls_extreme *file, int32_t *label);
ls_status ls_extreme_feature(ls_extreme *file, int32_t *feature, float *value);
