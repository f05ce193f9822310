#include "training/saver.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/machine.h"
#include "base/team.h"
#include "runs/run_folder.h"

/* A large model spaces the checkpoints out. The speed is a guess for the first. */
enum { LEAST_SECONDS_BETWEEN = 60, WORK_PER_SAVING = 200, BYTES_PER_SECOND = 1 << 30 };

typedef enum stage { COPYING, FLUSHING, DONE } stage;

typedef struct errand {
    ls_parcel parcel;
    stage stage;
    double cost; /* at most what it took from training: the seconds until it was copied */
    pthread_t thread;
    bool has_thread;
} errand;

struct ls_saver {
    ls_path run;
    int64_t keep, whole_step;
    int log;
    errand checkpoint, model;
    ls_first_error error;
    pthread_mutex_t lock; /* for the stages, the costs, the error and `whole_step` */
    pthread_cond_t progress;
};

void ls_parcel_free(ls_parcel *parcel)
{
    ls_mirror_close(&parcel->mirror);
    json_decref(parcel->contents.metadata);
    parcel->contents.metadata = NULL;
}

ls_status ls_saver_new(ls_saver **out, const char *run, int64_t keep, int64_t whole_step, int64_t bytes)
{
    ls_saver *saver = *out = malloc(sizeof *saver);
    if (!saver)
        return LS_OUT_OF_MEMORY();
    *saver = (ls_saver){.run = ls_path_join(run, ""),
                        .keep = keep,
                        .whole_step = whole_step,
                        .checkpoint = {.parcel.began = ls_now(), DONE, (double)bytes / BYTES_PER_SECOND},
                        .model.stage = DONE,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .progress = PTHREAD_COND_INITIALIZER};
    return LS_OK;
}

static void reach(ls_saver *saver, errand *e, stage reached, ls_status status)
{
    pthread_mutex_lock(&saver->lock);
    if (reached == FLUSHING)
        e->cost = ls_now() - e->parcel.began;
    if (reached == DONE && status == LS_OK && e == &saver->checkpoint)
        saver->whole_step = e->parcel.step;
    e->stage = reached;
    ls_first_error_keep(&saver->error, status);
    pthread_cond_broadcast(&saver->progress);
    pthread_mutex_unlock(&saver->lock);
}

static void await(ls_saver *saver, const errand *e, stage wanted)
{
    pthread_mutex_lock(&saver->lock);
    while (e->stage < wanted)
        pthread_cond_wait(&saver->progress, &saver->lock);
    pthread_mutex_unlock(&saver->lock);
}

static ls_status copy(ls_saver *saver, errand *e, ls_draft *draft, const char *path)
{
    ls_status status = ls_draft_open(draft, path);
    if (status == LS_OK)
        status = ls_safetensors_print(draft->file, &e->parcel.contents);
    ls_parcel_free(&e->parcel);
    reach(saver, e, FLUSHING, LS_OK);
    return status;
}

static void *write_checkpoint(void *context)
{
    ls_saver *saver = context;
    const char *run = saver->run.text;
    const int64_t step = saver->checkpoint.parcel.step;
    ls_draft draft;
    ls_status status = copy(saver, &saver->checkpoint, &draft, ls_checkpoint_path(run, step).text);
    if (status == LS_OK && fsync(saver->log) != 0)
        status = LS_FAIL(LS_FAILED, "cannot write %s" LS_METRICS_FILE ": %s", run, strerror(errno));
    status = ls_draft_close(&draft, status);
    if (status == LS_OK)
        ls_checkpoints_prune(run, saver->whole_step, step, saver->keep);
    reach(saver, &saver->checkpoint, DONE, status);
    return NULL;
}

/* A model is never on the disk without a checkpoint. */
static void *write_model(void *context)
{
    ls_saver *saver = context;
    ls_draft draft;
    const ls_status status = copy(saver, &saver->model, &draft, ls_path_join(saver->run.text, LS_MODEL_FILE).text);
    await(saver, &saver->checkpoint, DONE);
    reach(saver, &saver->model, DONE, ls_draft_close(&draft, status == LS_OK ? ls_saver_check(saver) : status));
    return NULL;
}

static void join(errand *e)
{
    if (e->has_thread)
        pthread_join(e->thread, NULL);
    e->has_thread = false;
}

static ls_status send(ls_saver *saver, errand *e, ls_parcel parcel, void *(*write)(void *))
{
    const ls_status status = ls_saver_check(saver);
    if (status != LS_OK) {
        ls_parcel_free(&parcel);
        return status;
    }
    e->parcel = parcel;
    reach(saver, e, COPYING, LS_OK);
    e->has_thread = ls_start_helper(&e->thread, write, saver) == 0;
    if (!e->has_thread)
        write(saver);
    return LS_OK;
}

ls_status ls_saver_write_checkpoint(ls_saver *saver, ls_parcel parcel, int log)
{
    ls_saver_finish(saver);
    saver->log = log;
    return send(saver, &saver->checkpoint, parcel, write_checkpoint);
}

ls_status ls_saver_write_model(ls_saver *saver, ls_parcel parcel)
{
    join(&saver->model);
    return send(saver, &saver->model, parcel, write_model);
}

void ls_saver_await_copies(ls_saver *saver)
{
    if (saver) {
        await(saver, &saver->checkpoint, FLUSHING);
        await(saver, &saver->model, FLUSHING);
    }
}

ls_status ls_saver_check(ls_saver *saver)
{
    if (!saver)
        return LS_OK;
    pthread_mutex_lock(&saver->lock);
    const ls_status status = ls_first_error_raise(&saver->error);
    pthread_mutex_unlock(&saver->lock);
    return status;
}

ls_status ls_saver_finish(ls_saver *saver)
{
    if (saver) {
        join(&saver->checkpoint);
        join(&saver->model);
    }
    return ls_saver_check(saver);
}

bool ls_saver_is_due(ls_saver *saver)
{
    if (!saver)
        return true;
    pthread_mutex_lock(&saver->lock);
    const double cost = fmax(saver->checkpoint.cost, saver->model.cost); /* they are copied side by side */
    const double interval = fmax(cost * WORK_PER_SAVING, LEAST_SECONDS_BETWEEN);
    const bool due = saver->checkpoint.stage == DONE && saver->model.stage == DONE &&
                     ls_now() >= saver->checkpoint.parcel.began + interval;
    pthread_mutex_unlock(&saver->lock);
    return due;
}

int64_t ls_saver_whole_step(ls_saver *saver)
{
    if (!saver)
        return -1;
    pthread_mutex_lock(&saver->lock);
    const int64_t step = saver->whole_step;
    pthread_mutex_unlock(&saver->lock);
    return step;
}

void ls_saver_free(ls_saver *saver)
{
    if (saver) {
        join(&saver->checkpoint);
        join(&saver->model);
    }
    free(saver);
}
