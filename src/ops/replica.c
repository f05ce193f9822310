#include "ops/replica.h"

#include "numerics/exact.h"
#include "ops/filters.h"
#include "ops/labels.h"

int64_t ls_stage_items(const ls_model *model, int stage, const ls_batch *batch)
{
    const ls_stage_spec *spec = &model->stages[stage];
    if (spec->count && batch->plan)
        return ls_min(ls_max(spec->count(batch->plan, stage), 1), spec->items);
    return spec->items ? spec->items : batch->samples * spec->views;
}

int64_t ls_stage_grain(const ls_replica *replica, int stage)
{
    const ls_stage_spec *spec = &replica->model->stages[stage];
    return spec->grain ? spec->grain : replica->grain * (spec->by_view ? 1 : spec->views);
}

ls_cut ls_stage_cut(const ls_replica *replica, int stage, const ls_batch *batch)
{
    return ls_cut_into(ls_stage_items(replica->model, stage, batch), ls_stage_grain(replica, stage),
                       replica->model->stages[stage].whole_grains);
}

int64_t ls_item_row(const ls_model *model, int stage, const ls_batch *batch, int64_t position)
{
    const ls_stage_spec *spec = &model->stages[stage];
    const int64_t view = spec->by_view ? spec->first_view + position / batch->samples : 0;
    if (!view)
        return position;
    const int64_t number = position % batch->samples;
    const ls_address order = {batch->seed, (uint32_t)batch->step,
                              ls_site(LS_FOR_ORDER, (uint32_t)stage, (uint32_t)view)};
    return position - number + ls_random_place(order, batch->samples, number);
}

void ls_replica_reorder(ls_replica *replica, ls_device *device, const ls_shared *result, const ls_batch *batch)
{
    const ls_slot *slot = ls_slot_of(replica, result);
    for (int64_t item = 0; item < slot->rows; item++)
        slot->host_items[ls_item_row(replica->model, result->stage, batch, item)] = (int32_t)item;
    ls_upload(device, slot->items, slot->host_items, slot->rows * (int64_t)sizeof *slot->items);
    LS_LAUNCH(device, copy,
              &(ls_copy){slot->value, slot->partials, slot->items, slot->rows, slot->cols, slot->cols, slot->cols});
}

static int64_t extent(const ls_model *model, int64_t declared, const ls_batch *batch)
{
    return declared < 0 ? ls_stage_items(model, (int)(-1 - declared), batch) : declared;
}

static void resize_slot(ls_replica *replica, const ls_shared *shared, const ls_batch *batch)
{
    ls_slot_of(replica, shared)->rows = extent(replica->model, shared->rows, batch);
    ls_slot_of(replica, shared)->cols = extent(replica->model, shared->cols, batch);
}

void ls_replica_resize(ls_replica *replica, const ls_batch *batch)
{
    const ls_model *model = replica->model;
    for (int i = 0; i < model->shared_count; i++)
        if (ls_phase_of(model, model->shared[i]->stage) == batch->phase)
            resize_slot(replica, model->shared[i], batch);
}

int64_t ls_result_bytes(const ls_model *model, int64_t samples, bool training)
{
    const ls_batch largest = {.samples = samples};
    int64_t bytes = 0;
    for (int i = 0; i < model->shared_count; i++) {
        const ls_shared *shared = model->shared[i];
        if (shared->stage != LS_BEFORE_STAGES || shared->origin == LS_STATE)
            bytes += extent(model, shared->rows, &largest) * extent(model, shared->cols, &largest) *
                     (training && !shared->constant ? 16
                      : training && shared->advance ? 8
                                                    : 4);
    }
    return bytes;
}

int64_t ls_most_grains(const ls_model *model, int stages, int64_t samples, int64_t grain)
{
    int64_t most = 0;
    for (int stage = 0; stage < stages; stage++)
        most = ls_max(most, ls_stage_cut(&(ls_replica){model, grain}, stage, &(ls_batch){.samples = samples}).grains);
    return most;
}

/* The arena's memory is fresh, so it is zero. On the host it costs nothing until it is used, and a weight that is only
 * read through a derived tensor never touches its sum. */
static bool allocate_slot(ls_replica *replica, const ls_shared *shared, const ls_replica_spec *spec)
{
    ls_slot *slot = ls_slot_of(replica, shared);
    const ls_batch largest = {.samples = spec->samples};
    resize_slot(replica, shared, &largest);
    const int64_t size = ls_slot_size(slot), padded = spec->training && !shared->constant ? size + spec->padding : 0;
    const bool reordered = ls_is_reordered(spec->model, shared);
    const int64_t partials =
        size * (shared->origin == LS_SUMMED ? ls_stage_cut(replica, shared->stage, &largest).grains : reordered);
    slot->most_rows = slot->rows;
    slot->most_cols = slot->cols;

    slot->sum = (ls_exact_sum){.largest = replica->largest + shared->id, .lock = PTHREAD_MUTEX_INITIALIZER};
    slot->value = ls_arena_take(&replica->memory, size * (int64_t)sizeof(float));
    slot->sum.units = ls_arena_take(&replica->memory, padded * (int64_t)sizeof(double));
    slot->gradient = shared->origin == LS_WEIGHT && !spec->heap
                         ? (float *)slot->sum.units
                         : ls_arena_take(&replica->memory, padded * (int64_t)sizeof(float));
    slot->partials = ls_arena_take(&replica->memory, partials * (int64_t)sizeof(float));
    if (reordered) {
        slot->items = ls_arena_take(&replica->memory, slot->rows * (int64_t)sizeof(int32_t));
        slot->host_items = ls_arena_take(&replica->arena, slot->rows * (int64_t)sizeof(int32_t));
        if (!slot->items || !slot->host_items)
            return false;
    }
    replica->most_values = ls_max(replica->most_values, ls_max(size, partials));
    return slot->value && slot->gradient && slot->sum.units && slot->partials;
}

ls_status ls_replica_open(ls_replica *replica, ls_replica_spec spec)
{
    const ls_model *model = spec.model;
    *replica = (ls_replica){model, spec.grain, .memory = {spec.heap}, .packing = PTHREAD_MUTEX_INITIALIZER};
    replica->statistics.most_samples = spec.samples;
    replica->slots = ls_arena_zeroed(&replica->arena, model->shared_count * (int64_t)sizeof(ls_slot));
    const int64_t units = (int64_t)model->training_phases * model->shared_count;
    replica->units = ls_arena_take(&replica->arena, units * (int64_t)sizeof(int64_t));
    if (!replica->slots || !replica->units)
        return LS_OUT_OF_MEMORY();
    for (int64_t i = 0; i < units; i++)
        replica->units[i] = LS_FIRST_UNIT;
    replica->largest = ls_arena_take(&replica->memory, model->shared_count * (int64_t)sizeof(uint32_t));
    replica->label_counts = ls_arena_take(&replica->memory, ls_label_count_size(model) * (int64_t)sizeof(int64_t));
    bool whole = replica->largest && replica->label_counts;
    int64_t operand = 0;
    for (int i = 0; whole && i < model->shared_count; i++) {
        whole = allocate_slot(replica, model->shared[i], &spec);
        operand = ls_max(operand, spec.training && model->shared[i]->a ? ls_slot_size(&replica->slots[i]) : 0);
    }
    replica->spare = ls_arena_take(&replica->memory, operand * (int64_t)sizeof(float));
    return whole && replica->spare ? LS_OK : ls_no_room(spec.heap);
}

void ls_replica_close(ls_replica *replica)
{
    ls_arena_free(&replica->arena);
    ls_arena_free(&replica->memory);
}

static int64_t packed_size(const ls_kernels *kernels, const ls_shared *shared, const ls_slot *slot, ls_layout layout)
{
    if (shared->kernel)
        return ls_packed_filter_floats(kernels, shared, layout == LS_FOR_BACKWARD);
    return layout == LS_FOR_BACKWARD ? kernels->packed_floats(slot->most_rows, slot->most_cols)
                                     : kernels->packed_floats(slot->most_cols, slot->most_rows);
}

static void pack(ls_device *device, const ls_shared *shared, ls_slot *slot, ls_layout layout)
{
    float *packed = slot->packed[layout].values;
    slot->packed[layout].fresh = true;
    if (shared->kernel) {
        ls_pack_filters filters = ls_filter_packing(device->kernels, shared, layout == LS_FOR_BACKWARD);
        filters.packed = packed;
        filters.weights = slot->value;
        LS_LAUNCH(device, pack_filters, &filters);
        return;
    }
    const int64_t block = layout == LS_FOR_RANKING ? device->kernels->block_cols : slot->rows;
    if (layout == LS_FOR_BACKWARD)
        LS_LAUNCH(device, pack, &(ls_pack){packed, slot->value, slot->rows, slot->cols, slot->cols, 1});
    for (int64_t row = 0; layout != LS_FOR_BACKWARD && row < slot->rows; row += block)
        LS_LAUNCH(device, pack,
                  &(ls_pack){packed + device->kernels->packed_floats(slot->cols, row), slot->value + row * slot->cols,
                             slot->cols, ls_min(block, slot->rows - row), 1, slot->cols});
}

const float *ls_replica_packed(ls_replica *replica, ls_device *device, const ls_shared *shared, ls_layout layout)
{
    ls_slot *slot = ls_slot_of(replica, shared);
    ls_packed *packed = &slot->packed[layout];
    pthread_mutex_lock(&replica->packing);
    if (!packed->values) {
        const int64_t floats = packed_size(device->kernels, shared, slot, layout);
        packed->values = ls_arena_take(&replica->memory, floats * (int64_t)sizeof(float));
    }
    if (packed->values && !packed->fresh)
        pack(device, shared, slot, layout);
    packed->used = packed->fresh;
    const float *values = packed->values;
    pthread_mutex_unlock(&replica->packing);
    return values;
}

static void derive(const ls_replica *replica, ls_device *device, const ls_shared *shared)
{
    const ls_slot *slot = ls_slot_of(replica, shared), *a = ls_slot_of(replica, shared->a);
    const float *base = shared->origin == LS_ADDED ? a->value : slot->value;
    if (shared->origin == LS_TRANSPOSED)
        LS_LAUNCH(device, transpose, &(ls_transpose){slot->value, a->value, a->rows, a->cols});
    else if (shared->origin == LS_SLICED)
        LS_LAUNCH(device, copy,
                  &(ls_copy){slot->value, a->value + shared->first_row * a->cols, NULL, slot->rows, a->cols, a->cols,
                             a->cols});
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
        /* What the last step used is packed now, by all threads; the rest when it is next wanted. */
        for (ls_layout layout = LS_FOR_FORWARD; layout < LS_LAYOUT_COUNT; layout++) {
            ls_packed *packed = &replica->slots[i].packed[layout];
            packed->fresh = false;
            if (packed->used)
                pack(device, shared, &replica->slots[i], layout);
            packed->used = false;
        }
    }
}

void ls_gradient_drop(ls_slot *slot, ls_device *device)
{
    if (slot->has_gradient && slot->gradient == (float *)slot->sum.units)
        LS_LAUNCH(device, clear, slot->gradient, ls_slot_size(slot) * (int64_t)sizeof(float));
    slot->has_gradient = false;
}

/* Where to write a new part of a gradient, which add_gradient then adds in. */
static float *gradient_room(const ls_replica *replica, const ls_slot *slot)
{
    return slot->has_gradient ? replica->spare : slot->gradient;
}

static void add_gradient(const ls_replica *replica, ls_device *device, ls_slot *slot)
{
    if (slot->has_gradient)
        LS_LAUNCH(device, combine,
                  &(ls_combine){slot->gradient, replica->spare, slot->gradient, 1, slot->rows, slot->cols, slot->cols});
    slot->has_gradient = true;
}

static void add_to_rows(ls_slot *whole, ls_device *device, const ls_slot *part, int64_t first_row)
{
    float *rows = whole->gradient + first_row * whole->cols;
    if (!whole->has_gradient)
        LS_LAUNCH(device, clear, whole->gradient, ls_slot_size(whole) * (int64_t)sizeof(float));
    LS_LAUNCH(device, combine, &(ls_combine){rows, part->gradient, rows, 1, part->rows, part->cols, part->cols});
    whole->has_gradient = true;
}

void ls_gradient_pass_back(ls_replica *replica, ls_device *device, const ls_shared *shared, int stage)
{
    const ls_slot *slot = ls_slot_of(replica, shared);
    if (slot->has_gradient && shared->origin == LS_SLICED && shared->a->stage == stage) {
        add_to_rows(ls_slot_of(replica, shared->a), device, slot, shared->first_row);
    } else if (slot->has_gradient && shared->a && !shared->a->constant && shared->a->stage == stage) {
        ls_slot *a = ls_slot_of(replica, shared->a);
        float *room = gradient_room(replica, a);
        if (shared->origin == LS_TRANSPOSED)
            LS_LAUNCH(device, transpose, &(ls_transpose){room, slot->gradient, slot->rows, slot->cols});
        else
            LS_LAUNCH(
                device, combine,
                &(ls_combine){room, slot->gradient, NULL, shared->b ? 1 : shared->factor, slot->rows, slot->cols, 0});
        add_gradient(replica, device, a);
    }
    if (slot->has_gradient && shared->b && !shared->b->constant && shared->b->stage == stage) {
        ls_slot *b = ls_slot_of(replica, shared->b);
        float *room = gradient_room(replica, b);
        if (b->rows == slot->rows)
            LS_LAUNCH(device, copy,
                      &(ls_copy){room, slot->gradient, NULL, slot->rows, slot->cols, slot->cols, slot->cols});
        else
            LS_LAUNCH(device, fold, &(ls_fold){room, slot->gradient, slot->cols, {(int64_t[]){0, slot->rows}, 1}});
        add_gradient(replica, device, b);
    }
}
