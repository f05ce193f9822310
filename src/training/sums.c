#include "training/sums.h"

#include "numerics/exact.h"

void ls_sums_restart(ls_replica *replica, ls_device *device)
{
    for (ls_slot *slot = replica->slots; slot < replica->slots + replica->model->shared_count; slot++) {
        if (slot->sum.terms)
            LS_LAUNCH(device, clear, slot->sum.units, slot->most_rows * slot->most_cols * (int64_t)sizeof(double));
        slot->sum.terms = 0;
        slot->sum.largest = 0;
        slot->sum.scale = ls_power_of_two(-slot->unit);
        slot->has_gradient = false;
    }
}

/* Each rank rounds a part of the total, so that 8 bytes a weight go out and only 4 come back. */
static void add_to_gradient(ls_engine *engine, const ls_shared *shared)
{
    const ls_transport *group = engine->group;
    ls_device *device = ls_engine_device(engine);
    ls_slot *slot = ls_slot_of(&engine->replica, shared);
    const int64_t size = ls_slot_size(slot);
    const ls_range own = ls_share(size, group->size, group->rank);
    for (int rank = 0; rank <= group->size; rank++)
        engine->bounds[rank] = ls_share(size, group->size, rank).begin;
    float *room = ls_gradient_room(&engine->replica, shared);
    double *units = slot->sum.units;

    const double start = ls_now();
    group->reduce_scatter(units, engine->bounds);
    LS_LAUNCH(device, settle,
              &(ls_settle){room + own.begin, units + own.begin, own.end - own.begin, 1 / (double)slot->sum.scale});
    LS_LAUNCH(device, clear, units, own.begin * (int64_t)sizeof *units);
    LS_LAUNCH(device, clear, units + own.end, (size - own.end) * (int64_t)sizeof *units);
    group->all_gather(room, engine->bounds);
    engine->clocks.communication += ls_now() - start;
    slot->sum.terms = 0;
    ls_gradient_add(&engine->replica, device, shared);
}

ls_status ls_sums_settle(ls_engine *engine, int stage, int64_t step, bool *redo)
{
    ls_replica *replica = &engine->replica;
    const ls_shared *const *shared = replica->model->shared;
    const int count = replica->model->shared_count;
    int64_t *largest = engine->words, *terms = largest + count;
    for (int i = 0; i < count; i++) {
        const bool due = shared[i]->stage == stage;
        largest[i] = due ? replica->slots[i].sum.largest : 0;
        terms[i] = due ? replica->slots[i].sum.terms : 0;
    }
    engine->group->reduce(largest, count, LS_REDUCE_MAX);
    engine->group->reduce(terms, count, LS_REDUCE_SUM);
    for (int i = 0; i < count; i++) {
        if (largest[i] >= LS_INFINITE_BITS)
            return LS_DIVERGED(engine, step, "the gradient of %s", shared[i]->name);
        const ls_unit_verdict verdict = ls_judge_unit(replica->slots[i].unit, (uint32_t)largest[i], terms[i]);
        replica->slots[i].unit = verdict.next;
        *redo = *redo || verdict.redo;
    }
    for (int i = count - 1; i >= 0 && !*redo; i--) {
        if (terms[i])
            add_to_gradient(engine, shared[i]);
        if (shared[i]->stage == stage)
            ls_gradient_pass_back(replica, ls_engine_device(engine), shared[i]);
    }
    return LS_OK;
}
