/* One grain of each stage, before any work. */
#include "training/engine.h"

static void learn(const ls_pass *pass)
{
    ls_sums_learn(pass->context, pass->stage);
}

/* In the order of a step's backward half, so that gradient reaches the same tensors. */
static ls_status try_stages(ls_engine *engine, ls_tape *tape, ls_arena *state, const ls_batch *batch, ls_demand *demand)
{
    ls_replica *replica = &engine->replica;
    const ls_model *model = replica->model;
    ls_pass pass = {replica,           engine->spec.self,       batch, .backward = batch->step > 0, .repeat = true,
                    .after_op = learn, .context = &engine->sums};
    ls_replica_resize(replica, batch->samples);
    for (int stage = LS_BEFORE_STAGES; stage < model->stage_count - 1; stage++)
        ls_replica_refresh(replica, tape->device, stage);
    for (pass.stage = model->stage_count - 1; pass.stage >= 0; pass.stage--) {
        const int64_t items =
            ls_min(ls_stage_items(model, pass.stage, batch->samples), ls_stage_grain(replica, pass.stage));
        LS_TRY(ls_carried_open(&pass.carried, state, model, items));
        ls_sums_finish(&engine->sums, tape->device, pass.stage);
        ls_tape_run(tape, &pass, (ls_range){0, items});
        LS_TRY(ls_wait(tape->device));
        LS_TRY(ls_first_error_raise(&tape->error));
    }
    ls_sums_plan(&engine->sums);
    ls_sums_restart(&engine->sums, tape->device);
    demand->grain_bytes = ls_max(tape->arena.peak + tape->memory.peak, 1);
    demand->input_bytes = tape->inputs.bytes;
    demand->preferred_samples = tape->preferred_samples;
    return ls_wait(tape->device);
}

ls_status ls_engine_try(ls_engine *engine, const ls_kernels *kernels, const ls_batch *batch, int64_t memory,
                        ls_demand *demand)
{
    ls_device cpu = {0};
    ls_tape tape;
    ls_tape_open(&tape, engine->spec.card ? &engine->gpu : &cpu, memory);
    ls_arena state = {tape.device->heap};
    ls_status status = engine->spec.card ? LS_OK : ls_device_open(&cpu, kernels, 1, false);
    if (status == LS_OK)
        status = try_stages(engine, &tape, &state, batch, demand);
    ls_tape_close(&tape);
    ls_arena_free(&state);
    ls_device_close(&cpu);
    return status;
}
