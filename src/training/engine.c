#include "training/engine.h"

#include <string.h>

#include "lockstep/run.h"
#include "training/sums.h"

atomic_int ls_stop_signal;
atomic_bool ls_run_under_way;

void ls_request_stop(int signal)
{
    atomic_store(&ls_stop_signal, signal);
}

static int64_t stage_grains(const ls_replica *replica, int stage, int64_t samples)
{
    return ls_ceil_div(ls_stage_items(replica->model, stage, samples), ls_stage_grain(replica, stage));
}

ls_status ls_engine_open(ls_engine *engine, const ls_model *model, const void *self, const ls_transport *group,
                         int64_t samples, int64_t grain)
{
    *engine = (ls_engine){.self = self, .group = group};
    LS_TRY(ls_replica_open(&engine->replica, model, samples, grain));
    int64_t grains = 0;
    for (int stage = 0; stage < model->stage_count; stage++)
        grains = ls_max(grains, stage_grains(&engine->replica, stage, samples));
    engine->first_worker = ls_arena_zeroed(&engine->arena, (group->size + 1) * (int64_t)sizeof(int64_t));
    engine->bounds = ls_arena_take(&engine->arena, (group->size + 1) * (int64_t)sizeof(int64_t));
    engine->words = ls_arena_take(&engine->arena, model->shared_count * (int64_t)sizeof(int64_t) * 3);
    engine->scores = ls_arena_take(&engine->arena, model->metric_count * grains * (int64_t)sizeof(float));
    return engine->first_worker && engine->bounds && engine->words && engine->scores ? LS_OK : LS_OUT_OF_MEMORY();
}

static ls_status start_workers(ls_engine *engine, ls_placement placement)
{
    engine->workers = ls_arena_zeroed(&engine->arena, placement.workers * (int64_t)sizeof(ls_worker));
    if (!engine->workers)
        return LS_OUT_OF_MEMORY();
    engine->placement = placement;
    LS_TRY(ls_device_open(&engine->crew, placement.kernels, placement.workers, placement.spin));
    for (ls_worker *worker = engine->workers; worker < engine->workers + placement.workers; worker++) {
        LS_TRY(ls_device_open(&worker->device, placement.kernels, placement.threads, placement.spin));
        worker->tape.device = &worker->device;
        worker->tape.memory_limit = placement.worker_memory;
    }
    return LS_OK;
}

ls_status ls_engine_start(ls_engine *engine, ls_placement placement)
{
    const ls_transport *group = engine->group;
    LS_TRY(ls_agree(group, start_workers(engine, placement)));
    for (int rank = group->rank + 1; rank <= group->size; rank++)
        engine->first_worker[rank] = placement.workers;
    group->reduce(engine->first_worker, group->size + 1, LS_REDUCE_SUM);
    return LS_OK;
}

void ls_engine_close(ls_engine *engine)
{
    for (int i = 0; i < engine->placement.workers; i++) {
        ls_arena_free(&engine->workers[i].tape.arena);
        ls_device_close(&engine->workers[i].device);
    }
    ls_device_close(&engine->crew);
    ls_replica_close(&engine->replica);
    ls_arena_free(&engine->arena);
}

ls_device *ls_engine_device(ls_engine *engine)
{
    return engine->placement.workers >= engine->placement.threads ? &engine->crew : &engine->workers[0].device;
}

ls_status ls_carried_open(ls_carried *carried, ls_arena *arena, const ls_model *model, int64_t samples)
{
    const int64_t bytes = samples * model->carried_cols * (int64_t)sizeof(float);
    *carried = (ls_carried){ls_arena_zeroed(arena, bytes), ls_arena_zeroed(arena, bytes)};
    return carried->now && carried->next ? LS_OK : LS_OUT_OF_MEMORY();
}

ls_status ls_engine_try(ls_engine *engine, const ls_kernels *kernels, const ls_batch *batch, int64_t memory,
                        ls_demand *demand)
{
    ls_replica *replica = &engine->replica;
    ls_device device;
    ls_arena state = {0};
    ls_tape tape = {.device = &device, .memory_limit = memory};
    ls_pass pass = {replica, engine->self, batch, .backward = batch->step > 0, .repeat = true};
    ls_first_error_keep(&tape.error, ls_device_open(&device, kernels, 1, false));
    ls_replica_resize(replica, batch->samples);
    for (; pass.stage < replica->model->stage_count && tape.error.status == LS_OK; pass.stage++) {
        const int64_t items =
            ls_min(ls_stage_items(replica->model, pass.stage, batch->samples), ls_stage_grain(replica, pass.stage));
        ls_first_error_keep(&tape.error, ls_carried_open(&pass.carried, &state, replica->model, items));
        ls_replica_refresh(replica, &device, pass.stage - 1);
        ls_tape_run(&tape, &pass, (ls_range){0, items});
        demand->grains = ls_max(demand->grains, stage_grains(replica, pass.stage, batch->samples));
    }
    demand->grain_bytes = ls_max(tape.arena.peak, 1);
    demand->preferred_samples = tape.preferred_samples;
    ls_sums_restart(replica, &device);
    ls_arena_free(&tape.arena);
    ls_arena_free(&state);
    ls_device_close(&device);
    return ls_first_error_raise(&tape.error);
}

/* Ranks get grains in proportion to their workers. */
static int64_t first_grain(const ls_engine *engine, int rank, int64_t grains)
{
    return grains * engine->first_worker[rank] / engine->first_worker[engine->group->size];
}

void ls_engine_gather(ls_engine *engine, float *rows, int64_t items, int64_t grain, int64_t cols)
{
    const double start = ls_now();
    for (int rank = 0; rank <= engine->group->size; rank++)
        engine->bounds[rank] = ls_min(first_grain(engine, rank, ls_ceil_div(items, grain)) * grain, items) * cols;
    engine->group->all_gather(rows, engine->bounds);
    engine->clocks.communication += ls_now() - start;
}

typedef struct work {
    ls_engine *engine;
    const ls_pass *pass;
    int64_t first_grain, grains, micro_batches;
} work;

static int stop_signal(const ls_engine *engine)
{
    return engine->stoppable ? atomic_load(&ls_stop_signal) : 0;
}

static void run_micro_batch(void *context, int64_t index, int thread)
{
    const work *w = context;
    ls_worker *worker = &w->engine->workers[thread];
    if (stop_signal(w->engine) || worker->tape.error.status != LS_OK)
        return;
    const double start = ls_now();
    const ls_pass *pass = w->pass;
    const ls_range grains = ls_share(w->grains, w->micro_batches, index);
    const int64_t grain = ls_stage_grain(pass->replica, pass->stage);
    const int64_t items = ls_stage_items(pass->replica->model, pass->stage, pass->batch->samples);
    ls_tape_run(
        &worker->tape, pass,
        (ls_range){(w->first_grain + grains.begin) * grain, ls_min((w->first_grain + grains.end) * grain, items)});
    worker->busy_seconds += ls_now() - start;
}

/* The workers of a process take micro-batches from one queue, so a slow one simply does fewer. */
static ls_status run_pass(ls_engine *engine, const ls_pass *pass, ls_outcome *outcome)
{
    const ls_transport *group = engine->group;
    const int workers = engine->placement.workers;
    work w = {engine, pass, .first_grain = first_grain(engine, group->rank, pass->grains)};
    w.grains = first_grain(engine, group->rank + 1, pass->grains) - w.first_grain;
    w.micro_batches = ls_min(w.grains, ls_round_up(ls_ceil_div(w.grains, engine->placement.micro_grains), workers));
    const double start = ls_now();
    ls_team_run(engine->crew.team, w.micro_batches, run_micro_batch, &w);

    ls_status status = LS_OK;
    double busy = 0, data = 0;
    for (ls_worker *worker = engine->workers; worker < engine->workers + workers; worker++) {
        if (status == LS_OK && ls_first_error_raise(&worker->tape.error) != LS_OK)
            status = LS_FAILED;
        busy += worker->busy_seconds / workers;
        data += worker->tape.data_seconds / workers;
        worker->busy_seconds = worker->tape.data_seconds = 0;
    }
    int64_t flags[] = {status, stop_signal(engine)};
    group->reduce(flags, 2, LS_REDUCE_MAX);
    engine->clocks.data += data;
    engine->clocks.compute += busy - data;
    engine->clocks.waiting += ls_now() - start - busy;
    outcome->stopped_by = (int)flags[1];
    return flags[0] ? ls_agree(group, status) : LS_OK;
}

/* Small sums need no unit: each grain has a partial, and they add in grain order. */
static void collect(ls_engine *engine, const ls_pass *pass, ls_outcome *outcome)
{
    ls_replica *replica = &engine->replica;
    const ls_model *model = replica->model;
    ls_device *device = ls_engine_device(engine);
    for (int metric = 0; metric < (pass->batch->step ? 1 : model->metric_count); metric++) {
        float *partials = pass->scores + metric * pass->grains;
        ls_engine_gather(engine, partials, pass->grains, 1, 1);
        for (int64_t g = 0; g < pass->grains; g++)
            outcome->totals[metric] += (double)partials[g];
    }
    for (int i = 0; i < model->shared_count; i++) {
        const ls_slot *slot = &replica->slots[i];
        if (model->shared[i]->stage != pass->stage)
            continue;
        if (model->shared[i]->origin == LS_GATHERED) {
            ls_engine_gather(engine, slot->value, slot->rows, ls_stage_grain(replica, pass->stage), slot->cols);
        } else if (model->shared[i]->origin == LS_SUMMED) {
            ls_engine_gather(engine, slot->partials, pass->grains, 1, slot->cols);
            LS_LAUNCH(device, fold,
                      &(ls_fold){slot->value, slot->partials, slot->cols, {(int64_t[]){0, pass->grains}, 1}});
        }
    }
    ls_replica_refresh(replica, device, pass->stage);
}

static ls_pass pass_over(ls_engine *engine, const ls_batch *batch, ls_carried carried, int stage)
{
    return (ls_pass){&engine->replica,
                     engine->self,
                     batch,
                     carried,
                     stage,
                     .scores = engine->scores,
                     .grains = stage_grains(&engine->replica, stage, batch->samples)};
}

/* The last stage has no later one to wait for, so in training its backward pass follows at once. */
static ls_status forward(ls_engine *engine, const ls_batch *batch, ls_carried carried, bool training,
                         ls_outcome *outcome)
{
    const ls_model *model = engine->replica.model;
    memset(outcome->totals, 0, sizeof outcome->totals);
    ls_replica_resize(&engine->replica, batch->samples);
    for (int stage = 0; stage < model->stage_count; stage++) {
        ls_pass pass = pass_over(engine, batch, carried, stage);
        pass.backward = training && stage == model->stage_count - 1;
        memset(pass.scores, 0, (size_t)(model->metric_count * pass.grains) * sizeof(float));
        LS_TRY(run_pass(engine, &pass, outcome));
        if (outcome->stopped_by)
            break;
        collect(engine, &pass, outcome);
    }
    return LS_OK;
}

ls_status ls_engine_forward(ls_engine *engine, const ls_batch *batch, ls_carried carried, ls_outcome *outcome)
{
    *outcome = (ls_outcome){0};
    return forward(engine, batch, carried, false, outcome);
}

/* Earlier stages run again in reverse, each once the gradient of its results is complete. */
static ls_status attempt(ls_engine *engine, const ls_batch *batch, ls_carried carried, ls_outcome *outcome, bool *redo)
{
    *redo = false;
    ls_sums_restart(&engine->replica, ls_engine_device(engine));
    LS_TRY(forward(engine, batch, carried, true, outcome));
    for (int stage = engine->replica.model->stage_count - 2; !outcome->stopped_by; stage--) {
        LS_TRY(ls_sums_settle(engine, stage, batch->step, redo));
        if (*redo || stage == LS_BEFORE_STAGES)
            break;
        ls_pass pass = pass_over(engine, batch, carried, stage);
        pass.backward = pass.repeat = true;
        LS_TRY(run_pass(engine, &pass, outcome));
    }
    return LS_OK;
}

ls_status ls_engine_gradient(ls_engine *engine, const ls_batch *batch, ls_carried carried, ls_outcome *outcome)
{
    ls_replica *replica = &engine->replica;
    const int count = replica->model->shared_count;
    int64_t *units_before = engine->words + 2 * (int64_t)count;
    for (int i = 0; i < count; i++)
        units_before[i] = replica->slots[i].unit;
    *outcome = (ls_outcome){0};
    for (bool redo = true; redo; outcome->redone += redo) {
        /* A redo repeats the same terms, so one for each stage is enough unless the recipe's output varies. */
        if (outcome->redone > 2 * replica->model->stage_count)
            return LS_FAIL(LS_FAILED, "step %ld: the gradient changes each time that it is computed", batch->step);
        LS_TRY(attempt(engine, batch, carried, outcome, &redo));
    }
    for (int i = 0; outcome->stopped_by && i < count; i++)
        replica->slots[i].unit = (int)units_before[i];
    return LS_OK;
}
