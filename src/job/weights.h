/* A model's weights: their first values, and their files. */
#pragma once

#include "engine/mirror.h"
#include "job/job.h"
#include "job/thresholds.h"

/* Prefixes in a checkpoint. */
#define LS_CURRENT_WEIGHTS "weights/"
#define LS_BEST_WEIGHTS "best/"

/* The recipe's pretrained ones, or else from the seed. */
ls_status ls_weights_initialise(ls_job *job);
/* Each ls_state. They begin after the weights. */
ls_array ls_state_array(const ls_job *job, const ls_shared *state);
ls_status ls_states_initialise(ls_job *job);
ls_status ls_weights_hash(ls_job *job, uint64_t *hash);
/* From the first rank to the others, once the job has started. */
ls_status ls_weights_share(ls_job *job);

/* From a checkpoint, or from a model file that has the model's tensors and no others. In training, the data's
 * `head` may differ. */
ls_status ls_weights_read(ls_job *job, const char *path);
/* The assets that go with the weights of a run or of a file; NULL if it has none. */
ls_status ls_assets_read(json_t **out, const char *path);
/* Those in the run's newest whole checkpoint; or NULL. */
json_t *ls_checkpointed_assets(const char *run);
/* From a run, which may be under way, as --weights says. `thresholds`, unless NULL, gets those that go with them. */
ls_status ls_weights_of_run(ls_job *job, const char *run, ls_thresholds *thresholds);
