/* One grain of each stage, before any work. */
#include "training/engine.h"

static void learn(const ls_pass *pass)
{
    ls_sums_learn(pass->context, pass->stage);
}

/* In the order of a step's backward half, so that gradient reaches the same tensors. */
static ls_status try_phase(ls_engine *engine, ls_tape *tape, ls_arena *state, ls_batch batch, ls_demand *demand)
{
    ls_replica *replica = &engine->replica;
    const ls_model *model = replica->model;
    const ls_phase_stages *phase = &model->phases[batch.phase];
    ls_sums *sums = batch.step ? &engine->sums[batch.phase] : NULL;
    ls_pass pass = {replica,        engine->spec.self, &batch,         .backward = sums,
                    .repeat = true, .after_op = learn, .context = sums};
    ls_replica_resize(replica, &batch);
    for (int stage = phase->first; stage < phase->end; stage++)
        ls_replica_refresh(replica, tape->device, stage);
    for (pass.stage = phase->end - 1; pass.stage >= phase->first; pass.stage--) {
        const int64_t items = ls_stage_items(model, pass.stage, &batch), grain = ls_stage_grain(replica, pass.stage);
        LS_TRY(ls_carried_open(&pass.carried, state, model, ls_min(items, grain)));
        if (sums)
            ls_sums_finish(sums, tape->device, pass.stage);
        ls_tape_run(tape, &pass, (ls_range){0, ls_min(items, grain)});
        LS_TRY(ls_wait(tape->device));
        LS_TRY(ls_first_error_raise(&tape->error));
        engine->grain_bytes[pass.stage] = ls_max(tape->arena.used + tape->memory.used, 1);
        demand->grain_bytes = ls_max(demand->grain_bytes, engine->grain_bytes[pass.stage]);
        demand->grains = ls_max(demand->grains, ls_ceil_div(items, grain));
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
            LS_TRY(try_phase(engine, tape, state, ls_training_batch(sampler, step), demand));
        step += steps;
    }
    if (model->preparing >= 0)
        LS_TRY(try_phase(engine, tape, state, ls_preparing_batch(model), demand));
    const bool tried = engine->spec.training && model->evaluating == 0 && model->preparing < 0;
    if (!tried && sampler->data->samples[held_out])
        LS_TRY(try_phase(engine, tape, state, ls_held_out_batch(sampler, held_out, 0), demand));
    demand->grains = ls_max(demand->grains, 1);
    demand->grain_bytes = ls_max(demand->grain_bytes, 1);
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
    ls_tape_close(&tape);
    ls_arena_free(&state);
    ls_device_close(&cpu);
    return status;
}
