#include "ops/statistics.h"

#include <stdio.h>

#define MOMENTUM 0.1

static void move_statistics(ls_replica *replica, ls_device *device, const ls_shared *mean, const ls_batch *batch)
{
    const ls_batch_norm_layer *layer = mean->owner;
    const ls_statistics *s = &replica->statistics;
    const ls_phase_stages *phase = &replica->model->phases[batch->phase];
    const int64_t stride = replica->model->statistic_cols;
    int64_t grains = 0;
    for (int stage = phase->first; stage < phase->end; stage++)
        grains += ls_slot_of(replica, mean)->users >> stage & 1 ? s->grains[stage] : 0;
    if (grains)
        LS_LAUNCH(device, track,
                  &(ls_track){ls_slot_of(replica, mean)->value, ls_slot_of(replica, layer->variance)->value,
                              (int64_t *)ls_slot_of(replica, layer->count)->value,
                              s->sums + phase->first * stride + layer->first_col, phase->end - phase->first, mean->cols,
                              stride, (float)(1 - MOMENTUM), (float)(MOMENTUM / (double)grains)});
}

static const ls_shared *declare_buffer(ls_model *model, const char *name, const char *ending, ls_shared description)
{
    char full[LS_NAME_SIZE];
    snprintf(full, sizeof full, "%s.%s", name, ending);
    description.rows = 1;
    description.is_vector = true;
    return ls_buffer(model, full, description);
}

const ls_batch_norm_layer *ls_batch_norm_with(ls_model *model, const char *name, ls_dense affine)
{
    const ls_shared *weight = affine.weight, *bias = affine.bias;
    if (model->error.status != LS_OK)
        return NULL;
    if (!name || !weight || !bias || weight->rows != 1 || bias->rows != 1 || weight->cols != bias->cols) {
        LS_MODEL_FAIL(model, "ls_batch_norm_with needs a name, and a weight and a bias of one length");
        return NULL;
    }
    ls_batch_norm_layer *layer = ls_arena_take(&model->arena, sizeof *layer);
    if (!layer) {
        ls_first_error_keep(&model->error, LS_OUT_OF_MEMORY());
        return NULL;
    }
    const int64_t cols = weight->cols;
    *layer = (ls_batch_norm_layer){affine, .first_col = model->statistic_cols};
    layer->mean = declare_buffer(model, name, "running_mean",
                                 (ls_shared){.cols = cols, .advance = move_statistics, .owner = layer});
    layer->variance = declare_buffer(model, name, "running_var", (ls_shared){.cols = cols, .init = {LS_CONSTANT, 1}});
    layer->count = declare_buffer(model, name, "num_batches_tracked", (ls_shared){.cols = 2, .is_counter = true});
    model->statistic_cols += 2 * cols;
    if (model->statistic_cols > INT32_MAX)
        LS_MODEL_FAIL(model, "a model's batch norms may have fewer than 2^30 channels in all");
    return model->error.status == LS_OK ? layer : NULL;
}

const ls_batch_norm_layer *ls_batch_norm_new(ls_model *model, const char *name, int64_t channels)
{
    return ls_batch_norm_with(model, name, ls_norm_layer(model, name, channels));
}

/* The trial comes here first, on every rank. The memory is fresh, so a layer that a stage does not use adds zeros. */
float *ls_statistics_room(ls_tape *tape, const ls_batch_norm_layer *layer)
{
    ls_replica *replica = tape->pass->replica;
    ls_statistics *s = &replica->statistics;
    const ls_model *model = replica->model;
    const int stage = tape->pass->stage;
    const int64_t cols = model->statistic_cols, row_bytes = cols * (int64_t)sizeof(float);
    pthread_mutex_lock(&replica->packing);
    if (!s->sums)
        s->sums = ls_arena_take(&replica->memory, model->stage_count * row_bytes);
    if (s->sums && !s->rows[stage]) {
        const int64_t items = ls_stage_items(model, stage, &(ls_batch){.samples = s->most_samples});
        const int64_t grains = ls_ceil_div(items, ls_stage_grain(replica, stage));
        s->rows[stage] = ls_arena_take(&replica->memory, grains * row_bytes);
        replica->most_values = ls_max(replica->most_values, grains * cols);
    }
    ls_slot_of(replica, layer->mean)->users |= (uint64_t)1 << stage;
    float *rows = s->rows[stage];
    pthread_mutex_unlock(&replica->packing);
    if (!rows)
        ls_first_error_keep(&tape->error, ls_no_room(tape->device->heap));
    return rows && tape->error.status == LS_OK ? rows + ls_tape_first_grain(tape) * cols + layer->first_col : NULL;
}

void ls_statistics_add(ls_replica *replica, ls_device *device, int stage, int64_t grains)
{
    ls_statistics *s = &replica->statistics;
    const int64_t cols = replica->model->statistic_cols;
    s->grains[stage] = grains;
    LS_LAUNCH(device, fold, &(ls_fold){s->sums + stage * cols, s->rows[stage], cols, {(int64_t[]){0, grains}, 1}});
}
