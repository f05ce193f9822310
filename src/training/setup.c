/* From settings to a trainer that is ready to step. Whatever can be wrong with the input is found here, before the
 * run's folder is touched. */
#include <stdlib.h>
#include <string.h>

#include "training/record.h"
#include "training/result.h"
#include "training/run_folder.h"
#include "training/trainer.h"
#include "training/weights.h"

/* runs/RECIPE-DATASET, where a file with a name that says nothing takes its folder's. */
static ls_path default_folder(const ls_settings *settings)
{
    ls_path data = {""}, folder;
    size_t length;
    char *name = data.text;
    if (ls_is_set(settings, "data") && realpath(ls_text(settings, "data"), data.text)) {
        const bool is_file = !ls_is_folder(data.text);
        name = strrchr(data.text, '/') + 1;
        if (is_file && strrchr(name, '.') > name)
            *strrchr(name, '.') = '\0';
        if (is_file && name > data.text + 1 && ls_find_in_list("input|data|train", name, &length)) {
            name[-1] = '\0';
            name = strrchr(data.text, '/') + 1;
        }
    }
    snprintf(folder.text, sizeof folder.text, "runs/%s%s%.200s", settings->recipe->name, *name ? "-" : "", name);
    return folder;
}

/* The folder whose assets go with the weights of --init-from, if there is one. */
static bool inherited_assets(const char *start, ls_path *folder)
{
    const bool is_run = ls_is_folder(start);
    *folder = is_run ? ls_path_join(start, "") : ls_path_parent(start);
    return (is_run || strcmp(basename(start), LS_MODEL_FILE) == 0) &&
           ls_exists(ls_path_join(folder->text, LS_ASSETS_FILE).text);
}

static ls_status first_weights(ls_trainer *t, json_t **fingerprint)
{
    ls_job *job = &t->job;
    const char *start = ls_text(job->settings, "init-from");
    if (!start) {
        ls_replica_initialise(&job->engine.replica, job->sampler.seed);
        *fingerprint = json_null();
        return LS_OK;
    }
    const ls_status status =
        ls_is_folder(start) ? ls_weights_of_run(job, start) : ls_weights_read(&job->engine.replica, start);
    if (status != LS_OK)
        return LS_FAIL(status, "--init-from: %s", ls_error());
    uint64_t hash = 0;
    for (int i = 0; i < job->model->weight_count; i++)
        hash = ls_fingerprint(t->current[i], (size_t)ls_weight_size(job->model->weights[i]) * sizeof(float), hash);
    *fingerprint = ls_json_hash(hash);
    return LS_OK;
}

static ls_status find_best_metric(ls_trainer *t)
{
    const ls_model *model = t->job.model;
    const char *wanted = ls_text(t->job.settings, "best-metric");
    char known[512] = "";
    for (t->best_metric = 0; t->best_metric < model->metric_count; t->best_metric++) {
        const char *name = model->metrics[t->best_metric].name;
        if (ls_same_spelling(name, wanted, strlen(wanted)) ||
            ls_same_spelling(ls_name_score(model, LS_VALID, t->best_metric).text, wanted, strlen(wanted)))
            return LS_OK;
        snprintf(known + strlen(known), sizeof known - strlen(known), "%s%s", *known ? "|" : "", name);
    }
    return LS_FAIL(LS_BAD_INPUT, "--best-metric takes one of %s, not \"%s\"", known, wanted);
}

static ls_status count_steps(ls_trainer *t)
{
    const ls_job *job = &t->job;
    const ls_settings *settings = job->settings;
    t->epoch_steps = ls_batch_count(&job->sampler, LS_TRAIN);
    if (!t->epoch_steps)
        return LS_FAIL(LS_BAD_INPUT, "%ld training samples are too few for a batch of %ld; lower --batch",
                       job->data.samples[LS_TRAIN], job->sampler.batch);
    /* A flag's --epochs beats a file's steps. */
    const bool by_steps = ls_is_set(settings, "steps") &&
                          ls_settings_entry(settings, "steps")->source >= ls_settings_entry(settings, "epochs")->source;
    if (!by_steps && ls_integer(settings, "epochs") > INT32_MAX / t->epoch_steps)
        return LS_FAIL(LS_BAD_INPUT, "a run may have %d steps at most; lower --epochs", INT32_MAX);
    t->total_steps = by_steps ? ls_integer(settings, "steps") : ls_integer(settings, "epochs") * t->epoch_steps;
    t->eval_every = ls_is_set(settings, "eval-every") ? ls_integer(settings, "eval-every") : t->epoch_steps;
    if (!job->data.samples[LS_VALID])
        t->eval_every = 0;
    t->patience = ls_integer(settings, "patience");
    return LS_OK;
}

static ls_status allocate(ls_trainer *t)
{
    const ls_model *model = t->job.model;
    t->carried_samples = ls_min(t->job.sampler.batch, t->job.data.samples[LS_TRAIN]);
    LS_TRY(ls_carried_open(&t->carried, &t->arena, model, t->carried_samples));
    t->current = ls_arena_take(&t->arena, model->weight_count * (int64_t)sizeof(float *));
    t->best = ls_arena_take(&t->arena, model->weight_count * (int64_t)sizeof(float *));
    if (!t->current || !t->best)
        return LS_OUT_OF_MEMORY();
    for (int i = 0; i < model->weight_count; i++) {
        t->current[i] = ls_slot_of(&t->job.engine.replica, model->weights[i])->value;
        t->best[i] = ls_arena_take(&t->arena, ls_weight_size(model->weights[i]) * (int64_t)sizeof(float));
        if (!t->best[i])
            return LS_OUT_OF_MEMORY();
    }
    return ls_optimiser_open(&t->optimiser, model, t->job.settings, t->total_steps);
}

static ls_status prepare(ls_trainer *t, const ls_settings *settings, const ls_transport *group)
{
    ls_job *job = &t->job;
    const char *start = ls_text(settings, "init-from");
    ls_path assets;
    LS_TRY(ls_job_begin(job, settings, group, start && inherited_assets(start, &assets) ? assets.text : NULL));
    if (ls_is_set(settings, "out"))
        snprintf(t->run.text, sizeof t->run.text, "%s", ls_text(settings, "out"));
    else
        t->run = default_folder(settings);
    LS_TRY(ls_job_load(job, settings, 0));
    LS_TRY(ls_job_build(job, true));
    LS_TRY(count_steps(t));
    LS_TRY(find_best_metric(t));
    LS_TRY(allocate(t));
    json_t *init;
    LS_TRY(first_weights(t, &init));
    json_t *resolved = json_pack("{sI sI sI ss so}", "steps", (json_int_t)t->total_steps, "eval-every",
                                 (json_int_t)t->eval_every, "grain", (json_int_t)job->demand.grain, "best-metric",
                                 job->model->metrics[t->best_metric].name, "init-from", init);
    t->record = ls_record_new(settings, resolved, job->data.fingerprint);
    return t->record ? LS_OK : LS_OUT_OF_MEMORY();
}

static ls_status check_same_experiment(const ls_trainer *t)
{
    char *text = json_dumps(t->record, JSON_SORT_KEYS);
    const uint64_t own = text ? ls_fingerprint(text, strlen(text), 0) : 0;
    uint64_t first = own;
    free(text);
    t->job.group->broadcast(&first, sizeof first, 0);
    return first == own ? LS_OK
                        : LS_FAIL(LS_BAD_INPUT, "the data, the settings or lockstep's version differ from rank 0's");
}

ls_status ls_trainer_setup(ls_trainer *t, const ls_settings *settings, const ls_transport *group)
{
    LS_TRY(ls_agree(group, prepare(t, settings, group)));
    LS_TRY(ls_agree(group, check_same_experiment(t)));
    const ls_batch first = ls_training_batch(&t->job.sampler, 1);
    return ls_job_start(&t->job, &first);
}
