/* Ops that sum rows: within a sample, or over the batch for a later stage. */
#include "ops/tape.h"

typedef struct emit_node {
    ls_node node;
    const ls_shared *result;
} emit_node;

static void pool_backward(ls_tape *tape, ls_node *node)
{
    float *dx = ls_tape_floats(tape, ls_size(node->x));
    if (!dx)
        return;
    LS_LAUNCH(tape->device, spread, &(ls_fold){dx, node->out->gradient, node->x->cols, node->x->rows->samples});
    ls_give_gradient(tape, node->x, dx);
}

ls_tensor *ls_pool(ls_tape *tape, ls_tensor *x)
{
    if (!LS_REQUIRE_VALUES(tape, x))
        return NULL;
    ls_tensor *y = ls_tape_tensor(tape, ls_tape_rows(tape, (ls_lengths){.each = 1}), x->cols, x->wants_gradient);
    if (!y)
        return NULL;
    LS_LAUNCH(tape->device, fold, &(ls_fold){y->value, x->value, x->cols, x->rows->samples});
    ls_tape_record(tape, &(ls_node){pool_backward, y, x, NULL}, sizeof(ls_node));
    return y;
}

static void emit_backward(ls_tape *tape, ls_node *node)
{
    const ls_shared *result = ((emit_node *)node)->result;
    const ls_slot *slot = ls_slot_of(tape->pass->replica, result);
    float *dx = slot->has_gradient ? ls_tape_floats(tape, ls_size(node->x)) : NULL;
    if (!dx)
        return;
    const int64_t stride = result->origin == LS_GATHERED ? slot->cols : 0;
    LS_LAUNCH(tape->device, copy,
              &(ls_copy){dx, slot->gradient + tape->items.begin * stride, NULL, node->x->rows->count, slot->cols,
                         slot->cols, stride});
    ls_give_gradient(tape, node->x, dx);
}

static bool one_row_each(const ls_tensor *x)
{
    for (int64_t s = 0; s <= x->rows->samples.count; s++)
        if (x->rows->samples.offsets[s] != s)
            return false;
    return true;
}

void ls_emit(ls_tape *tape, ls_tensor *x, const ls_shared *result)
{
    if (!LS_REQUIRE_VALUES(tape, x) ||
        !LS_REQUIRE(tape, result && result->origin >= LS_GATHERED && result->stage == tape->pass->stage,
                    "ls_emit needs a result of the running stage") ||
        !LS_REQUIRE(tape, x->cols == result->cols, "ls_emit: the tensor has %ld columns, and the result %ld", x->cols,
                    result->cols) ||
        !LS_REQUIRE(tape, result->origin == LS_SUMMED || one_row_each(x), "ls_emit gathers one row for each item"))
        return;
    for (int i = 0; i < tape->emitted_count; i++)
        if (!LS_REQUIRE(tape, tape->emitted[i] != result, "ls_emit was called twice for %s", result->name))
            return;
    tape->emitted[tape->emitted_count++] = result;
    const ls_slot *slot = ls_slot_of(tape->pass->replica, result);
    if (!tape->pass->repeat && result->origin == LS_GATHERED)
        LS_LAUNCH(tape->device, copy,
                  &(ls_copy){slot->value + tape->items.begin * x->cols, x->value, NULL, x->rows->count, x->cols,
                             x->cols, x->cols});
    else if (!tape->pass->repeat)
        LS_LAUNCH(tape->device, fold,
                  &(ls_fold){slot->partials + ls_tape_first_grain(tape) * x->cols, x->value, x->cols, x->rows->grains});
    const emit_node record = {{.backward = emit_backward, .x = x}, result};
    ls_tape_record(tape, &record.node, sizeof record);
}
