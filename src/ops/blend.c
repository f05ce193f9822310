/* A small matrix product within each sample. */
#include "ops/tape.h"

typedef struct blend_node {
    ls_node node;
    const ls_tensor *weights;
} blend_node;

/* With the weights transposed, column i of sample s is a run of entries. The runs lie in the order (i, s), and a copy
 * brings their sums into the order (s, i). */
static void backward(ls_tape *tape, ls_node *node)
{
    const ls_tensor *weights = ((blend_node *)node)->weights;
    const ls_groups samples = weights->rows->samples;
    const int64_t rows = weights->rows->count, depth = weights->cols, runs = depth * samples.count,
                  cols = node->x->cols;
    int32_t *sources = ls_tape_take(tape, depth * rows, sizeof *sources);
    int32_t *order = ls_tape_take(tape, runs, sizeof *order);
    int64_t *starts = ls_tape_take(tape, runs + 1, sizeof *starts);
    if (!starts)
        return;
    for (int64_t i = 0; i < depth; i++) {
        for (int64_t r = 0; r < rows; r++)
            sources[i * rows + r] = (int32_t)r;
        for (int64_t s = 0; s < samples.count; s++) {
            starts[i * samples.count + s] = i * rows + samples.offsets[s];
            order[s * depth + i] = (int32_t)(i * samples.count + s);
        }
    }
    starts[runs] = depth * rows;
    const int32_t *ids = ls_tape_upload(tape, sources, depth * rows, sizeof *sources);
    const int32_t *places = ls_tape_upload(tape, order, runs, sizeof *order);
    const int64_t *offsets = ls_tape_offsets(tape, (ls_groups){starts, runs});
    float *turned = ls_tape_floats(tape, depth * rows), *sums = ls_tape_floats(tape, runs * cols);
    float *dx = ls_tape_floats(tape, runs * cols);
    if (!dx)
        return;
    LS_LAUNCH(tape->device, transpose, &(ls_transpose){turned, weights->value, rows, depth});
    LS_LAUNCH(tape->device, mix,
              &(ls_mix_args){sums, node->out->gradient, turned, ids, offsets, runs, depth * rows, 1, cols, cols, 0});
    LS_LAUNCH(tape->device, copy, &(ls_copy){dx, sums, places, runs, cols, cols, cols});
    ls_tape_release(tape, turned, depth * rows);
    ls_tape_release(tape, sums, runs * cols);
    ls_give_gradient(tape, node->x, dx);
}

ls_tensor *ls_blend(ls_tape *tape, ls_tensor *weights, ls_tensor *x)
{
    if (!LS_REQUIRE_VALUES(tape, weights) || !LS_REQUIRE_VALUES(tape, x) ||
        !LS_REQUIRE(tape, !weights->wants_gradient || !tape->pass->backward,
                    "ls_blend: the weights must need no gradient"))
        return NULL;
    const ls_groups samples = weights->rows->samples;
    const int64_t rows = weights->rows->count, depth = weights->cols;
    int32_t *owners = ls_tape_take(tape, rows, sizeof *owners);
    for (int64_t s = 0; s < samples.count; s++) {
        if (!LS_REQUIRE(tape, x->rows->samples.offsets[s + 1] == (s + 1) * depth,
                        "ls_blend: each sample needs a row for each of the weights' %ld columns", depth))
            return NULL;
        for (int64_t r = samples.offsets[s]; r < samples.offsets[s + 1]; r++)
            owners[r] = (int32_t)s;
    }
    const int32_t *ids = ls_tape_upload(tape, owners, rows, sizeof *owners);
    ls_tensor *y = ls_tape_tensor(tape, weights->rows, x->cols, x->wants_gradient);
    if (!y)
        return NULL;
    LS_LAUNCH(tape->device, mix,
              &(ls_mix_args){y->value, x->value, weights->value, ids, NULL, rows, rows, depth, x->cols, depth * x->cols,
                             x->cols});
    const blend_node record = {{backward, y, x, NULL}, weights};
    ls_tape_record(tape, &record.node, sizeof record);
    return y;
}
