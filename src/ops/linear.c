/* Dense layers and embeddings. Only through this file does gradient pass from rows to shared tensors, and only into
 * exact sums. */
#include "ops/linear.h"

static ls_tensor *look_up(ls_tape *tape, const char *op, const ls_tensor *ids, const ls_slot *table, bool constant)
{
    ls_tensor *y =
        ls_require_ids(tape, op, ids, table->rows) ? ls_tape_tensor(tape, ids->rows, table->cols, !constant) : NULL;
    if (y)
        LS_LAUNCH(tape->device, copy,
                  &(ls_copy){y->value, table->value, ids->ids, ids->rows->count, y->cols, y->cols, y->cols});
    return y;
}

ls_tensor *ls_project(ls_tape *tape, const char *op, ls_tensor *x, ls_dense layer)
{
    const ls_slot *weight = ls_tape_slot(tape, op, layer.weight);
    const ls_slot *bias = layer.bias ? ls_tape_slot(tape, op, layer.bias) : NULL;
    if (!weight || tape->error.status != LS_OK)
        return NULL;
    if (x->ids)
        return look_up(tape, op, x, weight, layer.weight->constant);
    if (!LS_REQUIRE(tape, x->cols == weight->cols, "%s: the input has %ld columns, but %s takes %ld", op, x->cols,
                    layer.weight->name, weight->cols) ||
        !LS_REQUIRE(tape, !bias || (bias->rows == 1 && bias->cols == weight->rows),
                    "%s: the bias %s is not one row of %ld", op, layer.bias->name, weight->rows))
        return NULL;
    const float *packed = ls_tape_packed(tape, layer.weight, LS_FOR_FORWARD);
    ls_tensor *y = ls_tape_tensor(tape, x->rows, weight->rows, true);
    if (y)
        LS_LAUNCH(
            tape->device, matmul,
            &(ls_matmul){y->value, x->value, packed, bias ? bias->value : NULL, x->rows->count, y->cols, x->cols});
    return y;
}

void ls_sum_weight_gradient(ls_tape *tape, const ls_shared *weight, const ls_rows *rows, const float *dy,
                            const float *x)
{
    ls_slot *slot = ls_slot_of(tape->pass->replica, weight);
    const int64_t floats = tape->device->kernels->packed_floats(rows->count, slot->cols);
    float *workspace = ls_tape_floats(tape, floats);
    if (workspace && !weight->constant)
        LS_LAUNCH(tape->device, weight_gradient,
                  &(ls_weight_gradient){&slot->sum, dy, x, slot->rows, slot->cols, rows->grains, workspace});
    ls_tape_release(tape, workspace, floats);
}

void ls_sum_row_gradient(ls_tape *tape, const ls_shared *shared, ls_row_gradient terms)
{
    const int64_t words = terms.ids ? 4 * terms.grains.offsets[terms.grains.count] : 0;
    terms.sum = &ls_slot_of(tape->pass->replica, shared)->sum;
    terms.workspace = ls_tape_memory(tape, words, sizeof *terms.workspace);
    if (terms.workspace && !shared->constant)
        LS_LAUNCH(tape->device, row_gradient, &terms);
    ls_tape_release(tape, (float *)terms.workspace, words);
}

static void sum_row_gradient(ls_tape *tape, const ls_shared *shared, const ls_tensor *x, const float *dy)
{
    const int64_t cols = ls_slot_of(tape->pass->replica, shared)->cols;
    ls_sum_row_gradient(tape, shared,
                        (ls_row_gradient){.dy = dy, .ids = x->ids, .cols = cols, .grains = x->rows->grains});
}

void ls_project_backward(ls_tape *tape, ls_tensor *x, ls_dense layer, const float *dy)
{
    if (x->ids) {
        sum_row_gradient(tape, layer.weight, x, dy);
        return;
    }
    if (layer.bias)
        sum_row_gradient(tape, layer.bias, x, dy);
    ls_sum_weight_gradient(tape, layer.weight, x->rows, dy, x->value);
    if (!x->wants_gradient)
        return;
    const int64_t outputs = ls_slot_of(tape->pass->replica, layer.weight)->rows;
    const float *packed = ls_tape_packed(tape, layer.weight, LS_FOR_BACKWARD);
    float *dx = ls_tape_floats(tape, ls_size(x));
    if (!dx)
        return;
    LS_LAUNCH(tape->device, matmul, &(ls_matmul){dx, dy, packed, NULL, x->rows->count, x->cols, outputs});
    ls_give_gradient(tape, x, dx);
}

static void backward(ls_tape *tape, ls_node *node)
{
    ls_project_backward(tape, node->x, ((ls_projection *)node)->layer, node->out->gradient);
}

static ls_tensor *project_and_record(ls_tape *tape, const char *op, ls_tensor *x, ls_dense layer)
{
    const ls_projection record = {{.backward = backward, .out = ls_project(tape, op, x, layer), .x = x}, layer};
    ls_tape_record(tape, &record.node, sizeof record);
    return record.node.out;
}

ls_tensor *ls_linear(ls_tape *tape, ls_tensor *x, ls_dense layer)
{
    return LS_REQUIRE_VALUES(tape, x) ? project_and_record(tape, __func__, x, layer) : NULL;
}

/* The result is positive just where its argument was. */
static void relu_backward(ls_tape *tape, ls_node *node)
{
    const ls_tensor *y = node->out;
    LS_LAUNCH(tape->device, activate, &(ls_activate_args){y->gradient, y->value, y->gradient, ls_size(y), LS_RELU});
    backward(tape, node);
}

ls_tensor *ls_linear_relu(ls_tape *tape, ls_tensor *x, ls_dense layer)
{
    ls_tensor *y = LS_REQUIRE_VALUES(tape, x) ? ls_project(tape, __func__, x, layer) : NULL;
    if (!y)
        return NULL;
    LS_LAUNCH(tape->device, activate, &(ls_activate_args){y->value, y->value, NULL, ls_size(y), LS_RELU});
    const ls_projection record = {{relu_backward, y, x, NULL}, layer};
    ls_tape_record(tape, &record.node, sizeof record);
    return y;
}

ls_tensor *ls_embedding(ls_tape *tape, ls_tensor *ids, const ls_shared *table)
{
    const bool given = LS_REQUIRE(tape, ids && ids->ids, "ls_embedding needs a tensor of ids");
    return given ? project_and_record(tape, __func__, ids, (ls_dense){.weight = table}) : NULL;
}
