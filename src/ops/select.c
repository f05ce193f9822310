/* Ops that only move values. */
#include "ops/tape.h"

typedef struct select_node {
    ls_node node;
    ls_tensor *other;
    const int32_t *sources; /* on the host: the row of x that each row came from */
} select_node;

static void copy_columns(ls_tape *tape, float *out, int64_t out_stride, const float *x, int64_t x_stride,
                         const ls_tensor *shape)
{
    LS_LAUNCH(tape->device, copy, &(ls_copy){out, x, NULL, shape->rows->count, shape->cols, out_stride, x_stride});
}

static void concat_backward(ls_tape *tape, ls_node *node)
{
    ls_tensor *const parts[] = {node->x, ((select_node *)node)->other};
    for (int i = 0; i < 2; i++) {
        float *d = ls_tape_floats(tape, ls_size(parts[i]));
        if (!d)
            return;
        copy_columns(tape, d, parts[i]->cols, node->out->gradient + i * parts[0]->cols, node->out->cols, parts[i]);
        ls_give_gradient(tape, parts[i], d);
    }
}

ls_tensor *ls_concat(ls_tape *tape, ls_tensor *a, ls_tensor *b)
{
    if (!LS_REQUIRE_VALUES(tape, a) || !LS_REQUIRE_VALUES(tape, b) || !LS_REQUIRE_SAME_ROWS(tape, a, b))
        return NULL;
    ls_tensor *y = ls_tape_tensor(tape, a->rows, a->cols + b->cols, a->wants_gradient || b->wants_gradient);
    if (!y)
        return NULL;
    copy_columns(tape, y->value, y->cols, a->value, a->cols, a);
    copy_columns(tape, y->value + a->cols, y->cols, b->value, b->cols, b);
    const select_node record = {{concat_backward, y, a, NULL}, .other = b};
    ls_tape_record(tape, &record.node, sizeof record);
    return y;
}

static void copy_rows(ls_tape *tape, float *out, const float *x, const int32_t *host_sources, const ls_tensor *shape)
{
    const int32_t *sources = ls_tape_upload(tape, host_sources, shape->rows->count, sizeof *sources);
    if (sources)
        LS_LAUNCH(tape->device, copy,
                  &(ls_copy){out, x, sources, shape->rows->count, shape->cols, shape->cols, shape->cols});
}

static void take_backward(ls_tape *tape, ls_node *node)
{
    int32_t *taken_to = ls_tape_take(tape, node->x->rows->count, sizeof *taken_to);
    float *dx = ls_tape_floats(tape, ls_size(node->x));
    if (!dx)
        return;
    for (int64_t r = 0; r < node->x->rows->count; r++)
        taken_to[r] = -1;
    for (int64_t r = 0; r < node->out->rows->count; r++)
        taken_to[((select_node *)node)->sources[r]] = (int32_t)r;
    copy_rows(tape, dx, node->out->gradient, taken_to, node->x);
    ls_give_gradient(tape, node->x, dx);
}

ls_tensor *ls_take(ls_tape *tape, ls_tensor *x, ls_tensor *places)
{
    if (!LS_REQUIRE_VALUES(tape, x) || !ls_require_ids(tape, __func__, places, INT32_MAX))
        return NULL;
    int32_t *sources = ls_tape_take(tape, places->rows->count, sizeof *sources);
    ls_tensor *y = ls_tape_tensor(tape, places->rows, x->cols, x->wants_gradient);
    const int64_t *from = x->rows->samples.offsets, *to = places->rows->samples.offsets;
    for (int64_t s = 0; y && s < x->rows->samples.count; s++)
        for (int64_t r = to[s]; r < to[s + 1]; r++) {
            const int64_t source = from[s] + places->host_ids[r];
            if (!LS_REQUIRE(tape, source < from[s + 1] && (r == to[s] || source > sources[r - 1]),
                            "ls_take: a sample's places must ascend, and lie among its %ld rows",
                            from[s + 1] - from[s]))
                return NULL;
            sources[r] = (int32_t)source;
        }
    if (!y)
        return NULL;
    copy_rows(tape, y->value, x->value, sources, y);
    const select_node record = {{take_backward, y, x, NULL}, .sources = sources};
    ls_tape_record(tape, &record.node, sizeof record);
    return y;
}

static void reshape_backward(ls_tape *tape, ls_node *node)
{
    ls_give_gradient(tape, node->x, ls_take_gradient(node->out));
}

static ls_groups rescale(ls_tape *tape, ls_groups groups, int64_t from, int64_t to)
{
    int64_t *offsets = ls_tape_take(tape, groups.count + 1, sizeof *offsets);
    for (int64_t g = 0; offsets && g <= groups.count; g++) {
        offsets[g] = groups.offsets[g] * from / to;
        if (!LS_REQUIRE(tape, groups.offsets[g] * from % to == 0 && offsets[g] <= INT32_MAX,
                        "ls_reshape: a sample's values do not make rows of %ld", to))
            break;
    }
    return (ls_groups){offsets, groups.count};
}

ls_tensor *ls_reshape(ls_tape *tape, ls_tensor *x, int64_t cols)
{
    if (!LS_REQUIRE_VALUES(tape, x) || !LS_REQUIRE(tape, cols > 0, "ls_reshape needs a column or more"))
        return NULL;
    const ls_groups samples = rescale(tape, x->rows->samples, x->cols, cols);
    const ls_groups grains = rescale(tape, x->rows->grains, x->cols, cols);
    ls_rows *rows = ls_tape_take(tape, 1, sizeof *rows);
    if (rows)
        *rows = (ls_rows){ls_size(x) / cols, samples, grains};
    ls_tensor *y = ls_tape_tensor(tape, rows, cols, x->wants_gradient);
    if (!y)
        return NULL;
    copy_columns(tape, y->value, x->cols, x->value, x->cols, x);
    ls_tape_record(tape, &(ls_node){reshape_backward, y, x, NULL}, sizeof(ls_node));
    return y;
}
