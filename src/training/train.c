/* The training loop. Every rank runs it, and takes each decision from values that all of them have. */
#include <math.h>
#include <stdlib.h>

#include "job/result.h"
#include "runs/run_folder.h"
#include "training/timing_log.h"
#include "training/trainer.h"

/* What depends on a clock or a signal, and so has to be agreed. The replicas' fingerprints go along: those of the
 * step before, since a GPU's come late. */
typedef struct wishes {
    int64_t signal, out_of_time, no_save;
    ls_ballot fingerprint;
} wishes;

static wishes poll_wishes(const ls_trainer *t)
{
    const ls_settings *settings = t->job.settings;
    const int64_t every = ls_integer(settings, "save-every"), step = t->now.counts.step;
    wishes wish = {atomic_load(&ls_stop_signal),
                   ls_is_set(settings, "max-time") && ls_now() - t->progress.started >= ls_real(settings, "max-time"),
                   every ? !step || step % every : !ls_saver_is_due(t->saver), ls_ballot_at(t, step - 1)};
    t->job.group->reduce(t->job.group, (int64_t *)&wish, sizeof wish / sizeof(int64_t), LS_REDUCE_MAX);
    return wish;
}

/* Before anything is made of this step's weights. */
static ls_status settle_step(ls_trainer *t)
{
    LS_TRY(ls_agree(t->job.group, ls_log_step(t)));
    ls_ballot ballot = ls_ballot_at(t, t->now.counts.step);
    t->job.group->reduce(t->job.group, (int64_t *)&ballot, sizeof ballot / sizeof(int64_t), LS_REDUCE_MAX);
    return ls_check_fingerprints(t, t->now.counts.step, ballot);
}

static ls_status validate(ls_trainer *t, int64_t *signal)
{
    ls_progress_clear_bar(t);
    LS_TRY(ls_steer_to_best(&t->steering, &t->job));
    const ls_path records = ls_predictions_path(t->run.text, t->now.counts.step, t->epoch_steps);
    const double start = ls_now();
    LS_TRY(ls_trainer_validate(t, (ls_records){t->keeps ? records.text : NULL}, signal));
    t->progress.validating += ls_now() - start;
    if (*signal)
        return LS_OK;
    t->revalidates = false;
    if (t->saved_step < 0) /* a model is never on the disk without a checkpoint */
        LS_TRY(ls_checkpoint_save(t));
    return ls_model_publish(t);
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
    if (t->keeps && !t->has_stepped)
        ls_run_forget_test(t->run.text);
    t->has_stepped = true;
    LS_TRY(ls_steer(&t->steering, job, batch.phase));
    ls_engine_start_clocks(&job->engine, start);
    LS_TRY(ls_agree(job->group, ls_trainer_step(t, &batch, signal)));
    if (*signal)
        return LS_OK;
    const ls_timing timing = ls_time_step(&job->engine);
    const ls_step_report report = {timing, batch.phase, steps_left(t, batch.phase, timing), t->carried, batch.samples};
    ls_news news;
    LS_TRY(ls_steering_observe(&t->steering, job, &report, &news));
    ls_status status = ls_leads(t) ? ls_progress_step(t, batch.samples, timing) : LS_OK;
    if (status == LS_OK && ls_leads(t))
        status = ls_progress_news(t, &news);
    return ls_agree(job->group, status == LS_OK ? ls_saver_check(t->saver) : status);
}

static ls_status finish_saving(ls_trainer *t)
{
    const double start = ls_now();
    const ls_status status = ls_agree(t->job.group, ls_saver_finish(t->saver));
    t->progress.saving += ls_now() - start;
    return status;
}

/* Each round deals with the step just done (saving, validating), and then does the next or leaves. */
static ls_status loop(ls_trainer *t, bool evaluated, int64_t *signal)
{
    for (;;) {
        const wishes wish = poll_wishes(t);
        LS_TRY(ls_check_fingerprints(t, t->now.counts.step - 1, wish.fingerprint));
        const bool save = !wish.no_save;
        const bool pause = wish.out_of_time || (t->pause_step >= 0 && t->now.counts.step >= t->pause_step);
        *signal = wish.signal;
        const bool moves = ls_steering_move(&t->steering);
        if (save || pause || *signal || !evaluated || ls_is_finished(t) || moves)
            LS_TRY(settle_step(t));
        if (save || pause || moves || t->now.counts.step == t->total_steps) /* a move gives up every card */
            LS_TRY(ls_checkpoint_save(t));
        if (!evaluated && !*signal)
            LS_TRY(validate(t, signal));
        if (*signal || pause || ls_is_finished(t))
            break;
        if (save)
            LS_TRY(ls_model_publish(t));
        if (moves) {
            LS_TRY(finish_saving(t));
            return ls_trainer_leave(t);
        }
        LS_TRY(planned_step(t, signal));
        if (*signal)
            break;
        if (t->now.counts.step % t->epoch_steps == 0)
            LS_TRY(ls_engine_end_epoch(&t->job.engine));
        evaluated = !ls_evaluation_due(t);
    }
    LS_TRY(ls_checkpoint_save(t));
    LS_TRY(ls_model_publish(t));
    LS_TRY(finish_saving(t));
    return ls_steer_to_best(&t->steering, &t->job);
}

static ls_status explain_divergence(const ls_trainer *t, int64_t whole_step)
{
    char *text = NULL;
    size_t size;
    FILE *message = open_memstream(&text, &size);
    if (!message)
        return LS_FAILED;
    fprintf(message, "%s. The same command would fail there again; try a lower --lr, or --clip.", ls_error());
    if (whole_step >= 0) {
        fprintf(message, " The checkpoint of step %ld is whole. To go on from this run's weights, change those in:\n",
                whole_step);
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

/* A checkpoint that is on its way is a good one, so it may still arrive. */
static ls_status explain_failure(ls_trainer *t, ls_status status)
{
    ls_first_error failure = {0};
    ls_first_error_keep(&failure, status);
    ls_saver_finish(t->saver);
    ls_timing_log_flush(t, t->job.engine.diverged ? "diverged" : "failed");
    ls_first_error_raise(&failure);
    const int64_t whole_step = ls_saver_whole_step(t->saver);
    if (t->job.engine.diverged && !t->job.thread)
        return explain_divergence(t, whole_step);
    return whole_step < 0
               ? status
               : LS_FAIL(status, "%s\nThe checkpoint of step %ld is whole, and the same command goes on from it.",
                         ls_error(), whole_step);
}

static ls_status score(ls_trainer *t, ls_split split, ls_evaluation *scores)
{
    const int64_t best = ls_kept_best(t);
    const ls_path path = split == LS_TEST
                             ? ls_path_join(t->run.text, LS_TEST_PREDICTIONS_FILE)
                             : ls_predictions_path(t->run.text, best ? best : t->now.counts.step, t->epoch_steps);
    const ls_records records = {t->keeps && (t->has_work || !ls_exists(path.text)) ? path.text : NULL};
    return ls_trainer_score(t, split, records, scores);
}

/* Adds the closing scores to `closing`: the test split's and, under --score-only, the validation split's. */
static ls_status score_at_end(ls_trainer *t, json_t *closing, int64_t *signal)
{
    const ls_settings *settings = t->job.settings;
    const bool only = ls_switch(settings, "score-only");
    const bool wanted[] = {[LS_VALID] = only && t->eval_every,
                           [LS_TEST] = (only || ls_is_finished(t)) && ls_switch(settings, "final-test")};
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
                                   ls_is_finished(t) && !signal, "signal", (json_int_t)signal, "best_step",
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
    *evaluated = !ls_evaluation_due(t) || t->has_logged_evaluation;
    t->revalidates = !*evaluated;
    if (t->has_logged_evaluation)
        ls_trainer_count(t, &t->logged_evaluation);
    t->has_work = !*evaluated || !ls_is_finished(t);
    if (!t->has_work)
        return LS_OK;
    LS_TRY(ls_agree(group, t->keeps ? ls_prepare_folder(t) : LS_OK));
    return ls_agree(group, ls_leads(t) ? ls_progress_open(t) : LS_OK);
}

static ls_status conclude(ls_result **out, ls_trainer *t, int64_t signal)
{
    const bool finished = ls_is_finished(t) && !signal;
    json_t *closing = json_object();
    ls_status status = score_at_end(t, closing, &signal);
    const bool of_this_step = finished || !ls_kept_best(t);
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
        return explain_failure(t, status);
    if (t->moving) {
        ls_timing_log_flush(t, NULL); /* its lanes go with the engine */
        return LS_OK;
    }
    LS_TRY(ls_agree(group, ls_timing_log_flush(t, signal ? "stopped" : ls_is_finished(t) ? "finished" : "paused")));
    return ls_agree(group, conclude(thread ? NULL : out, t, signal));
}
