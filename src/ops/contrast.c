/* Contrastive losses. Similarities are made and dropped some rows at a time, and no row depends on its tile. */
#include "lockstep/contrast.h"

#include <math.h>

#include "ops/loss.h"

enum { FEWEST_TILE_ROWS = 32 };

struct ls_nt_xent_layer {
    const ls_shared *views, *totals; /* in the batch's order: the embeddings, and each one's log-sum-exp */
    float sharpness;
};

typedef struct nt_xent_node {
    ls_node node;
    const ls_nt_xent_layer *layer;
} nt_xent_node;

typedef struct info_nce_node {
    ls_node node;
    float *gradient;
} info_nce_node;

ls_tensor *ls_unit_rows(ls_tape *tape, ls_tensor *x)
{
    if (!LS_REQUIRE_VALUES(tape, x))
        return NULL;
    return ls_multiply(tape, x, ls_activate(tape, ls_dot(tape, x, x), LS_INVERSE_ROOT));
}

static bool is_temperature(float temperature)
{
    return temperature >= 1e-6F && isfinite(temperature);
}

static int64_t tile_rows(const ls_tape *tape, int64_t cols)
{
    const ls_kernels *kernels = tape->device->kernels;
    return ls_min(ls_max(kernels->block_rows * kernels->block_cols / cols, FEWEST_TILE_ROWS),
                  tape->items.end - tape->items.begin);
}

/* For the tape's items, whose embeddings are `x` and whose rows are `own`: their totals and losses, or else `dx`. */
static void contrast(ls_tape *tape, const ls_nt_xent_layer *layer, const float *x, const int32_t *own, float *totals,
                     float *losses, float *dx)
{
    const ls_slot *views = ls_slot_of(tape->pass->replica, layer->views);
    const int64_t count = tape->items.end - tape->items.begin, most = tile_rows(tape, views->rows);
    const float *known = dx ? ls_slot_of(tape->pass->replica, layer->totals)->value : NULL;
    const float *across = ls_tape_packed(tape, layer->views, LS_FOR_FORWARD);
    const float *down = dx ? ls_tape_packed(tape, layer->views, LS_FOR_BACKWARD) : NULL;
    const float scale = ls_loss_scale(tape) * layer->sharpness / 2;
    float *tile = ls_tape_floats(tape, most * views->rows);
    for (int64_t first = 0; tile && first < count; first += most) {
        const int64_t rows = ls_min(most, count - first), at = first * views->cols;
        LS_LAUNCH(tape->device, matmul, &(ls_matmul){tile, x + at, across, NULL, rows, views->rows, views->cols});
        LS_LAUNCH(tape->device, contrast,
                  &(ls_contrast_args){tile, dx ? NULL : totals + first, dx ? NULL : losses + first, known, own + first,
                                      rows, views->rows, layer->sharpness, scale});
        if (dx)
            LS_LAUNCH(tape->device, matmul, &(ls_matmul){dx + at, tile, down, NULL, rows, views->cols, views->rows});
    }
    ls_tape_release(tape, tile, most * views->rows);
}

static void score_views(ls_tape *tape, const void *self)
{
    const ls_nt_xent_layer *layer = tape->pass->replica->model->stage_owners[tape->pass->stage];
    const ls_slot *views = ls_slot_of(tape->pass->replica, layer->views);
    const ls_rows *rows = ls_tape_rows(tape, (ls_lengths){.each = 1});
    const int32_t *own = ls_tape_item_rows(tape);
    const ls_tensor *x = ls_tape_tensor(tape, rows, views->cols, false), *losses = ls_tape_tensor(tape, rows, 1, false);
    ls_tensor *totals = ls_tape_tensor(tape, rows, 1, false);
    if (!totals)
        return;
    LS_LAUNCH(tape->device, copy, &(ls_copy){x->value, views->value, own, rows->count, x->cols, x->cols, x->cols});
    contrast(tape, layer, x->value, own, totals->value, losses->value, NULL);
    ls_score(tape, rows, losses->value, 0);
    ls_emit(tape, totals, layer->totals);
}

/* The gradient goes to the views' owners directly, so the gathered copy takes none. */
static const ls_shared *gathered_constant(ls_model *model, int64_t cols)
{
    ls_shared *result = (ls_shared *)ls_gathered(model, cols);
    if (result)
        result->constant = true;
    return result;
}

const ls_nt_xent_layer *ls_nt_xent_new(ls_model *model, int64_t cols, float temperature)
{
    const bool follows = model->stage_count && model->phases[model->phase_count - 1].first < model->stage_count;
    ls_stage_spec *encoder = follows ? &model->stages[model->stage_count - 1] : NULL;
    if (!encoder || encoder->views != 2 || !encoder->by_view || !is_temperature(temperature)) {
        LS_MODEL_FAIL(model,
                      "ls_nt_xent_new follows a stage of two views `by_view`, and takes a temperature of 1e-6 or more");
        return NULL;
    }
    ls_nt_xent_layer *layer = ls_arena_take(&model->arena, sizeof *layer);
    if (!layer) {
        ls_first_error_keep(&model->error, LS_OUT_OF_MEMORY());
        return NULL;
    }
    encoder->keeps = true;
    layer->sharpness = 1 / temperature;
    layer->views = gathered_constant(model, cols);
    ls_stage_spec scoring = *encoder;
    scoring.forward = score_views;
    scoring.no_gradient = true;
    model->stage_owners[ls_stage(model, scoring)] = layer;
    layer->totals = ls_gathered(model, 1);
    return model->error.status == LS_OK ? layer : NULL;
}

/* With every view's total known, an owner has both what its row gives and what all other rows give to it. */
static void nt_xent_backward(ls_tape *tape, ls_node *node)
{
    const int32_t *own = ls_tape_item_rows(tape);
    float *dx = node->x->wants_gradient ? ls_tape_floats(tape, ls_size(node->x)) : NULL;
    if (!dx)
        return;
    contrast(tape, ((nt_xent_node *)node)->layer, node->x->value, own, NULL, NULL, dx);
    ls_give_gradient(tape, node->x, dx);
}

void ls_nt_xent(ls_tape *tape, ls_tensor *x, const ls_nt_xent_layer *layer)
{
    if (!LS_REQUIRE_VALUES(tape, x) ||
        !LS_REQUIRE(tape, layer && layer->views->stage == tape->pass->stage,
                    "ls_nt_xent needs the layer that follows the running stage") ||
        !LS_REQUIRE(tape, ls_one_row_each(x) && x->cols == layer->views->cols,
                    "ls_nt_xent needs one row of %ld columns for each view", layer->views->cols))
        return;
    ls_emit(tape, x, layer->views);
    const nt_xent_node record = {{.backward = nt_xent_backward, .x = x}, layer};
    ls_tape_record(tape, &record.node, sizeof record);
}

/* One view of each sample, or two by_view. */
static int64_t views_of(const ls_stage_spec *stage)
{
    return stage->items || stage->views > 1 + stage->by_view ? 0 : stage->views;
}

/* The key of each of the tape's items. */
static float *own_keys(ls_tape *tape, const ls_slot *keys)
{
    const ls_pass *pass = tape->pass;
    const int64_t count = tape->items.end - tape->items.begin;
    int32_t *rows = ls_tape_take(tape, count, sizeof *rows);
    for (int64_t i = 0; rows && i < count; i++) {
        const int64_t row = ls_item_row(pass->replica->model, pass->stage, pass->batch, tape->items.begin + i);
        rows[i] = (int32_t)((row + pass->batch->samples) % keys->rows);
    }
    const int32_t *ids = ls_tape_upload(tape, rows, count, sizeof *rows);
    float *own = ls_tape_floats(tape, count * keys->cols);
    if (own)
        LS_LAUNCH(tape->device, copy, &(ls_copy){own, keys->value, ids, count, keys->cols, keys->cols, keys->cols});
    return own;
}

typedef struct info_nce {
    const float *across, *down; /* the packed negatives; the second only for a gradient */
    float *tile, *logits, *positives;
    const int32_t *zeros;
    int64_t cols, negatives;
    float scale;
} info_nce;

/* A row's logits are its key's and then the negatives'. The queries are over the temperature already, and the keys
 * become their gradient. */
static void info_nce_tile(ls_device *device, const info_nce *t, float *queries, float *keys, float *losses,
                          int64_t rows)
{
    const int64_t width = t->negatives + 1;
    LS_LAUNCH(device, dot, &(ls_dot_args){t->positives, queries, keys, rows, t->cols});
    LS_LAUNCH(device, matmul, &(ls_matmul){t->tile, queries, t->across, NULL, rows, t->negatives, t->cols});
    LS_LAUNCH(device, copy, &(ls_copy){t->logits, t->positives, NULL, rows, 1, width, 1});
    LS_LAUNCH(device, copy, &(ls_copy){t->logits + 1, t->tile, NULL, rows, t->negatives, width, t->negatives});
    LS_LAUNCH(device, softmax_loss, &(ls_softmax_args){t->logits, losses, NULL, t->zeros, rows, width, t->scale});
    if (!t->down)
        return;
    LS_LAUNCH(device, copy, &(ls_copy){t->positives, t->logits, NULL, rows, 1, 1, width});
    LS_LAUNCH(device, copy, &(ls_copy){t->tile, t->logits + 1, NULL, rows, t->negatives, t->negatives, width});
    LS_LAUNCH(device, matmul, &(ls_matmul){queries, t->tile, t->down, NULL, rows, t->cols, t->negatives});
    LS_LAUNCH(device, multiply, &(ls_multiply_args){keys, keys, t->positives, rows, t->cols, 1});
    LS_LAUNCH(device, combine, &(ls_combine){keys, queries, keys, 1, rows, t->cols, t->cols});
}

static void info_nce_backward(ls_tape *tape, ls_node *node)
{
    ls_give_gradient(tape, node->x, ((info_nce_node *)node)->gradient);
}

static bool fits_info_nce(ls_tape *tape, const ls_tensor *queries, const ls_shared *keys, const ls_shared *negatives)
{
    const ls_stage_spec *stages = tape->pass->replica->model->stages;
    const int64_t views = views_of(&stages[tape->pass->stage]);
    return LS_REQUIRE(tape, keys->constant && negatives->constant,
                      "ls_info_nce gives no gradient to its keys and negatives, so they must be constants") &&
           LS_REQUIRE(tape, keys->origin == LS_GATHERED && views && views_of(&stages[keys->stage]) == views,
                      "ls_info_nce needs gathered keys; they and the queries are one view each, or two `by_view`") &&
           LS_REQUIRE(tape, ls_one_row_each(queries) && queries->cols == keys->cols && negatives->cols == keys->cols,
                      "ls_info_nce needs one row for each query, with the columns of the keys and of the negatives");
}

void ls_info_nce(ls_tape *tape, ls_tensor *queries, const ls_shared *keys, const ls_shared *negatives,
                 float temperature)
{
    const ls_slot *own = ls_tape_slot(tape, __func__, keys), *others = ls_tape_slot(tape, __func__, negatives);
    if (!own || !others || !LS_REQUIRE_VALUES(tape, queries) || !fits_info_nce(tape, queries, keys, negatives) ||
        !LS_REQUIRE(tape, is_temperature(temperature), "ls_info_nce takes a temperature of 1e-6 or more"))
        return;
    const bool backward = tape->pass->backward && queries->wants_gradient;
    const int64_t count = queries->rows->count, cols = queries->cols, most = tile_rows(tape, others->rows);
    const float sharpness = 1 / temperature;
    info_nce t = {.cols = cols, .negatives = others->rows, .scale = backward ? ls_loss_scale(tape) * sharpness : 0};
    t.across = ls_tape_packed(tape, negatives, LS_FOR_FORWARD);
    t.down = backward ? ls_tape_packed(tape, negatives, LS_FOR_BACKWARD) : NULL;
    t.tile = ls_tape_floats(tape, most * t.negatives);
    t.logits = ls_tape_floats(tape, most * (t.negatives + 1));
    t.positives = ls_tape_floats(tape, most);
    int32_t *zeros = ls_tape_memory(tape, most, sizeof *zeros);
    float *gradient = own_keys(tape, own), *sharp = ls_tape_floats(tape, count * cols);
    float *losses = ls_tape_floats(tape, count);
    if (!losses)
        return;
    t.zeros = zeros;
    LS_LAUNCH(tape->device, clear, zeros, most * (int64_t)sizeof *zeros);
    LS_LAUNCH(tape->device, combine, &(ls_combine){sharp, queries->value, NULL, sharpness, count, cols, 0});
    for (int64_t first = 0; first < count; first += most)
        info_nce_tile(tape->device, &t, sharp + first * cols, gradient + first * cols, losses + first,
                      ls_min(most, count - first));
    ls_score(tape, queries->rows, losses, 0);
    const info_nce_node record = {{.backward = info_nce_backward, .x = queries}, gradient};
    ls_tape_record(tape, &record.node, sizeof record);
}
