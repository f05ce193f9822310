#include "training/job.h"

#include <stdarg.h>
#include <stdlib.h>
#include <xxhash.h>

#include "training/weights.h"

/* Training holds a weight, its gradient, two moments, the best copy, two packed copies and an 8-byte sum. */
enum { TRAINING_BYTES = 36, INFERENCE_BYTES = 8, DEFAULT_GRAIN = 32 };

void ls_say(const ls_settings *settings, const char *format, ...)
{
    if (ls_switch(settings, "quiet") || !ls_group_leads())
        return;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
}

uint64_t ls_fingerprint(const void *bytes, size_t size, uint64_t so_far)
{
    return XXH3_64bits_withSeed(bytes, size, so_far);
}

ls_status ls_asset_put(ls_assets *assets, const char *name, const char *text)
{
    if (json_object_set_new(assets->texts, name, json_string(text)) != 0)
        return LS_FAIL(LS_FAILED, "cannot keep the asset %s: it is not UTF-8, or memory ran out", name);
    return LS_OK;
}

const char *ls_asset(const ls_assets *assets, const char *name)
{
    return json_string_value(json_object_get(assets->texts, name));
}

ls_status ls_job_begin(ls_job *job, const ls_settings *settings, const ls_transport *group, const char *assets_from)
{
    *job = (ls_job){.settings = settings, .group = group, .limits = ls_process_limits(settings, group)};
    /* A host program may round otherwise or flush subnormals. The workers' threads inherit this default. */
    fegetenv(&job->callers_arithmetic);
    fesetenv(FE_DFL_ENV);
    LS_TRY(ls_choose_kernels(&job->kernels, settings));
    if (!settings->recipe || !settings->recipe->load || !settings->recipe->build)
        return LS_FAIL(LS_BAD_INPUT, "a recipe needs `load` and `build`");
    if (assets_from)
        LS_TRY(ls_assets_read(&job->assets.texts, assets_from));
    if (!job->assets.texts)
        job->assets.texts = json_object();
    job->self = calloc(1, settings->recipe->size + 1);
    return job->self && job->assets.texts ? LS_OK : LS_OUT_OF_MEMORY();
}

ls_status ls_job_load(ls_job *job, const ls_settings *settings, uint64_t trained_on)
{
    job->data.trained_on = trained_on;
    LS_TRY(settings->recipe->load(job->self, settings, &job->assets, &job->data));
    for (ls_split split = LS_TRAIN; split <= LS_TEST; split++)
        if (job->data.samples[split] < 0 || job->data.samples[split] >= (int64_t)1 << 48 || job->data.batch[split] < 0)
            return LS_FAIL(LS_BAD_INPUT, "a split holds from 0 to 2^48 - 1 samples");
    return LS_OK;
}

ls_status ls_job_build(ls_job *job, bool training)
{
    const ls_settings *settings = job->settings;
    LS_TRY(ls_model_new(&job->model));
    LS_TRY(settings->recipe->build(job->self, settings, &job->assets, job->model));
    LS_TRY(ls_model_check(job->model));

    job->sampler = (ls_sampler){&job->data, job->self, (uint64_t)ls_integer(settings, "seed"),
                                ls_integer(settings, "batch"), NULL};
    int64_t samples = 1;
    for (ls_split split = LS_TRAIN; split <= LS_TEST; split++)
        samples = ls_max(samples, ls_min(ls_batch_size(&job->sampler, split), job->data.samples[split]));
    const int64_t suggested = ls_min(job->data.grain > 0 ? job->data.grain : DEFAULT_GRAIN, job->sampler.batch);
    const int64_t carried = (training ? 4 : 2) * samples * job->model->carried_cols * (int64_t)sizeof(float);
    job->demand =
        (ls_demand){.grain = ls_is_set(settings, "grain") ? ls_integer(settings, "grain") : suggested,
                    .data_bytes = job->data.bytes,
                    .fixed_bytes = job->model->parameters * (training ? TRAINING_BYTES : INFERENCE_BYTES) + carried};
    const int64_t needed = job->demand.fixed_bytes + job->demand.data_bytes;
    if (needed >= job->limits.memory)
        return LS_FAIL(LS_BAD_INPUT,
                       "the data and a model of %ld parameters need over %ld MiB of memory, and there are %ld; make "
                       "the model smaller, or raise --memory",
                       job->model->parameters, needed / LS_MIB, job->limits.memory / LS_MIB);
    LS_TRY(ls_engine_open(&job->engine, job->model, job->self, job->group, samples, job->demand.grain));
    job->sampler.indices = ls_arena_take(&job->engine.arena, samples * (int64_t)sizeof(int64_t));
    return job->sampler.indices ? LS_OK : LS_OUT_OF_MEMORY();
}

static ls_status choose_placement(ls_job *job, const ls_batch *batch, ls_placement *placement)
{
    const int64_t room = job->limits.memory - job->demand.fixed_bytes - job->demand.data_bytes;
    LS_TRY(ls_engine_try(&job->engine, job->kernels, batch, room, &job->demand));
    return ls_place(placement, job->settings, job->group, job->limits, job->demand);
}

ls_status ls_job_start(ls_job *job, const ls_batch *batch)
{
    ls_placement placement = {.kernels = job->kernels};
    LS_TRY(ls_agree(job->group, choose_placement(job, batch, &placement)));
    return ls_engine_start(&job->engine, placement);
}

void ls_job_end(ls_job *job)
{
    ls_engine_close(&job->engine);
    ls_model_free(job->model);
    if (job->self && job->settings->recipe->release)
        job->settings->recipe->release(job->self);
    free(job->self);
    json_decref(job->assets.texts);
    fesetenv(&job->callers_arithmetic);
}
