/* Whether to keep a stage's tapes for its backward pass. */
#include "base/settings.h"
#include "engine/engine.h"

/* A CPU's memory is shared with other programs, so it takes --memory to go past this. */
#define MODEST_BYTES (2048 * LS_MIB)

static int64_t largest_share(ls_shares *shares, int64_t grains)
{
    const int64_t *bounds = ls_shares_divide(shares, grains);
    int64_t largest = 0;
    for (int m = 0; m < shares->count; m++)
        largest = ls_max(largest, bounds[m + 1] - bounds[m]);
    return largest;
}

/* `held` is what the workers' micro-batches take in any case. */
static const char *bar_to_keeping(const ls_engine *engine, ls_keeping keeping, int64_t held, bool divided)
{
    const ls_settings *settings = engine->spec.settings;
    if (engine->must_cache)
        return "memory ran out";
    if (!ls_text_is(settings, "gradient-caching", "on") && !ls_text_is(settings, "gradient-caching", "off")) {
        if (divided && engine->placement.micro_batch_given)
            return "--micro-batch is less than a worker's share";
        if (keeping.tape_bytes + keeping.tape_bytes / 8 > engine->placement.worker_memory)
            return "a worker's share does not fit in its memory";
        if (!engine->spec.card && !ls_is_set(settings, "memory") && keeping.bytes > ls_max(MODEST_BYTES, 2 * held))
            return "it takes --memory to keep over 2 GiB";
    }
    return ls_text_is(settings, "gradient-caching", "on") ? "--gradient-caching says so" : NULL;
}

ls_keeping ls_engine_keeping(ls_engine *engine)
{
    const ls_model *model = engine->spec.model;
    const int stages = ls_training_stages(model);
    const ls_batch largest = {.samples = engine->spec.training_samples};
    ls_keeping keeping = {0};
    int64_t held = 0, on_top = 0;
    bool divided = false;
    for (int stage = 0; stage < stages; stage++) {
        if (!engine->kept[stage])
            continue;
        const ls_range own = ls_engine_share(engine, ls_stage_cut(&engine->replica, stage, &largest).grains);
        const int64_t share = largest_share(&engine->worker_shares, own.end - own.begin);
        const int64_t micro = ls_min(ls_engine_micro_grains(engine, stage), share);
        keeping.bytes += ls_max(own.end - own.begin, 1) * engine->kept_bytes[stage];
        keeping.tape_bytes += share * engine->kept_bytes[stage];
        held = ls_max(held, micro * engine->grain_bytes[stage] * engine->placement.workers);
        divided = divided || micro < share;
    }
    if (!keeping.bytes)
        return keeping;
    for (int stage = 0; stage < stages; stage++)
        on_top = ls_max(on_top, ls_engine_micro_grains(engine, stage) *
                                    (engine->grain_bytes[stage] - engine->kept_bytes[stage]));
    keeping.tape_bytes += on_top;
    keeping.bar = bar_to_keeping(engine, keeping, held, divided);
    return keeping;
}
