/* Layer normalisation. */
#include "ops/linear.h"

typedef struct norm_node {
    ls_projection projection;
    ls_norm_args args;
} norm_node;

static void backward(ls_tape *tape, ls_node *node)
{
    const ls_dense layer = ((norm_node *)node)->projection.layer;
    ls_norm_args args = ((norm_node *)node)->args;
    args.for_weight = ls_tape_floats(tape, ls_size(node->x));
    if (!args.for_weight)
        return;
    args.out = ls_take_gradient(node->out);
    ls_row_gradient terms = {.dy = args.out, .cols = args.cols, .grains = node->x->rows->grains};
    ls_sum_row_gradient(tape, layer.bias, terms);
    LS_LAUNCH(tape->device, layer_norm, &args);
    terms.dy = args.for_weight;
    ls_sum_row_gradient(tape, layer.weight, terms);
    ls_tape_release(tape, args.for_weight, ls_size(node->x));
    ls_give_gradient(tape, node->x, args.out);
}

ls_tensor *ls_layer_norm(ls_tape *tape, ls_tensor *x, ls_dense layer, float epsilon)
{
    const ls_slot *weight = ls_tape_slot(tape, __func__, layer.weight),
                  *bias = ls_tape_slot(tape, __func__, layer.bias);
    if (!weight || !bias || !LS_REQUIRE_VALUES(tape, x) ||
        !LS_REQUIRE(tape,
                    weight->rows == 1 && bias->rows == 1 && weight->cols == x->cols && bias->cols == x->cols &&
                        epsilon > 0,
                    "ls_layer_norm needs a weight and a bias of %ld values, and an epsilon above 0", x->cols))
        return NULL;
    float *moments = ls_tape_floats(tape, 2 * x->rows->count);
    ls_tensor *y = ls_tape_tensor(tape, x->rows, x->cols, true);
    if (!y)
        return NULL;
    const norm_node record = {
        {{backward, y, x, NULL}, layer},
        {y->value, moments, NULL, x->value, weight->value, bias->value, x->rows->count, x->cols, epsilon}};
    LS_LAUNCH(tape->device, layer_norm, &record.args);
    ls_tape_record(tape, &record.projection.node, sizeof record);
    return y;
}
