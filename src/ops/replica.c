#include "ops/replica.h"

#include <string.h>
#include <xxhash.h>

#include "numerics/exact.h"

int64_t ls_stage_items(const ls_model *model, int stage, int64_t samples)
{
    const ls_stage_spec *spec = &model->stages[stage];
    return spec->items ? spec->items : samples * spec->views;
}

int64_t ls_stage_grain(const ls_replica *replica, int stage)
{
    const ls_stage_spec *spec = &replica->model->stages[stage];
    return spec->grain ? spec->grain : replica->grain * spec->views;
}

static int64_t extent(const ls_model *model, int64_t declared, int64_t samples)
{
    return declared < 0 ? ls_stage_items(model, (int)(-1 - declared), samples) : declared;
}

void ls_replica_resize(ls_replica *replica, int64_t samples)
{
    const ls_model *model = replica->model;
    for (int i = 0; i < model->shared_count; i++) {
        replica->slots[i].rows = extent(model, model->shared[i]->rows, samples);
        replica->slots[i].cols = extent(model, model->shared[i]->cols, samples);
    }
}

/* The arena's memory is fresh, so it is zero and costs nothing until it is used: a weight that is only read through a
 * derived tensor never touches its sum, nor does prediction touch any gradient. */
static bool allocate_slot(ls_replica *replica, const ls_shared *shared, int64_t samples)
{
    ls_slot *slot = ls_slot_of(replica, shared);
    const int64_t bytes = ls_slot_size(slot) * (int64_t)sizeof(float);
    slot->most_rows = slot->rows;
    slot->most_cols = slot->cols;
    slot->unit = LS_FIRST_UNIT;
    slot->sum.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    slot->value = ls_arena_take(&replica->arena, bytes);
    slot->gradient = ls_arena_take(&replica->arena, bytes);
    slot->sum.units = ls_arena_take(&replica->arena, 2 * bytes);
    if (shared->origin == LS_SUMMED) {
        const int64_t items = ls_stage_items(replica->model, shared->stage, samples);
        slot->partials =
            ls_arena_take(&replica->arena, ls_ceil_div(items, ls_stage_grain(replica, shared->stage)) * bytes);
    }
    return slot->value && slot->gradient && slot->sum.units && (slot->partials || shared->origin != LS_SUMMED);
}

ls_status ls_replica_open(ls_replica *replica, const ls_model *model, int64_t samples, int64_t grain)
{
    *replica = (ls_replica){.model = model, .grain = grain, .packing = PTHREAD_MUTEX_INITIALIZER};
    replica->slots = ls_arena_zeroed(&replica->arena, model->shared_count * (int64_t)sizeof(ls_slot));
    if (!replica->slots)
        return LS_OUT_OF_MEMORY();
    ls_replica_resize(replica, samples);
    int64_t largest = 0;
    for (int i = 0; i < model->shared_count; i++) {
        if (!allocate_slot(replica, model->shared[i], samples))
            return LS_OUT_OF_MEMORY();
        largest = ls_max(largest, ls_slot_size(&replica->slots[i]));
    }
    replica->spare = ls_arena_take(&replica->arena, largest * (int64_t)sizeof(float));
    return replica->spare ? LS_OK : LS_OUT_OF_MEMORY();
}

void ls_replica_close(ls_replica *replica)
{
    ls_arena_free(&replica->arena);
}

void ls_replica_initialise(ls_replica *replica, uint64_t seed)
{
    for (int i = 0; i < replica->model->weight_count; i++) {
        const ls_shared *weight = replica->model->weights[i];
        const uint64_t name = XXH3_64bits(weight->name, strlen(weight->name));
        const ls_address address = {seed, (uint32_t)(name >> 32), ls_site(LS_FOR_INIT, 0, 0), (uint32_t)name};
        float *value = ls_slot_of(replica, weight)->value;
        if (weight->init.kind == LS_UNIFORM)
            ls_random_uniform(value, ls_weight_size(weight), address, weight->init.scale);
        else if (weight->init.kind == LS_NORMAL)
            ls_random_normal(value, ls_weight_size(weight), address, weight->init.scale);
        else
            for (int64_t j = 0; j < ls_weight_size(weight); j++)
                value[j] = weight->init.scale;
    }
}

static void pack(ls_device *device, const ls_slot *slot, ls_layout layout)
{
    const ls_pack forward = {slot->packed[layout], slot->value, slot->cols, slot->rows, 1, slot->cols};
    const ls_pack backward = {slot->packed[layout], slot->value, slot->rows, slot->cols, slot->cols, 1};
    LS_LAUNCH(device, pack, layout == LS_FOR_FORWARD ? &forward : &backward);
}

const float *ls_replica_packed(ls_replica *replica, ls_device *device, const ls_shared *shared, ls_layout layout)
{
    ls_slot *slot = ls_slot_of(replica, shared);
    pthread_mutex_lock(&replica->packing);
    if (!slot->packed[layout]) {
        const int64_t floats = layout == LS_FOR_FORWARD
                                   ? device->kernels->packed_floats(slot->most_cols, slot->most_rows)
                                   : device->kernels->packed_floats(slot->most_rows, slot->most_cols);
        slot->packed[layout] = ls_arena_take(&replica->arena, floats * (int64_t)sizeof(float));
        if (slot->packed[layout])
            pack(device, slot, layout);
    }
    const float *packed = slot->packed[layout];
    pthread_mutex_unlock(&replica->packing);
    return packed;
}

static void derive(const ls_replica *replica, ls_device *device, const ls_shared *shared)
{
    const ls_slot *slot = ls_slot_of(replica, shared), *a = ls_slot_of(replica, shared->a);
    const float *base = shared->origin == LS_ADDED ? a->value : slot->value;
    if (shared->origin == LS_TRANSPOSED)
        LS_LAUNCH(device, transpose, &(ls_transpose){slot->value, a->value, a->rows, a->cols});
    else if (shared->origin == LS_SCALED)
        LS_LAUNCH(device, combine, &(ls_combine){slot->value, a->value, NULL, shared->factor, a->rows, a->cols, 0});
    if (shared->b) {
        const ls_slot *b = ls_slot_of(replica, shared->b);
        LS_LAUNCH(device, combine,
                  &(ls_combine){slot->value, base, b->value, 1, slot->rows, slot->cols, b->rows == 1 ? 0 : b->cols});
    }
}

void ls_replica_refresh(ls_replica *replica, ls_device *device, int stage)
{
    for (int i = 0; i < replica->model->shared_count; i++) {
        const ls_shared *shared = replica->model->shared[i];
        if (shared->stage != stage)
            continue;
        if (shared->a)
            derive(replica, device, shared);
        for (ls_layout layout = LS_FOR_FORWARD; layout <= LS_FOR_BACKWARD; layout++)
            if (replica->slots[i].packed[layout])
                pack(device, &replica->slots[i], layout);
    }
}

float *ls_gradient_room(ls_replica *replica, const ls_shared *shared)
{
    const ls_slot *slot = ls_slot_of(replica, shared);
    return slot->has_gradient ? replica->spare : slot->gradient;
}

void ls_gradient_add(ls_replica *replica, ls_device *device, const ls_shared *shared)
{
    ls_slot *slot = ls_slot_of(replica, shared);
    if (slot->has_gradient)
        LS_LAUNCH(device, combine,
                  &(ls_combine){slot->gradient, replica->spare, slot->gradient, 1, slot->rows, slot->cols, slot->cols});
    slot->has_gradient = true;
}

void ls_gradient_pass_back(ls_replica *replica, ls_device *device, const ls_shared *shared)
{
    const ls_slot *slot = ls_slot_of(replica, shared);
    if (!shared->a || !slot->has_gradient)
        return;
    float *room = ls_gradient_room(replica, shared->a);
    if (shared->origin == LS_TRANSPOSED)
        LS_LAUNCH(device, transpose, &(ls_transpose){room, slot->gradient, slot->rows, slot->cols});
    else
        LS_LAUNCH(device, combine,
                  &(ls_combine){room, slot->gradient, NULL, shared->b ? 1 : shared->factor, slot->rows, slot->cols, 0});
    ls_gradient_add(replica, device, shared->a);
    if (!shared->b)
        return;
    room = ls_gradient_room(replica, shared->b);
    if (ls_slot_of(replica, shared->b)->rows == slot->rows)
        LS_LAUNCH(device, copy, &(ls_copy){room, slot->gradient, NULL, slot->rows, slot->cols, slot->cols, slot->cols});
    else
        LS_LAUNCH(device, fold, &(ls_fold){room, slot->gradient, slot->cols, {(int64_t[]){0, slot->rows}, 1}});
    ls_gradient_add(replica, device, shared->b);
}
