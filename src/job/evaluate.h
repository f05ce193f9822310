/* Scoring a held-out split, divided among the workers as a training step is. */
#pragma once

#include "job/answers.h"
#include "job/job.h"
#include "job/thresholds.h"

typedef struct ls_evaluation {
    double scores[LS_MAX_METRICS]; /* rounded as metrics.jsonl holds them, so that a decision can be read back */
    int stopped_by;
} ls_evaluation;

/* `step` is for messages. */
ls_status ls_validate(ls_job *job, int64_t step, ls_records records, ls_evaluation *out);
/* Weights that have no thresholds of their own get them from the validation split first, if there is one. */
ls_status ls_test(ls_job *job, int64_t step, ls_thresholds thresholds, ls_records records, ls_evaluation *out);
