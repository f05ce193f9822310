/* The state of a training run, which train.c steps and the files named below share.
 * Only a keeper touches the folder: the first rank, and one for each further disk. */
#pragma once

#include "base/files.h"
#include "engine/mirror.h"
#include "engine/optimiser.h"
#include "job/evaluate.h"
#include "lockstep/run.h"
#include "planner/steering.h"
#include "tracking/tracking.h"
#include "training/saver.h"

/* How far a run has come. A checkpoint holds it as it was after a step's update and before that step's evaluation, so
 * its bytes do not depend on why it was saved, and a run that ends there can still be extended. */
typedef struct ls_standing {
    struct {
        int64_t step, best_step, misses, log_bytes;
    } counts;
    struct {
        double loss, best[LS_MAX_METRICS];
    } scores;
} ls_standing;

typedef struct ls_progress {
    bool on_terminal, bar_shown;
    double started, last_line, last_bar;
    int64_t timed_steps, timed_samples; /* since the first, which is the warm-up */
    double timed_seconds, first_seconds;
    int64_t first_samples;
    ls_timing line;            /* of the steps since the last one */
    double validating, saving; /* seconds that those have held up the steps since then */
    FILE *timing;
} ls_progress;

typedef struct ls_trainer {
    ls_job job;
    ls_optimiser optimiser;
    ls_path run;
    bool keeps;
    bool verifies; /* it only reads the folder */
    int lock;
    json_t *record;
    json_t *saved_assets; /* those of the checkpoint that was loaded, or NULL */
    json_t *start;        /* the fingerprint of --init-from */
    bool must_resume;     /* those weights are gone */
    bool has_fetched_start;
    int64_t former_steps; /* those of the folder's record, if this command extends it; or 0 */
    bool has_work, has_stepped;
    int best_metric;
    int64_t total_steps, epoch_steps, eval_every, patience;
    int64_t pause_step; /* or -1 */

    ls_standing now, stepped; /* with and without the evaluation of the current step */
    ls_carried carried;
    int64_t carried_samples;
    float **current, **best; /* for each weight; `best` holds from ls_best_share until the next step */
    FILE *best_file;         /* brought up to date just before the next update */
    ls_arena arena, memory;

    struct {
        bool due;
        double norm;
        int redone, phase;
    } unlogged;               /* the latest step's line, until a wait for the device brings its fingerprint */
    uint64_t fingerprints[2]; /* of the last even and odd steps that were logged */
    FILE *log;
    bool revalidates;           /* the checkpoint's step, which may already be the published model's */
    bool has_logged_evaluation; /* the current step's, found in the log on resuming */
    ls_evaluation logged_evaluation;
    int64_t saved_step, published_step; /* of the newest checkpoint and of model.safetensors; -1 for none */
    uint64_t loaded_checksum;
    ls_saver *saver; /* a keeper's, or NULL */
    ls_progress progress;
    ls_tracking *tracking; /* the first rank's, or NULL */

    ls_steering steering;
    bool moving;   /* from some cards to others */
    char *luggage; /* the state, while it is on none */
    ls_arena luggage_room;
} ls_trainer;

static inline bool ls_leads(const ls_trainer *trainer)
{
    return trainer->job.group->rank == 0;
}

static inline bool ls_evaluation_due(const ls_trainer *trainer)
{
    const int64_t step = trainer->now.counts.step;
    return trainer->eval_every && step && (step % trainer->eval_every == 0 || step == trainer->total_steps);
}

static inline bool ls_is_finished(const ls_trainer *trainer)
{
    return trainer->now.counts.step == trainer->total_steps ||
           (trainer->patience && trainer->now.counts.misses >= trainer->patience);
}

/* Those that the run's files get. They stay as they began, even if names in the data have changed. */
static inline json_t *ls_run_assets(const ls_trainer *trainer)
{
    return trainer->saved_assets ? trainer->saved_assets : trainer->job.assets.texts;
}

/* The step of the best weights, or 0 if none were validated or the last are wanted. */
static inline int64_t ls_kept_best(const ls_trainer *trainer)
{
    return ls_text_is(trainer->job.settings, "final-weights", "last") ? 0 : trainer->now.counts.best_step;
}

/* setup.c: first once in each process, and then for each of its ranks, on a copy of that trainer. */
ls_status ls_trainer_prepare(ls_trainer *trainer, const ls_settings *settings, const ls_transport *processes);
ls_status ls_trainer_start(ls_trainer *trainer, const ls_transport *group, int thread);
/* Gives up this rank's devices and memory. */
void ls_trainer_stop(ls_trainer *trainer);
void ls_trainer_close_files(ls_trainer *trainer);

/* step.c. `signal` gets that which cut it short, and then nothing has changed. The caller agrees on a step's status. */
ls_status ls_trainer_step(ls_trainer *trainer, const ls_batch *batch, int64_t *signal);
ls_status ls_log_step(ls_trainer *trainer);
ls_status ls_trainer_validate(ls_trainer *trainer, ls_records records, int64_t *signal);
/* With the weights of model.safetensors. The scores stay out of the log, so that a run can still be extended. */
ls_status ls_trainer_score(ls_trainer *trainer, ls_split split, ls_records records, ls_evaluation *scores);
/* Counts a validation as the best, or as a miss. */
void ls_trainer_count(ls_trainer *trainer, const ls_evaluation *evaluation);

/* train.c: starts a rank, and trains until the run ends, pauses or is `moving`. */
ls_status ls_train_on(ls_result **out, ls_trainer *trainer, const ls_transport *group, int thread);

/* move.c: the first on the ranks that end, and the second on those that have then started. */
ls_status ls_trainer_leave(ls_trainer *trainer);
ls_status ls_trainer_arrive(ls_trainer *trainer);

/* resume.c: claims the folder, and brings the trainer to its newest usable checkpoint or to step 0. */
ls_status ls_open_run(ls_trainer *trainer);
/* Records a longer run's steps, and where the data is. Not before there is work to do: a run that stopped early stays
 * as it was. */
ls_status ls_prepare_folder(const ls_trainer *trainer);
/* A run that was expected to resume needs its pretrained weights after all. */
ls_status ls_fetch_start(ls_trainer *trainer);
/* The command that starts a new run from this one's weights. */
void ls_print_init_from(const ls_trainer *trainer, FILE *out);

/* keepers.c. Each process makes these calls on its first rank. */
/* Claims the folder, and finds the processes to which its name means another one. */
ls_status ls_elect_keepers(ls_trainer *trainer);
/* Copies the newest checkpoint that any keeper has loaded, and its log, to the others. Gives its step, or -1. */
ls_status ls_keepers_catch_up(const ls_trainer *trainer, int64_t *step);

/* replicas.c. The ranks' maximum of a ballot shows whether all gave the same value. */
typedef struct ls_ballot {
    int64_t value, complement;
} ls_ballot;

/* For the weights' fingerprint at one of the last two steps that were logged. */
ls_ballot ls_ballot_at(const ls_trainer *trainer, int64_t step);
/* Fails, naming the rank and the tensor, unless those were all alike. */
ls_status ls_check_fingerprints(ls_trainer *trainer, int64_t step, ls_ballot counted);
/* Gathers the carried state, and then does the same for all that a checkpoint holds. */
ls_status ls_compare_replicas(ls_trainer *trainer);

/* best.c. Only a keeper has them. */
ls_status ls_best_open(ls_trainer *trainer);
ls_status ls_best_keep(ls_trainer *trainer, float *const *values);
/* Between steps, and before anything is written to `best`. */
void ls_best_borrow(ls_trainer *trainer);
/* Fetches them for all ranks. */
ls_status ls_best_share(ls_trainer *trainer);

/* checkpoint.c */
/* Both hand a file to the saver, unless the run has it. */
ls_status ls_checkpoint_save(ls_trainer *trainer);
ls_status ls_model_publish(ls_trainer *trainer);
/* Whether the run has these files as it would write them now. */
bool ls_assets_are_kept(const ls_trainer *trainer);
ls_status ls_attachment_compare(const ls_trainer *trainer, bool *same);
ls_status ls_checkpoint_compare(ls_trainer *trainer, bool *same);
ls_status ls_model_compare(ls_trainer *trainer, bool *same);
/* Gives only the counts. */
ls_status ls_checkpoint_peek(const ls_trainer *trainer, int64_t step, ls_standing *standing);
/* LS_BAD_INPUT means that this checkpoint is unusable, and that nothing has changed. */
ls_status ls_checkpoint_load(ls_trainer *trainer, int64_t step);
/* All that a rank goes on from: the first `count` arrays. Close the mirror even if this fails. */
ls_status ls_checkpoint_list(ls_mirror *state, ls_trainer *trainer, int *count);
/* Hands the first rank's state to the others. */
ls_status ls_checkpoint_share(ls_trainer *trainer);

/* progress.c */
void ls_start_tracking(ls_trainer *trainer);
ls_status ls_progress_open(ls_trainer *trainer);
ls_status ls_progress_step(ls_trainer *trainer, int64_t samples, ls_timing timing);
ls_status ls_progress_news(ls_trainer *trainer, const ls_news *news);
void ls_progress_evaluation(ls_trainer *trainer, const ls_evaluation *evaluation);
void ls_progress_clear_bar(ls_trainer *trainer);
/* `closing` has the scores that followed the last step, by name. */
void ls_progress_farewell(const ls_trainer *trainer, bool finished, bool worked, json_t *closing);
double ls_step_seconds(const ls_progress *progress);
double ls_samples_per_second(const ls_progress *progress);
