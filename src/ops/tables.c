/* Ops that weigh the rows of a table: bags of embeddings, their products, and a matrix for each id. */
#include "ops/linear.h"

typedef struct table_node {
    ls_node node;
    const ls_shared *table;
    const ls_tensor *ids;
} table_node;

static void bag_backward(ls_tape *tape, ls_node *node)
{
    const table_node *bag = (table_node *)node;
    const ls_rows *entries = bag->ids->rows;
    int32_t *samples = ls_tape_take(tape, entries->count, sizeof *samples);
    for (int64_t s = 0; samples && s < entries->samples.count; s++)
        for (int64_t e = entries->samples.offsets[s]; e < entries->samples.offsets[s + 1]; e++)
            samples[e] = (int32_t)s;
    ls_sum_row_gradient(tape, bag->table,
                        (ls_row_gradient){.dy = node->out->gradient,
                                          .ids = bag->ids->ids,
                                          .cols = node->out->cols,
                                          .grains = entries->grains,
                                          .factors = node->x ? node->x->value : NULL,
                                          .depth = 1,
                                          .sources = ls_tape_upload(tape, samples, entries->count, sizeof *samples)});
}

ls_tensor *ls_embedding_bag(ls_tape *tape, ls_tensor *ids, const ls_shared *table, ls_tensor *weights)
{
    const ls_slot *slot = ls_tape_slot(tape, __func__, table);
    if (!slot || !ls_require_ids(tape, __func__, ids, slot->rows) ||
        (weights && (!LS_REQUIRE_VALUES(tape, weights) || !LS_REQUIRE_SAME_ROWS(tape, ids, weights) ||
                     !LS_REQUIRE(tape, weights->cols == 1 && (!weights->wants_gradient || !tape->pass->backward),
                                 "ls_embedding_bag: the weights must be one column that needs no gradient"))))
        return NULL;
    const int64_t *offsets = ls_tape_offsets(tape, ids->rows->samples);
    ls_tensor *y = ls_tape_tensor(tape, ls_tape_rows(tape, (ls_lengths){.each = 1}), slot->cols, !table->constant);
    if (!y)
        return NULL;
    LS_LAUNCH(tape->device, mix,
              &(ls_mix_args){y->value, slot->value, weights ? weights->value : NULL, ids->ids, offsets, y->rows->count,
                             ids->rows->count, 1, y->cols, y->cols, 0});
    const table_node record = {{bag_backward, y, weights, NULL}, table, ids};
    ls_tape_record(tape, &record.node, sizeof record);
    return y;
}

typedef struct pair_node {
    ls_node node;
    const ls_shared *tables[2];
    const ls_tensor *ids[2];
} pair_node;

static void embedding_dot_backward(ls_tape *tape, ls_node *node)
{
    const pair_node *pair = (pair_node *)node;
    for (int i = 0; i < 2; i++) {
        const ls_slot *other = ls_slot_of(tape->pass->replica, pair->tables[!i]);
        ls_sum_row_gradient(tape, pair->tables[i],
                            (ls_row_gradient){.dy = other->value,
                                              .ids = pair->ids[i]->ids,
                                              .cols = other->cols,
                                              .grains = node->out->rows->grains,
                                              .factors = node->out->gradient,
                                              .depth = 1,
                                              .sources = pair->ids[!i]->ids});
    }
}

ls_tensor *ls_embedding_dot(ls_tape *tape, ls_tensor *a_ids, const ls_shared *a, ls_tensor *b_ids, const ls_shared *b)
{
    const ls_slot *first = ls_tape_slot(tape, __func__, a), *second = ls_tape_slot(tape, __func__, b);
    if (!first || !second || !ls_require_ids(tape, __func__, a_ids, first->rows) ||
        !ls_require_ids(tape, __func__, b_ids, second->rows) || !LS_REQUIRE_SAME_ROWS(tape, a_ids, b_ids) ||
        !LS_REQUIRE(tape, first->cols == second->cols, "ls_embedding_dot: its tables have %ld and %ld columns",
                    first->cols, second->cols))
        return NULL;
    ls_tensor *y = ls_tape_tensor(tape, a_ids->rows, 1, !a->constant || !b->constant);
    if (!y)
        return NULL;
    LS_LAUNCH(
        tape->device, dot,
        &(ls_dot_args){y->value, first->value, second->value, y->rows->count, first->cols, a_ids->ids, b_ids->ids});
    const pair_node record = {{.backward = embedding_dot_backward, .out = y}, {a, b}, {a_ids, b_ids}};
    ls_tape_record(tape, &record.node, sizeof record);
    return y;
}

/* With the matrices one above the other, one transposition turns them all. */
static void transform_backward(ls_tape *tape, ls_node *node)
{
    const table_node *transform = (table_node *)node;
    const ls_slot *slot = ls_slot_of(tape->pass->replica, transform->table);
    const int64_t rows = node->x->rows->count, inputs = node->x->cols, outputs = node->out->cols;
    const float *dy = node->out->gradient;
    ls_sum_row_gradient(tape, transform->table,
                        (ls_row_gradient){.dy = dy,
                                          .ids = transform->ids->ids,
                                          .cols = outputs,
                                          .grains = node->x->rows->grains,
                                          .factors = node->x->value,
                                          .depth = inputs});
    float *turned = node->x->wants_gradient ? ls_tape_floats(tape, ls_slot_size(slot)) : NULL;
    float *dx = turned ? ls_tape_floats(tape, ls_size(node->x)) : NULL;
    if (!dx)
        return;
    LS_LAUNCH(tape->device, transpose, &(ls_transpose){turned, slot->value, slot->rows * inputs, outputs});
    LS_LAUNCH(tape->device, mix,
              &(ls_mix_args){dx, turned, dy, transform->ids->ids, NULL, rows, rows, outputs, inputs, inputs,
                             slot->rows * inputs});
    ls_tape_release(tape, turned, ls_slot_size(slot));
    ls_give_gradient(tape, node->x, dx);
}

ls_tensor *ls_transform(ls_tape *tape, ls_tensor *x, ls_tensor *ids, const ls_shared *table)
{
    const ls_slot *slot = ls_tape_slot(tape, __func__, table);
    if (!slot || !LS_REQUIRE_VALUES(tape, x) || !ls_require_ids(tape, __func__, ids, slot->rows) ||
        !LS_REQUIRE_SAME_ROWS(tape, x, ids) ||
        !LS_REQUIRE(tape, slot->cols % x->cols == 0, "ls_transform: a row of %s is no matrix of %ld rows", table->name,
                    x->cols))
        return NULL;
    ls_tensor *y = ls_tape_tensor(tape, x->rows, slot->cols / x->cols, true);
    if (!y)
        return NULL;
    const int64_t rows = x->rows->count;
    LS_LAUNCH(tape->device, mix,
              &(ls_mix_args){y->value, slot->value, x->value, ids->ids, NULL, rows, rows, x->cols, y->cols, slot->cols,
                             y->cols});
    const table_node record = {{transform_backward, y, x, NULL}, table, ids};
    ls_tape_record(tape, &record.node, sizeof record);
    return y;
}
