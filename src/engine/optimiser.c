#include "engine/optimiser.h"

#include <fnmatch.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "backends/adafactor.h"
#include "base/settings.h"
#include "engine/mirror.h"
#include "numerics/exact.h"
#include "numerics/optimise.h"
#include "numerics/scalars.h"

static ls_status exempt_matches(ls_optimiser *optimiser, const ls_model *model, const char *pattern)
{
    const bool vectors = strcasecmp(pattern, "vectors") == 0;
    bool known = vectors || strcasecmp(pattern, "none") == 0;
    for (int i = 0; i < model->weight_count; i++)
        if (vectors ? model->weights[i]->is_vector : fnmatch(pattern, model->weights[i]->name, 0) == 0)
            known = optimiser->exempt[i] = true;
    return known ? LS_OK
                 : LS_FAIL(LS_BAD_INPUT,
                           "--exempt: no weight's name matches \"%s\"; names are like %s, and * stands for any text",
                           pattern, model->weights[0]->name);
}

static ls_status choose_exempt(ls_optimiser *optimiser, const ls_model *model, const char *list)
{
    list = list ? list : optimiser->lars ? "vectors" : "";
    while (*(list += strspn(list, ", "))) {
        char pattern[LS_NAME_SIZE];
        const size_t length = strcspn(list, ", ");
        snprintf(pattern, sizeof pattern, "%.*s", (int)length, list);
        LS_TRY(exempt_matches(optimiser, model, pattern));
        list += length;
    }
    return LS_OK;
}

static ls_optimiser read_optimiser(const ls_settings *settings)
{
    const bool lars = ls_text_is(settings, "optimizer", "lars"),
               factored = ls_text_is(settings, "optimizer", "adafactor");
    const bool sgd = lars || ls_text_is(settings, "optimizer", "sgd");
    return (ls_optimiser){.adaptive = !sgd && !factored,
                          .decoupled = factored || ls_text_is(settings, "optimizer", "adamw"),
                          .lars = lars,
                          .factored = factored,
                          .nesterov = sgd && ls_switch(settings, "nesterov"),
                          .beta1 = ls_real(settings, sgd ? "momentum" : "beta1"),
                          .beta2 = ls_real(settings, "beta2"),
                          .epsilon = ls_real(settings, "epsilon"),
                          .decay = ls_real(settings, "weight-decay"),
                          .clip = ls_real(settings, "clip"),
                          .trust = ls_is_set(settings, "trust") ? ls_real(settings, "trust") : 0.001};
}

static int64_t moment_count(const ls_optimiser *optimiser, const ls_shared *weight, bool second)
{
    if (weight->constant)
        return 0;
    if (optimiser->factored)
        return second ? weight->cols : weight->rows;
    return optimiser->adaptive || (!second && optimiser->beta1 > 0) ? ls_weight_size(weight) : 0;
}

int64_t ls_moment_bytes(const ls_settings *settings, const ls_model *model)
{
    const ls_optimiser optimiser = read_optimiser(settings);
    int64_t count = 0;
    for (int i = 0; i < model->weight_count; i++)
        count += moment_count(&optimiser, model->weights[i], false) + moment_count(&optimiser, model->weights[i], true);
    return count * (int64_t)sizeof(float);
}

ls_array ls_moment_array(const ls_optimiser *optimiser, const ls_model *model, int weight, bool second)
{
    static const char *const prefixes[2][2] = {{"first_moment/", "second_moment/"}, {"row_moment/", "column_moment/"}};
    ls_array array = ls_weight_array(model->weights[weight], prefixes[optimiser->factored][second],
                                     (second ? optimiser->second : optimiser->first)[weight]);
    if (optimiser->factored) {
        array.rank = 1;
        array.shape[0] = moment_count(optimiser, model->weights[weight], second);
    }
    return array;
}

static int64_t square_count(const ls_optimiser *optimiser, const ls_model *model)
{
    int64_t count = optimiser->lars ? 2 + 2 * ls_ceil_div(model->parameters, LS_NORM_CHUNK) : 0;
    for (int i = 0; optimiser->factored && i < model->weight_count; i++)
        count = ls_max(count, 1 + ls_adafactor_work(model->weights[i]->rows, model->weights[i]->cols));
    return count;
}

/* Fresh, so zero; and NULL for none. */
static ls_status take_floats(float **out, ls_optimiser *optimiser, int64_t count)
{
    *out = count ? ls_arena_take(&optimiser->memory, count * (int64_t)sizeof(float)) : NULL;
    return *out || !count ? LS_OK : ls_no_room(optimiser->memory.heap);
}

ls_status ls_optimiser_open(ls_optimiser *optimiser, ls_engine *engine, int64_t total_steps, int64_t epoch_steps)
{
    const ls_model *model = engine->spec.model;
    const ls_settings *settings = engine->spec.settings;
    *optimiser = read_optimiser(settings);
    optimiser->memory.heap = engine->memory.heap;
    LS_TRY(ls_schedule_read(&optimiser->schedule, settings, total_steps, epoch_steps));
    ls_arena *arena = &optimiser->arena;
    const int64_t count = model->weight_count;
    optimiser->first = ls_arena_zeroed(arena, count * (int64_t)sizeof(float *));
    optimiser->second = ls_arena_zeroed(arena, count * (int64_t)sizeof(float *));
    optimiser->updates = ls_arena_zeroed(arena, count * (int64_t)sizeof(int64_t));
    optimiser->exempt = ls_arena_zeroed(arena, count * (int64_t)sizeof(bool));
    if (!optimiser->first || !optimiser->second || !optimiser->updates || !optimiser->exempt)
        return LS_OUT_OF_MEMORY();
    LS_TRY(choose_exempt(optimiser, model, ls_text(settings, "exempt")));
    for (int i = 0; i < count; i++) {
        LS_TRY(take_floats(&optimiser->first[i], optimiser, moment_count(optimiser, model->weights[i], false)));
        LS_TRY(take_floats(&optimiser->second[i], optimiser, moment_count(optimiser, model->weights[i], true)));
    }
    return take_floats(&optimiser->squares, optimiser, square_count(optimiser, model));
}

void ls_optimiser_close(ls_optimiser *optimiser)
{
    ls_arena_free(&optimiser->arena);
    ls_arena_free(&optimiser->memory);
}

static ls_update plan_update(const ls_optimiser *optimiser, int weight, double rate, double clip)
{
    const int64_t t = optimiser->updates[weight];
    const double decay = optimiser->exempt[weight] ? 0 : optimiser->decay;
    return (ls_update){
        .first = optimiser->first[weight],
        .second = optimiser->second[weight],
        .clip = (float)clip,
        .decay = optimiser->decoupled ? 0 : (float)decay,
        .keep = optimiser->decoupled ? (float)(1 - rate * decay) : 1,
        .rate = (float)(optimiser->adaptive ? rate / (1 - ls_power(optimiser->beta1, t)) : rate),
        .beta1 = (float)optimiser->beta1,
        .rest1 = (float)(1 - optimiser->beta1),
        .beta2 = (float)optimiser->beta2,
        .rest2 = (float)(1 - optimiser->beta2),
        .correction = (float)(1 / sqrt(1 - ls_power(optimiser->beta2, t))),
        .epsilon = (float)optimiser->epsilon,
        .nesterov = optimiser->nesterov,
        .lars = optimiser->lars,
        .trust = (float)optimiser->trust,
    };
}

/* LARS's norms stay on the device, so that nobody waits for them. The gradient is clipped and decayed in place. */
static void measure_for_lars(const ls_optimiser *optimiser, ls_device *device, const ls_slot *slot, ls_update *update)
{
    const int64_t size = ls_slot_size(slot), chunks = ls_ceil_div(size, LS_NORM_CHUNK);
    float *gradient = slot->gradient, *parts = optimiser->squares + 2;
    if (update->clip != 1)
        LS_LAUNCH(device, combine, &(ls_combine){gradient, gradient, NULL, update->clip, slot->rows, slot->cols, 0});
    if (update->decay != 0)
        LS_LAUNCH(device, combine,
                  &(ls_combine){gradient, slot->value, gradient, update->decay, slot->rows, slot->cols, slot->cols});
    LS_LAUNCH(device, squares, &(ls_squares){parts, slot->value, size, LS_NORM_CHUNK});
    LS_LAUNCH(device, squares, &(ls_squares){parts + chunks, gradient, size, LS_NORM_CHUNK});
    LS_LAUNCH(device, fold, &(ls_fold){optimiser->squares, parts, 1, {(int64_t[]){0, chunks, 2 * chunks}, 2}});
    update->clip = 1;
    update->decay = 0;
    update->squares = optimiser->squares;
}

/* The gradient becomes the direction, and what is left is a plain step along it. */
static void factor(const ls_optimiser *optimiser, ls_device *device, const ls_slot *slot, int64_t t, ls_update *update)
{
    const double rest = ls_real_power((double)t, -0.8);
    LS_LAUNCH(device, adafactor,
              &(ls_adafactor_args){slot->gradient, update->first, update->second, optimiser->squares,
                                   optimiser->squares + 1, slot->rows, slot->cols, update->clip, (float)(1 - rest),
                                   (float)rest});
    update->first = update->second = NULL;
    update->clip = 1;
    update->mean_square = optimiser->squares;
}

static void launch_update(ls_engine *engine, int weight, ls_update update)
{
    const ls_slot *slot = ls_slot_of(&engine->replica, engine->replica.model->weights[weight]);
    update.weights = slot->value;
    update.count = ls_slot_size(slot);
    update.digest = &engine->digests[weight];
    LS_LAUNCH(ls_engine_device(engine), update, &update);
}

/* Without an optimiser and a batch, only digests the weights. */
static void update_all(ls_optimiser *optimiser, ls_engine *engine, const ls_batch *batch, double clip)
{
    const ls_model *model = engine->replica.model;
    ls_device *device = ls_engine_device(engine);
    const int64_t bytes = model->weight_count * (int64_t)sizeof(ls_digest);
    const double rate = optimiser ? ls_learning_rate(&optimiser->schedule, batch->step) : 0;
    LS_LAUNCH(device, clear, engine->digests, bytes);
    for (int i = 0; i < model->weight_count; i++) {
        ls_slot *slot = ls_slot_of(&engine->replica, model->weights[i]);
        ls_update update = {0};
        if (optimiser && slot->has_gradient) {
            optimiser->updates[i]++;
            update = plan_update(optimiser, i, rate, clip);
            update.gradient = slot->gradient;
            if (optimiser->lars && !optimiser->exempt[i])
                measure_for_lars(optimiser, device, slot, &update);
            if (optimiser->factored)
                factor(optimiser, device, slot, optimiser->updates[i], &update);
        }
        if (!model->weights[i]->constant)
            launch_update(engine, i, update);
        if (optimiser)
            ls_gradient_drop(slot, device); /* while it is in the cache */
    }
    for (int i = 0; optimiser && i < model->shared_count; i++)
        if (model->shared[i]->advance)
            model->shared[i]->advance(&engine->replica, device, model->shared[i], batch);
    for (int i = 0; i < model->weight_count; i++)
        if (model->weights[i]->constant)
            launch_update(engine, i, (ls_update){0});
    ls_download(device, engine->host_digests, engine->digests, bytes);
}

ls_status ls_optimiser_step(ls_optimiser *optimiser, ls_engine *engine, const ls_batch *batch, double *norm)
{
    const int64_t step = batch->step;
    const ls_shared *unfit = NULL;
    *norm = ls_sums_norm(&engine->sums[batch->phase], &unfit);
    if (unfit)
        return LS_DIVERGED(engine, step, "the norm of the gradient of %s", unfit->name);
    const double limit = optimiser->clip / (*norm + 1e-6), clip = optimiser->clip > 0 && limit < 1 ? limit : 1;
    update_all(optimiser, engine, batch, clip);
    ls_engine_refresh(engine);
    return LS_OK;
}

ls_status ls_optimiser_await(ls_engine *engine, int64_t step, uint64_t *fingerprint)
{
    const ls_model *model = engine->replica.model;
    LS_TRY(ls_wait(ls_engine_device(engine)));
    *fingerprint = 0;
    for (int i = 0; i < model->weight_count; i++) {
        if (engine->host_digests[i].largest >= LS_INFINITE_BITS && !model->weights[i]->is_counter)
            return LS_DIVERGED(engine, step, "the weight %s", model->weights[i]->name);
        *fingerprint = ls_mix(*fingerprint + engine->host_digests[i].fingerprint);
    }
    return LS_OK;
}

ls_status ls_weights_fingerprint(ls_engine *engine, uint64_t *fingerprint)
{
    update_all(NULL, engine, NULL, 0);
    return ls_optimiser_await(engine, 0, fingerprint);
}
