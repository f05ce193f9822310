/* The thresholds of ls_label_metrics: choosing them on a validation, and keeping them with the weights that it scored.
 * For a model without such scores, these functions do nothing. */
#pragma once

#include "data/safetensors.h"
#include "job/job.h"

typedef struct ls_thresholds {
    enum { LS_UNTUNED, LS_TUNED_EARLIER /* for other weights of the run */, LS_TUNED } state;
    double at[LS_LABEL_METRICS];
} ls_thresholds;

/* Whether there is a choice: the model has such scores, and no fixed threshold. */
bool ls_tunes_thresholds(const ls_model *model);
/* What a validation with these scores chose. NULL stands for none. */
ls_thresholds ls_thresholds_of(const ls_model *model, const double *scores);
/* What a score uses: the model's fixed threshold, or else the tuned one, or else 0.5. */
double ls_threshold_in_use(const ls_model *model, const ls_thresholds *thresholds, ls_label_metric metric);
/* A notice, unless they are the ones that belong to the weights. */
void ls_say_if_untuned(const ls_job *job, const ls_thresholds *thresholds);

/* Round the batches of a split, on all ranks. The second fills in the scores and their thresholds, which with NULL it
 * chooses. */
void ls_label_counts_clear(ls_job *job);
ls_status ls_label_counts_score(ls_job *job, const ls_thresholds *thresholds, double *scores);

/* For the metadata of a file of weights; NULL unless they are tuned. */
json_t *ls_thresholds_metadata(const ls_model *model, const ls_thresholds *thresholds);
ls_thresholds ls_thresholds_of_file(const ls_model *model, const ls_safetensors *file);
/* From the run's latest validation up to that step. */
ls_thresholds ls_thresholds_of_log(const ls_model *model, const char *run, int64_t step);
