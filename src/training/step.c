/* What a run computes: its steps and validations, with their lines of the log, and its closing scores. Every rank makes
 * each call. */
#include <math.h>
#include <string.h>

#include "job/result.h"
#include "runs/run_folder.h"
#include "training/trainer.h"

static json_t *new_line(const ls_trainer *t)
{
    const json_int_t step = t->now.counts.step;
    return json_pack("{sI sI}", "step", step, "epoch", (step - 1) / t->epoch_steps + 1);
}

static ls_status log_line(ls_trainer *t, json_t *line, bool whole)
{
    if (!whole) {
        json_decref(line);
        return LS_OUT_OF_MEMORY();
    }
    ls_tracking_add(t->tracking, line);
    const int64_t start = ftell(t->log);
    LS_TRY(ls_json_append(t->log, ls_path_join(t->run.text, LS_METRICS_FILE).text, line));
    t->now.counts.log_bytes += ftell(t->log) - start;
    return LS_OK;
}

void ls_trainer_count(ls_trainer *t, const ls_evaluation *evaluation)
{
    const double score = evaluation->scores[t->best_metric], best = t->now.scores.best[t->best_metric];
    const bool higher_is_better =
        t->job.model->metrics[t->best_metric].higher_is_better != ls_switch(t->job.settings, "reverse-best");
    if (!t->now.counts.best_step || (higher_is_better ? score > best : score < best)) {
        t->now.counts.best_step = t->now.counts.step;
        t->now.counts.misses = 0;
        memcpy(t->now.scores.best, evaluation->scores, sizeof evaluation->scores);
    } else {
        t->now.counts.misses++;
    }
}

static ls_status log_evaluation(ls_trainer *t, const ls_evaluation *evaluation)
{
    const ls_model *model = t->job.model;
    json_t *line = ls_scores_json(new_line(t), model, LS_VALID, evaluation->scores);
    return log_line(t, line, (int)json_object_size(line) == 2 + model->metric_count - ls_first_metric(model));
}

ls_status ls_trainer_validate(ls_trainer *t, ls_records records, int64_t *signal)
{
    ls_evaluation evaluation;
    LS_TRY(ls_validate(&t->job, t->now.counts.step, records, &evaluation));
    if ((*signal = evaluation.stopped_by))
        return LS_OK;
    ls_trainer_count(t, &evaluation);
    ls_progress_evaluation(t, &evaluation);
    return ls_agree(t->job.group, t->keeps ? log_evaluation(t, &evaluation) : LS_OK);
}

static void use_weights(ls_trainer *t, float *const *values)
{
    const ls_model *model = t->job.model;
    for (int i = 0; i < model->weight_count; i++)
        ls_slot_of(&t->job.engine.replica, model->weights[i])->value = values[i];
    ls_engine_refresh(&t->job.engine);
}

ls_status ls_trainer_score(ls_trainer *t, ls_split split, ls_records records, ls_evaluation *scores)
{
    const int64_t best = ls_kept_best(t), step = t->now.counts.step;
    const bool earlier = best && best != step;
    if (earlier)
        LS_TRY(ls_best_share(t));
    use_weights(t, earlier ? t->best : t->current);
    const ls_thresholds thresholds = ls_thresholds_of(t->job.model, best ? t->now.scores.best : NULL);
    const ls_status status = split == LS_TEST ? ls_test(&t->job, step, thresholds, records, scores)
                                              : ls_validate(&t->job, step, records, scores);
    use_weights(t, t->current);
    return status;
}

/* A GPU's fingerprint comes back with the next step's one wait, unless something needs the log sooner. */
ls_status ls_log_step(ls_trainer *t)
{
    if (!t->unlogged.due)
        return LS_OK;
    t->unlogged.due = false;
    const int64_t step = t->now.counts.step;
    uint64_t *fingerprint = &t->fingerprints[step & 1];
    LS_TRY(ls_optimiser_await(&t->job.engine, step, fingerprint));
    if (t->keeps) {
        const char *phase = t->job.model->phases[t->unlogged.phase].spec.name;
        json_t *line = new_line(t);
        int failed =
            json_object_update_new(line, json_pack("{ss* sf sf sf so}", "phase", phase, "loss", t->now.scores.loss,
                                                   "lr", ls_learning_rate(&t->optimiser.schedule, step), "grad_norm",
                                                   t->unlogged.norm, "fingerprint", ls_json_hash(*fingerprint)));
        failed |= phase && !json_object_get(line, "phase");
        failed |= t->unlogged.redone && json_object_set_new(line, "redone", json_integer(t->unlogged.redone));
        LS_TRY(log_line(t, line, !failed));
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
    const bool new_best = t->keeps && t->now.counts.best_step != t->stepped.counts.best_step;
    if (t->saver && (new_best || !engine->spec.card)) { /* what it may still be reading is about to change */
        const double start = ls_now();
        ls_saver_await_copies(t->saver);
        t->progress.saving += ls_now() - start;
    }
    if (new_best)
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
    return engine->spec.card ? LS_OK : ls_log_step(t);
}

/* Nothing that a checkpoint holds changes before the update, so a signal can abandon the step. */
ls_status ls_trainer_step(ls_trainer *t, const ls_batch *batch, int64_t *signal)
{
    ls_engine *engine = &t->job.engine;
    ls_outcome outcome;
    if (batch->samples < t->carried_samples) /* a short batch is divided otherwise */
        ls_engine_gather_carried(engine, t->carried, t->carried_samples);
    const ls_status computed =
        ls_engine_gradient(engine, batch, t->carried, batch->step < t->total_steps ? &t->job.sampler : NULL, &outcome);
    if (computed != LS_OK && !engine->diverged)
        return computed;
    LS_TRY(ls_log_step(t)); /* the step before may be why this one diverged */
    LS_TRY(computed);
    *signal = outcome.stopped_by;
    return outcome.stopped_by ? LS_OK : commit(t, batch, &outcome);
}
