/* A recipe brought to life, for any command: its data, model and engine. */
#pragma once

#include <fenv.h>

#include "base/settings.h"
#include "training/engine.h"
#include "training/sampler.h"

struct ls_assets {
    json_t *texts;
};

typedef struct ls_job {
    const ls_settings *settings;
    const ls_transport *group;
    void *self;
    ls_assets assets;
    ls_dataset data;
    ls_model *model;
    ls_sampler sampler;
    ls_limits limits;
    ls_demand demand;
    const ls_kernels *kernels;
    ls_engine engine;
    fenv_t callers_arithmetic;
} ls_job;

/* The calls come in this order; ls_job_end follows ls_job_begin whatever happens. Only ls_job_start involves the
 * other ranks, so the caller agrees on the result of the others first. */

/* `assets_from` is a run's folder, a file of weights, or NULL. */
ls_status ls_job_begin(ls_job *job, const ls_settings *settings, const ls_transport *group, const char *assets_from);
ls_status ls_job_load(ls_job *job, const ls_settings *settings, uint64_t trained_on);
/* Builds the model, and makes room for its weights. */
ls_status ls_job_build(ls_job *job, bool training);
/* Tries the model on `batch`, chooses a placement and starts the workers. */
ls_status ls_job_start(ls_job *job, const ls_batch *batch);
void ls_job_end(ls_job *job);
