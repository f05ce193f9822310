/* Comparing two runs: their settings, their logs and their weights. */
#pragma once

#include "base/files.h"
#include "data/lines.h"

/* Where two logs first differ. */
typedef struct ls_parting {
    ls_path paths[2];
    ls_lines logs[2]; /* at the lines that differ; one that has ended has no text */
    int64_t shared;   /* lines before those */
    int64_t step;     /* of the first of them */
} ls_parting;

/* Reads no more than `lines` of each log, and with `only_steps` passes over all but the steps' own. Close it even if
 * this fails. */
ls_status ls_find_parting(ls_parting *out, const char *const runs[2], const int64_t lines[2], bool only_steps);
void ls_parting_close(ls_parting *parting);
