#include "training/sampler.h"

int64_t ls_batch_size(const ls_sampler *sampler, ls_split split)
{
    return split != LS_TRAIN && sampler->data->batch[split] ? sampler->data->batch[split] : sampler->batch;
}

int64_t ls_batch_count(const ls_sampler *sampler, ls_split split)
{
    const int64_t samples = sampler->data->samples[split], size = ls_batch_size(sampler, split);
    return split == LS_TRAIN && sampler->data->drop_last ? samples / size : ls_ceil_div(samples, size);
}

static ls_batch make_batch(const ls_sampler *sampler, ls_split split, int64_t number, int64_t step, int64_t epoch)
{
    const ls_dataset *data = sampler->data;
    const int64_t size = ls_batch_size(sampler, split), first = number * size;
    const ls_address order = {sampler->seed, (uint32_t)epoch, ls_site(LS_FOR_ORDER, 0, 0), 0};
    int64_t *indices = sampler->indices + (step ? 1 + step % 2 : 0) * sampler->room;
    ls_batch batch = {split, step, ls_min(size, data->samples[split] - first), sampler->seed, indices, 0};
    for (int64_t i = 0; i < batch.samples; i++) {
        const bool shuffled = split == LS_TRAIN && !data->in_order;
        indices[i] = shuffled ? ls_random_place(order, data->samples[split], first + i) : first + i;
        const ls_sample sample = {split, indices[i], 0, i, step, sampler->seed};
        batch.terms += data->terms ? data->terms(sampler->self, &sample) : 1;
    }
    return batch;
}

ls_batch ls_training_batch(ls_sampler *sampler, int64_t step)
{
    const int64_t per_epoch = ls_batch_count(sampler, LS_TRAIN);
    ls_batch *kept = &sampler->latest[step % 2];
    if (kept->step != step)
        *kept = make_batch(sampler, LS_TRAIN, (step - 1) % per_epoch, step, (step - 1) / per_epoch);
    return *kept;
}

ls_batch ls_held_out_batch(const ls_sampler *sampler, ls_split split, int64_t number)
{
    return make_batch(sampler, split, number, 0, 0);
}
