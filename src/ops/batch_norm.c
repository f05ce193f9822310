/* Batch normalisation, alone and with a shortcut and a ReLU. */
#include "ops/linear.h"
#include "ops/statistics.h"

#define EPSILON 1e-5F

typedef struct batch_norm_node {
    ls_node node;
    ls_tensor *shortcut;
    ls_dense affine;
    ls_batch_norm_args args;
} batch_norm_node;

typedef struct ls_used_norm {
    const ls_batch_norm_layer *layer;
    const struct ls_used_norm *previous;
} ls_used_norm;

static int64_t work_floats(const ls_tensor *x)
{
    return ls_batch_norm_work(x->rows->count, x->rows->grains.count, x->cols);
}

static void backward(ls_tape *tape, ls_node *node)
{
    const batch_norm_node *norm = (batch_norm_node *)node;
    ls_tensor *x = node->x;
    ls_batch_norm_args args = norm->args;
    const int64_t grains = args.groups.count, terms = grains * x->cols;
    args.dy = ls_take_gradient(node->out);
    args.joined = norm->shortcut ? node->out->value : NULL;
    args.out = !x->wants_gradient ? NULL : norm->shortcut ? ls_tape_floats(tape, ls_size(x)) : args.dy;
    args.work = ls_tape_floats(tape, work_floats(x));
    args.terms = ls_tape_floats(tape, 2 * terms);
    int64_t *each = ls_tape_take(tape, grains + 1, sizeof *each);
    if (!each)
        return;
    for (int64_t g = 0; g <= grains; g++)
        each[g] = g;
    LS_LAUNCH(tape->device, batch_norm, &args);
    ls_row_gradient rows = {.dy = args.terms, .cols = x->cols, .grains = {each, grains}};
    ls_sum_row_gradient(tape, norm->affine.bias, rows);
    rows.dy += terms;
    ls_sum_row_gradient(tape, norm->affine.weight, rows);
    ls_tape_release(tape, args.terms, 2 * terms);
    ls_tape_release(tape, args.work, work_floats(x));
    if (norm->shortcut)
        ls_give_gradient(tape, norm->shortcut, args.dy);
    if (args.out || !norm->shortcut)
        ls_give_gradient(tape, x, args.out ? args.out : args.dy);
}

static bool may_train(ls_tape *tape, const char *op, const ls_batch_norm_layer *layer, ls_groups grains)
{
    for (int64_t g = 0; g < grains.count; g++)
        if (!LS_REQUIRE(tape, grains.offsets[g + 1] - grains.offsets[g] > 1,
                        "%s: a grain needs two rows or more to have a variance; raise --grain or --batch", op))
            return false;
    for (const ls_used_norm *used = tape->used_norms; used; used = used->previous)
        if (!LS_REQUIRE(tape, used->layer != layer, "%s: stage %d moves %s twice; give it views, or use two stages", op,
                        tape->pass->stage, layer->mean->name))
            return false;
    ls_used_norm *used = ls_tape_take(tape, 1, sizeof *used);
    if (used) {
        *used = (ls_used_norm){layer, tape->used_norms};
        tape->used_norms = used;
    }
    return used;
}

static ls_tensor *normalise(ls_tape *tape, const char *op, ls_tensor *x, const ls_batch_norm_layer *layer,
                            ls_tensor *shortcut, bool relu)
{
    if (!LS_REQUIRE(tape, layer, "%s was given NULL for its layer", op))
        return NULL;
    const ls_dense affine = layer->affine;
    const ls_slot *weight = ls_tape_slot(tape, op, affine.weight), *bias = ls_tape_slot(tape, op, affine.bias);
    if (!weight || !bias ||
        !LS_REQUIRE(tape, x->cols == weight->cols, "%s: the input has %ld columns, but %s has %ld", op, x->cols,
                    affine.weight->name, weight->cols))
        return NULL;
    const ls_replica *replica = tape->pass->replica;
    ls_batch_norm_args args = {.x = x->value,
                               .joined = shortcut ? shortcut->value : NULL,
                               .weight = weight->value,
                               .bias = bias->value,
                               .groups = x->rows->grains,
                               .cols = (int32_t)x->cols,
                               .stride = (int32_t)replica->model->statistic_cols,
                               .epsilon = EPSILON,
                               .relu = relu,
                               .given = !tape->pass->batch->step};
    if (args.given) {
        args.mean = ls_slot_of(replica, layer->mean)->value;
        args.variance = ls_slot_of(replica, layer->variance)->value;
    } else {
        float *room = may_train(tape, op, layer, args.groups) ? ls_statistics_room(tape, layer) : NULL;
        args.mean = tape->pass->repeat ? NULL : room;
        args.variance = args.mean ? room + x->cols : NULL;
    }
    args.moments = ls_tape_floats(tape, 2 * args.groups.count * x->cols);
    args.work = ls_tape_floats(tape, work_floats(x));
    const bool wants_gradient = x->wants_gradient || (shortcut && shortcut->wants_gradient) ||
                                !affine.weight->constant || !affine.bias->constant;
    ls_tensor *y = ls_tape_tensor(tape, x->rows, x->cols, wants_gradient);
    if (!y)
        return NULL;
    args.out = y->value;
    LS_LAUNCH(tape->device, batch_norm, &args);
    ls_tape_release(tape, args.work, work_floats(x));
    const batch_norm_node record = {{backward, y, x, NULL}, shortcut, affine, args};
    ls_tape_record(tape, &record.node, sizeof record);
    return y;
}

ls_tensor *ls_batch_norm(ls_tape *tape, ls_tensor *x, const ls_batch_norm_layer *layer)
{
    return LS_REQUIRE_VALUES(tape, x) ? normalise(tape, __func__, x, layer, NULL, false) : NULL;
}

ls_tensor *ls_batch_norm_relu(ls_tape *tape, ls_tensor *x, const ls_batch_norm_layer *layer, ls_tensor *shortcut)
{
    if (!LS_REQUIRE_VALUES(tape, x) ||
        (shortcut && !(LS_REQUIRE_VALUES(tape, shortcut) && LS_REQUIRE_SAME_SHAPE(tape, x, shortcut))))
        return NULL;
    return normalise(tape, __func__, x, layer, shortcut, true);
}
