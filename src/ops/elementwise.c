/* Ops that keep the shape of their input. */
#include "ops/tape.h"

typedef struct elementwise_node {
    ls_node node;
    ls_tensor *other;
    float factor;
    ls_activation function;
    float *slope;
    ls_dropout_args dropout;
} elementwise_node;

static ls_tensor *like(ls_tape *tape, const ls_tensor *x)
{
    return ls_tape_tensor(tape, x->rows, x->cols, x->wants_gradient);
}

static ls_tensor *record(ls_tape *tape, elementwise_node op)
{
    ls_tape_record(tape, &op.node, sizeof op);
    return op.node.out;
}

static void scale(ls_tape *tape, const ls_tensor *shape, float *out, const float *x, float factor)
{
    LS_LAUNCH(tape->device, combine, &(ls_combine){out, x, NULL, factor, shape->rows->count, shape->cols, 0});
}

static void activate_backward(ls_tape *tape, ls_node *node)
{
    const elementwise_node *op = (elementwise_node *)node;
    float *d = ls_take_gradient(node->out);
    if (op->slope)
        LS_LAUNCH(tape->device, multiply,
                  &(ls_multiply_args){d, d, op->slope, node->x->rows->count, node->x->cols, node->x->cols});
    else
        LS_LAUNCH(tape->device, activate, &(ls_activate_args){d, node->x->value, d, ls_size(node->x), op->function});
    ls_tape_release(tape, op->slope, ls_size(node->x));
    ls_give_gradient(tape, node->x, d);
}

ls_tensor *ls_activate(ls_tape *tape, ls_tensor *x, ls_activation activation)
{
    if (!LS_REQUIRE_VALUES(tape, x) || !LS_REQUIRE_ACTIVATION(tape, activation))
        return NULL;
    /* GELU's slope shares most of its work with the value, so it is worth keeping. */
    const bool keeps_slope = activation == LS_GELU && x->wants_gradient && tape->pass->backward;
    float *slope = keeps_slope ? ls_tape_floats(tape, ls_size(x)) : NULL;
    ls_tensor *y = like(tape, x);
    if (!y)
        return NULL;
    LS_LAUNCH(tape->device, activate, &(ls_activate_args){y->value, x->value, NULL, ls_size(x), activation, slope});
    return record(tape, (elementwise_node){{activate_backward, y, x, NULL}, .function = activation, .slope = slope});
}

static void add_backward(ls_tape *tape, ls_node *node)
{
    float *d = ls_take_gradient(node->out), *twin = ls_tape_floats(tape, ls_size(node->x));
    if (!twin)
        return;
    scale(tape, node->x, twin, d, ((elementwise_node *)node)->factor);
    ls_give_gradient(tape, node->x, d);
    ls_give_gradient(tape, ((elementwise_node *)node)->other, twin);
}

static ls_tensor *add_scaled(ls_tape *tape, ls_tensor *a, ls_tensor *b, float factor)
{
    ls_tensor *y = ls_tape_tensor(tape, a->rows, a->cols, a->wants_gradient || b->wants_gradient);
    if (!y)
        return NULL;
    LS_LAUNCH(tape->device, combine,
              &(ls_combine){y->value, b->value, a->value, factor, a->rows->count, a->cols, a->cols});
    return record(tape, (elementwise_node){{add_backward, y, a, NULL}, .other = b, .factor = factor});
}

ls_tensor *ls_add(ls_tape *tape, ls_tensor *a, ls_tensor *b)
{
    const bool fit = LS_REQUIRE_VALUES(tape, a) && LS_REQUIRE_VALUES(tape, b) && LS_REQUIRE_SAME_SHAPE(tape, a, b);
    return fit ? add_scaled(tape, a, b, 1) : NULL;
}

ls_tensor *ls_subtract(ls_tape *tape, ls_tensor *a, ls_tensor *b)
{
    const bool fit = LS_REQUIRE_VALUES(tape, a) && LS_REQUIRE_VALUES(tape, b) && LS_REQUIRE_SAME_SHAPE(tape, a, b);
    return fit ? add_scaled(tape, a, b, -1) : NULL;
}

static void multiply_backward(ls_tape *tape, ls_node *node)
{
    ls_tensor *a = node->x, *b = ((elementwise_node *)node)->other;
    const int64_t rows = a->rows->count;
    float *d = ls_take_gradient(node->out), *db = b->wants_gradient ? ls_tape_floats(tape, ls_size(b)) : NULL;
    if (db && b->cols == a->cols)
        LS_LAUNCH(tape->device, multiply, &(ls_multiply_args){db, d, a->value, rows, a->cols, a->cols});
    else if (db)
        LS_LAUNCH(tape->device, dot, &(ls_dot_args){db, d, a->value, rows, a->cols});
    LS_LAUNCH(tape->device, multiply, &(ls_multiply_args){d, d, b->value, rows, a->cols, b->cols});
    ls_give_gradient(tape, a, d);
    if (db)
        ls_give_gradient(tape, b, db);
}

ls_tensor *ls_multiply(ls_tape *tape, ls_tensor *a, ls_tensor *b)
{
    if (!LS_REQUIRE_VALUES(tape, a) || !LS_REQUIRE_VALUES(tape, b) ||
        !(b->cols == 1 ? LS_REQUIRE_SAME_ROWS(tape, a, b) : LS_REQUIRE_SAME_SHAPE(tape, a, b)))
        return NULL;
    ls_tensor *y = ls_tape_tensor(tape, a->rows, a->cols, a->wants_gradient || b->wants_gradient);
    if (!y)
        return NULL;
    LS_LAUNCH(tape->device, multiply,
              &(ls_multiply_args){y->value, a->value, b->value, a->rows->count, a->cols, b->cols});
    return record(tape, (elementwise_node){{multiply_backward, y, a, NULL}, .other = b});
}

static void scale_backward(ls_tape *tape, ls_node *node)
{
    float *d = ls_take_gradient(node->out);
    scale(tape, node->x, d, d, ((elementwise_node *)node)->factor);
    ls_give_gradient(tape, node->x, d);
}

ls_tensor *ls_scale(ls_tape *tape, ls_tensor *x, float factor)
{
    ls_tensor *y = LS_REQUIRE_VALUES(tape, x) ? like(tape, x) : NULL;
    if (!y)
        return NULL;
    scale(tape, x, y->value, x->value, factor);
    return record(tape, (elementwise_node){{scale_backward, y, x, NULL}, .factor = factor});
}

static void dropout_backward(ls_tape *tape, ls_node *node)
{
    ls_dropout_args args = ((elementwise_node *)node)->dropout;
    args.x = args.out = ls_take_gradient(node->out);
    LS_LAUNCH(tape->device, dropout, &args);
    ls_give_gradient(tape, node->x, args.out);
}

ls_tensor *ls_dropout(ls_tape *tape, ls_tensor *x, float probability, uint32_t site)
{
    if (!LS_REQUIRE_VALUES(tape, x) || !LS_REQUIRE_DROPOUT(tape, probability, site))
        return NULL;
    const ls_batch *batch = tape->pass->batch;
    if (batch->step == 0 || probability == 0)
        return x;
    ls_tensor *y = like(tape, x);
    if (!y)
        return NULL;
    const ls_address address = ls_tape_dropout_address(tape, site);
    const ls_dropout_args args = {y->value, x->value, x->cols, x->rows->samples, address, probability};
    LS_LAUNCH(tape->device, dropout, &args);
    return record(tape, (elementwise_node){{dropout_backward, y, x, NULL}, .dropout = args});
}
