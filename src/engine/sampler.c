#include "engine/sampler.h"

static int64_t samples_in(const ls_sampler *sampler, ls_split split, int phase)
{
    const int64_t own = split == LS_TRAIN ? sampler->model->phases[phase].spec.samples : 0;
    return own ? own : sampler->data->samples[split];
}

static int64_t batch_size(const ls_sampler *sampler, ls_split split)
{
    return split != LS_TRAIN && sampler->data->batch[split] ? sampler->data->batch[split] : sampler->batch;
}

int64_t ls_largest_batch(const ls_sampler *sampler, ls_split split)
{
    int64_t most = 0;
    for (int phase = 0; phase < sampler->model->training_phases; phase++)
        most = ls_max(most, samples_in(sampler, split, phase));
    return ls_min(most, batch_size(sampler, split));
}

ls_status ls_sampler_open(ls_sampler *sampler, ls_arena *arena)
{
    int64_t samples = 0, plan_bytes = 0;
    for (ls_split split = LS_TRAIN; split <= LS_TEST; split++)
        samples = ls_max(samples, ls_largest_batch(sampler, split));
    for (int phase = 0; phase < sampler->model->phase_count; phase++)
        plan_bytes = ls_max(plan_bytes, sampler->model->phases[phase].spec.plan_bytes);
    ls_batch_room *const rooms[] = {&sampler->training[0], &sampler->training[1], &sampler->held_out};
    for (size_t i = 0; i < LS_COUNT(rooms); i++) {
        *rooms[i] = (ls_batch_room){.indices = ls_arena_take(arena, samples * (int64_t)sizeof(int64_t)),
                                    .plan = ls_arena_take(arena, plan_bytes)};
        if (!rooms[i]->indices || !rooms[i]->plan)
            return LS_OUT_OF_MEMORY();
    }
    return LS_OK;
}

int64_t ls_phase_steps(const ls_sampler *sampler, int phase)
{
    const int64_t samples = samples_in(sampler, LS_TRAIN, phase);
    const ls_dataset *data = sampler->data;
    return data->drop_last ? (samples - data->drop_full_last) / sampler->batch : ls_ceil_div(samples, sampler->batch);
}

int64_t ls_last_batch(const ls_sampler *sampler, int phase)
{
    return ls_min(samples_in(sampler, LS_TRAIN, phase) - (ls_phase_steps(sampler, phase) - 1) * sampler->batch,
                  sampler->batch);
}

int64_t ls_batch_count(const ls_sampler *sampler, ls_split split)
{
    int64_t count = split == LS_TRAIN ? 0 : ls_ceil_div(sampler->data->samples[split], batch_size(sampler, split));
    for (int phase = 0; split == LS_TRAIN && phase < sampler->model->training_phases; phase++)
        count += ls_phase_steps(sampler, phase);
    return count;
}

/* Fills in a batch that has its split, step and phase. */
static void make_batch(const ls_sampler *sampler, ls_batch_room *room, int64_t number, int64_t epoch)
{
    const ls_dataset *data = sampler->data;
    ls_batch *batch = &room->batch;
    const ls_phase_spec *phase = &sampler->model->phases[batch->phase].spec;
    const int64_t size = batch_size(sampler, batch->split), first = number * size;
    const int64_t samples = samples_in(sampler, batch->split, batch->phase);
    const ls_address order = {sampler->seed, (uint32_t)epoch, ls_site(LS_FOR_ORDER, (uint32_t)batch->phase, 0), 0};
    batch->samples = ls_min(size, samples - first);
    batch->seed = sampler->seed;
    batch->indices = room->indices;
    batch->earlier = epoch * ls_min(ls_phase_steps(sampler, batch->phase) * size, samples) + first;
    const bool shuffled = batch->split == LS_TRAIN && !data->in_order;
    if (shuffled)
        ls_random_places(room->indices, order, samples, first, batch->samples);
    for (int64_t i = 0; !shuffled && i < batch->samples; i++)
        room->indices[i] = first + i;

    ls_sample sample = {batch->split, room->indices[0], .step = batch->step, .seed = batch->seed};
    if (phase->plan) {
        batch->plan = room->plan;
        batch->terms = phase->plan(sampler->self, &sample, room->indices, batch->samples, room->plan);
    }
    for (; !phase->plan && sample.position < batch->samples; sample.position++) {
        sample.index = room->indices[sample.position];
        batch->terms += data->terms && !phase->samples ? data->terms(sampler->self, &sample) : 1;
    }
}

ls_batch ls_training_batch(ls_sampler *sampler, int64_t step)
{
    ls_batch_room *room = &sampler->training[step % 2];
    if (room->batch.step == step)
        return room->batch;
    const int64_t per_epoch = ls_max(ls_batch_count(sampler, LS_TRAIN), 1);
    int64_t number = (step - 1) % per_epoch;
    room->batch = (ls_batch){LS_TRAIN, step};
    while (number >= ls_phase_steps(sampler, room->batch.phase))
        number -= ls_phase_steps(sampler, room->batch.phase++);
    make_batch(sampler, room, number, (step - 1) / per_epoch);
    return room->batch;
}

ls_batch ls_held_out_batch(ls_sampler *sampler, ls_split split, int64_t number)
{
    sampler->held_out.batch = (ls_batch){split, .phase = sampler->model->evaluating};
    make_batch(sampler, &sampler->held_out, number, 0);
    return sampler->held_out.batch;
}

ls_batch ls_preparing_batch(const ls_model *model)
{
    return (ls_batch){LS_VALID, .samples = 1, .phase = model->preparing};
}
