/* A model's weights in a file. */
#pragma once

#include "data/safetensors.h"
#include "training/job.h"

#define LS_CURRENT_WEIGHTS "weights/" /* their prefix in a checkpoint */

ls_array ls_weight_array(const ls_shared *weight, const char *prefix, float *values);

/* `values` has an array for each weight. */
ls_status ls_weights_write(const char *path, const ls_model *model, float *const *values);
bool ls_weights_file_holds(const char *path, ls_replica *replica, float *const *values);

/* From a model file, which must have the model's tensors and no others. */
ls_status ls_weights_read(ls_replica *replica, const char *path);
/* From a run, which may be under way, as --weights says. */
ls_status ls_weights_of_run(ls_job *job, const char *run);
