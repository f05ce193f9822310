/* One grain of each stage, before any work. */
#include "base/settings.h"
#include "engine/engine.h"

static void learn(const ls_pass *pass)
{
    ls_sums_learn(pass->context, pass->stage);
}

/* A short last grain that joins the one before makes a longer one, in the usual batch or in an epoch's last. */
static int64_t longest_grain(const ls_replica *replica, int stage, const ls_batch *batch, int64_t last_batch)
{
    const ls_cut usual = ls_stage_cut(replica, stage, batch);
    const ls_cut last = ls_stage_cut(replica, stage, &(ls_batch){.samples = last_batch, .plan = batch->plan});
    return ls_max(ls_max(ls_cut_at(usual, 1), usual.items - ls_cut_at(usual, usual.grains - 1)),
                  last.items - ls_cut_at(last, last.grains - 1));
}

static int64_t bytes_on(const ls_tape *tape)
{
    return ls_max(tape->arena.used + tape->memory.used, 1);
}

static ls_status prepare_keeping(ls_engine *engine, const ls_tape *tape, int64_t grains)
{
    const int stage = tape->pass->stage;
    engine->kept_bytes[stage] = bytes_on(tape) + tape->forgotten_bytes;
    engine->kept[stage] = ls_arena_take(&engine->arena, grains * (int64_t)sizeof(ls_kept));
    return engine->kept[stage] ? LS_OK : LS_OUT_OF_MEMORY();
}

/* Fills a grain with the largest sample, and notes that grain's size. A run's validation is followed by its test. */
static ls_status take_largest(ls_engine *engine, const ls_sampler *sampler, int stage, ls_batch *batch, int64_t items)
{
    const ls_split last = engine->spec.training && batch->split == LS_VALID ? LS_TEST : batch->split;
    ls_sample sample = {batch->split, .step = batch->step, .seed = batch->seed, .stage = stage}, largest = sample;
    int64_t *indices = ls_arena_take(&engine->arena, items * (int64_t)sizeof *indices), most = 0;
    if (!indices)
        return LS_OUT_OF_MEMORY();
    for (; sample.split <= last; sample.split++)
        for (sample.index = 0; sample.index < sampler->data->samples[sample.split]; sample.index++) {
            const int64_t size = engine->spec.model->stages[stage].size(engine->spec.self, &sample);
            if (size < 1 || size > INT32_MAX)
                return LS_FAIL(LS_BAD_INPUT, "stage %d gives sample %ld a size of %ld; it must be from 1 to 2^31 - 1",
                               stage, sample.index, size);
            largest = size > most ? sample : largest;
            most = ls_max(most, size);
        }
    for (int64_t i = 0; i < items; i++)
        indices[i] = largest.index;
    batch->split = largest.split;
    batch->indices = indices;
    engine->largest_grain[stage] = most * items;
    return LS_OK;
}

/* In the order of a step's backward half, so that gradient reaches the same tensors. */
static ls_status try_phase(ls_engine *engine, ls_tape *tape, ls_arena *state, const ls_sampler *sampler, ls_batch batch,
                           int64_t last_batch, ls_demand *demand)
{
    ls_replica *replica = &engine->replica;
    const ls_model *model = replica->model;
    const ls_phase_stages *phase = &model->phases[batch.phase];
    ls_sums *sums = batch.step ? &engine->sums[batch.phase] : NULL;
    ls_pass pass = {replica, engine->spec.self, &batch, .repeat = true, .after_op = learn, .context = sums};
    /* That fits wherever anything does, and tells what keeping would take. */
    pass.recomputes = !ls_text_is(engine->spec.settings, "recompute", "off");
    ls_replica_resize(replica, &batch);
    for (int stage = phase->first; stage < phase->end; stage++)
        ls_replica_refresh(replica, tape->device, stage);
    for (pass.stage = phase->end - 1; pass.stage >= phase->first; pass.stage--) {
        const ls_stage_spec *spec = &model->stages[pass.stage];
        const ls_cut cut = ls_stage_cut(replica, pass.stage, &batch);
        const int64_t items = ls_cut_at(cut, 1);
        pass.backward = sums && !spec->no_gradient;
        if (spec->size)
            LS_TRY(take_largest(engine, sampler, pass.stage, &batch, items));
        LS_TRY(ls_carried_open(&pass.carried, state, model, items));
        if (sums)
            ls_sums_finish(sums, tape->device, pass.stage);
        ls_tape_forward(tape, &pass, (ls_range){0, items});
        if (pass.backward && spec->keeps && pass.stage < phase->end - 1)
            LS_TRY(prepare_keeping(engine, tape, engine->most_grains));
        ls_tape_backward(tape);
        LS_TRY(ls_wait(tape->device));
        LS_TRY(ls_first_error_raise(&tape->error));
        const int64_t longest = longest_grain(replica, pass.stage, &batch, last_batch);
        engine->spared_bytes[pass.stage] = tape->forgotten_bytes * longest / items;
        engine->grain_bytes[pass.stage] = bytes_on(tape) * longest / items + engine->spared_bytes[pass.stage];
        int64_t *grains = sums || !engine->spec.training ? &demand->grains : &demand->other_grains;
        *grains = ls_max(*grains, cut.grains);
    }
    if (sums) {
        ls_sums_plan(sums);
        ls_sums_restart(sums, tape->device);
        demand->input_bytes = ls_max(demand->input_bytes, tape->inputs.bytes);
    }
    demand->preferred_samples = tape->preferred_samples;
    return ls_wait(tape->device);
}

static ls_status try_phases(ls_engine *engine, ls_tape *tape, ls_arena *state, ls_sampler *sampler, ls_split held_out,
                            ls_demand *demand)
{
    const ls_model *model = engine->spec.model;
    demand->grains = 0;
    ls_replica_refresh(&engine->replica, tape->device, LS_BEFORE_STAGES);
    for (int64_t phase = 0, step = 1; engine->spec.training && phase < model->training_phases; phase++) {
        const int64_t steps = ls_phase_steps(sampler, (int)phase);
        if (steps)
            LS_TRY(try_phase(engine, tape, state, sampler, ls_training_batch(sampler, step),
                             ls_last_batch(sampler, (int)phase), demand));
        step += steps;
    }
    if (model->preparing >= 0)
        LS_TRY(try_phase(engine, tape, state, sampler, ls_preparing_batch(model), 1, demand));
    const bool tried = engine->spec.training && model->evaluating == 0 && model->preparing < 0;
    if (!tried && sampler->data->samples[held_out])
        LS_TRY(try_phase(engine, tape, state, sampler, ls_held_out_batch(sampler, held_out, 0), 1, demand));
    demand->grains = ls_max(demand->grains, 1);
    return LS_OK;
}

ls_status ls_engine_try(ls_engine *engine, const ls_kernels *kernels, ls_sampler *sampler, ls_split held_out,
                        int64_t memory, ls_demand *demand)
{
    ls_device cpu = {0};
    ls_tape tape;
    ls_tape_open(&tape, engine->spec.card ? &engine->gpu : &cpu, memory);
    ls_arena state = {tape.device->heap};
    ls_status status = engine->spec.card ? LS_OK : ls_device_open(&cpu, kernels, 1, false);
    if (status == LS_OK)
        status = try_phases(engine, &tape, &state, sampler, held_out, demand);
    demand->overflows = tape.out_of_room;
    ls_tape_close(&tape);
    ls_arena_free(&state);
    ls_device_close(&cpu);
    return status;
}
