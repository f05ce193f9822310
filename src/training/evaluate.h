/* Scoring a held-out split, divided among the workers as a training step is. */
#pragma once

#include "training/job.h"

typedef struct ls_evaluation {
    double scores[LS_MAX_METRICS]; /* rounded as metrics.jsonl holds them, so that a decision can be read back */
    int stopped_by;
} ls_evaluation;

/* `step` is for messages. */
ls_status ls_score_split(ls_job *job, ls_split split, int64_t step, ls_evaluation *out);
