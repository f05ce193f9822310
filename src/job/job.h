/* A recipe brought to life, for any command: its data, model and engine. */
#pragma once

#include <fenv.h>

#include "base/files.h"
#include "base/settings.h"
#include "collectives/threads.h"
#include "engine/engine.h"
#include "engine/seats.h"

struct ls_assets {
    json_t *texts;
    ls_path attachment, source, folder;
    struct ls_assets *resumed;
};

typedef struct ls_job {
    ls_settings *settings; /* the caller's, translated */
    const ls_transport *processes;
    void *self;
    ls_assets assets;
    ls_dataset data;
    ls_model *model;
    bool training;
    int64_t samples;           /* in the largest batch */
    const ls_kernels *kernels; /* the CPU's */
    ls_device_wish wish;
    ls_seats seats;
    int local_ranks;
    fenv_t callers_arithmetic;

    /* Each rank has its own copy of the job, in which these differ. */
    const ls_transport *group;
    int thread; /* among the ranks of this process */
    ls_sampler sampler;
    ls_carried held_out_state;
    ls_limits limits;
    ls_demand demand;
    ls_placement usual; /* what the engine started with */
    ls_engine engine;
} ls_job;

/* The calls come in this order; ls_job_end follows ls_job_begin whatever happens. Those before ls_job_spread do not
 * involve the other processes, so the caller agrees on their result first. */

ls_status ls_job_begin(ls_job *job, const ls_settings *settings, const ls_transport *processes);
/* `from` is a run's folder, a file of weights, or NULL. */
ls_status ls_job_take_assets(ls_job *job, const char *from);
/* These two are for a run that is trained or verified. In doubt, they take a checkpoint's copy. */
ls_status ls_job_take_own_assets(ls_job *job, const char *run);
ls_status ls_job_take_resumed_assets(ls_job *job, const char *run);
ls_status ls_job_load(ls_job *job, const ls_settings *settings, uint64_t trained_on);
ls_status ls_job_build(ls_job *job, bool training);
/* Its last part, which sizes the batches and the demand; again, if the data changes. */
void ls_job_measure(ls_job *job, bool training);
/* Chooses the devices, and runs `task` once for each rank of this process: on a thread for each GPU worker, or once
 * for the CPU. `workers` is over the whole run, or 0. */
ls_status ls_job_spread(ls_job *job, int64_t workers, ls_rank_task *task, void *context);
/* Once more, with no more than the first `cards` of those in each process. */
ls_status ls_job_spread_again(ls_job *job, int cards, ls_rank_task *task, void *context);

/* In the task, on a copy of the job: makes room for the weights. ls_job_close follows whatever happens. */
ls_status ls_job_open(ls_job *job, const ls_transport *group, int thread);
/* Tries the model, on that split too, chooses a placement and starts the workers. */
ls_status ls_job_start(ls_job *job, ls_split held_out);
/* The opening lines on where the work runs. */
/* A batch as --grain and --micro-batch count it: in samples, or in the views of a by_view stage. */
ls_cut ls_job_cut(const ls_job *job, int64_t samples);
void ls_say_devices(const ls_job *job);
void ls_job_close(ls_job *job);

void ls_job_end(ls_job *job);
