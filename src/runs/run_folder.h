/* A run's folder: who may write to it, and which of its files are ours. docs/runs.md describes them. */
#pragma once

#include "base/files.h"
#include "data/lines.h"
#include "lockstep/recipe.h"
#include "lockstep/settings.h"

#define LS_RECORD_FILE "run.json"
#define LS_MODEL_FILE "model.safetensors"
#define LS_METRICS_FILE "metrics.jsonl"
#define LS_TIMING_FILE "timing.jsonl"
#define LS_ATTACHMENT_FILE "attachment.bin"
#define LS_ASSETS_FILE "assets.json"
#define LS_SOURCE_FILE "data-path.txt"
#define LS_VALID_SOURCE_FILE "valid-data-path.txt"
#define LS_TEST_SOURCE_FILE "test-data-path.txt"
#define LS_MODEL_NAME_FILE "model-name.txt"
#define LS_PUBLISHED_FILE "published.json"
#define LS_TEST_PREDICTIONS_FILE "predictions_predict.json"
#define LS_TRACKING_FILE "tracking-id.txt"
#define LS_CHECKPOINT_FOLDER "checkpoints"

enum { LS_MAX_LOG_LINE = 1 << 18, LS_UNLISTED = -2 };

/* Refuses a pipe or a device in the place of one of the files above. */
ls_status ls_run_check_files(const char *run);
/* As ls_lines_open, without its advice on how to save a data file. */
ls_status ls_run_open_log(ls_lines *lines, const char *path);
/* Creates the folder if need be, and locks it until `lock` is closed or the process ends. */
ls_status ls_run_claim(const char *run, int *lock);
/* A name for a file of the moment, which the next claim removes if it is still there. */
ls_path ls_run_scratch(const char *run, uint64_t number);
/* Whether `path` is one of the files that lockstep keeps there. */
bool ls_run_owns(const char *run, const char *path);
/* Removes the files that lockstep wrote, and no others. */
ls_status ls_run_clear(const char *run);
/* Only the model and the checkpoints. */
ls_status ls_run_clear_weights(const char *run);

/* The folder itself, or the one that this file of weights or checkpoint lies in. */
ls_path ls_run_of(const char *path);

/* A recipe's own files, which LS_PUBLISHED_FILE lists. Fails if one would take the place of somebody else's. */
ls_status ls_run_has_room(const char *run, const ls_file *files);
/* Writes those that are missing. */
ls_status ls_run_publish(const char *run, const ls_file *files);

/* The answers of the validation after that step. */
ls_path ls_predictions_path(const char *run, int64_t step, int64_t epoch_steps);
bool ls_names_predictions(const char *name);
/* Removes the test's answers, before the weights that gave them are replaced. */
void ls_run_forget_test(const char *run);

ls_path ls_checkpoint_path(const char *run, int64_t step);
/* The newest checkpoint's step below `before`; or -1, or LS_UNLISTED with `errno` if the folder cannot be read. */
int64_t ls_checkpoint_before(const char *run, int64_t before);
int64_t ls_newest_checkpoint(const char *run);
/* Keeps `keep` checkpoints: that of `step`, and the newest up to `before`, from which the run came to it. Any others
 * were unusable. Half-written ones go too. */
void ls_checkpoints_prune(const char *run, int64_t before, int64_t step, int64_t keep);

/* Where the data last was. */
typedef struct ls_data_note {
    const char *setting, *file;
} ls_data_note;
extern const ls_data_note ls_data_notes[]; /* --data, then files of held-out data, and then {0} */
ls_status ls_run_note_sources(const char *run, const ls_settings *settings);
bool ls_run_noted(ls_path *out, const char *run, const ls_data_note *note);
bool ls_run_source(ls_path *out, const char *run);
/* Gives those of the settings that are unset their noted values. */
ls_status ls_run_recall_sources(ls_settings *settings, const char *run);
/* What --model was last called. */
ls_status ls_run_note_model(const char *run, const char *name);
bool ls_run_model_name(ls_path *out, const char *run);
bool ls_run_model_is(const char *run, const char *name);
