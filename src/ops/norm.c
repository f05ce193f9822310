/* Normalisation along rows, alone and at the end of a residual block. */
#include "lockstep/transformer.h"
#include "ops/linear.h"

typedef struct norm_node {
    ls_projection projection;
    ls_norm_args args;
} norm_node;

/* Takes the gradient of the result, and turns it into that of the values that were normalised. */
static float *norm_gradient(ls_tape *tape, const norm_node *norm)
{
    ls_tensor *y = norm->projection.node.out;
    ls_norm_args args = norm->args;
    args.for_weight = ls_tape_floats(tape, ls_size(y));
    if (!args.for_weight)
        return NULL;
    args.out = ls_take_gradient(y);
    ls_row_gradient terms = {.dy = args.out, .cols = args.cols, .grains = y->rows->grains};
    if (args.bias)
        ls_sum_row_gradient(tape, norm->projection.layer.bias, terms);
    LS_LAUNCH(tape->device, layer_norm, &args);
    terms.dy = args.for_weight;
    ls_sum_row_gradient(tape, norm->projection.layer.weight, terms);
    ls_tape_release(tape, args.for_weight, ls_size(y));
    return args.out;
}

static void backward(ls_tape *tape, ls_node *node)
{
    norm_node *norm = (norm_node *)node;
    norm->args.x = node->x->value;
    float *d = norm_gradient(tape, norm);
    if (d)
        ls_give_gradient(tape, node->x, d);
}

/* Normalises `values`, which have the shape of `x`. The record has no `out` if that has failed. */
static norm_node normalise(ls_tape *tape, const char *op, ls_tensor *x, const float *values, ls_dense layer,
                           float epsilon, bool centres)
{
    const ls_slot *weight = ls_tape_slot(tape, op, layer.weight);
    const ls_slot *bias = centres ? ls_tape_slot(tape, op, layer.bias) : weight;
    if (!weight || !bias ||
        !LS_REQUIRE(
            tape,
            weight->rows == 1 && bias->rows == 1 && weight->cols == x->cols && bias->cols == x->cols && epsilon > 0,
            "%s needs a weight%s of %ld values, and an epsilon above 0", op, centres ? " and a bias" : "", x->cols))
        return (norm_node){0};
    float *moments = ls_tape_floats(tape, 2 * x->rows->count);
    ls_tensor *y = ls_tape_tensor(tape, x->rows, x->cols, true);
    if (!y)
        return (norm_node){0};
    const norm_node record = {{{backward, y, x, NULL}, layer},
                              {y->value, moments, NULL, values, weight->value, centres ? bias->value : NULL,
                               x->rows->count, x->cols, epsilon}};
    LS_LAUNCH(tape->device, layer_norm, &record.args);
    return record;
}

static ls_tensor *recorded(ls_tape *tape, norm_node record)
{
    ls_tape_record(tape, &record.projection.node, sizeof record);
    return record.projection.node.out;
}

ls_tensor *ls_layer_norm(ls_tape *tape, ls_tensor *x, ls_dense layer, float epsilon)
{
    if (!LS_REQUIRE_VALUES(tape, x))
        return NULL;
    return recorded(tape, normalise(tape, __func__, x, x->value, layer, epsilon, true));
}

ls_tensor *ls_rms_norm(ls_tape *tape, ls_tensor *x, const ls_shared *weight, float epsilon)
{
    if (!LS_REQUIRE_VALUES(tape, x))
        return NULL;
    return recorded(tape, normalise(tape, __func__, x, x->value, (ls_dense){.weight = weight}, epsilon, false));
}

typedef struct residual_node {
    norm_node norm;
    ls_tensor *change;
    ls_dense layer;
    ls_dropout_args dropout; /* its `out` is the sum */
} residual_node;

static void drop_or_copy(ls_tape *tape, const ls_dropout_args *d)
{
    if (d->probability > 0)
        LS_LAUNCH(tape->device, dropout, d);
    else if (d->out != d->x)
        LS_LAUNCH(tape->device, copy,
                  &(ls_copy){d->out, d->x, NULL, d->samples.offsets[d->samples.count], d->cols, d->cols, d->cols});
}

/* The sum is done with by then, so the change's gradient takes its place. */
static void residual_backward(ls_tape *tape, ls_node *node)
{
    const residual_node *residual = (residual_node *)node;
    float *d = norm_gradient(tape, &residual->norm);
    if (!d)
        return;
    ls_dropout_args dropout = residual->dropout;
    dropout.x = d;
    drop_or_copy(tape, &dropout);
    ls_give_gradient(tape, node->x, d);
    if (residual->layer.weight) {
        ls_project_backward(tape, residual->change, residual->layer, dropout.out);
        ls_tape_release(tape, dropout.out, ls_size(node->x));
    } else {
        ls_give_gradient(tape, residual->change, dropout.out);
    }
}

ls_tensor *ls_residual_norm(ls_tape *tape, ls_tensor *x, ls_tensor *change, ls_residual_spec spec)
{
    if (!LS_REQUIRE_VALUES(tape, x) || !LS_REQUIRE_VALUES(tape, change) ||
        !LS_REQUIRE_DROPOUT(tape, spec.dropout, spec.site))
        return NULL;
    const ls_tensor *addend = spec.layer.weight ? ls_project(tape, __func__, change, spec.layer) : change;
    if (!addend || !LS_REQUIRE_SAME_SHAPE(tape, x, addend))
        return NULL;
    float *sum = spec.layer.weight ? addend->value : ls_tape_floats(tape, ls_size(x));
    if (!sum)
        return NULL;
    const ls_dropout_args dropout = {sum,
                                     addend->value,
                                     x->cols,
                                     x->rows->samples,
                                     ls_tape_dropout_address(tape, spec.site),
                                     tape->pass->batch->step ? spec.dropout : 0};
    drop_or_copy(tape, &dropout);
    LS_LAUNCH(tape->device, combine, &(ls_combine){sum, sum, x->value, 1, x->rows->count, x->cols, x->cols});
    residual_node record = {normalise(tape, __func__, x, sum, spec.norm, spec.epsilon, true), change, spec.layer,
                            dropout};
    record.norm.projection.node.backward = residual_backward;
    ls_tape_record(tape, &record.norm.projection.node, sizeof record);
    if (!tape->pass->backward)
        ls_tape_release(tape, sum, ls_size(x));
    ls_tensor *y = record.norm.projection.node.out;
    ls_norm_args *normalised = ls_tape_take(tape, 1, sizeof *normalised);
    if (!normalised)
        return NULL;
    *normalised = record.norm.args;
    y->normalised = normalised;
    return y;
}

/* This runs before the backward pass of each op that read x, and the sum lasts until after theirs. */
static void normalise_again(ls_tape *tape, ls_node *node)
{
    ls_norm_args args = *node->x->normalised;
    args.out = node->x->value = ls_tape_floats(tape, ls_size(node->x));
    if (args.out)
        LS_LAUNCH(tape->device, layer_norm, &args);
}

void ls_forget(ls_tape *tape, ls_tensor *x)
{
    if (!LS_REQUIRE_VALUES(tape, x) || !x->normalised)
        return;
    ls_tape_release(tape, x->value, ls_size(x));
    x->value = NULL;
    ls_tape_record(tape, &(ls_node){.backward = normalise_again, .x = x}, sizeof(ls_node));
}
