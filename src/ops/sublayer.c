/* A product fused with what follows it in a Transformer's sublayers. */
#include "lockstep/transformer.h"
#include "ops/linear.h"

typedef struct sublayer_node {
    ls_node node;
    ls_dropped_layer layer;
    ls_tensor *shortcut;
    const ls_shared *gate;
    float *layer_slope, *gate_slope; /* of the result before dropout, by each product */
} sublayer_node;

static bool drops(const ls_tape *tape, ls_dropped_layer layer)
{
    return tape->pass->batch->step && layer.dropout > 0;
}

static void drop(ls_tape *tape, ls_dropped_layer layer, const ls_tensor *shape, float *out, const float *x)
{
    LS_LAUNCH(tape->device, dropout,
              &(ls_dropout_args){out, x, shape->cols, shape->rows->samples, ls_tape_dropout_address(tape, layer.site),
                                 layer.dropout});
}

static void multiply(ls_tape *tape, const ls_tensor *shape, float *a, const float *b)
{
    LS_LAUNCH(tape->device, multiply, &(ls_multiply_args){a, a, b, shape->rows->count, shape->cols, shape->cols});
}

static ls_tensor *project(ls_tape *tape, const char *op, ls_tensor *x, ls_dropped_layer layer)
{
    return ls_project(tape, op, x, (ls_dense){.weight = layer.weight});
}

static ls_tensor *record(ls_tape *tape, sublayer_node op)
{
    ls_tape_record(tape, &op.node, sizeof op);
    return op.node.out;
}

/* The result has no reader left, so its memory takes the dropped gradient. */
static void residual_backward(ls_tape *tape, ls_node *node)
{
    const sublayer_node *op = (sublayer_node *)node;
    ls_tensor *y = node->out;
    if (drops(tape, op->layer))
        drop(tape, op->layer, y, y->value, y->gradient);
    ls_project_backward(tape, node->x, (ls_dense){.weight = op->layer.weight},
                        drops(tape, op->layer) ? y->value : y->gradient);
    ls_give_gradient(tape, op->shortcut, ls_take_gradient(y));
}

ls_tensor *ls_residual(ls_tape *tape, ls_tensor *x, ls_tensor *change, ls_dropped_layer layer)
{
    if (!LS_REQUIRE_VALUES(tape, x) || !LS_REQUIRE_VALUES(tape, change) ||
        !LS_REQUIRE_DROPOUT(tape, layer.dropout, layer.site))
        return NULL;
    ls_tensor *y = project(tape, __func__, change, layer);
    if (!y || !LS_REQUIRE_SAME_SHAPE(tape, x, y))
        return NULL;
    if (drops(tape, layer))
        drop(tape, layer, y, y->value, y->value);
    LS_LAUNCH(tape->device, combine, &(ls_combine){y->value, y->value, x->value, 1, y->rows->count, y->cols, y->cols});
    return record(tape, (sublayer_node){{residual_backward, y, change, NULL}, layer, .shortcut = x});
}

/* The result is positive just where the product was and the dropout spared it, so nothing is drawn again. */
static void relu_backward(ls_tape *tape, ls_node *node)
{
    const ls_dropped_layer layer = ((sublayer_node *)node)->layer;
    const ls_tensor *y = node->out;
    float *d = y->gradient;
    LS_LAUNCH(tape->device, activate, &(ls_activate_args){d, y->value, d, ls_size(y), LS_RELU});
    if (drops(tape, layer))
        LS_LAUNCH(tape->device, combine,
                  &(ls_combine){d, d, NULL, 1 / (1 - layer.dropout), y->rows->count, y->cols, 0});
    ls_project_backward(tape, node->x, (ls_dense){.weight = layer.weight}, d);
}

ls_tensor *ls_relu_hidden(ls_tape *tape, ls_tensor *x, ls_dropped_layer layer)
{
    const bool fit = LS_REQUIRE_VALUES(tape, x) && LS_REQUIRE_DROPOUT(tape, layer.dropout, layer.site);
    ls_tensor *y = fit ? project(tape, __func__, x, layer) : NULL;
    if (!y)
        return NULL;
    LS_LAUNCH(tape->device, activate, &(ls_activate_args){y->value, y->value, NULL, ls_size(y), LS_RELU});
    if (drops(tape, layer))
        drop(tape, layer, y, y->value, y->value);
    return record(tape, (sublayer_node){{relu_backward, y, x, NULL}, layer});
}

static void gated_backward(ls_tape *tape, ls_node *node)
{
    const sublayer_node *op = (sublayer_node *)node;
    const ls_tensor *y = node->out;
    if (drops(tape, op->layer))
        drop(tape, op->layer, y, y->gradient, y->gradient);
    multiply(tape, y, op->gate_slope, y->gradient);
    ls_project_backward(tape, node->x, (ls_dense){.weight = op->gate}, op->gate_slope);
    ls_tape_release(tape, op->gate_slope, ls_size(y));
    multiply(tape, y, op->layer_slope, y->gradient);
    ls_project_backward(tape, node->x, (ls_dense){.weight = op->layer.weight}, op->layer_slope);
    ls_tape_release(tape, op->layer_slope, ls_size(y));
}

ls_tensor *ls_gated_hidden(ls_tape *tape, ls_tensor *x, ls_dropped_layer layer, const ls_shared *gate,
                           ls_activation activation)
{
    if (!LS_REQUIRE_VALUES(tape, x) || !LS_REQUIRE_DROPOUT(tape, layer.dropout, layer.site) ||
        !LS_REQUIRE_ACTIVATION(tape, activation))
        return NULL;
    const ls_tensor *active = project(tape, __func__, x, layer);
    ls_tensor *y = ls_project(tape, __func__, x, (ls_dense){.weight = gate});
    if (!active || !y || !LS_REQUIRE_SAME_SHAPE(tape, active, y))
        return NULL;
    /* Also where it will be recomputed, so that the trial sees what keeping would take. */
    float *slope = ls_tape_floats(tape, tape->pass->batch->step ? ls_size(y) : 0);
    if (!slope)
        return NULL;
    slope = tape->pass->backward ? slope : NULL;
    LS_LAUNCH(tape->device, activate,
              &(ls_activate_args){active->value, active->value, NULL, ls_size(y), activation, slope});
    if (slope)
        multiply(tape, y, slope, y->value);
    multiply(tape, y, y->value, active->value);
    if (!tape->pass->batch->step)
        ls_tape_release(tape, active->value, ls_size(y));
    if (drops(tape, layer))
        drop(tape, layer, y, y->value, y->value);
    return record(tape, (sublayer_node){{gated_backward, y, x, NULL}, layer, NULL, gate, slope, active->value});
}
