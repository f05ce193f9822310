/* The training loop. Every rank runs it, and takes each decision from values that all of them have. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "job/result.h"
#include "job/weights.h"
#include "runs/run_folder.h"
#include "training/trainer.h"

/* What depends on a clock or a signal, and so has to be agreed. */
typedef struct wishes {
    int64_t signal, out_of_time, save;
} wishes;

static wishes poll_wishes(const ls_trainer *t)
{
    const ls_settings *settings = t->job.settings;
    const int64_t every = ls_integer(settings, "save-every"), step = t->now.counts.step;
    const double now = ls_now();
    int64_t flags[] = {atomic_load(&ls_stop_signal),
                       ls_is_set(settings, "max-time") && now - t->progress.started >= ls_real(settings, "max-time"),
                       every ? step && step % every == 0 : ls_leads(t) && now >= t->next_save};
    t->job.group->reduce(t->job.group, flags, LS_COUNT(flags), LS_REDUCE_MAX);
    return (wishes){flags[0], flags[1], flags[2]};
}

/* The step of the best weights, or 0 if none were validated or the last are wanted. */
static int64_t kept_best(const ls_trainer *t)
{
    return ls_text_is(t->job.settings, "final-weights", "last") ? 0 : t->now.counts.best_step;
}

/* Brings model.safetensors up to date. */
static ls_status publish(ls_trainer *t)
{
    const int64_t step = t->now.counts.step, wanted = kept_best(t) ? kept_best(t) : step;
    if (t->published_step == wanted)
        return LS_OK;
    const ls_path path = ls_path_join(t->run.text, LS_MODEL_FILE);
    float *const *values = wanted == step ? t->current : t->best;
    const double *scores = kept_best(t) ? t->now.scores.best : NULL;
    const bool may_be_held = t->published_step < 0;
    t->published_step = wanted;
    if (wanted != step)
        LS_TRY(ls_agree(t->job.group, ls_leads(t) ? ls_best_fetch(t) : LS_OK));
    return ls_agree(t->job.group,
                    ls_leads(t) ? ls_weights_write(&t->job, path.text, values, scores, may_be_held) : LS_OK);
}

static ls_status log_line(ls_trainer *t, json_t *line)
{
    ls_tracking_add(t->tracking, line);
    const ls_status status = ls_json_append(t->log, LS_METRICS_FILE, line);
    t->now.counts.log_bytes = ftell(t->log);
    return status;
}

static json_t *new_line(const ls_trainer *t)
{
    const json_int_t step = t->now.counts.step;
    return json_pack("{sI sI}", "step", step, "epoch", (step - 1) / t->epoch_steps + 1);
}

static bool out_of_patience(const ls_trainer *t)
{
    return t->patience && t->now.counts.misses >= t->patience;
}

static ls_status validate(ls_trainer *t, int64_t *signal)
{
    ls_evaluation evaluation = t->logged_evaluation;
    const bool logged = t->has_logged_evaluation;
    t->has_logged_evaluation = false;
    ls_progress_clear_bar(t);
    LS_TRY(ls_steer_to_best(&t->steering, &t->job));
    const ls_path records = ls_predictions_path(t->run.text, (double)t->now.counts.step / (double)t->epoch_steps);
    if (!logged)
        LS_TRY(ls_validate(&t->job, t->now.counts.step, records.text, &evaluation));
    *signal = evaluation.stopped_by;
    if (evaluation.stopped_by)
        return LS_OK;
    const double score = evaluation.scores[t->best_metric], best = t->now.scores.best[t->best_metric];
    const bool higher_is_better =
        t->job.model->metrics[t->best_metric].higher_is_better != ls_switch(t->job.settings, "reverse-best");
    if (!t->now.counts.best_step || (higher_is_better ? score > best : score < best)) {
        t->now.counts.best_step = t->now.counts.step;
        t->now.counts.misses = 0;
        memcpy(t->now.scores.best, evaluation.scores, sizeof evaluation.scores);
    } else {
        t->now.counts.misses++;
    }
    if (logged)
        return LS_OK;
    ls_progress_evaluation(t, &evaluation);
    LS_TRY(ls_agree(t->job.group,
                    ls_leads(t) ? log_line(t, ls_scores_json(new_line(t), t->job.model, LS_VALID, evaluation.scores))
                                : LS_OK));
    if (t->saved_step < 0) /* a model is never on the disk without a checkpoint */
        LS_TRY(ls_checkpoint_save(t));
    return publish(t);
}

/* A GPU's fingerprint comes back with the next step's one wait, unless something needs the log sooner. */
static ls_status log_step(ls_trainer *t)
{
    if (!t->unlogged.due)
        return LS_OK;
    t->unlogged.due = false;
    const int64_t step = t->now.counts.step;
    uint64_t fingerprint;
    LS_TRY(ls_optimiser_await(&t->job.engine, step, &fingerprint));
    if (ls_leads(t)) {
        json_t *line = new_line(t);
        const char *phase = t->job.model->phases[t->unlogged.phase].spec.name;
        if (phase)
            json_object_set_new(line, "phase", json_string(phase));
        json_object_update_new(line, json_pack("{sf sf sf so}", "loss", t->now.scores.loss, "lr",
                                               ls_learning_rate(&t->optimiser.schedule, step), "grad_norm",
                                               t->unlogged.norm, "fingerprint", ls_json_hash(fingerprint)));
        if (t->unlogged.redone)
            json_object_set_new(line, "redone", json_integer(t->unlogged.redone));
        LS_TRY(log_line(t, line));
    }
    t->stepped = t->now;
    return LS_OK;
}

static ls_status commit(ls_trainer *t, const ls_batch *batch, const ls_outcome *outcome)
{
    ls_engine *engine = &t->job.engine;
    ls_device *device = ls_engine_device(engine);
    const ls_model *model = t->job.model;
    if (!isfinite(outcome->totals[0]))
        return LS_DIVERGED(engine, batch->step, "%s", "the loss");
    if (t->now.counts.best_step != t->stepped.counts.best_step && ls_leads(t))
        LS_TRY(ls_best_keep(t, t->current));
    LS_TRY(ls_optimiser_step(&t->optimiser, engine, batch, &t->unlogged.norm));
    ls_carried_commit(&t->carried);
    if (batch->step % t->epoch_steps == 0)
        LS_LAUNCH(device, clear, t->carried.now, t->carried_samples * model->carried_cols * (int64_t)sizeof(float));
    t->now.counts.step = batch->step;
    t->now.scores.loss = outcome->totals[0] / (double)ls_max(batch->terms, 1);
    t->unlogged.due = true;
    t->unlogged.redone = outcome->redone;
    t->unlogged.phase = batch->phase;
    return engine->spec.card ? LS_OK : log_step(t);
}

/* Nothing that a checkpoint holds changes before the update, so a signal can abandon the step. */
static ls_status step(ls_trainer *t, const ls_batch *batch, int64_t *signal)
{
    ls_engine *engine = &t->job.engine;
    ls_outcome outcome;
    if (batch->samples < t->carried_samples) /* a short batch is divided otherwise */
        ls_engine_gather_carried(engine, t->carried, t->carried_samples);
    const ls_status computed =
        ls_engine_gradient(engine, batch, t->carried, batch->step < t->total_steps ? &t->job.sampler : NULL, &outcome);
    if (computed != LS_OK && !engine->diverged)
        return computed;
    LS_TRY(log_step(t)); /* the step before may be why this one diverged */
    LS_TRY(computed);
    *signal = outcome.stopped_by;
    return outcome.stopped_by ? LS_OK : commit(t, batch, &outcome);
}

/* Of that phase, before the run ends or pauses. */
static double steps_left(const ls_trainer *t, int phase, ls_timing step)
{
    const int64_t end = t->pause_step >= 0 ? ls_min(t->pause_step, t->total_steps) : t->total_steps;
    const double seconds = t->steering.most_seconds;
    const double steps =
        fmin((double)(end - t->now.counts.step), fmax(seconds - t->steering.elapsed, 0) / step.seconds);
    return steps * (double)ls_phase_steps(&t->job.sampler, phase) / (double)t->epoch_steps;
}

static ls_status planned_step(ls_trainer *t, int64_t *signal)
{
    ls_job *job = &t->job;
    const double start = ls_now();
    const ls_batch batch = ls_training_batch(&job->sampler, t->now.counts.step + 1);
    LS_TRY(ls_steer(&t->steering, job, batch.phase));
    ls_engine_start_clocks(&job->engine, start);
    LS_TRY(ls_agree(job->group, step(t, &batch, signal)));
    if (*signal)
        return LS_OK;
    const ls_timing timing = ls_time_step(&job->engine);
    const ls_step_report report = {timing, batch.phase, steps_left(t, batch.phase, timing), t->carried, batch.samples};
    ls_news news;
    LS_TRY(ls_steering_observe(&t->steering, job, &report, &news));
    ls_status status = ls_leads(t) ? ls_progress_step(t, batch.samples, timing) : LS_OK;
    if (status == LS_OK && ls_leads(t))
        status = ls_progress_news(t, &news);
    return ls_agree(job->group, status);
}

static bool is_finished(const ls_trainer *t)
{
    return t->now.counts.step == t->total_steps || out_of_patience(t);
}

/* Each round deals with the step just done (saving, validating), and then does the next or leaves. */
static ls_status loop(ls_trainer *t, bool evaluated, int64_t *signal)
{
    for (;;) {
        const wishes wish = poll_wishes(t);
        const bool pause = wish.out_of_time || (t->pause_step >= 0 && t->now.counts.step >= t->pause_step);
        *signal = wish.signal;
        const bool moves = ls_steering_move(&t->steering);
        if (wish.save || pause || *signal || !evaluated || is_finished(t) || moves)
            LS_TRY(ls_agree(t->job.group, log_step(t)));
        if (wish.save || pause || moves || t->now.counts.step == t->total_steps) /* a move gives up every card */
            LS_TRY(ls_checkpoint_save(t));
        if (!evaluated && !*signal)
            LS_TRY(validate(t, signal));
        if (*signal || pause || is_finished(t))
            break;
        if (wish.save)
            LS_TRY(publish(t));
        if (moves)
            return ls_trainer_leave(t);
        LS_TRY(planned_step(t, signal));
        if (*signal)
            break;
        if (t->now.counts.step % t->epoch_steps == 0)
            LS_TRY(ls_engine_end_epoch(&t->job.engine));
        evaluated = !ls_evaluation_due(t);
    }
    LS_TRY(ls_checkpoint_save(t));
    LS_TRY(publish(t));
    return ls_steer_to_best(&t->steering, &t->job);
}

static ls_status explain_divergence(const ls_trainer *t)
{
    atomic_store(&ls_run_diverged, true);
    char *text = NULL;
    size_t size;
    FILE *message = open_memstream(&text, &size);
    if (!message)
        return LS_FAILED;
    fprintf(message, "%s. The same command would fail there again; try a lower --lr, or --clip.", ls_error());
    if (t->saved_step >= 0) {
        fprintf(message, " The checkpoint of step %ld is whole. To go on from this run's weights, change those in:\n",
                t->saved_step);
        ls_print_init_from(t, message);
    } else {
        fprintf(message,
                " Nothing was saved yet, so there is nothing for --init-from; add --overwrite to use %s again.",
                t->run.text);
    }
    fclose(message);
    ls_set_error("%s", text);
    free(text);
    return LS_FAILED;
}

static void use_weights(ls_trainer *t, float *const *values)
{
    const ls_model *model = t->job.model;
    for (int i = 0; i < model->weight_count; i++)
        ls_slot_of(&t->job.engine.replica, model->weights[i])->value = values[i];
    ls_engine_refresh(&t->job.engine);
}

/* With the weights of model.safetensors. The scores stay out of the log, so that a run can still be extended. */
static ls_status score(ls_trainer *t, ls_split split, ls_evaluation *scores)
{
    const int64_t best = kept_best(t);
    const bool earlier = best && best != t->now.counts.step;
    if (earlier)
        LS_TRY(ls_best_share(t));
    use_weights(t, earlier ? t->best : t->current);
    const ls_thresholds thresholds = ls_thresholds_of(t->job.model, best ? t->now.scores.best : NULL);
    const int64_t step = t->now.counts.step;
    const ls_path path = split == LS_TEST
                             ? ls_path_join(t->run.text, LS_TEST_PREDICTIONS_FILE)
                             : ls_predictions_path(t->run.text, (double)(best ? best : step) / (double)t->epoch_steps);
    const char *records = t->has_work || !ls_exists(path.text) ? path.text : NULL;
    const ls_status status = split == LS_TEST ? ls_test(&t->job, step, thresholds, records, scores)
                                              : ls_validate(&t->job, step, records, scores);
    use_weights(t, t->current);
    return status;
}

/* Adds the closing scores to `closing`: the test split's and, under --score-only, the validation split's. */
static ls_status score_at_end(ls_trainer *t, json_t *closing, int64_t *signal)
{
    const ls_settings *settings = t->job.settings;
    const bool only = ls_switch(settings, "score-only");
    const bool wanted[] = {
        [LS_VALID] = only && t->eval_every, [LS_TEST] = (only || is_finished(t)) && ls_switch(settings, "final-test")};
    for (ls_split split = LS_VALID; split <= LS_TEST && !*signal; split++) {
        ls_evaluation evaluation = {0};
        if (!wanted[split] || !t->job.data.samples[split])
            continue;
        LS_TRY(score(t, split, &evaluation));
        if (!(*signal = evaluation.stopped_by))
            ls_scores_json(closing, t->job.model, split, evaluation.scores);
    }
    return LS_OK;
}

static ls_status report(ls_result **out, ls_trainer *t, int64_t signal, json_t *closing)
{
    json_t *metrics = t->now.counts.step ? json_pack("{sf}", "train_loss", t->now.scores.loss) : json_object();
    if (t->now.counts.best_step)
        ls_scores_json(metrics, t->job.model, LS_VALID, t->now.scores.best);
    json_object_update(metrics, closing);
    return ls_result_new(out, &t->job,
                         json_pack("{sI sb sI sI so sf sf}", "steps", (json_int_t)t->now.counts.step, "finished",
                                   is_finished(t) && !signal, "signal", (json_int_t)signal, "best_step",
                                   (json_int_t)t->now.counts.best_step, "metrics", metrics, "step_seconds",
                                   ls_step_seconds(&t->progress), "samples_per_second",
                                   ls_samples_per_second(&t->progress)));
}

static ls_status begin(ls_trainer *t, bool *evaluated)
{
    const ls_transport *group = t->job.group;
    atomic_store(&ls_run_under_way, true);
    LS_TRY(ls_open_run(t));
    if (ls_leads(t))
        ls_start_tracking(t);
    ls_checkpoint_plan(t, 0);
    *evaluated = !ls_evaluation_due(t) || t->has_logged_evaluation;
    if (t->has_logged_evaluation)
        LS_TRY(validate(t, &(int64_t){0}));
    t->has_work = !*evaluated || !is_finished(t);
    if (!t->has_work)
        return LS_OK;
    LS_TRY(ls_agree(group, ls_leads(t) ? ls_extend_run(t) : LS_OK));
    return ls_agree(group, ls_leads(t) ? ls_progress_open(t) : LS_OK);
}

static ls_status conclude(ls_result **out, ls_trainer *t, int64_t signal)
{
    const bool finished = is_finished(t) && !signal;
    json_t *closing = json_object();
    ls_status status = score_at_end(t, closing, &signal);
    const bool of_this_step = finished || !kept_best(t);
    if (status == LS_OK && !signal && ls_leads(t))
        ls_tracking_conclude(t->tracking, t->now.counts.step, of_this_step ? closing : NULL);
    if (status == LS_OK)
        ls_progress_farewell(t, finished, t->has_work, closing);
    if (status == LS_OK && out)
        status = report(out, t, signal, closing);
    json_decref(closing);
    return status;
}

ls_status ls_train_on(ls_result **out, ls_trainer *t, const ls_transport *group, int thread)
{
    const double start = ls_now();
    int64_t signal = 0;
    bool evaluated = true;
    LS_TRY(ls_trainer_start(t, group, thread));
    ls_steering_start(&t->steering, &t->job);
    LS_TRY(t->moving ? ls_trainer_arrive(t) : begin(t, &evaluated));
    t->job.engine.stoppable = true;
    t->job.engine.startup_seconds = ls_now() - start;
    const ls_status status = loop(t, evaluated, &signal);
    ls_progress_clear_bar(t);
    if (status != LS_OK)
        return t->job.engine.diverged && !thread ? explain_divergence(t) : status;
    if (t->moving)
        return LS_OK;
    LS_TRY(ls_agree(group, ls_progress_flush(t)));
    return conclude(thread ? NULL : out, t, signal);
}
