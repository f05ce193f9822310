/* The counts behind the scores of ls_label_metrics. They are integers, so they add in any order. */
#pragma once

#include "backends/kernels.h"
#include "ops/model.h"

/* The length of the array that holds all of them; 0 for a model without such scores. */
int64_t ls_label_count_size(const ls_model *model);
ls_label_counts ls_label_counts_in(int64_t *array, const ls_model *model);

/* Each threshold's scores, by ls_label_metric. A mean over nothing is 0. */
void ls_label_scores(double scores[LS_LEVELS][LS_LABEL_METRICS], ls_label_counts counts, const ls_model *model);
