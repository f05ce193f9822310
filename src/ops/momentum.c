/* MoCo's state: weights that trail the trained ones, and the queue of keys. Both move when a step commits. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "lockstep/contrast.h"
#include "ops/replica.h"

void ls_momentum_begin(ls_model *model, const char *prefix, double momentum)
{
    if (model->copying.open || !prefix || !(momentum >= 0 && momentum <= 1)) {
        LS_MODEL_FAIL(model, "ls_momentum_begin takes a prefix and a momentum from 0 to 1, and does not nest");
        return;
    }
    model->copying.open = true;
    model->copying.momentum = momentum;
    snprintf(model->copying.prefix, sizeof model->copying.prefix, "%s", prefix);
}

void ls_momentum_end(ls_model *model)
{
    if (!model->copying.open)
        LS_MODEL_FAIL(model, "ls_momentum_end comes after an ls_momentum_begin");
    model->copying.open = false;
}

/* weight + momentum * (copy - weight), which stays put where the two are equal. */
static void follow(ls_replica *replica, ls_device *device, const ls_shared *copy, const ls_batch *batch)
{
    float *value = ls_slot_of(replica, copy)->value;
    const ls_slot *leader = ls_slot_of(replica, copy->leader);
    const int64_t rows = copy->rows, cols = copy->cols;
    LS_LAUNCH(device, combine, &(ls_combine){value, leader->value, value, -1, rows, cols, cols});
    LS_LAUNCH(device, combine, &(ls_combine){value, value, leader->value, copy->factor, rows, cols, cols});
}

/* A buffer, such as a running mean, starts as its leader does and then goes its own way. */
const ls_shared *ls_momentum_copy(ls_model *model, const char *name, ls_shared description)
{
    for (int i = 0; i < model->weight_count; i++)
        if (strcmp(model->weights[i]->name, name) == 0)
            description.leader = model->weights[i];
    if (!description.leader || description.leader->rows != description.rows ||
        description.leader->cols != description.cols)
        LS_MODEL_FAIL(model, "a momentum copy of %s needs an earlier weight of that name and shape", name);
    if (!description.constant) {
        description.advance = follow;
        description.factor = (float)model->copying.momentum;
    }
    char full[2 * LS_NAME_SIZE];
    snprintf(full, sizeof full, "%s%s", model->copying.prefix, name);
    return ls_state(model, full, description);
}

static void make_unit_rows(float *values, int64_t rows, int64_t cols)
{
    for (float *row = values; row < values + rows * cols; row += cols) {
        double squares = 0;
        for (int64_t c = 0; c < cols; c++)
            squares += (double)row[c] * (double)row[c];
        const double length = fmax(sqrt(squares), 1e-12);
        for (int64_t c = 0; c < cols; c++)
            row[c] = (float)((double)row[c] / length);
    }
}

/* A ring, whose next place follows from the samples so far. */
static void enqueue(ls_replica *replica, ls_device *device, const ls_shared *queue, const ls_batch *batch)
{
    const ls_shared *source = queue->owner;
    const ls_slot *keys = ls_slot_of(replica, source);
    if (ls_phase_of(replica->model, source->stage) != batch->phase)
        return;
    const int64_t cols = queue->cols, next = batch->earlier % queue->rows * replica->model->stages[source->stage].views;
    for (int64_t done = 0, count; done < keys->rows; done += count) {
        const int64_t place = (next + done) % queue->rows;
        count = ls_min(keys->rows - done, queue->rows - place);
        LS_LAUNCH(device, copy,
                  &(ls_copy){ls_slot_of(replica, queue)->value + place * cols, keys->value + done * cols, NULL, count,
                             cols, cols, cols});
    }
}

const ls_shared *ls_key_queue(ls_model *model, const char *name, const ls_shared *keys, int64_t rows)
{
    if (!name || !keys || keys->origin != LS_GATHERED || model->stages[keys->stage].items ||
        ls_phase_of(model, keys->stage) >= model->training_phases) {
        LS_MODEL_FAIL(model, "ls_key_queue needs a name, and what a training stage gathers from its samples");
        return NULL;
    }
    if (rows < 1 || rows > INT32_MAX / keys->cols)
        LS_MODEL_FAIL(model, "%s would be %ld x %ld; a tensor holds from 1 to 2^31 - 1 values", name, rows, keys->cols);
    return ls_state(model, name,
                    (ls_shared){.rows = rows,
                                .cols = keys->cols,
                                .init = {LS_NORMAL, 1, make_unit_rows},
                                .advance = enqueue,
                                .owner = keys});
}
