/* A run's log, metrics.jsonl or timing.jsonl, as an object at a time. */
#pragma once

#include "base/files.h"
#include "data/lines.h"

typedef struct ls_log {
    ls_path path;
    ls_lines lines;
    json_t *entry; /* the present line; NULL at the end. All its numbers are reals. */
    int64_t step;
    int64_t whole_lines; /* so far */
} ls_log;

/* A log that is not there is empty. Close it even if this fails. */
ls_status ls_log_open(ls_log *log, const char *run, const char *name);
/* A last line that is unfinished, as in a run that is under way or was killed, ends the log. */
ls_status ls_log_next(ls_log *log);
void ls_log_close(ls_log *log);

/* Empty if it has no such text. */
const char *ls_text_in(const json_t *object, const char *key);
