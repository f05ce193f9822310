/* An LSTM layer over a window. The input's share of the gates is one large product (or a look-up); each time step then
 * adds the recurrent share and runs the fused cell. The weight gradients are again one large product each. */
#include <stdio.h>

#include "ops/linear.h"

enum { STREAMS_FOR_FULL_SPEED = 24 }; /* a time step reads all of the recurrent weight, however few rows it has */

struct ls_lstm_layer {
    ls_dense input;
    const ls_shared *recurrent;
    int64_t hidden;
    bool one_hot, stateful;
    int64_t carried_at; /* the column of h in the carried state; c follows it */
};

typedef struct lstm_node {
    ls_node node;
    const ls_lstm_layer *layer;
    int64_t streams, steps;
    float *gates, *c;
    float *first_h, *first_c; /* the state before the window */
} lstm_node;

const ls_lstm_layer *ls_lstm_new(ls_model *model, ls_lstm_spec spec)
{
    if (!spec.name || spec.hidden < 1 || spec.hidden > INT32_MAX)
        LS_MODEL_FAIL(model, "ls_lstm_new needs a name and a hidden size");
    ls_lstm_layer *layer = ls_arena_take(&model->arena, sizeof *layer);
    if (!layer)
        ls_first_error_keep(&model->error, LS_OUT_OF_MEMORY());
    if (!layer || model->error.status != LS_OK)
        return NULL;
    static const char *const parts[] = {"weight_ih", "weight_hh", "bias_ih", "bias_hh"};
    const ls_shared *tensors[4];
    const ls_init init = ls_fan_in_init(spec.hidden);
    for (int i = 0; i < 4; i++) {
        char name[LS_NAME_SIZE];
        snprintf(name, sizeof name, "%s.%s_l%d", spec.name, parts[i], spec.index);
        tensors[i] = i < 2 ? ls_weight(model, name, 4 * spec.hidden, i == 0 ? spec.inputs : spec.hidden, init)
                           : ls_vector(model, name, 4 * spec.hidden, init);
    }
    ls_dense input = {tensors[0], ls_shared_add(model, tensors[2], tensors[3])};
    if (spec.one_hot) /* a table with the bias in every row */
        input = (ls_dense){.weight = ls_shared_table(model, input.weight, input.bias)};
    *layer = (ls_lstm_layer){input, tensors[1], spec.hidden, spec.one_hot, spec.stateful, model->carried_cols};
    model->carried_cols += spec.stateful ? 2 * spec.hidden : 0;
    return layer;
}

static void copy_rows(ls_tape *tape, float *out, int64_t out_stride, const float *x, int64_t x_stride, int64_t rows,
                      int64_t cols)
{
    LS_LAUNCH(tape->device, copy, &(ls_copy){out, x, NULL, rows, cols, out_stride, x_stride});
}

static void clear(ls_tape *tape, float *out, int64_t count)
{
    LS_LAUNCH(tape->device, clear, out, count * (int64_t)sizeof(float));
}

static ls_lstm_cell new_cell(ls_tape *tape, const lstm_node *lstm)
{
    const int64_t hidden = lstm->layer->hidden;
    ls_lstm_cell cell = {.streams = lstm->streams, .steps = lstm->steps, .hidden = hidden};
    cell.product = ls_tape_floats(tape, lstm->streams * 4 * hidden);
    cell.carry_c = ls_tape_floats(tape, lstm->streams * hidden);
    cell.carry_h = ls_tape_floats(tape, lstm->streams * hidden);
    return cell;
}

static void release_cell(ls_tape *tape, const ls_lstm_cell *cell)
{
    ls_tape_release(tape, cell->product, cell->streams * 4 * cell->hidden);
    ls_tape_release(tape, cell->carry_c, cell->streams * cell->hidden);
    ls_tape_release(tape, cell->carry_h, cell->streams * cell->hidden);
}

static void move_cell(ls_lstm_cell *cell, const lstm_node *lstm, float *h, int64_t step)
{
    cell->gates = lstm->gates + step * 4 * cell->hidden;
    cell->c = lstm->c + step * cell->hidden;
    cell->h = h + step * cell->hidden;
}

static void backward(ls_tape *tape, ls_node *node)
{
    const lstm_node *lstm = (lstm_node *)node;
    const ls_lstm_layer *layer = lstm->layer;
    const int64_t hidden = layer->hidden, streams = lstm->streams, window = lstm->steps * hidden;
    const float *packed = ls_tape_packed(tape, layer->recurrent, LS_FOR_BACKWARD);
    ls_lstm_cell cell = new_cell(tape, lstm);
    if (!cell.carry_h)
        return;
    clear(tape, cell.carry_c, streams * hidden);
    clear(tape, cell.carry_h, streams * hidden);
    ls_mark_loop(tape->device, true);
    for (int64_t step = lstm->steps - 1; step >= 0; step--) {
        move_cell(&cell, lstm, node->out->gradient, step);
        cell.c_before = step ? cell.c - hidden : lstm->first_c;
        cell.c_before_stride = step ? window : hidden;
        LS_LAUNCH(tape->device, lstm_backward, &cell);
        if (step) /* gradients stop at the window's edge */
            LS_LAUNCH(tape->device, matmul,
                      &(ls_matmul){cell.carry_h, cell.product, packed, NULL, streams, hidden, 4 * hidden});
    }
    ls_mark_loop(tape->device, false);
    release_cell(tape, &cell);

    float *h_before = ls_take_gradient(node->out); /* spent, and of the right size */
    ls_tape_release(tape, lstm->c, streams * window);
    copy_rows(tape, h_before, window, lstm->first_h, hidden, streams, hidden);
    copy_rows(tape, h_before + hidden, window, node->out->value, window, streams, window - hidden);
    ls_sum_weight_gradient(tape, layer->recurrent, node->out->rows, lstm->gates, h_before);
    ls_tape_release(tape, h_before, streams * window);
    ls_project_backward(tape, node->x, layer->input, lstm->gates);
}

static bool accepts(ls_tape *tape, const ls_tensor *x, const ls_lstm_layer *layer)
{
    if (!LS_REQUIRE(tape, x && layer, "ls_lstm was given NULL") ||
        !LS_REQUIRE(tape, layer->one_hot == (x->ids != NULL), "ls_lstm: a layer takes ids only if it is one_hot"))
        return false;
    const ls_stage_spec *stage = &tape->pass->replica->model->stages[tape->pass->stage];
    const ls_groups samples = x->rows->samples;
    bool even = samples.offsets[1] > 0;
    for (int64_t s = 0; s <= samples.count; s++)
        even = even && samples.offsets[s] == s * samples.offsets[1];
    return LS_REQUIRE(tape, even, "ls_lstm needs samples of one length") &&
           LS_REQUIRE(tape, !layer->stateful || (stage->views == 1 && !stage->items),
                      "ls_lstm: a stateful layer needs a stage with one item for each sample");
}

ls_tensor *ls_lstm(ls_tape *tape, ls_tensor *x, const ls_lstm_layer *layer)
{
    const ls_tensor *gates = accepts(tape, x, layer) ? ls_project(tape, __func__, x, layer->input) : NULL;
    if (!gates)
        return NULL;
    const int64_t hidden = layer->hidden, streams = x->rows->samples.count;
    tape->preferred_samples = STREAMS_FOR_FULL_SPEED;
    const float *packed = ls_tape_packed(tape, layer->recurrent, LS_FOR_FORWARD);
    lstm_node lstm = {{.backward = backward, .x = x}, layer, streams, x->rows->count / streams, .gates = gates->value};
    lstm.node.out = ls_tape_tensor(tape, x->rows, hidden, true);
    lstm.c = ls_tape_floats(tape, x->rows->count * hidden);
    lstm.first_h = ls_tape_floats(tape, streams * hidden);
    lstm.first_c = ls_tape_floats(tape, streams * hidden);
    ls_lstm_cell cell = new_cell(tape, &lstm);
    if (!cell.carry_h)
        return NULL;

    const ls_carried carried = tape->pass->carried;
    const int64_t stride = tape->pass->replica->model->carried_cols,
                  at = tape->items.begin * stride + layer->carried_at;
    float *const first[] = {lstm.first_h, lstm.first_c}, *const carry[] = {cell.carry_h, cell.carry_c};
    for (int i = 0; i < 2; i++) {
        if (layer->stateful)
            copy_rows(tape, first[i], hidden, carried.now + at + i * hidden, stride, streams, hidden);
        else
            clear(tape, first[i], streams * hidden);
        copy_rows(tape, carry[i], hidden, first[i], hidden, streams, hidden);
    }
    ls_mark_loop(tape->device, true);
    for (int64_t step = 0; step < lstm.steps; step++) {
        move_cell(&cell, &lstm, lstm.node.out->value, step);
        LS_LAUNCH(tape->device, matmul,
                  &(ls_matmul){cell.product, cell.carry_h, packed, NULL, streams, 4 * hidden, hidden});
        LS_LAUNCH(tape->device, lstm_forward, &cell);
    }
    ls_mark_loop(tape->device, false);
    for (int i = 0; layer->stateful && i < 2; i++)
        copy_rows(tape, carried.next + at + i * hidden, stride, carry[i], hidden, streams, hidden);
    release_cell(tape, &cell);
    if (!tape->pass->backward) {
        ls_tape_release(tape, lstm.gates, 4 * x->rows->count * hidden);
        ls_tape_release(tape, lstm.c, x->rows->count * hidden);
    }
    ls_tape_record(tape, &lstm.node, sizeof lstm);
    return lstm.node.out;
}
