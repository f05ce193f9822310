/* A model's weights in a file. */
#pragma once

#include "data/safetensors.h"
#include "training/job.h"

/* Prefixes in a checkpoint. */
#define LS_CURRENT_WEIGHTS "weights/"
#define LS_BEST_WEIGHTS "best/"

ls_array ls_weight_array(const ls_shared *weight, const char *prefix, float *values);

/* `values` has an array for each weight. */
ls_status ls_weights_write(const char *path, const ls_job *job, float *const *values);
bool ls_weights_file_holds(const char *path, ls_replica *replica, float *const *values);

/* From a checkpoint, or from a model file that has the model's tensors and no others. */
ls_status ls_weights_read(ls_replica *replica, const char *path);
/* The assets that go with the weights of a run or of a file; NULL if it has none. */
ls_status ls_assets_read(json_t **out, const char *path);
/* From a run, which may be under way, as --weights says. */
ls_status ls_weights_of_run(ls_job *job, const char *run);
