#include "job/evaluate.h"

#include <math.h>

#include "job/agreement.h"
#include "job/result.h"
#include "job/weights.h"
#include "runs/record.h"
#include "runs/run_folder.h"

enum { SECONDS_BETWEEN_LINES = 30 };

/* `spoilt` says that labels have been counted twice, which is too rare to be worth a copy of the counts for each batch.
 */
static ls_status score_batches(ls_job *job, ls_split split, ls_carried carried, ls_answering *answering,
                               ls_evaluation *out, bool *spoilt)
{
    *spoilt = false;
    const int64_t batches = ls_batch_count(&job->sampler, split);
    int64_t terms = 0;
    double last_line = ls_now();
    LS_TRY(ls_engine_prepare(&job->engine, &out->stopped_by));
    for (int64_t number = 0; number < batches && !out->stopped_by && !*spoilt; number++) {
        const ls_batch batch = ls_held_out_batch(&job->sampler, split, number);
        ls_outcome outcome;
        if (number && batch.samples < ls_largest_batch(&job->sampler, split)) /* a short batch is divided otherwise */
            ls_engine_gather_carried(&job->engine, carried, ls_largest_batch(&job->sampler, split));
        LS_TRY(ls_model_searches(job->model) ? ls_answer_batch(job, answering, batch, &outcome)
                                             : ls_engine_forward(&job->engine, &batch, carried, &outcome));
        ls_carried_commit(&carried);
        out->stopped_by = outcome.stopped_by;
        *spoilt = outcome.restarted && job->model->labelling.labels;
        terms += batch.terms;
        for (int i = 0; i < job->model->metric_count; i++)
            out->scores[i] += outcome.totals[i];
        if (ls_now() - last_line > SECONDS_BETWEEN_LINES) {
            ls_say(job->settings, "Scoring the %s split: batch %ld of %ld", ls_split_names[split], number + 1, batches);
            last_line = ls_now();
        }
    }
    for (int i = 0; i < job->model->metric_count; i++)
        out->scores[i] = ls_json_rounded(out->scores[i] / (double)ls_max(terms, 1));
    if (job->model->accuracy)
        out->scores[job->model->accuracy] =
            ls_json_rounded((double)answering->right / (double)job->data.samples[split]);
    return LS_OK;
}

/* With NULL for the thresholds, it tunes them. */
static ls_status score_all(ls_job *job, ls_split split, int64_t step, const ls_thresholds *thresholds,
                           ls_answering *answering, ls_evaluation *out)
{
    const int64_t carried = ls_largest_batch(&job->sampler, split) * job->model->carried_cols;
    for (bool spoilt = true; spoilt;) {
        *out = (ls_evaluation){0};
        LS_LAUNCH(ls_engine_device(&job->engine), clear, job->held_out_state.now, carried * (int64_t)sizeof(float));
        ls_label_counts_clear(job);
        LS_TRY(score_batches(job, split, job->held_out_state, answering, out, &spoilt));
        if (out->stopped_by)
            return LS_OK;
    }
    LS_TRY(ls_label_counts_score(job, thresholds, out->scores));
    for (int i = 0; i < job->model->metric_count; i++)
        if (!isfinite(out->scores[i]))
            return LS_DIVERGED(&job->engine, step, "%s", ls_name_score(job->model, split, i).text);
    return LS_OK;
}

static ls_status score_split(ls_job *job, ls_split split, int64_t step, const ls_thresholds *thresholds,
                             ls_records records, ls_evaluation *out)
{
    ls_answering answering;
    ls_status status = ls_answering_open(&answering, job, records);
    if (status == LS_OK)
        status = score_all(job, split, step, thresholds, &answering, out);
    if (status == LS_OK && !out->stopped_by)
        status = ls_answering_save(&answering, job);
    ls_answering_close(&answering);
    return status;
}

ls_status ls_validate(ls_job *job, int64_t step, ls_records records, ls_evaluation *out)
{
    return score_split(job, LS_VALID, step, NULL, records, out);
}

ls_status ls_test(ls_job *job, int64_t step, ls_thresholds thresholds, ls_records records, ls_evaluation *out)
{
    if (ls_tunes_thresholds(job->model) && thresholds.state != LS_TUNED && job->data.samples[LS_VALID]) {
        LS_TRY(ls_validate(job, step, (ls_records){0}, out));
        if (out->stopped_by)
            return LS_OK;
        thresholds = ls_thresholds_of(job->model, out->scores);
    }
    ls_say_if_untuned(job, &thresholds);
    return score_split(job, LS_TEST, step, &thresholds, records, out);
}

static bool is_named(const ls_settings *settings, const char *name)
{
    return ls_settings_entry(settings, name) && ls_is_set(settings, name);
}

/* Without --data, the data is sought where the run last saw it. Unless a file is named, it must not have changed. */
static ls_status load_data(ls_job *job, const char *run, uint64_t trained_on)
{
    ls_path source;
    if (ls_is_set(job->settings, "data") || !ls_run_source(&source, run))
        return ls_job_load(job, job->settings, trained_on);
    bool names_file = false;
    for (const ls_data_note *note = ls_data_notes; note->setting; note++)
        names_file |= is_named(job->settings, note->setting);
    ls_settings *settings;
    LS_TRY(ls_settings_copy(&settings, job->settings));
    ls_status status = ls_run_recall_sources(settings, run);
    if (status == LS_OK)
        status = ls_job_load(job, settings, trained_on);
    ls_settings_free(settings);
    if (status == LS_OK && !names_file && job->data.fingerprint != trained_on)
        return LS_FAIL(LS_BAD_INPUT, "%s has changed since training; to score it as it is now, name it with --data",
                       source.text);
    return status;
}

static bool scores_test(const ls_job *job)
{
    const int64_t *samples = job->data.samples;
    if (ls_is_set(job->settings, "split"))
        return ls_text_is(job->settings, "split", "test");
    if (is_named(job->settings, "test-data") != is_named(job->settings, "valid-data"))
        return is_named(job->settings, "test-data");
    return job->data.fingerprint != job->data.trained_on ? samples[LS_TEST] || !samples[LS_VALID]
                                                         : samples[LS_TEST] && !samples[LS_VALID];
}

static ls_status prepare(ls_job *job, const ls_settings *settings, const ls_transport *group, const char *run,
                         ls_split *split, json_t **record)
{
    LS_TRY(ls_job_begin(job, settings, group));
    LS_TRY(ls_job_take_assets(job, run));
    LS_TRY(ls_record_read(record, run));
    const uint64_t trained_on = ls_json_hash_value(json_object_get(*record, "data"));
    LS_TRY(load_data(job, run, trained_on));
    job->data.trained_on = trained_on; /* a recipe may have cleared it */
    *split = scores_test(job) ? LS_TEST : LS_VALID;
    if (json_object_set_new(json_object_get(*record, "experiment"), "split", json_string(ls_split_names[*split])) != 0)
        return LS_OUT_OF_MEMORY();
    const ls_split other = *split == LS_VALID ? LS_TEST : LS_VALID;
    if (!job->data.samples[*split])
        return LS_FAIL(LS_BAD_INPUT, "this data has no %s split; %s", ls_split_names[*split],
                       job->data.samples[other] ? "use the other --split, or name other data with --data"
                                                : "name other data with --data");
    return ls_job_build(job, false);
}

typedef struct scoring {
    ls_job prepared;
    const char *run;
    ls_split split;
    ls_result **out;
} scoring;

/* Only the run's own validation split ever tunes a threshold. */
static ls_status score_run(ls_job *job, ls_split split, int64_t step, ls_thresholds thresholds, ls_evaluation *out)
{
    const ls_records records = {job->group->rank == 0 ? job->model->answers.records : NULL};
    if (job->data.fingerprint == job->data.trained_on)
        return split == LS_VALID ? ls_validate(job, step, records, out) : ls_test(job, step, thresholds, records, out);
    ls_say_if_untuned(job, &thresholds);
    return score_split(job, split, step, &thresholds, records, out);
}

static ls_status evaluate(ls_result **out, ls_job *job, const char *run, ls_split split)
{
    const int64_t step = ls_max(ls_newest_checkpoint(run), 0);
    /* One rank reads for all, since a run that is under way may replace its files between two readers. */
    ls_thresholds thresholds = {LS_UNTUNED};
    LS_TRY(ls_agree(job->group, job->group->rank == 0 ? ls_weights_of_run(job, run, &thresholds) : LS_OK));
    job->group->broadcast(job->group, &thresholds, sizeof thresholds, 0);
    LS_TRY(ls_job_start(job, split));
    LS_TRY(ls_weights_share(job));
    ls_say(job->settings, "Data:    %s", job->data.summary);
    ls_say_devices(job);
    if (*job->data.remarks)
        ls_say(job->settings, "%s", job->data.remarks);
    ls_evaluation evaluation;
    const double start = ls_now();
    LS_TRY(score_run(job, split, step, thresholds, &evaluation));
    const double seconds = ls_now() - start;
    const ls_status status =
        job->thread ? LS_OK
                    : ls_result_new(out, job,
                                    json_pack("{sI so sf sf}", "steps", (json_int_t)step, "metrics",
                                              ls_scores_json(json_object(), job->model, split, evaluation.scores),
                                              "step_seconds", seconds / (double)ls_batch_count(&job->sampler, split),
                                              "samples_per_second", (double)job->data.samples[split] / seconds));
    return ls_agree(job->group, status);
}

static ls_status evaluate_as_rank(void *context, const ls_transport *group, int thread)
{
    const scoring *shared = context;
    ls_job job = shared->prepared;
    ls_status status = ls_job_open(&job, group, thread);
    if (status == LS_OK)
        status = evaluate(shared->out, &job, shared->run, shared->split);
    ls_job_close(&job);
    return status;
}

ls_status ls_evaluate(ls_result **out, const char *run, const ls_settings *settings)
{
    const ls_transport *processes;
    LS_TRY(ls_group_join(&processes));
    scoring s = {.run = run, .out = out};
    json_t *record = NULL; /* with the split among its settings */
    ls_status status = ls_agree(processes, prepare(&s.prepared, settings, processes, run, &s.split, &record));
    if (status == LS_OK)
        status = ls_agree_on_experiment(&s.prepared, record);
    json_decref(record);
    if (status == LS_OK)
        status = ls_job_spread(&s.prepared, ls_integer(s.prepared.settings, "workers"), evaluate_as_rank, &s);
    ls_job_end(&s.prepared);
    return status;
}
