#include "ops/tape.h"

#include <stdlib.h>
#include <string.h>

void ls_tape_open(ls_tape *tape, ls_device *device, int64_t memory_limit)
{
    *tape = (ls_tape){device, memory_limit, .memory = {device->heap}};
}

void ls_tape_close(ls_tape *tape)
{
    ls_arena_free(&tape->arena);
    ls_arena_free(&tape->memory);
    free(tape->loans.list);
    tape->loans = (ls_loans){0};
}

void ls_tape_begin(ls_tape *tape, const ls_pass *pass, ls_range items)
{
    ls_arena_reset(&tape->memory);
    ls_arena_reset(&tape->arena);
    tape->pass = pass;
    tape->items = items;
    tape->last = NULL;
    tape->used_norms = NULL;
    tape->forgotten_bytes = 0;
    tape->inputs.bytes = tape->inputs.count = tape->emitted_count = tape->known_count = 0;
}

void ls_tape_forward(ls_tape *tape, const ls_pass *pass, ls_range items)
{
    const ls_model *model = pass->replica->model;
    ls_tape_begin(tape, pass, items);
    model->stages[pass->stage].forward(tape, pass->self);
    (void)LS_REQUIRE(tape, tape->emitted_count == model->result_counts[pass->stage],
                     "stage %d must call ls_emit for each of its results", pass->stage);
}

void ls_tape_backward(ls_tape *tape)
{
    const ls_pass *pass = tape->pass;
    for (ls_node *node = tape->last; node && tape->error.status == LS_OK; node = node->previous) {
        ls_tensor *out = node->out;
        if (!out || out->gradient)
            node->backward(tape, node);
        if (pass->after_op)
            pass->after_op(pass);
        if (out) { /* all its readers came later, so they are done */
            ls_tape_release(tape, out->value, ls_size(out));
            ls_tape_release(tape, out->gradient, ls_size(out));
        }
    }
}

static void keep(ls_tape *tape, const ls_pass *pass, ls_range items, ls_range grains)
{
    const int64_t work_before = tape->work;
    ls_tape_forward(tape, pass, items);
    memset(pass->kept + grains.begin, 0, (size_t)(grains.end - grains.begin) * sizeof *pass->kept);
    pass->kept[grains.begin] = (ls_kept){tape->last, items, tape->work - work_before};
    ls_arena_pin(&tape->arena);
    ls_arena_pin(&tape->memory);
}

/* What it releases may lie in another tape's memory, which is safe until they let go. */
static void resume(ls_tape *tape, const ls_pass *pass, const ls_kept *kept)
{
    ls_tape_begin(tape, pass, kept->items);
    tape->last = kept->last;
    tape->work += kept->work; /* as if it had run again, so that speeds compare */
    ls_tape_backward(tape);
}

static ls_cut cut_of(const ls_pass *pass, ls_range items)
{
    return ls_cut_into(items.end - items.begin, ls_stage_grain(pass->replica, pass->stage),
                       pass->replica->model->stages[pass->stage].whole_grains);
}

void ls_tape_run(ls_tape *tape, const ls_pass *pass, ls_range items)
{
    if (!pass->kept) {
        ls_tape_forward(tape, pass, items);
        ls_tape_backward(tape);
        return;
    }
    const ls_cut cut = cut_of(pass, items);
    const ls_range grains = {items.begin / cut.grain, items.begin / cut.grain + cut.grains};
    if (!pass->repeat)
        keep(tape, pass, items, grains);
    for (int64_t g = grains.begin; pass->repeat && g < grains.end; g++)
        if (pass->kept[g].last)
            resume(tape, pass, &pass->kept[g]);
}

void ls_tape_let_go(ls_tape *tape)
{
    ls_arena_unpin(&tape->arena);
    ls_arena_unpin(&tape->memory);
}

bool ls_same_rows(const ls_tensor *a, const ls_tensor *b)
{
    const ls_groups x = a->rows->samples, y = b->rows->samples;
    return x.offsets == y.offsets || memcmp(x.offsets, y.offsets, (size_t)(x.count + 1) * sizeof *x.offsets) == 0;
}

bool ls_one_row_each(const ls_tensor *x)
{
    for (int64_t s = 0; s <= x->rows->samples.count; s++)
        if (x->rows->samples.offsets[s] != s)
            return false;
    return true;
}

bool ls_require_ids(ls_tape *tape, const char *op, const ls_tensor *ids, int64_t limit)
{
    return LS_REQUIRE(tape, ids && ids->ids, "%s needs a tensor of ids", op) &&
           LS_REQUIRE(tape, ids->lowest_id >= 0 && ids->highest_id < limit, "%s: the id %d is outside 0 to %ld", op,
                      ids->lowest_id < 0 ? ids->lowest_id : ids->highest_id, limit - 1);
}

ls_split ls_split_of(const ls_tape *tape)
{
    return tape->pass->batch->split;
}

int ls_stage_of(const ls_tape *tape)
{
    return tape->pass->stage;
}

/* A phase's results are its own, but what is prepared serves all that follows it. */
static bool is_finished(const ls_pass *pass, const ls_shared *shared)
{
    const ls_model *model = pass->replica->model;
    const int phase = ls_phase_of(model, shared->stage);
    return shared->stage < pass->stage &&
           (phase < 0 || phase == model->preparing || phase == ls_phase_of(model, pass->stage));
}

ls_slot *ls_tape_slot(ls_tape *tape, const char *op, const ls_shared *shared)
{
    const bool ready =
        LS_REQUIRE(tape, shared, "%s was given NULL for a shared tensor", op) &&
        LS_REQUIRE(tape, is_finished(tape->pass, shared), "%s: stage %d cannot read %s, which is not finished", op,
                   tape->pass->stage, shared->name) &&
        LS_REQUIRE(tape, !shared->from_state || tape->pass->batch->step,
                   "%s: only training can read %s, which comes from ls_epoch_state, a momentum copy or a queue", op,
                   shared->name);
    return ready ? ls_slot_of(tape->pass->replica, shared) : NULL;
}

const float *ls_tape_packed(ls_tape *tape, const ls_shared *shared, ls_layout layout)
{
    const float *packed = ls_replica_packed(tape->pass->replica, tape->device, shared, layout);
    if (!packed)
        ls_first_error_keep(&tape->error, ls_no_room(tape->device->heap));
    return tape->error.status == LS_OK ? packed : NULL;
}

static void *take(ls_tape *tape, ls_arena *arena, int64_t count, size_t size)
{
    if (tape->error.status != LS_OK)
        return NULL;
    void *block = count <= tape->memory_limit / (int64_t)size ? ls_arena_take(arena, count * (int64_t)size) : NULL;
    const int64_t items = tape->items.end - tape->items.begin;
    tape->out_of_room = !block || tape->arena.used + tape->memory.used > tape->memory_limit;
    return LS_REQUIRE(tape, !tape->out_of_room,
                      "%ld sample%s at a time will not fit in the %ld MiB that a worker has; lower --micro-batch, "
                      "--grain or --workers, or raise --memory",
                      items, ls_plural(items), tape->memory_limit / LS_MIB)
               ? block
               : NULL;
}

void *ls_tape_take(ls_tape *tape, int64_t count, size_t size)
{
    return take(tape, &tape->arena, count, size);
}

void *ls_tape_memory(ls_tape *tape, int64_t count, size_t size)
{
    void *block = take(tape, &tape->memory, count, size);
    ls_loans *loans = &tape->loans;
    ls_loan *list = block && loans->lenders ? ls_grow(loans->list, &loans->room, loans->count + 1, sizeof *list) : NULL;
    if (list) { /* or else the block waits for the reset */
        list[loans->count++] = (ls_loan){block, count * (int64_t)size};
        loans->list = list;
    }
    return block;
}

float *ls_tape_floats(ls_tape *tape, int64_t count)
{
    return ls_tape_memory(tape, count, sizeof(float));
}

const void *ls_tape_upload(ls_tape *tape, const void *host, int64_t count, size_t size)
{
    if (!tape->device->runtime)
        return tape->error.status == LS_OK ? host : NULL;
    void *copy = ls_tape_memory(tape, count, size);
    if (copy)
        ls_upload(tape->device, copy, host, count * (int64_t)size);
    return copy;
}

const int64_t *ls_tape_offsets(ls_tape *tape, ls_groups groups)
{
    return ls_tape_upload(tape, groups.offsets, groups.count + 1, sizeof *groups.offsets);
}

void ls_tape_release(ls_tape *tape, float *floats, int64_t count)
{
    for (int64_t i = 0; i < tape->loans.count; i++)
        if (tape->loans.list[i].memory == floats)
            tape->loans.list[i].memory = NULL;
    ls_arena_give_back(&tape->memory, floats, count * (int64_t)sizeof(float));
}

int64_t ls_tape_start_lending(ls_tape *tape)
{
    tape->loans.lenders++;
    return tape->loans.count;
}

int64_t ls_tape_recall_loans(ls_tape *tape, int64_t first, const void *spared)
{
    ls_loans *loans = &tape->loans;
    const int64_t end = loans->count;
    int64_t bytes = 0;
    loans->count = first;
    loans->lenders--;
    for (int64_t i = first; i < end; i++) {
        const ls_loan loan = loans->list[i];
        if (loan.memory && loan.memory != spared) {
            ls_arena_give_back(&tape->memory, loan.memory, loan.bytes);
            bytes += loan.bytes;
        } else if (loan.memory && loans->lenders) {
            loans->list[loans->count++] = loan;
        }
    }
    return bytes;
}

ls_tensor *ls_tape_tensor(ls_tape *tape, const ls_rows *rows, int64_t cols, bool wants_gradient)
{
    float *value = rows ? ls_tape_floats(tape, rows->count * cols) : NULL;
    ls_tensor *tensor = ls_tape_take(tape, 1, sizeof *tensor);
    if (tensor)
        *tensor = (ls_tensor){.rows = rows, .cols = cols, .value = value, .wants_gradient = wants_gradient};
    tape->work += value ? rows->count * cols : 0;
    return tensor;
}

static const ls_rows *count_rows(ls_tape *tape, ls_lengths lengths)
{
    const ls_cut cut = cut_of(tape->pass, tape->items);
    const int64_t samples = cut.items, grains = cut.grains;
    int64_t *by_sample = ls_tape_take(tape, samples + 1, sizeof(int64_t));
    int64_t *by_grain = ls_tape_take(tape, grains + 1, sizeof(int64_t));
    ls_rows *rows = ls_tape_take(tape, 1, sizeof *rows);
    if (!rows || !LS_REQUIRE(tape, lengths.of || lengths.each > 0, "ls_lengths needs `each` or `of`"))
        return NULL;
    by_sample[0] = 0;
    ls_cursor cursor = ls_tape_cursor(tape);
    for (int64_t s = 0, total = 0; s < samples; s++) {
        const int64_t length = lengths.of ? lengths.of(tape->pass->self, ls_cursor_at(&cursor, s)) : lengths.each;
        if (!LS_REQUIRE(tape, length >= 0 && length <= INT32_MAX - total, "sample %ld cannot have %ld rows",
                        ls_cursor_at(&cursor, s)->index, length))
            return NULL;
        by_sample[s + 1] = total += length;
    }
    for (int64_t g = 0; g <= grains; g++)
        by_grain[g] = by_sample[ls_cut_at(cut, g)];
    *rows = (ls_rows){by_sample[samples], {by_sample, samples}, {by_grain, grains}};
    return rows;
}

const ls_rows *ls_tape_rows(ls_tape *tape, ls_lengths lengths)
{
    for (const ls_known_rows *known = tape->known; known < tape->known + tape->known_count; known++)
        if (known->lengths.each == lengths.each && known->lengths.of == lengths.of)
            return tape->error.status == LS_OK ? known->rows : NULL;
    const ls_rows *rows = count_rows(tape, lengths);
    if (rows && tape->known_count < (int)LS_COUNT(tape->known))
        tape->known[tape->known_count++] = (ls_known_rows){lengths, rows};
    return rows;
}

void ls_tape_record(ls_tape *tape, const ls_node *node, size_t size)
{
    if (!tape->pass->backward || (node->out && !node->out->wants_gradient))
        return;
    ls_node *kept = ls_tape_take(tape, 1, size);
    if (kept) {
        memcpy(kept, node, size);
        kept->previous = tape->last;
        tape->last = kept;
    }
}

ls_cursor ls_tape_cursor(const ls_tape *tape)
{
    const ls_batch *batch = tape->pass->batch;
    const ls_stage_spec *stage = &tape->pass->replica->model->stages[tape->pass->stage];
    const ls_sample common = {.split = batch->split,
                              .step = batch->step,
                              .seed = batch->seed,
                              .stage = tape->pass->stage,
                              .plan = batch->plan};
    return (ls_cursor){common, tape->items.begin, stage->views, stage->items ? NULL : batch->indices,
                       stage->by_view || stage->first_view ? tape->pass : NULL};
}

const ls_sample *ls_cursor_at_view(ls_cursor *cursor, int64_t position)
{
    const ls_pass *pass = cursor->unusual;
    const ls_stage_spec *stage = &pass->replica->model->stages[pass->stage];
    const int64_t row = ls_item_row(pass->replica->model, pass->stage, pass->batch, position);
    const int64_t number = stage->by_view ? row % pass->batch->samples : row / stage->views;
    cursor->sample.index = cursor->indices ? cursor->indices[number] : number;
    cursor->sample.view = stage->first_view + (stage->by_view ? row / pass->batch->samples : row % stage->views);
    cursor->sample.position = position;
    return &cursor->sample;
}

const int32_t *ls_tape_item_rows(ls_tape *tape)
{
    const ls_pass *pass = tape->pass;
    const int64_t count = tape->items.end - tape->items.begin;
    int32_t *rows = ls_tape_take(tape, count, sizeof *rows);
    for (int64_t i = 0; rows && i < count; i++)
        rows[i] = (int32_t)ls_item_row(pass->replica->model, pass->stage, pass->batch, tape->items.begin + i);
    return ls_tape_upload(tape, rows, count, sizeof *rows);
}

ls_address ls_tape_dropout_address(const ls_tape *tape, uint32_t site)
{
    const ls_pass *pass = tape->pass;
    return (ls_address){pass->batch->seed, (uint32_t)pass->batch->step,
                        ls_site(LS_FOR_DROPOUT, (uint32_t)pass->stage, site), (uint32_t)tape->items.begin};
}

int64_t ls_tape_first_grain(const ls_tape *tape)
{
    return tape->items.begin / ls_stage_grain(tape->pass->replica, tape->pass->stage);
}

float *ls_take_gradient(ls_tensor *out)
{
    float *gradient = out->gradient;
    out->gradient = NULL;
    return gradient;
}

void ls_give_gradient(ls_tape *tape, ls_tensor *x, float *gradient)
{
    if (x->wants_gradient && !x->gradient) {
        x->gradient = gradient;
        return;
    }
    if (x->wants_gradient)
        LS_LAUNCH(tape->device, combine,
                  &(ls_combine){x->gradient, gradient, x->gradient, 1, x->rows->count, x->cols, x->cols});
    ls_tape_release(tape, gradient, ls_size(x));
}
