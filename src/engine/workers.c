/* An engine's devices, workers and memory. */
#include "backends/vitals.h"
#include "base/settings.h"
#include "engine/engine.h"

#define CACHED_TAPE_BYTES (3 * LS_MIB / 2)
#define PREPARING_TAPE_BYTES (LS_MIB / 4) /* with no sums to visit, still less is better */

enum { FIRST_PATIENCE = 120 }; /* seconds for NCCL to connect, unless --exchange-timeout is given */
/* Each step of a search reads all the decoder's weights, which takes the beams of so many samples to pay for. */
enum { SEARCHED_ON_CPU = 16, SEARCHED_ON_CARD = 64 };

ls_device *ls_engine_device(ls_engine *engine)
{
    if (engine->spec.card)
        return &engine->gpu;
    return engine->placement.workers >= engine->placement.threads ? &engine->crew : &engine->workers[0].device;
}

ls_status ls_engine_open(ls_engine *engine, ls_engine_spec spec)
{
    const ls_model *model = spec.model;
    *engine = (ls_engine){spec, .most_grains = ls_most_grains(model, model->stage_count, spec.samples, spec.grain)};
    const int64_t searched = ls_is_set(spec.settings, "micro-batch") ? ls_integer(spec.settings, "micro-batch")
                             : spec.card                             ? SEARCHED_ON_CARD
                                                                     : SEARCHED_ON_CPU;
    engine->searched_grains = ls_ceil_div(searched, spec.grain);
    engine->searching = !spec.training && ls_model_searches(model);
    if (spec.card)
        LS_TRY(ls_card_open(&engine->gpu, spec.card));
    const ls_device *device = ls_engine_device(engine);
    LS_TRY(ls_replica_open(&engine->replica, (ls_replica_spec){model, device->heap, spec.samples, spec.grain,
                                                               spec.training, spec.group->size}));
    for (int phase = 0; spec.training && phase < model->training_phases; phase++)
        LS_TRY(ls_sums_open(&engine->sums[phase], &engine->replica, phase, device));

    const int64_t scores = model->stage_count * model->metric_count * engine->most_grains * (int64_t)sizeof(float);
    const int64_t digests = model->weight_count * (int64_t)sizeof(ls_digest), word = sizeof(int64_t);
    engine->memory.heap = device->heap;
    engine->scores = ls_arena_take(&engine->memory, scores);
    engine->digests = ls_arena_take(&engine->memory, digests);
    if (!engine->scores || !engine->digests)
        return ls_no_room(device->heap);
    engine->host_scores = ls_twin(device, &engine->arena, engine->scores, scores);
    engine->host_digests = ls_twin(device, &engine->arena, engine->digests, digests);
    LS_TRY(ls_shares_open(&engine->rank_shares, &engine->arena, spec.group->size));
    engine->rank_clocks = ls_arena_take(&engine->arena, spec.group->size * (int64_t)sizeof(ls_clocks));
    engine->bounds = ls_arena_take(&engine->arena, (spec.group->size + 1) * word);
    engine->units_before = ls_arena_take(&engine->arena, model->shared_count * word);
    engine->sizes = ls_arena_take(&engine->arena, (engine->most_grains + 1) * word);
    engine->cuts = ls_arena_take(&engine->arena, (engine->most_grains + 1) * word);
    return engine->host_scores && engine->host_digests && engine->rank_clocks && engine->bounds &&
                   engine->units_before && engine->sizes && engine->cuts
               ? LS_OK
               : LS_OUT_OF_MEMORY();
}

ls_status ls_carried_open(ls_carried *carried, ls_arena *memory, const ls_model *model, int64_t samples)
{
    const int64_t bytes = samples * model->carried_cols * (int64_t)sizeof(float);
    *carried = (ls_carried){ls_arena_take(memory, bytes), ls_arena_take(memory, bytes)};
    return carried->now && carried->next ? LS_OK : ls_no_room(memory->heap);
}

ls_range ls_engine_share(ls_engine *engine, int64_t grains)
{
    const int64_t *own = ls_shares_divide(&engine->rank_shares, grains) + engine->spec.group->rank;
    return (ls_range){own[0], own[1]};
}

const int64_t *ls_engine_bounds(ls_engine *engine, int64_t items, int64_t grain, int64_t cols)
{
    return ls_engine_cut_bounds(engine, ls_cut_into(items, grain, false), cols);
}

const int64_t *ls_engine_cut_bounds(ls_engine *engine, ls_cut cut, int64_t cols)
{
    const int64_t *grains = ls_shares_divide(&engine->rank_shares, cut.grains);
    for (int rank = 0; rank <= engine->spec.group->size; rank++)
        engine->bounds[rank] = ls_cut_at(cut, grains[rank]) * cols;
    return engine->bounds;
}

void ls_engine_gather_carried(ls_engine *engine, ls_carried carried, int64_t samples)
{
    const int64_t cols = engine->spec.model->carried_cols;
    if (cols)
        ls_link_gather(&engine->link, carried.now, ls_engine_bounds(engine, samples, engine->spec.grain, cols));
}

int64_t ls_engine_micro_grains(ls_engine *engine, int stage)
{
    const ls_engine_spec *spec = &engine->spec;
    const bool only_trains = spec->training && spec->model->evaluating && stage < ls_training_stages(spec->model);
    const ls_batch largest = {.samples = only_trains ? spec->training_samples : spec->samples};
    const ls_range own = ls_engine_share(engine, ls_stage_cut(&engine->replica, stage, &largest).grains);
    const int64_t share = ls_ceil_div(own.end - own.begin, engine->placement.workers);
    const int64_t most = engine->placement.micro_batch_given ? ls_min(engine->placement.micro_grains, share) : share;
    if (engine->searching)
        return ls_max(1, ls_min(ls_min(most, engine->searched_grains),
                                engine->placement.worker_memory / ls_max(engine->grain_bytes[stage], 1)));
    /* A graph's nodes and edges share few weights, so on a CPU nothing is gained by leaving the cache. */
    const bool cached = !spec->card && spec->model->stages[stage].items && !engine->placement.micro_batch_given;
    const int64_t cache =
        ls_phase_of(spec->model, stage) == spec->model->preparing ? PREPARING_TAPE_BYTES : CACHED_TAPE_BYTES;
    const int64_t bytes = cached ? ls_min(engine->tape_bytes, cache) : engine->tape_bytes;
    return ls_max(1, ls_min(most, bytes / ls_max(engine->grain_bytes[stage], 1)));
}

/* What the trial says that the fullest tape will take; or with `divisible`, the fullest that has several grains. */
static int64_t expected_bytes(ls_engine *engine, bool divisible)
{
    int64_t bytes = 0;
    for (int stage = engine->searching ? engine->spec.model->stage_count - 1 : 0;
         stage < engine->spec.model->stage_count; stage++) {
        const int64_t grains = engine->grain_bytes[stage] ? ls_engine_micro_grains(engine, stage) : 0;
        bytes = ls_max(bytes, divisible && grains == 1 ? 0 : grains * engine->grain_bytes[stage]);
    }
    return bytes;
}

static int64_t bytes_to_reserve(ls_engine *engine)
{
    const ls_keeping keeping = ls_engine_keeping(engine);
    const int64_t expected = ls_max(expected_bytes(engine, false), ls_keeps(keeping) ? keeping.tape_bytes : 0);
    return ls_min(expected + expected / 8 * engine->margin, engine->placement.worker_memory);
}

/* A GPU's tape gets its memory between steps. During one, cudaMalloc could wait for an exchange that in turn waits for
 * another card's thread, which the driver's lock then holds up. */
static bool reserve(ls_engine *engine)
{
    if (!engine->spec.card)
        return true;
    const int64_t bytes = bytes_to_reserve(engine);
    engine->reserved = ls_arena_reserve(&engine->workers[0].tape.memory, bytes) ? bytes : 0;
    return engine->reserved;
}

static bool reserve_enough(ls_engine *engine)
{
    return bytes_to_reserve(engine) <= engine->reserved || reserve(engine);
}

/* Gives the samples that it lowered the micro-batch to, or 0 if it cannot. */
static int64_t lower_micro_batch(ls_engine *engine)
{
    while (expected_bytes(engine, true)) {
        if (engine->searching)
            engine->searched_grains = ls_engine_micro_grains(engine, engine->spec.model->stage_count - 1) / 2;
        else
            engine->tape_bytes = engine->tape_ceiling = expected_bytes(engine, true) / 2;
        if (reserve(engine))
            return ls_engine_micro_grains(engine, ls_first_sample_stage(engine->spec.model)) * engine->spec.grain;
    }
    return 0;
}

/* Says whether that has made room. */
static bool stop_keeping(ls_engine *engine)
{
    engine->must_cache = true;
    for (int w = 0; !engine->spec.card && w < engine->placement.workers; w++)
        ls_tape_close(&engine->workers[w].tape);
    return reserve(engine);
}

bool ls_engine_start_recomputing(ls_engine *engine)
{
    bool spares = false;
    for (int stage = 0; stage < engine->spec.model->stage_count; stage++) {
        spares = spares || engine->spared_bytes[stage];
        engine->grain_bytes[stage] -= engine->spared_bytes[stage];
        engine->spared_bytes[stage] = 0;
    }
    engine->recomputes = engine->recomputes || spares;
    return spares;
}

static ls_status agree_on_room(ls_engine *engine, bool short_of_room)
{
    const bool stops_keeping = short_of_room && ls_keeps(ls_engine_keeping(engine));
    short_of_room = stops_keeping ? !stop_keeping(engine) : short_of_room;
    const int64_t lowered = short_of_room ? lower_micro_batch(engine) : 0;
    const bool recomputes = short_of_room && !lowered && ls_engine_start_recomputing(engine);
    ls_status status = LS_OK;
    if (short_of_room && !lowered && !(recomputes && (reserve(engine) || lower_micro_batch(engine))))
        status =
            LS_FAIL(LS_FAILED,
                    "one grain of %ld sample%s does not fit in the memory that a worker has%s; lower --grain (which "
                    "changes the result) or --workers, or raise --memory",
                    engine->spec.grain, ls_plural(engine->spec.grain),
                    engine->spec.card ? " on its GPU (`nvidia-smi` shows any other jobs there)" : "");
    int64_t words[4] = {lowered, stops_keeping, recomputes};
    LS_TRY(ls_link_agree(&engine->link, status, words, 3));
    if (words[2])
        ls_say(engine->spec.settings,
               "Notice: memory ran out, so activations are now recomputed. The result stays the same.");
    if (words[1])
        ls_say(engine->spec.settings,
               "Notice: memory ran out, so gradient caching is now on. The result stays the same.");
    if (words[0])
        ls_say(engine->spec.settings,
               "Notice: memory ran out, so the micro-batch is now %ld. The result stays the same.", words[0]);
    return LS_OK;
}

ls_status ls_engine_start_searching(ls_engine *engine)
{
    engine->searching = true;
    return agree_on_room(engine, !reserve_enough(engine));
}

ls_status ls_engine_make_room(ls_engine *engine)
{
    ls_placement *placement = &engine->placement;
    bool short_of_room = false;
    for (ls_worker *worker = engine->workers; worker < engine->workers + placement->workers; worker++) {
        short_of_room = short_of_room || worker->tape.out_of_room;
        worker->tape.out_of_room = false;
        worker->tape.error.status = LS_OK;
    }
    if (short_of_room && engine->spec.card && engine->reserved < placement->worker_memory) {
        engine->margin = 2 * engine->margin + 2;
        short_of_room = !reserve(engine);
    }
    return agree_on_room(engine, short_of_room);
}

/* A device that has the threads it needs is left as it is. */
static ls_status staff(ls_device *device, const ls_placement *placement, int threads, bool afresh)
{
    if (!afresh && device->team && ls_team_size(device->team) == threads)
        return LS_OK;
    ls_device_close(device);
    return threads ? ls_device_open(device, placement->kernels, threads, placement->spin) : LS_OK;
}

static ls_status arrange_workers(ls_engine *engine, ls_placement placement)
{
    const bool other_count = placement.workers != engine->placement.workers;
    const bool afresh = placement.spin != engine->placement.spin;
    engine->placement = placement;
    engine->tape_bytes = ls_min(placement.micro_grains * placement.grain_bytes, engine->tape_ceiling);
    if (placement.halvings > 0)
        engine->tape_bytes = expected_bytes(engine, false) >> placement.halvings;
    LS_TRY(staff(&engine->crew, &placement, placement.workers, afresh));
    for (int w = 0; w < engine->most_workers; w++) {
        ls_worker *worker = &engine->workers[w];
        if (!engine->spec.card)
            LS_TRY(staff(&worker->device, &placement, w < placement.workers ? placement.threads : 0, afresh));
        if (other_count) { /* the memory is divided anew */
            ls_tape_close(&worker->tape);
            ls_tape_open(&worker->tape, engine->spec.card ? &engine->gpu : &worker->device, placement.worker_memory);
        }
    }
    if (other_count)
        ls_shares_reset(&engine->worker_shares, placement.workers);
    return LS_OK;
}

static ls_status start_workers(ls_engine *engine, ls_placement placement)
{
    engine->workers = ls_arena_zeroed(&engine->arena, placement.workers * (int64_t)sizeof(ls_worker));
    engine->efforts = ls_arena_zeroed(&engine->arena,
                                      ls_max(placement.workers, engine->spec.group->size) * (int64_t)sizeof(ls_effort));
    if (!engine->workers || !engine->efforts)
        return LS_OUT_OF_MEMORY();
    engine->most_workers = placement.workers;
    engine->margin = 1;
    engine->tape_ceiling = INT64_MAX;
    LS_TRY(ls_shares_open(&engine->worker_shares, &engine->arena, placement.workers));
    return arrange_workers(engine, placement);
}

/* Leaves each rank's count in the engine's bounds. */
static void count_workers(ls_engine *engine)
{
    const ls_transport *group = engine->spec.group;
    for (int rank = 0; rank < group->size; rank++)
        engine->bounds[rank] = rank == group->rank ? engine->placement.workers : 0;
    group->reduce(group, engine->bounds, group->size, LS_REDUCE_SUM);
    engine->total_workers = 0;
    for (int rank = 0; rank < group->size; rank++)
        engine->total_workers += engine->bounds[rank];
}

ls_status ls_engine_rearrange(ls_engine *engine, ls_placement placement)
{
    LS_TRY(ls_link_agree(&engine->link, arrange_workers(engine, placement), (int64_t[1]){0}, 0));
    if (!engine->spec.card)
        engine->link.device = engine->link.cpu = ls_engine_device(engine);
    count_workers(engine);
    return agree_on_room(engine, !reserve_enough(engine));
}

ls_status ls_engine_rebalance(ls_engine *engine, int64_t grains, ls_carried carried, int64_t samples, bool *moved)
{
    *moved = ls_shares_review(&engine->rank_shares, grains);
    if (!*moved)
        return LS_OK;
    ls_engine_gather_carried(engine, carried, samples);
    LS_TRY(ls_link_await(&engine->link, LS_OK));
    ls_shares_adopt(&engine->rank_shares);
    return agree_on_room(engine, !reserve_enough(engine));
}

static ls_status open_link(ls_engine *engine)
{
    const ls_settings *settings = engine->spec.settings;
    const double patience = ls_real(settings, "exchange-timeout");
    ls_device *device = ls_engine_device(engine);
    const ls_status status = ls_link_open(
        &engine->link,
        (ls_link_spec){device, engine->spec.card ? &engine->crew : device, engine->spec.group, engine->spec.shares_card,
                       ls_max(engine->replica.most_values, engine->spec.samples * engine->spec.model->carried_cols),
                       ls_is_given(settings, "exchange-timeout") ? patience : FIRST_PATIENCE, patience});
    if (status != LS_OK && engine->spec.card)
        atomic_store(&ls_run_vitals->nccl_failed, true);
    return status;
}

ls_status ls_engine_start(ls_engine *engine, ls_placement placement)
{
    const ls_transport *group = engine->spec.group;
    LS_TRY(ls_agree(group, start_workers(engine, placement)));
    count_workers(engine);
    for (int rank = 0; rank < group->size; rank++)
        engine->rank_shares.members[rank].weight = (double)engine->bounds[rank];
    LS_TRY(open_link(engine));
    if (!placement.grain_bytes) /* a prediction's tape grows as it likes */
        return LS_OK;
    LS_TRY(agree_on_room(engine, !reserve(engine)));
    /* Inputs that do not fit are simply not prefetched. */
    for (int i = 0; engine->spec.card && engine->spec.training && i < 2; i++) {
        ls_tape_open(&engine->prefetches[i].tape, &engine->gpu, placement.worker_memory);
        ls_arena_reserve(&engine->prefetches[i].tape.memory,
                         2 * ls_engine_micro_grains(engine, 0) * placement.input_bytes + LS_MIB / 64);
    }
    return LS_OK;
}

void ls_engine_close(ls_engine *engine)
{
    if (engine->link.nccl.error.status != LS_OK)
        atomic_store(&ls_run_vitals->nccl_failed, true);
    ls_link_close(&engine->link);
    for (int i = 0; i < engine->most_workers; i++) {
        ls_tape_close(&engine->workers[i].tape);
        ls_device_close(&engine->workers[i].device);
    }
    for (int i = 0; i < 2; i++)
        ls_tape_close(&engine->prefetches[i].tape);
    for (int phase = 0; phase < LS_MAX_PHASES; phase++)
        ls_sums_close(&engine->sums[phase]);
    ls_replica_close(&engine->replica);
    ls_arena_free(&engine->memory);
    ls_arena_free(&engine->arena);
    ls_device_close(&engine->crew);
    ls_device_close(&engine->gpu);
}
