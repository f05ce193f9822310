/* Ops that sum: along a row, down a sample, or over the batch for a later stage. */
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

static void repeat_backward(ls_tape *tape, ls_node *node)
{
    float *dx = ls_tape_floats(tape, ls_size(node->x));
    if (!dx)
        return;
    LS_LAUNCH(tape->device, fold, &(ls_fold){dx, node->out->gradient, node->x->cols, node->out->rows->samples});
    ls_give_gradient(tape, node->x, dx);
}

ls_tensor *ls_repeat(ls_tape *tape, ls_tensor *x, ls_lengths lengths)
{
    if (!LS_REQUIRE_VALUES(tape, x) || !LS_REQUIRE(tape, ls_one_row_each(x), "ls_repeat needs one row for each sample"))
        return NULL;
    ls_tensor *y = ls_tape_tensor(tape, ls_tape_rows(tape, lengths), x->cols, x->wants_gradient);
    if (!y)
        return NULL;
    LS_LAUNCH(tape->device, spread, &(ls_fold){y->value, x->value, x->cols, y->rows->samples});
    ls_tape_record(tape, &(ls_node){repeat_backward, y, x, NULL}, sizeof(ls_node));
    return y;
}

static void log_sum_exp_backward(ls_tape *tape, ls_node *node)
{
    const ls_rows *rows = node->x->rows;
    float *below = ls_tape_floats(tape, rows->count), *dx = ls_tape_floats(tape, rows->count);
    if (!dx)
        return;
    LS_LAUNCH(tape->device, spread, &(ls_fold){below, node->out->value, 1, rows->samples});
    LS_LAUNCH(tape->device, combine, &(ls_combine){below, below, node->x->value, -1, 1, rows->count, 0});
    LS_LAUNCH(tape->device, spread, &(ls_fold){dx, node->out->gradient, 1, rows->samples});
    LS_LAUNCH(tape->device, activate, &(ls_activate_args){dx, below, dx, rows->count, LS_EXP});
    ls_give_gradient(tape, node->x, dx);
}

ls_tensor *ls_log_sum_exp(ls_tape *tape, ls_tensor *x)
{
    if (!LS_REQUIRE_VALUES(tape, x) ||
        !LS_REQUIRE(tape, x->cols == 1, "ls_log_sum_exp needs one column, not %ld", x->cols))
        return NULL;
    ls_tensor *y = ls_tape_tensor(tape, ls_tape_rows(tape, (ls_lengths){.each = 1}), 1, x->wants_gradient);
    if (!y)
        return NULL;
    LS_LAUNCH(tape->device, log_sum_exp, &(ls_fold){y->value, x->value, 1, x->rows->samples});
    ls_tape_record(tape, &(ls_node){log_sum_exp_backward, y, x, NULL}, sizeof(ls_node));
    return y;
}

typedef struct dot_node {
    ls_node node;
    ls_tensor *other;
} dot_node;

static void dot_backward(ls_tape *tape, ls_node *node)
{
    ls_tensor *const sides[] = {node->x, ((dot_node *)node)->other};
    for (int i = 0; i < 2; i++) {
        float *d = sides[i]->wants_gradient ? ls_tape_floats(tape, ls_size(sides[i])) : NULL;
        if (!d)
            continue;
        LS_LAUNCH(
            tape->device, multiply,
            &(ls_multiply_args){d, sides[!i]->value, node->out->gradient, node->x->rows->count, node->x->cols, 1});
        ls_give_gradient(tape, sides[i], d);
    }
}

ls_tensor *ls_dot(ls_tape *tape, ls_tensor *a, ls_tensor *b)
{
    if (!LS_REQUIRE_VALUES(tape, a) || !LS_REQUIRE_VALUES(tape, b) || !LS_REQUIRE_SAME_SHAPE(tape, a, b))
        return NULL;
    ls_tensor *y = ls_tape_tensor(tape, a->rows, 1, a->wants_gradient || b->wants_gradient);
    if (!y)
        return NULL;
    LS_LAUNCH(tape->device, dot, &(ls_dot_args){y->value, a->value, b->value, a->rows->count, a->cols});
    const dot_node record = {{dot_backward, y, a, NULL}, b};
    ls_tape_record(tape, &record.node, sizeof record);
    return y;
}

static void emit_backward(ls_tape *tape, ls_node *node)
{
    const ls_shared *result = ((emit_node *)node)->result;
    const ls_slot *slot = ls_slot_of(tape->pass->replica, result);
    const int32_t *rows = slot->has_gradient && slot->items ? ls_tape_item_rows(tape) : NULL;
    float *dx = slot->has_gradient ? ls_tape_floats(tape, ls_size(node->x)) : NULL;
    if (!dx)
        return;
    const int64_t stride = result->origin == LS_GATHERED ? slot->cols : 0;
    LS_LAUNCH(tape->device, copy,
              &(ls_copy){dx, slot->gradient + (rows ? 0 : tape->items.begin * stride), rows, node->x->rows->count,
                         slot->cols, slot->cols, stride});
    ls_give_gradient(tape, node->x, dx);
}

void ls_emit(ls_tape *tape, ls_tensor *x, const ls_shared *result)
{
    if (!LS_REQUIRE_VALUES(tape, x) ||
        !LS_REQUIRE(tape, result && result->origin >= LS_GATHERED && result->stage == tape->pass->stage,
                    "ls_emit needs a result of the running stage") ||
        !LS_REQUIRE(tape, x->cols == result->cols, "ls_emit: the tensor has %ld columns, and the result %ld", x->cols,
                    result->cols) ||
        !LS_REQUIRE(tape, result->origin == LS_SUMMED || ls_one_row_each(x), "ls_emit gathers one row for each item"))
        return;
    for (int i = 0; i < tape->emitted_count; i++)
        if (!LS_REQUIRE(tape, tape->emitted[i] != result, "ls_emit was called twice for %s", result->name))
            return;
    tape->emitted[tape->emitted_count++] = result;
    const ls_slot *slot = ls_slot_of(tape->pass->replica, result);
    if (!tape->pass->repeat && result->origin == LS_GATHERED)
        LS_LAUNCH(tape->device, copy,
                  &(ls_copy){(slot->items ? slot->partials : slot->value) + tape->items.begin * x->cols, x->value, NULL,
                             x->rows->count, x->cols, x->cols, x->cols});
    else if (!tape->pass->repeat)
        LS_LAUNCH(tape->device, fold,
                  &(ls_fold){slot->partials + ls_tape_first_grain(tape) * x->cols, x->value, x->cols, x->rows->grains});
    const emit_node record = {{.backward = emit_backward, .x = x}, result};
    ls_tape_record(tape, &record.node, sizeof record);
}
