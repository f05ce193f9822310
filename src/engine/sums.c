#include "engine/sums.h"

#include <math.h>

#include "numerics/exact.h"

/* A bucket is about a quarter of all sums, so that most of them overlap the backward pass. */
#define SMALLEST_BUCKET (LS_MIB / 4)
#define LARGEST_BUCKET (32 * LS_MIB)

static int64_t norm_chunks(const ls_model *model)
{
    return model->parameters / LS_NORM_CHUNK + model->weight_count;
}

ls_status ls_sums_open(ls_sums *sums, ls_replica *replica, int phase, const ls_device *device)
{
    const ls_model *model = replica->model;
    const int64_t count = model->shared_count, word = sizeof(int64_t),
                  squares = norm_chunks(model) * (int64_t)sizeof(float);
    *sums = (ls_sums){replica, &model->phases[phase], replica->units + phase * count, .memory = {device->heap}};
    ls_arena *arena = &sums->arena;
    sums->squares = ls_arena_take(&sums->memory, squares);
    if (!sums->squares)
        return ls_no_room(device->heap);
    sums->host_squares = ls_twin(device, arena, sums->squares, squares);
    sums->largest = ls_twin(device, arena, replica->largest, count * (int64_t)sizeof(uint32_t));
    sums->uses = ls_arena_zeroed(arena, model->stage_count * count * word);
    sums->order = ls_arena_take(arena, count * (int64_t)sizeof(int));
    sums->buckets = ls_arena_take(arena, count * (int64_t)sizeof(ls_bucket));
    sums->own_terms = ls_arena_zeroed(arena, count * word);
    sums->all_terms = ls_arena_zeroed(arena, count * word);
    sums->outgoing = ls_arena_take(arena, count * (int64_t)sizeof(ls_settle));
    sums->words = ls_arena_take(arena, (count + 1) * word);
    return sums->host_squares && sums->largest && sums->uses && sums->order && sums->buckets && sums->own_terms &&
                   sums->all_terms && sums->outgoing && sums->words
               ? LS_OK
               : LS_OUT_OF_MEMORY();
}

void ls_sums_close(ls_sums *sums)
{
    ls_arena_free(&sums->arena);
    ls_arena_free(&sums->memory);
}

static int64_t *uses_in(const ls_sums *sums, int stage)
{
    return sums->uses + (int64_t)stage * sums->replica->model->shared_count;
}

void ls_sums_learn(ls_sums *sums, int stage)
{
    for (int i = 0; i < sums->replica->model->shared_count; i++) {
        ls_slot *slot = &sums->replica->slots[i];
        if (slot->sum.terms == sums->own_terms[i])
            continue;
        int kept = 0;
        for (int j = 0; j < sums->count; j++)
            if (sums->order[j] != i)
                sums->order[kept++] = sums->order[j];
        sums->order[kept] = i;
        sums->count = kept + 1;
        uses_in(sums, stage)[i] += slot->sum.terms - sums->own_terms[i];
        sums->own_terms[i] = slot->sum.terms;
        slot->has_gradient = true;
    }
}

static int64_t sum_bytes(const ls_slot *slot)
{
    return slot->most_rows * slot->most_cols * (int64_t)sizeof(double);
}

void ls_sums_plan(ls_sums *sums)
{
    const ls_slot *slots = sums->replica->slots;
    int64_t total = 0, held = 0;
    for (int j = 0; j < sums->count; j++)
        total += sum_bytes(&slots[sums->order[j]]);
    const int64_t enough = ls_min(ls_max(total / 4, SMALLEST_BUCKET), LARGEST_BUCKET);
    for (int j = 0; j < sums->count; j++) {
        int stage = 0;
        while (!uses_in(sums, stage)[sums->order[j]])
            stage++;
        if (!j || held >= enough || sums->buckets[sums->bucket_count - 1].stage != stage) {
            sums->buckets[sums->bucket_count++] = (ls_bucket){j, j, stage};
            held = 0;
        }
        sums->buckets[sums->bucket_count - 1].end++;
        held += sum_bytes(&slots[sums->order[j]]);
    }
}

void ls_sums_restart(ls_sums *sums, ls_device *device)
{
    ls_replica *replica = sums->replica;
    const int count = replica->model->shared_count;
    for (int i = 0; i < count; i++) {
        ls_slot *slot = &replica->slots[i];
        if (slot->sum.terms)
            LS_LAUNCH(device, clear, slot->sum.units, sum_bytes(slot));
        slot->sum.terms = sums->own_terms[i] = sums->all_terms[i] = 0;
        slot->sum.scale = ls_power_of_two(-(int)sums->units[i]);
        ls_gradient_drop(slot, device);
    }
    LS_LAUNCH(device, clear, replica->largest, count * (int64_t)sizeof *replica->largest);
    sums->sent = 0;
    sums->uneven = false;
}

void ls_sums_expect(ls_sums *sums, int stage, int64_t own_grains, int64_t all_grains)
{
    for (int i = 0; i < sums->replica->model->shared_count; i++) {
        sums->own_terms[i] += uses_in(sums, stage)[i] * own_grains;
        sums->all_terms[i] += uses_in(sums, stage)[i] * all_grains;
    }
}

static bool is_full(const ls_sums *sums, const ls_bucket *bucket)
{
    for (int j = bucket->begin; j < bucket->end; j++)
        if (sums->replica->slots[sums->order[j]].sum.terms != sums->own_terms[sums->order[j]])
            return false;
    return true;
}

void ls_sums_send(ls_sums *sums, ls_link *link, int stage, bool pass_ended)
{
    for (; sums->sent < sums->bucket_count && sums->buckets[sums->sent].stage >= stage; sums->sent++) {
        const ls_bucket *bucket = &sums->buckets[sums->sent];
        const bool full = is_full(sums, bucket);
        if (!full && !pass_ended)
            return;
        sums->uneven = sums->uneven || !full;
        for (int j = bucket->begin; j < bucket->end; j++) {
            ls_slot *slot = &sums->replica->slots[sums->order[j]];
            sums->outgoing[j] =
                (ls_settle){slot->gradient, slot->sum.units, ls_slot_size(slot), 1 / (double)slot->sum.scale};
            slot->sum.terms = 0;
            slot->has_gradient = true;
        }
        ls_link_sum(link, sums->outgoing + bucket->begin, bucket->end - bucket->begin);
    }
}

void ls_sums_finish(ls_sums *sums, ls_device *device, int stage)
{
    const ls_model *model = sums->replica->model;
    for (int i = model->shared_count - 1; i >= 0; i--)
        ls_gradient_pass_back(sums->replica, device, model->shared[i], stage);
}

static int64_t gradient_size(const ls_slot *slot)
{
    return slot->has_gradient ? ls_slot_size(slot) : 0;
}

void ls_sums_measure(ls_sums *sums, ls_device *device)
{
    const ls_model *model = sums->replica->model;
    int64_t chunks = 0;
    for (int i = 0; i < model->weight_count; i++) {
        const ls_slot *slot = ls_slot_of(sums->replica, model->weights[i]);
        LS_LAUNCH(device, squares,
                  &(ls_squares){sums->squares + chunks, slot->gradient, gradient_size(slot), LS_NORM_CHUNK});
        chunks += ls_ceil_div(gradient_size(slot), LS_NORM_CHUNK);
    }
    ls_download(device, sums->host_squares, sums->squares, chunks * (int64_t)sizeof(float));
    ls_download(device, sums->largest, sums->replica->largest, model->shared_count * (int64_t)sizeof(uint32_t));
}

ls_status ls_sums_judge(ls_sums *sums, ls_link *link, bool *redo, const ls_shared **unfit)
{
    const ls_model *model = sums->replica->model;
    ls_slot *slots = sums->replica->slots;
    int64_t *largest = sums->words;
    for (int i = 0; i < model->shared_count; i++) {
        largest[i] = sums->largest[i];
        sums->uneven = sums->uneven || slots[i].sum.terms;
    }
    LS_TRY(ls_link_agree(
        link, sums->uneven ? LS_FAIL(LS_FAILED, "a forward pass must use the same shared tensors each time") : LS_OK,
        largest, model->shared_count));
    /* An earlier stage's terms come from the later ones' sums, so they mean nothing if those have to be redone. */
    for (int stage = sums->phase->end - 1; stage >= sums->phase->first && !*redo; stage--)
        for (int i = 0; i < model->shared_count; i++) {
            if (model->shared[i]->stage != ls_stage_before(sums->phase, stage))
                continue;
            if (largest[i] >= LS_INFINITE_BITS) {
                *unfit = model->shared[i];
                return LS_OK;
            }
            const ls_unit_verdict verdict =
                ls_judge_unit((int)sums->units[i], (uint32_t)largest[i], sums->all_terms[i]);
            sums->units[i] = verdict.next;
            *redo = *redo || verdict.redo;
        }
    return LS_OK;
}

double ls_sums_norm(const ls_sums *sums, const ls_shared **unfit)
{
    const ls_model *model = sums->replica->model;
    const float *square = sums->host_squares;
    double total = 0;
    for (int i = 0; i < model->weight_count && !*unfit; i++) {
        for (int64_t left = gradient_size(ls_slot_of(sums->replica, model->weights[i])); left > 0;
             left -= LS_NORM_CHUNK)
            total += (double)*square++;
        *unfit = isfinite(total) ? NULL : model->weights[i];
    }
    return sqrt(total);
}
