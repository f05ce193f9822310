/* Losses and metrics. A loss knows the batch's count of terms, so it has its gradient as soon as it has its value. */
#include "ops/loss.h"

#include "ops/linear.h"

typedef struct loss_node {
    ls_projection projection;
    ls_tensor *target;
    float *gradient;
} loss_node;

float ls_loss_scale(const ls_tape *tape)
{
    return 1 / (float)ls_max(tape->pass->batch->terms, 1);
}

void ls_score(ls_tape *tape, const ls_rows *rows, const float *terms, int metric)
{
    const ls_pass *pass = tape->pass;
    const int64_t grains = rows->grains.count;
    float *partials = LS_REQUIRE_OUTSIDE_BLOCKS(tape, "a loss or a metric") ? ls_tape_floats(tape, grains) : NULL;
    if (!partials || pass->repeat || !pass->scores ||
        (metric && (pass->batch->step || pass->batch->phase == pass->replica->model->preparing)))
        return;
    float *totals = pass->scores + metric * pass->grains + ls_tape_first_grain(tape);
    LS_LAUNCH(tape->device, fold, &(ls_fold){partials, terms, 1, rows->grains});
    LS_LAUNCH(tape->device, combine, &(ls_combine){totals, partials, totals, 1, 1, grains, 0});
}

static bool require_metric(ls_tape *tape, const char *op, int metric)
{
    return LS_REQUIRE(tape, metric > 0 && metric < tape->pass->replica->model->metric_count,
                      "%s: %d is not a number from ls_metric", op, metric);
}

static void softmax_backward(ls_tape *tape, ls_node *node)
{
    const loss_node *loss = (loss_node *)node;
    ls_project_backward(tape, node->x, loss->projection.layer, loss->gradient);
}

void ls_softmax_loss(ls_tape *tape, ls_tensor *x, ls_dense head, ls_tensor *targets, int accuracy)
{
    const ls_tensor *logits = LS_REQUIRE_VALUES(tape, x) ? ls_project(tape, __func__, x, head) : NULL;
    if (!logits || !ls_require_ids(tape, __func__, targets, logits->cols) || !LS_REQUIRE_SAME_ROWS(tape, x, targets) ||
        (accuracy && !require_metric(tape, __func__, accuracy)))
        return;
    const bool counts_hits = accuracy && tape->pass->batch->step == 0;
    float *hits = counts_hits ? ls_tape_floats(tape, x->rows->count) : NULL;
    float *losses = ls_tape_floats(tape, x->rows->count);
    if (!losses)
        return;
    LS_LAUNCH(tape->device, softmax_loss,
              &(ls_softmax_args){logits->value, losses, hits, targets->ids, x->rows->count, logits->cols,
                                 tape->pass->backward ? ls_loss_scale(tape) : 0});
    ls_score(tape, x->rows, losses, 0);
    if (hits)
        ls_score(tape, x->rows, hits, accuracy);
    const loss_node record = {{{.backward = softmax_backward, .x = x}, head}, .gradient = logits->value};
    ls_tape_record(tape, &record.projection.node, sizeof record);
}

static void squared_backward(ls_tape *tape, ls_node *node)
{
    const loss_node *loss = (loss_node *)node;
    const int64_t rows = node->x->rows->count, cols = node->x->cols;
    float *error = loss->gradient, *opposite = ls_tape_floats(tape, rows * cols);
    if (!opposite)
        return;
    LS_LAUNCH(tape->device, combine, &(ls_combine){opposite, error, NULL, -2 * ls_loss_scale(tape), rows, cols, 0});
    LS_LAUNCH(tape->device, combine, &(ls_combine){error, error, NULL, 2 * ls_loss_scale(tape), rows, cols, 0});
    ls_give_gradient(tape, node->x, error);
    ls_give_gradient(tape, loss->target, opposite);
}

void ls_squared_loss(ls_tape *tape, ls_tensor *x, ls_tensor *target)
{
    if (!LS_REQUIRE_VALUES(tape, x) || !LS_REQUIRE_VALUES(tape, target) || !LS_REQUIRE_SAME_SHAPE(tape, x, target))
        return;
    float *error = ls_tape_floats(tape, ls_size(x)), *losses = ls_tape_floats(tape, x->rows->count);
    if (!losses)
        return;
    LS_LAUNCH(tape->device, combine,
              &(ls_combine){error, target->value, x->value, -1, x->rows->count, x->cols, x->cols});
    LS_LAUNCH(tape->device, squares, &(ls_squares){losses, error, ls_size(x), x->cols});
    ls_score(tape, x->rows, losses, 0);
    const loss_node record = {{.node = {.backward = squared_backward, .x = x}}, target, error};
    ls_tape_record(tape, &record.projection.node, sizeof record);
}

static void loss_backward(ls_tape *tape, ls_node *node)
{
    const int64_t rows = node->x->rows->count;
    float *scale = ls_tape_take(tape, 1, sizeof *scale), *d = ls_tape_floats(tape, rows);
    if (!d)
        return;
    *scale = ls_loss_scale(tape);
    const float *uploaded = ls_tape_upload(tape, scale, 1, sizeof *scale);
    if (!uploaded)
        return;
    LS_LAUNCH(tape->device, copy, &(ls_copy){d, uploaded, NULL, rows, 1, 1, 0});
    ls_give_gradient(tape, node->x, d);
}

void ls_loss(ls_tape *tape, ls_tensor *x)
{
    if (!LS_REQUIRE_VALUES(tape, x) || !LS_REQUIRE(tape, x->cols == 1, "ls_loss needs one column, not %ld", x->cols))
        return;
    ls_score(tape, x->rows, x->value, 0);
    ls_tape_record(tape, &(ls_node){.backward = loss_backward, .x = x}, sizeof(ls_node));
}

void ls_measure(ls_tape *tape, ls_tensor *x, int metric)
{
    if (LS_REQUIRE_VALUES(tape, x) && LS_REQUIRE(tape, x->cols == 1, "ls_measure needs one column, not %ld", x->cols) &&
        require_metric(tape, __func__, metric))
        ls_score(tape, x->rows, x->value, metric);
}
