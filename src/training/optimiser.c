#include "training/optimiser.h"

#include <math.h>

#include "base/settings.h"
#include "numerics/exact.h"
#include "numerics/optimise.h"
#include "numerics/scalars.h"

ls_status ls_optimiser_open(ls_optimiser *optimiser, const ls_model *model, const ls_settings *settings,
                            int64_t total_steps)
{
    const bool adaptive = !ls_text_is(settings, "optimizer", "sgd");
    *optimiser = (ls_optimiser){.adaptive = adaptive,
                                .decoupled = ls_text_is(settings, "optimizer", "adamw"),
                                .schedule = ls_text_is(settings, "schedule", "cosine")   ? LS_COSINE
                                            : ls_text_is(settings, "schedule", "linear") ? LS_LINEAR
                                                                                         : LS_STEADY,
                                .lr = ls_real(settings, "lr"),
                                .beta1 = ls_real(settings, adaptive ? "beta1" : "momentum"),
                                .beta2 = ls_real(settings, "beta2"),
                                .epsilon = ls_real(settings, "epsilon"),
                                .decay = ls_real(settings, "weight-decay"),
                                .clip = ls_real(settings, "clip"),
                                .warmup = ls_integer(settings, "warmup"),
                                .total_steps = total_steps};
    ls_arena *arena = &optimiser->arena;
    const int64_t count = model->weight_count;
    optimiser->first = ls_arena_zeroed(arena, count * (int64_t)sizeof(float *));
    optimiser->second = ls_arena_zeroed(arena, count * (int64_t)sizeof(float *));
    optimiser->updates = ls_arena_zeroed(arena, count * (int64_t)sizeof(int64_t));
    optimiser->squares = ls_arena_take(arena, ls_ceil_div(model->parameters, LS_NORM_CHUNK) * (int64_t)sizeof(float));
    if (!optimiser->first || !optimiser->second || !optimiser->updates || !optimiser->squares)
        return LS_OUT_OF_MEMORY();
    for (int i = 0; i < count && (adaptive || optimiser->beta1 > 0); i++) {
        const int64_t bytes = ls_weight_size(model->weights[i]) * (int64_t)sizeof(float);
        optimiser->first[i] = ls_arena_zeroed(arena, bytes);
        optimiser->second[i] = adaptive ? ls_arena_zeroed(arena, bytes) : NULL;
        if (!optimiser->first[i] || (adaptive && !optimiser->second[i]))
            return LS_OUT_OF_MEMORY();
    }
    return LS_OK;
}

void ls_optimiser_close(ls_optimiser *optimiser)
{
    ls_arena_free(&optimiser->arena);
}

double ls_learning_rate(const ls_optimiser *optimiser, int64_t step)
{
    const int64_t done = step - 1, warmup = optimiser->warmup;
    if (done < warmup)
        return optimiser->lr * (double)done / (double)warmup;
    const double part = (double)(done - warmup) / (double)ls_max(optimiser->total_steps - warmup, 1);
    const ls_schedule schedule = optimiser->schedule;
    return optimiser->lr * (schedule == LS_COSINE ? (1 + ls_cos_pi(part)) / 2 : schedule == LS_LINEAR ? 1 - part : 1);
}

static ls_status gradient_norm(ls_optimiser *optimiser, ls_engine *engine, int64_t step, double *norm)
{
    const ls_model *model = engine->replica.model;
    ls_device *device = ls_engine_device(engine);
    double total = 0;
    for (int i = 0; i < model->weight_count; i++) {
        const ls_slot *slot = ls_slot_of(&engine->replica, model->weights[i]);
        const int64_t size = slot->has_gradient ? ls_slot_size(slot) : 0;
        LS_LAUNCH(device, squares, &(ls_squares){optimiser->squares, slot->gradient, size, LS_NORM_CHUNK});
        for (int64_t chunk = 0; chunk < ls_ceil_div(size, LS_NORM_CHUNK); chunk++)
            total += (double)optimiser->squares[chunk];
        if (!isfinite(total))
            return LS_DIVERGED(engine, step, "the norm of the gradient of %s", model->weights[i]->name);
    }
    *norm = sqrt(total);
    return LS_OK;
}

static ls_update plan_update(const ls_optimiser *optimiser, int weight, double rate, double clip)
{
    const int64_t t = optimiser->updates[weight];
    return (ls_update){
        .first = optimiser->first[weight],
        .second = optimiser->second[weight],
        .clip = (float)clip,
        .decay = optimiser->decoupled ? 0 : (float)optimiser->decay,
        .keep = optimiser->decoupled ? (float)(1 - rate * optimiser->decay) : 1,
        .rate = (float)(optimiser->adaptive ? rate / (1 - ls_power(optimiser->beta1, t)) : rate),
        .beta1 = (float)optimiser->beta1,
        .rest1 = (float)(1 - optimiser->beta1),
        .beta2 = (float)optimiser->beta2,
        .rest2 = (float)(1 - optimiser->beta2),
        .correction = (float)(1 / sqrt(1 - ls_power(optimiser->beta2, t))),
        .epsilon = (float)optimiser->epsilon,
    };
}

/* Runs the kernel on one weight, and adds its digest to the fingerprint. Returns whether the weight is finite. */
static bool apply(ls_engine *engine, const ls_slot *slot, ls_update update, uint64_t *fingerprint)
{
    ls_digest digest;
    ls_device *device = ls_engine_device(engine);
    update.weights = slot->value;
    update.count = ls_slot_size(slot);
    update.digest = &digest;
    LS_LAUNCH(device, update, &update);
    *fingerprint = ls_mix(*fingerprint + digest.fingerprint);
    return digest.largest < LS_INFINITE_BITS;
}

ls_status ls_optimiser_step(ls_optimiser *optimiser, ls_engine *engine, int64_t step, double *norm,
                            uint64_t *fingerprint)
{
    const ls_model *model = engine->replica.model;
    LS_TRY(gradient_norm(optimiser, engine, step, norm));
    const double limit = optimiser->clip / (*norm + 1e-6), clip = optimiser->clip > 0 && limit < 1 ? limit : 1;
    *fingerprint = 0;
    for (int i = 0; i < model->weight_count; i++) {
        const ls_slot *slot = ls_slot_of(&engine->replica, model->weights[i]);
        ls_update update = {0};
        if (slot->has_gradient) {
            optimiser->updates[i]++;
            update = plan_update(optimiser, i, ls_learning_rate(optimiser, step), clip);
            update.gradient = slot->gradient;
        }
        if (!apply(engine, slot, update, fingerprint))
            return LS_DIVERGED(engine, step, "the weight %s", model->weights[i]->name);
    }
    ls_replica_refresh(&engine->replica, ls_engine_device(engine), LS_BEFORE_STAGES);
    return LS_OK;
}

uint64_t ls_weights_fingerprint(ls_engine *engine)
{
    const ls_model *model = engine->replica.model;
    uint64_t fingerprint = 0;
    for (int i = 0; i < model->weight_count; i++)
        apply(engine, ls_slot_of(&engine->replica, model->weights[i]), (ls_update){0}, &fingerprint);
    return fingerprint;
}
