/* What a command reports at its end. */
#pragma once

#include "job/job.h"
#include "lockstep/run.h"

extern const char *const ls_split_names[];

typedef struct ls_score_name {
    char text[LS_NAME_SIZE + 8];
} ls_score_name;

/* "valid_loss" */
ls_score_name ls_name_score(const ls_model *model, ls_split split, int metric);
/* Adds each of the model's scores to `object`, and returns it. */
json_t *ls_scores_json(json_t *object, const ls_model *model, ls_split split, const double *scores);

typedef struct ls_scores_line {
    char text[1024];
} ls_scores_line;

/* "valid_loss 1.5832, valid_accuracy 0.5270" */
ls_scores_line ls_describe_metrics(json_t *metrics);
ls_scores_line ls_describe_scores(const ls_model *model, ls_split split, const double *scores);

/* Takes over `figures`, and adds the fields that training and evaluation have in common. */
ls_status ls_result_new(ls_result **out, ls_job *job, json_t *figures);
