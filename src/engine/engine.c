#include "engine/engine.h"

#include <string.h>

#include "backends/vitals.h"
#include "engine/pass.h"
#include "engine/probe.h"
#include "lockstep/run.h"
#include "ops/statistics.h"

atomic_int ls_stop_signal;
atomic_bool ls_run_diverged, ls_run_under_way;

void ls_request_stop(int signal)
{
    atomic_store(&ls_stop_signal, signal);
}

/* One try at a batch. All ranks abandon it together. */
typedef struct attempt {
    ls_engine *engine;
    const ls_batch *batch;
    ls_carried carried;
    int stopped_by;
    bool out_of_room;
} attempt;

static bool abandoned(const attempt *a)
{
    return a->stopped_by || a->out_of_room;
}

static const ls_phase_stages *phase_of(const ls_engine *engine, const ls_batch *batch)
{
    return &engine->spec.model->phases[batch->phase];
}

static int64_t grains_of(const ls_engine *engine, const ls_batch *batch, int stage)
{
    return ls_stage_cut(&engine->replica, stage, batch).grains;
}

/* Training scores only its loss. */
static int metrics_of(const ls_engine *engine, const ls_batch *batch)
{
    return batch->step || batch->phase == engine->spec.model->preparing ? 1 : engine->spec.model->metric_count;
}

static int64_t scores_before(const ls_engine *engine, const ls_batch *batch, int end)
{
    int64_t grains = 0;
    for (int stage = phase_of(engine, batch)->first; stage < end; stage++)
        grains += grains_of(engine, batch, stage);
    return grains * metrics_of(engine, batch);
}

static int64_t score_bytes(const ls_engine *engine, const ls_batch *batch)
{
    return scores_before(engine, batch, phase_of(engine, batch)->end) * (int64_t)sizeof(float);
}

static ls_pass pass_over(ls_engine *engine, const ls_batch *batch, int stage)
{
    return (ls_pass){&engine->replica,
                     engine->spec.self,
                     batch,
                     .stage = stage,
                     .scores = engine->scores + scores_before(engine, batch, stage),
                     .grains = grains_of(engine, batch, stage),
                     .context = engine,
                     .kept = engine->keeping ? engine->kept[stage] : NULL,
                     .recomputes = engine->recomputes};
}

/* Later micro-batches need no such help: the host is ahead of the GPU by then. */
static void prefetch(ls_engine *engine, ls_sampler *sampler, int64_t step)
{
    ls_prefetch *ahead = &engine->prefetches[step % 2];
    const ls_batch batch = ls_training_batch(sampler, step);
    const ls_pass pass = pass_over(engine, &batch, phase_of(engine, &batch)->first);
    const ls_inputs *inputs = &engine->first_inputs[batch.phase];
    const ls_range items = ls_pass_first_items(engine, &pass);
    if (ahead->step == step || items.begin == items.end)
        return;
    ahead->step = step;
    ahead->tape.error.status = LS_OK;
    ls_tape_begin(&ahead->tape, &pass, items);
    engine->gpu.queue = LS_INPUT;
    for (int i = 0; i < inputs->count; i++)
        ls_tape_input(&ahead->tape, inputs->requests[i]);
    engine->gpu.queue = LS_COMPUTE;
}

static void send_full_buckets(const ls_pass *pass)
{
    ls_engine *engine = pass->context;
    ls_sums_send(&engine->sums[pass->batch->phase], &engine->link, pass->stage, false);
}

static ls_status run_pass(attempt *a, ls_pass pass)
{
    ls_engine *engine = a->engine;
    const int workers = engine->placement.workers;
    const bool overlaps = pass.backward && (pass.repeat || !pass.kept) && engine->link.direct;
    pass.carried = a->carried;
    pass.after_op = overlaps ? send_full_buckets : NULL;
    ls_pass_run(engine, &pass);
    if (overlaps) /* even after a failure, since other ranks may have sent theirs */
        ls_sums_send(&engine->sums[a->batch->phase], &engine->link, pass.stage, true);

    ls_status status = LS_OK;
    int64_t flags[3] = {ls_engine_stop_signal(engine)};
    for (ls_worker *worker = engine->workers; worker < engine->workers + workers; worker++) {
        if (worker->tape.out_of_room)
            flags[1] = true;
        else if (status == LS_OK && ls_first_error_raise(&worker->tape.error) != LS_OK)
            status = LS_FAILED;
    }
    status = ls_link_agree(&engine->link, status, flags, 2);
    a->stopped_by = (int)flags[0];
    a->out_of_room = flags[1];
    return status;
}

static ls_activity exchange_or_update(const ls_engine *engine)
{
    return engine->spec.group->size > 1 ? LS_IN_EXCHANGE : LS_BETWEEN;
}

/* Small sums need no unit: each grain has a partial, and they add in grain order. */
static void collect_results(ls_engine *engine, const ls_pass *pass)
{
    ls_replica *replica = &engine->replica;
    const ls_model *model = replica->model;
    ls_device *device = ls_engine_device(engine);
    ls_lap(device, exchange_or_update(engine));
    for (int i = 0; i < model->shared_count; i++) {
        const ls_slot *slot = &replica->slots[i];
        if (model->shared[i]->stage != pass->stage)
            continue;
        if (model->shared[i]->origin == LS_GATHERED) {
            ls_link_gather(&engine->link, slot->items ? slot->partials : slot->value,
                           ls_engine_cut_bounds(engine, ls_stage_cut(replica, pass->stage, pass->batch), slot->cols));
            if (slot->items)
                ls_replica_reorder(replica, device, model->shared[i], pass->batch);
        } else if (model->shared[i]->origin == LS_SUMMED) {
            ls_link_gather(&engine->link, slot->partials, ls_engine_bounds(engine, pass->grains, 1, slot->cols));
            LS_LAUNCH(device, fold,
                      &(ls_fold){slot->value, slot->partials, slot->cols, {(int64_t[]){0, pass->grains}, 1}});
        }
    }
    if (pass->batch->step && replica->statistics.rows[pass->stage]) {
        ls_link_gather(&engine->link, replica->statistics.rows[pass->stage],
                       ls_engine_bounds(engine, pass->grains, 1, model->statistic_cols));
        ls_statistics_add(replica, device, pass->stage, pass->grains);
    }
    ls_lap(device, LS_BETWEEN);
    ls_replica_refresh(replica, device, pass->stage);
}

/* The last stage has no later one to wait for, so in training its backward pass follows at once. */
static ls_status forward(attempt *a)
{
    ls_engine *engine = a->engine;
    const ls_phase_stages *phase = phase_of(engine, a->batch);
    ls_replica_resize(&engine->replica, a->batch);
    LS_LAUNCH(ls_engine_device(engine), clear, engine->scores, score_bytes(engine, a->batch));
    for (int stage = phase->first; stage < phase->end && !abandoned(a); stage++) {
        ls_pass pass = pass_over(engine, a->batch, stage);
        pass.backward =
            a->batch->step && !engine->spec.model->stages[stage].no_gradient && (pass.kept || stage == phase->end - 1);
        LS_TRY(run_pass(a, pass));
        if (!abandoned(a))
            collect_results(engine, &pass);
    }
    return LS_OK;
}

/* Earlier stages follow in reverse, each once the gradient of its results is complete. What was not kept runs again. */
static ls_status backward(attempt *a)
{
    ls_engine *engine = a->engine;
    ls_device *device = ls_engine_device(engine);
    ls_sums *sums = &engine->sums[a->batch->phase];
    for (int done = sums->phase->end - 1; !abandoned(a); done--) {
        const int stage = ls_stage_before(sums->phase, done);
        ls_lap(device, exchange_or_update(engine));
        ls_sums_send(sums, &engine->link, done, true);
        ls_link_join(&engine->link);
        ls_lap(device, LS_BETWEEN);
        ls_sums_finish(sums, device, stage);
        if (stage == LS_BEFORE_STAGES) {
            ls_sums_measure(sums, device);
            break;
        }
        ls_pass pass = pass_over(engine, a->batch, stage);
        pass.backward = pass.repeat = true;
        if (!engine->spec.model->stages[stage].no_gradient)
            LS_TRY(run_pass(a, pass));
    }
    return LS_OK;
}

/* The one time in a step that the host waits for its device. A failure there shows at the next agreement. */
static void await_scores(ls_engine *engine, const ls_batch *batch)
{
    ls_device *device = ls_engine_device(engine);
    ls_download(device, engine->host_scores, engine->scores, score_bytes(engine, batch));
    ls_wait(device);
}

static void add_scores(ls_engine *engine, const ls_batch *batch, double *totals)
{
    const ls_transport *group = engine->spec.group;
    for (int stage = phase_of(engine, batch)->first; stage < phase_of(engine, batch)->end; stage++) {
        const int64_t grains = grains_of(engine, batch, stage);
        for (int metric = 0; metric < metrics_of(engine, batch); metric++) {
            float *partials = engine->host_scores + scores_before(engine, batch, stage) + metric * grains;
            group->all_gather(group, partials, ls_engine_bounds(engine, grains, 1, 1));
            for (int64_t g = 0; g < grains; g++)
                totals[metric] += (double)partials[g];
        }
    }
}

static ls_status conclude(const attempt *a)
{
    LS_TRY(ls_link_await(&a->engine->link, LS_OK));
    return a->out_of_room ? ls_engine_make_room(a->engine) : LS_OK;
}

ls_status ls_engine_forward(ls_engine *engine, const ls_batch *batch, ls_carried carried, ls_outcome *outcome)
{
    attempt a = {0};
    *outcome = (ls_outcome){0};
    do {
        outcome->restarted = a.out_of_room;
        a = (attempt){engine, batch, carried};
        LS_TRY(forward(&a));
        await_scores(engine, batch);
        LS_TRY(conclude(&a));
    } while (a.out_of_room && !a.stopped_by);
    outcome->stopped_by = a.stopped_by;
    if (!a.stopped_by)
        add_scores(engine, batch, outcome->totals);
    return LS_OK;
}

void ls_engine_start_clocks(ls_engine *engine, double start)
{
    ls_device *device = ls_engine_device(engine);
    memset(device->seconds, 0, sizeof device->seconds);
    engine->clocks = (ls_clocks){.workers = engine->placement.workers, .startup = engine->startup_seconds};
    engine->step_start = start;
    engine->cpu_start = ls_cpu_seconds();
    for (int w = 0; w < engine->placement.workers; w++)
        engine->workers[w].effort = (ls_effort){0};
}

ls_clocks ls_engine_read_clocks(ls_engine *engine)
{
    const ls_device *device = ls_engine_device(engine);
    ls_clocks clocks = engine->clocks;
    clocks.seconds = ls_now() - engine->step_start;
    clocks.cpu = ls_cpu_seconds() - engine->cpu_start;
    clocks.passes = device->seconds[LS_IN_PASS];
    clocks.exchange = device->seconds[LS_IN_EXCHANGE];
    clocks.busy = engine->spec.card ? clocks.passes : clocks.busy;
    return clocks;
}

void ls_engine_refresh(ls_engine *engine)
{
    ls_replica_refresh(&engine->replica, ls_engine_device(engine), LS_BEFORE_STAGES);
    engine->prepared = false;
}

ls_status ls_engine_prepare(ls_engine *engine, int *stopped_by)
{
    ls_outcome outcome = {0};
    const ls_batch batch = ls_preparing_batch(engine->spec.model);
    if (batch.phase >= 0 && !engine->prepared)
        LS_TRY(ls_engine_forward(engine, &batch, (ls_carried){0}, &outcome));
    if (engine->spec.model->probe_layer.weight && !engine->prepared && !outcome.stopped_by)
        LS_TRY(ls_probe_fit(engine));
    *stopped_by = outcome.stopped_by;
    engine->prepared = !outcome.stopped_by;
    return LS_OK;
}

ls_status ls_engine_end_epoch(ls_engine *engine)
{
    ls_replica *replica = &engine->replica;
    ls_device *device = ls_engine_device(engine);
    const bool stoppable = engine->stoppable;
    bool changed = false;
    for (int i = 0; i < replica->model->shared_count; i++) {
        const ls_shared *source = replica->model->shared[i]->source;
        if (!source)
            continue;
        engine->stoppable = false;
        LS_TRY(ls_engine_prepare(engine, &(int){0}));
        engine->stoppable = stoppable;
        const ls_slot *state = &replica->slots[i];
        LS_LAUNCH(device, copy,
                  &(ls_copy){state->value, ls_slot_of(replica, source)->value, NULL, 1, ls_slot_size(state)});
        changed = true;
    }
    if (changed)
        ls_replica_refresh(replica, device, LS_BEFORE_STAGES);
    return LS_OK;
}

static ls_status forward_and_backward(attempt *a)
{
    ls_engine *engine = a->engine;
    engine->keeping = ls_keeps(ls_engine_keeping(engine));
    ls_status status = forward(a);
    if (status == LS_OK)
        status = backward(a);
    for (int w = 0; engine->keeping && w < engine->placement.workers; w++)
        ls_tape_let_go(&engine->workers[w].tape);
    engine->keeping = false;
    return status;
}

static ls_status try_gradient(attempt *a, ls_sampler *upcoming, bool *redo)
{
    ls_engine *engine = a->engine;
    ls_sums *sums = &engine->sums[a->batch->phase];
    ls_sums_restart(sums, ls_engine_device(engine));
    for (int stage = sums->phase->first; stage < sums->phase->end; stage++) {
        const ls_pass pass = pass_over(engine, a->batch, stage);
        const ls_range own = ls_engine_share(engine, pass.grains);
        ls_sums_expect(sums, stage, own.end - own.begin, pass.grains);
    }
    LS_TRY(forward_and_backward(a));
    if (upcoming && engine->spec.card && !abandoned(a))
        prefetch(engine, upcoming, a->batch->step + 1);
    await_scores(engine, a->batch);
    if (abandoned(a))
        return conclude(a);
    const ls_shared *unfit = NULL;
    LS_TRY(ls_sums_judge(sums, &engine->link, redo, &unfit));
    return unfit ? LS_DIVERGED(engine, a->batch->step, "the gradient of %s", unfit->name) : LS_OK;
}

ls_status ls_engine_gradient(ls_engine *engine, const ls_batch *batch, ls_carried carried, ls_sampler *upcoming,
                             ls_outcome *outcome)
{
    ls_replica *replica = &engine->replica;
    int64_t *units = engine->sums[batch->phase].units;
    const size_t bytes = (size_t)replica->model->shared_count * sizeof *units;
    memcpy(engine->units_before, units, bytes);
    *outcome = (ls_outcome){0};
    atomic_store(&ls_run_vitals->step, batch->step);
    for (bool again = true; again && !outcome->stopped_by;) {
        /* A redo repeats the same terms, so one for each stage is enough unless the recipe's output varies. */
        if (outcome->redone > 2 * replica->model->stage_count)
            return LS_FAIL(LS_FAILED, "step %ld: the gradient changes each time that it is computed", batch->step);
        attempt a = {engine, batch, carried};
        bool redo = false;
        LS_TRY(try_gradient(&a, upcoming, &redo));
        outcome->redone += redo;
        outcome->stopped_by = a.stopped_by;
        again = redo || a.out_of_room;
    }
    if (outcome->stopped_by)
        memcpy(units, engine->units_before, bytes);
    else
        add_scores(engine, batch, outcome->totals);
    return LS_OK;
}
