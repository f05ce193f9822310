#include "ops/tape.h"

typedef struct max_pool_node {
    ls_node node;
    ls_max_pool_args args;
} max_pool_node;

static void backward(ls_tape *tape, ls_node *node)
{
    ls_max_pool_args args = ((max_pool_node *)node)->args;
    args.dy = node->out->gradient;
    args.out = ls_tape_floats(tape, ls_size(node->x));
    if (!args.out)
        return;
    LS_LAUNCH(tape->device, max_pool, &args);
    ls_tape_release(tape, args.taps, ls_size(node->out));
    ls_give_gradient(tape, node->x, args.out);
}

ls_tensor *ls_max_pool(ls_tape *tape, ls_tensor *x, int64_t height, int64_t width)
{
    if (!LS_REQUIRE_VALUES(tape, x))
        return NULL;
    const ls_groups images = x->rows->samples;
    for (int64_t s = 0; s < images.count; s++) {
        const int64_t pixels = images.offsets[s + 1] - images.offsets[s];
        if (!LS_REQUIRE(tape, height > 0 && width > 0 && pixels % height == 0 && pixels / height == width,
                        "ls_max_pool: a sample of %ld rows is no image of %ld x %ld", pixels, height, width))
            return NULL;
    }
    const ls_rows *rows = ls_tape_rows(tape, (ls_lengths){.each = ls_ceil_div(height, 2) * ls_ceil_div(width, 2)});
    float *taps =
        rows && tape->pass->backward && x->wants_gradient ? ls_tape_floats(tape, rows->count * x->cols) : NULL;
    ls_tensor *y = ls_tape_tensor(tape, rows, x->cols, x->wants_gradient);
    if (!y)
        return NULL;
    const max_pool_node record = {
        {backward, y, x, NULL},
        {y->value, taps, x->value, NULL, images.count, x->cols, (int32_t)height, (int32_t)width}};
    LS_LAUNCH(tape->device, max_pool, &record.args);
    ls_tape_record(tape, &record.node, sizeof record);
    return y;
}
