/* The softmax loss over a large vocabulary, a chunk of rows at a time. */
#include "lockstep/transformer.h"
#include "ops/linear.h"
#include "ops/loss.h"

/* Each chunk visits the whole of the head and of its sum, so it should not be small. */
enum { CHUNK_LOGITS = 16 << 20 };

typedef struct vocabulary_node {
    ls_node node;
    const ls_shared *head;
    const ls_tensor *targets;
    int64_t classes;
} vocabulary_node;

/* A chunk is whole grains, since each is one term of the head's gradient. */
static int64_t chunk_end(ls_groups grains, int64_t first, int64_t classes)
{
    int64_t end = first + 1;
    while (end < grains.count && (grains.offsets[end + 1] - grains.offsets[first]) * classes <= CHUNK_LOGITS)
        end++;
    return end;
}

static int64_t longest_chunk(ls_groups grains, int64_t classes)
{
    int64_t rows = 0;
    for (int64_t first = 0, end = 0; first < grains.count; first = end) {
        end = chunk_end(grains, first, classes);
        rows = ls_max(rows, grains.offsets[end] - grains.offsets[first]);
    }
    return rows;
}

static void pass_back(ls_tape *tape, const vocabulary_node *op, ls_range grains, const float *d, float *dx)
{
    const ls_tensor *x = op->node.x;
    const int64_t *all = x->rows->grains.offsets + grains.begin, count = grains.end - grains.begin;
    const float *packed = ls_tape_packed(tape, op->head, LS_FOR_BACKWARD);
    int64_t *offsets = ls_tape_take(tape, count + 1, sizeof *offsets);
    if (!offsets)
        return;
    for (int64_t g = 0; g <= count; g++)
        offsets[g] = all[g] - all[0];
    const ls_rows rows = {.count = offsets[count], .grains = {offsets, count}};
    ls_sum_weight_gradient(tape, op->head, &rows, d, x->value + all[0] * x->cols);
    LS_LAUNCH(tape->device, matmul,
              &(ls_matmul){dx + all[0] * x->cols, d, packed, NULL, rows.count, x->cols, op->classes});
}

/* With `dx`, which gets the gradient of x, it makes the backward pass too. */
static void score(ls_tape *tape, const vocabulary_node *op, float *dx)
{
    const ls_tensor *x = op->node.x;
    const ls_groups grains = x->rows->grains;
    const int64_t floats = longest_chunk(grains, op->classes) * op->classes;
    const float *packed = ls_tape_packed(tape, op->head, LS_FOR_FORWARD);
    float *logits = ls_tape_floats(tape, floats), *losses = ls_tape_floats(tape, x->rows->count);
    for (int64_t first = 0, end = 0; first < grains.count && tape->error.status == LS_OK; first = end) {
        end = chunk_end(grains, first, op->classes);
        const int64_t row = grains.offsets[first], rows = grains.offsets[end] - row;
        LS_LAUNCH(tape->device, matmul,
                  &(ls_matmul){logits, x->value + row * x->cols, packed, NULL, rows, op->classes, x->cols});
        LS_LAUNCH(tape->device, softmax_loss,
                  &(ls_softmax_args){logits, losses + row, NULL, op->targets->ids + row, rows, op->classes,
                                     dx ? ls_loss_scale(tape) : 0});
        if (dx)
            pass_back(tape, op, (ls_range){first, end}, logits, dx);
    }
    ls_score(tape, x->rows, losses, 0);
    ls_tape_release(tape, logits, floats);
}

static void backward(ls_tape *tape, ls_node *node)
{
    float *dx = ls_tape_floats(tape, ls_size(node->x));
    if (!dx)
        return;
    score(tape, (vocabulary_node *)node, dx);
    ls_give_gradient(tape, node->x, dx);
}

void ls_vocabulary_loss(ls_tape *tape, ls_tensor *x, const ls_shared *head, ls_tensor *targets)
{
    const ls_slot *weight = LS_REQUIRE_VALUES(tape, x) ? ls_tape_slot(tape, __func__, head) : NULL;
    if (!weight || !ls_require_ids(tape, __func__, targets, weight->rows) || !LS_REQUIRE_SAME_ROWS(tape, x, targets) ||
        !LS_REQUIRE_OUTSIDE_BLOCKS(tape, "a loss") ||
        !LS_REQUIRE(tape, x->cols == weight->cols, "%s: the input has %ld columns, but %s takes %ld", __func__, x->cols,
                    head->name, weight->cols))
        return;
    const vocabulary_node op = {{.backward = backward, .x = x}, head, targets, weight->rows};
    /* A backward pass that follows at once gives the loss too. One that waits is a repeat, and scores nothing. */
    if (!tape->pass->backward || tape->pass->kept)
        score(tape, &op, NULL);
    ls_tape_record(tape, &op.node, sizeof op);
}
