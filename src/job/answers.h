/* The answers that the workers' searches find, in the order of their samples. */
#pragma once

#include "job/job.h"

/* The file in which a model that judges its answers lists them; none, if the path is NULL. With `differs`, the file is
 * compared in place of being written. */
typedef struct ls_records {
    const char *path;
    bool *differs;
} ls_records;

/* What becomes of a split's answers. Only the first rank writes. */
typedef struct ls_answering {
    FILE *out; /* `predict`'s output, or the records; may be NULL */
    ls_records records;
    char *text; /* the records wait here, so that their file appears whole or not at all */
    size_t size;
    int64_t right;
    ls_arena arena;
} ls_answering;

/* All ranks make these calls, and the last whatever happens. */
ls_status ls_answering_open(ls_answering *answering, const ls_job *job, ls_records records);
ls_status ls_answering_save(ls_answering *answering, const ls_job *job);
void ls_answering_close(ls_answering *answering);

/* As ls_engine_forward, for a model that searches. All ranks then count the right answers. */
ls_status ls_answer_batch(ls_job *job, ls_answering *answering, ls_batch batch, ls_outcome *outcome);
