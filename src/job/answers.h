/* The answers that the workers' searches find, in the order of their samples. */
#pragma once

#include "job/job.h"

/* What becomes of a split's answers. Only the first rank writes. */
typedef struct ls_answering {
    FILE *out;        /* `predict`'s output, or the records; may be NULL */
    const char *path; /* of the records, which wait in `text` so that their file appears whole or not at all */
    char *text;
    size_t size;
    int64_t right;
    ls_arena arena;
} ls_answering;

/* All ranks make these calls, and the last whatever happens. `records` may be NULL. */
ls_status ls_answering_open(ls_answering *answering, const ls_job *job, const char *records);
ls_status ls_answering_save(ls_answering *answering, const ls_job *job);
void ls_answering_close(ls_answering *answering);

/* As ls_engine_forward, for a model that searches. All ranks then count the right answers. */
ls_status ls_answer_batch(ls_job *job, ls_answering *answering, ls_batch batch, ls_outcome *outcome);
