/* From settings to a trainer that is ready to step. Whatever can be wrong with the input is found here, before the
 * run's folder is touched. */
#include <string.h>
#include <unistd.h>

#include "engine/schedule.h"
#include "job/agreement.h"
#include "job/result.h"
#include "job/weights.h"
#include "runs/record.h"
#include "runs/run_folder.h"
#include "training/trainer.h"

/* runs/RECIPE-DATASET, where a file with a name that says nothing takes its folder's. */
static ls_path default_folder(const ls_settings *settings)
{
    return ls_run_path("runs", settings->recipe->name, ls_text(settings, "data"));
}

/* A run that has a checkpoint no longer needs the weights that it started from. Gives their recorded fingerprint. */
static json_t *outlived_start(const ls_trainer *t, const char *start)
{
    json_t *record = NULL;
    if (!start || ls_exists(start) || ls_newest_checkpoint(t->run.text) < 0 ||
        ls_record_read(&record, t->run.text) != LS_OK)
        return NULL;
    json_t *fingerprint = ls_record_setting(record, "init-from");
    fingerprint = json_is_string(fingerprint) ? json_incref(fingerprint) : NULL;
    json_decref(record);
    return fingerprint;
}

static bool resumes_same_model(const ls_trainer *t)
{
    return t->job.settings->recipe->pretrained && ls_run_model_is(t->run.text, ls_text(t->job.settings, "model")) &&
           ls_newest_checkpoint(t->run.text) >= 0 && ls_exists(ls_path_join(t->run.text, LS_ASSETS_FILE).text);
}

static ls_status first_weights(ls_trainer *t)
{
    ls_job *job = &t->job;
    const char *start = ls_text(job->settings, "init-from");
    if (t->must_resume || job->assets.resumed)
        return LS_OK;
    if (!start)
        return ls_leads(t) ? ls_weights_initialise(job) : LS_OK;
    const bool is_run = ls_is_folder(start);
    const ls_status status = is_run ? ls_weights_of_run(job, start, NULL) : ls_weights_read(job, start);
    if (status != LS_OK)
        return LS_FAIL(status, "--init-from: %s. The sizes must be those that %s was made with%s", ls_error(), start,
                       is_run ? ", which its " LS_RECORD_FILE " lists" : "");
    uint64_t hash = ls_json_fingerprint(job->assets.texts, 0);
    LS_TRY(ls_weights_hash(job, &hash));
    t->start = ls_json_hash(hash);
    return t->start ? LS_OK : LS_OUT_OF_MEMORY();
}

static void note_idle_settings(const ls_settings *settings)
{
    const bool sgd = ls_text_is(settings, "optimizer", "sgd") || ls_text_is(settings, "optimizer", "lars");
    if (ls_text_is(settings, "optimizer", "adafactor") &&
        (ls_is_given(settings, "beta1") || ls_is_given(settings, "beta2") || ls_is_given(settings, "epsilon")))
        ls_say(settings, "Notice: --beta1, --beta2 and --epsilon are Adam's, and do nothing for Adafactor.");
    if (!sgd && ls_is_given(settings, "momentum") && ls_real(settings, "momentum") != 0)
        ls_say(settings, "Notice: --momentum is for --optimizer sgd and lars; Adam's is --beta1.");
    if (ls_is_given(settings, "nesterov") && ls_switch(settings, "nesterov") &&
        !(sgd && ls_real(settings, "momentum") > 0))
        ls_say(settings, "Notice: --nesterov needs --optimizer sgd or lars, and a --momentum.");
    const char *warmup = ls_warmup_setting(settings), *const others[] = {"warmup-ratio", "warmup-epochs"};
    for (size_t i = 0; i < LS_COUNT(others); i++)
        if (ls_is_given(settings, others[i]) && strcmp(warmup, others[i]) != 0)
            ls_say(settings, "Notice: --%s sets the warm-up, in place of --%s.", warmup, others[i]);
    if (ls_is_given(settings, "schedule-cycles") && !ls_text_is(settings, "schedule", "cosine-with-restarts"))
        ls_say(settings, "Notice: --schedule-cycles is for --schedule cosine-with-restarts.");
    if (ls_is_given(settings, "schedule-power") && !ls_text_is(settings, "schedule", "polynomial"))
        ls_say(settings, "Notice: --schedule-power is for --schedule polynomial.");
    if (ls_is_given(settings, "epochs") &&
        ls_settings_entry(settings, "steps")->source == ls_settings_entry(settings, "epochs")->source)
        ls_say(settings, "Notice: --steps sets the length, in place of --epochs.");
}

static ls_status note_what_never_happens(const ls_trainer *t)
{
    const ls_settings *settings = t->job.settings;
    ls_schedule schedule;
    LS_TRY(ls_schedule_read(&schedule, settings, t->total_steps, t->epoch_steps));
    if (schedule.warmup > t->total_steps)
        ls_say(settings,
               "Notice: the warm-up of %ld steps is longer than the run's %ld, so the rate never reaches --lr.",
               schedule.warmup, t->total_steps);
    if (t->patience && ls_is_given(settings, "patience") && !t->eval_every)
        ls_say(settings, "Notice: --patience does nothing, since this run has no validation.");
    return LS_OK;
}

static ls_status find_best_metric(ls_trainer *t)
{
    const ls_model *model = t->job.model;
    const char *wanted = ls_text(t->job.settings, "best-metric");
    char known[512] = "";
    for (t->best_metric = ls_first_metric(model); t->best_metric < model->metric_count; t->best_metric++) {
        const char *name = model->metrics[t->best_metric].name;
        if (model->metrics[t->best_metric].is_threshold)
            continue;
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
    t->total_steps = ls_total_steps(settings, t->epoch_steps);
    if (t->total_steps > INT32_MAX)
        return LS_FAIL(LS_BAD_INPUT, "a run may have %d steps at most; lower --epochs", INT32_MAX);
    t->eval_every = ls_is_set(settings, "eval-every") ? ls_integer(settings, "eval-every")
                                                      : t->epoch_steps * ls_max(job->data.eval_epochs, 1);
    if (!job->data.samples[LS_VALID] || (job->data.eval_epochs < 0 && !ls_is_set(settings, "eval-every")))
        t->eval_every = 0;
    t->patience = ls_integer(settings, "patience");
    t->pause_step = ls_is_set(settings, "stop-after") ? ls_integer(settings, "stop-after") : -1;
    t->pause_step = ls_switch(settings, "score-only") ? 0 : t->pause_step;
    return LS_OK;
}

static ls_status allocate(ls_trainer *t)
{
    const ls_model *model = t->job.model;
    t->carried_samples = ls_largest_batch(&t->job.sampler, LS_TRAIN);
    t->memory.heap = t->job.engine.memory.heap;
    LS_TRY(ls_carried_open(&t->carried, &t->memory, model, t->carried_samples));
    t->current = ls_arena_take(&t->arena, model->weight_count * (int64_t)sizeof(float *));
    if (!t->current)
        return LS_OUT_OF_MEMORY();
    for (int i = 0; i < model->weight_count; i++)
        t->current[i] = ls_slot_of(&t->job.engine.replica, model->weights[i])->value;
    LS_TRY(ls_best_open(t));
    return ls_optimiser_open(&t->optimiser, &t->job.engine, t->total_steps, t->epoch_steps);
}

ls_status ls_trainer_prepare(ls_trainer *t, const ls_settings *settings, const ls_transport *processes)
{
    ls_job *job = &t->job;
    const char *start = ls_text(settings, "init-from");
    LS_TRY(ls_job_begin(job, settings, processes));
    settings = job->settings;
    if (ls_is_set(settings, "out"))
        snprintf(t->run.text, sizeof t->run.text, "%s", ls_text(settings, "out"));
    else
        t->run = default_folder(settings);
    t->start = outlived_start(t, start);
    t->must_resume = t->start != NULL;
    const bool same_model = !start && resumes_same_model(t);
    /* `verify` is not given the flags that said how to read the data, but the assets remember. */
    const bool remembers = t->verifies && !start && !ls_run_model_name(&(ls_path){0}, t->run.text);
    LS_TRY(t->must_resume || remembers ? ls_job_take_own_assets(job, t->run.text) : ls_job_take_assets(job, start));
    if (same_model)
        LS_TRY(ls_job_take_resumed_assets(job, t->run.text));
    if (ls_is_set(settings, "data") && ls_is_folder(t->run.text) &&
        ls_same_file(ls_text(settings, "data"), t->run.text))
        return LS_FAIL(LS_BAD_INPUT, "--out is the --data folder, so the run would become part of its own data; name a "
                                     "folder inside it, or elsewhere");
    const bool brought_assets = json_object_size(job->assets.texts) > 0;
    LS_TRY(ls_job_load(job, settings, 0));
    LS_TRY(ls_job_build(job, true));
    LS_TRY(count_steps(t));
    LS_TRY(find_best_metric(t));

    if (start && !brought_assets && json_object_size(job->assets.texts))
        ls_say(settings,
               "Notice: %s has no vocabulary or id map of its own, so its rows are taken to match this data's.", start);
    if (t->must_resume && strcmp(start, json_string_value(t->start)) != 0)
        ls_say(settings,
               "Notice: --init-from %s is not there. %s has a checkpoint, so it goes on from the weights that it did "
               "start from.",
               start, t->run.text);
    if (t->verifies)
        return LS_OK;
    note_idle_settings(settings);
    return note_what_never_happens(t);
}

/* A process's first rank does this for all of them. */
static ls_status describe_experiment(ls_trainer *t)
{
    const ls_job *job = &t->job;
    LS_TRY(first_weights(t));
    if (ls_leads(t))
        LS_TRY(ls_states_initialise(&t->job));
    json_t *resolved = json_pack("{sI sI sI ss sO?}", "steps", (json_int_t)t->total_steps, "eval-every",
                                 (json_int_t)t->eval_every, "grain", (json_int_t)job->demand.grain, "best-metric",
                                 job->model->metrics[t->best_metric].name, "init-from", t->start);
    json_t *pretrained = job->settings->recipe->pretrained ? json_object_get(job->assets.texts, LS_MODEL_ASSET) : NULL;
    if (pretrained)
        json_object_set(resolved, "model", pretrained);
    t->record = ls_record_new(job->settings, resolved, job->data.fingerprint);
    return t->record ? LS_OK : LS_OUT_OF_MEMORY();
}

ls_status ls_trainer_start(ls_trainer *t, const ls_transport *group, int thread)
{
    LS_TRY(ls_job_open(&t->job, group, thread));
    LS_TRY(ls_agree(group, allocate(t)));
    const bool describes = !thread && !t->moving;
    LS_TRY(ls_agree(group, describes ? describe_experiment(t) : LS_OK));
    LS_TRY(ls_agree(group, describes ? ls_agree_on_experiment(&t->job, t->record) : LS_OK));
    return ls_job_start(&t->job, t->job.data.samples[LS_VALID] ? LS_VALID : LS_TEST);
}

void ls_trainer_stop(ls_trainer *t)
{
    ls_arena_free(&t->arena);
    ls_arena_free(&t->memory);
    ls_optimiser_close(&t->optimiser);
    ls_job_close(&t->job);
}

void ls_trainer_close_files(ls_trainer *t)
{
    ls_saver_free(t->saver);
    FILE *const files[] = {t->log, t->best_file, t->progress.timing};
    for (size_t i = 0; i < LS_COUNT(files); i++)
        if (files[i])
            fclose(files[i]);
    if (t->lock >= 0)
        close(t->lock);
    json_decref(t->record);
    json_decref(t->saved_assets);
    json_decref(t->start);
}
