/* Running a trained model for a recipe's `predict`. */
#include <math.h>
#include <string.h>

#include "job/answers.h"
#include "job/weights.h"
#include "lockstep/run.h"

enum { PREPARED_GRAINS = 16 }; /* at a time; with no trial, a grain counts as one byte */

struct ls_session {
    ls_job job;
    ls_arena arena; /* of the carried state */
    ls_carried carried;
    int64_t samples;
    ls_thresholds thresholds;
    const char *run;
    FILE *out;
};

typedef ls_tensor *prediction(ls_tape *tape, const void *self);

static ls_status run(ls_session *session, int64_t samples, bool restart, prediction *forward, const void *self,
                     int64_t count, float *values, int32_t *ids)
{
    ls_job *job = &session->job;
    if (samples < 1 || samples > INT32_MAX)
        return LS_FAIL(LS_BAD_INPUT, "a prediction cannot take %ld samples", samples);
    if (restart || samples != session->samples) {
        ls_arena_free(&session->arena);
        session->samples = 0;
        LS_TRY(ls_carried_open(&session->carried, &session->arena, job->model, samples));
        session->samples = samples;
    }
    const ls_batch batch = {.split = LS_TEST, .samples = samples, .seed = job->sampler.seed};
    const ls_pass pass = {&job->engine.replica,    self,          &batch, session->carried,
                          job->model->stage_count, .repeat = true};
    ls_tape *tape = &job->engine.workers[0].tape;
    tape->error.status = LS_OK;
    ls_tape_begin(tape, &pass, (ls_range){0, samples});
    const ls_tensor *result = forward(tape, self);
    if (!LS_REQUIRE(tape, result && result->value && (result->ranked || !ids), "a prediction must return %s",
                    ids ? "ls_rank's result" : "a tensor of values") ||
        !LS_REQUIRE(tape, ls_size(result) == count, "a prediction has %ld values, not %ld", ls_size(result), count))
        return ls_first_error_raise(&tape->error);
    ls_download(tape->device, values, result->value, count * (int64_t)sizeof *values);
    if (ids)
        ls_download(tape->device, ids, result->ranked, count * (int64_t)sizeof *ids);
    ls_carried_commit(&session->carried);
    return ls_wait(tape->device);
}

ls_status ls_session_run(ls_session *session, int64_t samples, bool restart, prediction *forward, const void *self,
                         float *out, int64_t floats)
{
    return run(session, samples, restart, forward, self, floats, out, NULL);
}

ls_status ls_session_rank(ls_session *session, int64_t samples, prediction *forward, const void *self, int64_t k,
                          int32_t *ids, float *scores)
{
    return run(session, samples, false, forward, self, samples * k, scores, ids);
}

double ls_session_threshold(const ls_session *session, const char *metric)
{
    const ls_model *model = session->job.model;
    for (ls_label_metric i = LS_ACC; metric && model->labelling.labels && i < LS_LABEL_METRICS; i++)
        if (strcmp(model->metrics[model->labelling.metrics[i]].name, metric) == 0)
            return ls_threshold_in_use(model, &session->thresholds, i);
    return NAN;
}

static ls_status predict(ls_session *session)
{
    ls_job *job = &session->job;
    const ls_settings *settings = job->settings;
    session->arena.heap = job->engine.memory.heap;
    LS_TRY(ls_weights_of_run(job, session->run, &session->thresholds));
    ls_say_if_untuned(job, &session->thresholds);
    /* A prediction is one small batch, so the workers asked for serve as its threads. A file is worth all the cores. */
    const bool asked = ls_is_set(settings, "workers") || ls_is_set(settings, "threads");
    const int64_t threads = !asked && ls_is_set(settings, "out") ? job->limits.cpus
                                                                 : ls_max(ls_integer(settings, "workers"), 1) *
                                                                       ls_max(ls_integer(settings, "threads"), 1);
    LS_TRY(ls_engine_start(&job->engine, (ls_placement){.kernels = job->kernels,
                                                        .workers = 1,
                                                        .threads = (int)ls_min(threads, job->limits.cpus),
                                                        .worker_memory = job->limits.memory - job->demand.fixed_bytes,
                                                        .spin = true}));
    job->engine.tape_bytes = PREPARED_GRAINS;
    ls_engine_refresh(&job->engine);
    LS_TRY(ls_engine_prepare(&job->engine, &(int){0}));
    return settings->recipe->predict(job->self, settings, session, session->out);
}

static ls_status predict_as_rank(void *context, const ls_transport *group, int thread)
{
    ls_session *session = context;
    ls_status status = ls_job_open(&session->job, group, thread);
    if (status == LS_OK)
        status = predict(session);
    ls_arena_free(&session->arena);
    ls_job_close(&session->job);
    return status;
}

/* Questions are divided among the workers as a held-out split is. */
static ls_status answer_all(ls_job *job, const char *run, ls_answering *answering)
{
    LS_TRY(ls_agree(job->group, job->group->rank == 0 ? ls_weights_of_run(job, run, NULL) : LS_OK));
    LS_TRY(ls_job_start(job, LS_TEST));
    LS_TRY(ls_weights_share(job));
    for (int64_t number = 0; number < ls_batch_count(&job->sampler, LS_TEST); number++)
        LS_TRY(ls_answer_batch(job, answering, ls_held_out_batch(&job->sampler, LS_TEST, number), &(ls_outcome){0}));
    return LS_OK;
}

static ls_status answer_as_rank(void *context, const ls_transport *group, int thread)
{
    const ls_session *session = context;
    ls_job job = session->job;
    ls_answering answering = {group->rank == 0 ? session->out : NULL};
    ls_status status = ls_job_open(&job, group, thread);
    if (status == LS_OK)
        status = answer_all(&job, session->run, &answering);
    ls_answering_close(&answering);
    ls_job_close(&job);
    return status;
}

static ls_status answer_questions(ls_session *session)
{
    ls_job *job = &session->job;
    LS_TRY(job->model->answers.ask(job->self, job->settings, &job->assets, &job->data.samples[LS_TEST]));
    if (job->data.samples[LS_TEST] < 1)
        return LS_FAIL(LS_BAD_INPUT, "there is no question to answer");
    job->model->asked = true;
    ls_job_measure(job, false);
    return ls_job_spread(job, ls_integer(job->settings, "workers"), answer_as_rank, session);
}

static ls_status prepare_and_predict(ls_session *session, const ls_settings *settings)
{
    LS_TRY(ls_job_begin(&session->job, settings, ls_group_alone()));
    LS_TRY(ls_job_take_assets(&session->job, session->run));
    LS_TRY(ls_job_build(&session->job, false));
    if (session->job.model->answers.ask)
        return answer_questions(session);
    if (!settings->recipe->predict)
        return LS_FAIL(LS_BAD_INPUT, "the recipe %s has no `predict`", settings->recipe->name);
    return ls_job_spread(&session->job, 1, predict_as_rank, session);
}

ls_status ls_predict(const char *run, const ls_settings *settings, FILE *out)
{
    ls_session session = {.run = run, .out = out};
    const ls_status status = prepare_and_predict(&session, settings);
    ls_job_end(&session.job);
    return status;
}
