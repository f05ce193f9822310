/* The workers have shared out the features, which are nearly all of the work. A step here is too small to be worth an
 * exchange, so each rank takes all of them, as it does the optimiser's. */
#include "engine/probe.h"

#include <math.h>

#include "numerics/scalars.h"

enum { BATCH = 256 };

#define MOMENTUM 0.9
#define ADAM_BETA2 0.999
#define VARIANCE_FLOOR 1e-4F

typedef struct ls_probe {
    ls_device *device;
    const ls_probe_spec *spec;
    const float *features;
    int64_t rows, cols;
    float *weights[2]; /* the matrix and the bias, as in the next three */
    float *gradients[2], *first[2], *second[2];
    float *shift;  /* one row: minus the means */
    float *scales; /* one row, repeated for a batch or for the classes */
    float *x, *logits, *turned, *losses, *packed;
    int32_t *order, *host_order; /* an epoch's rows, and then their labels */
    int64_t *places;
    ls_digest *digest;
    ls_arena *memory; /* NULL while it is only measured */
    int64_t bytes;
    bool whole;
} fit;

static void *take(fit *f, int64_t words)
{
    const int64_t bytes = words * (int64_t)sizeof(float);
    void *block = f->memory ? ls_arena_take(f->memory, bytes) : NULL;
    f->bytes += bytes;
    f->whole = f->whole && block;
    return block;
}

static int64_t size_of(const fit *f, int tensor)
{
    return tensor ? f->spec->classes : f->spec->classes * f->cols;
}

static void lay_out(fit *f, const ls_kernels *kernels)
{
    const int64_t classes = f->spec->classes;
    for (int i = 0; i < 2; i++) {
        f->gradients[i] = take(f, size_of(f, i));
        f->first[i] = take(f, size_of(f, i));
        f->second[i] = f->spec->adam ? take(f, size_of(f, i)) : NULL;
    }
    f->shift = take(f, f->cols);
    f->scales = take(f, ls_max(BATCH, classes) * f->cols);
    f->x = take(f, BATCH * f->cols);
    f->logits = take(f, BATCH * classes);
    f->turned = take(f, BATCH * classes);
    f->losses = take(f, BATCH);
    f->packed = take(f, ls_max(kernels->packed_floats(f->cols, classes), kernels->packed_floats(BATCH, f->cols)));
    f->order = take(f, 2 * f->rows);
    f->digest = take(f, sizeof *f->digest / sizeof(float));
}

int64_t ls_probe_bytes(const ls_model *model, const ls_kernels *kernels)
{
    if (!model->probe_layer.weight)
        return 0;
    const ls_shared *features = model->probe.features;
    fit f = {.spec = &model->probe, .rows = model->stages[features->stage].items, .cols = features->cols};
    lay_out(&f, kernels);
    return f.bytes;
}

ls_status ls_probe_open(ls_engine *engine, const ls_kernels *kernels)
{
    const ls_model *model = engine->spec.model;
    if (!model->probe_layer.weight)
        return LS_OK;
    const ls_slot *features = ls_slot_of(&engine->replica, model->probe.features);
    fit *f = engine->probe = ls_arena_take(&engine->arena, sizeof *f);
    if (!f)
        return LS_OUT_OF_MEMORY();
    *f = (fit){.spec = &model->probe,
               .rows = features->most_rows,
               .cols = features->most_cols,
               .memory = &engine->memory,
               .whole = true};
    lay_out(f, kernels);
    if (!f->whole)
        return ls_no_room(engine->memory.heap);
    f->host_order =
        ls_twin(ls_engine_device(engine), &engine->arena, f->order, 2 * f->rows * (int64_t)sizeof *f->order);
    f->places = ls_arena_take(&engine->arena, f->rows * (int64_t)sizeof *f->places);
    return f->host_order && f->places ? LS_OK : LS_OUT_OF_MEMORY();
}

static void add_rows(const fit *f, float *total, const float *x, int64_t rows, int64_t cols)
{
    LS_LAUNCH(f->device, fold, &(ls_fold){total, x, cols, {(int64_t[]){0, rows}, 1}});
}

static void find_scales(const fit *f)
{
    ls_device *device = f->device;
    const int64_t cols = f->cols;
    float *variances = f->scales, *part = f->scales + cols;
    add_rows(f, f->shift, f->features, f->rows, cols);
    LS_LAUNCH(device, combine, &(ls_combine){f->shift, f->shift, NULL, -1 / (float)f->rows, 1, cols, 0});
    for (int64_t row = 0; row < f->rows; row += BATCH) {
        const int64_t count = ls_min(BATCH, f->rows - row);
        LS_LAUNCH(device, combine, &(ls_combine){f->x, f->features + row * cols, f->shift, 1, count, cols, 0});
        LS_LAUNCH(device, multiply, &(ls_multiply_args){f->x, f->x, f->x, count, cols, cols});
        add_rows(f, part, f->x, count, cols);
        LS_LAUNCH(device, combine, &(ls_combine){variances, part, variances, 1 / (float)f->rows, 1, cols, 0});
    }
    /* The floor is a share of the mean variance, so that a column which is nearly constant stays small. */
    add_rows(f, f->losses, variances, cols, 1);
    LS_LAUNCH(device, copy, &(ls_copy){part, f->losses, NULL, cols, 1, 1, 0});
    LS_LAUNCH(device, combine, &(ls_combine){variances, part, variances, VARIANCE_FLOOR / (float)cols, 1, cols, 0});
    LS_LAUNCH(device, activate, &(ls_activate_args){variances, variances, NULL, cols, LS_INVERSE_ROOT});
    LS_LAUNCH(device, copy, &(ls_copy){part, variances, NULL, ls_max(BATCH, f->spec->classes) - 1, cols, cols, 0});
}

static void find_gradients(const fit *f, int64_t first, int64_t rows)
{
    ls_device *device = f->device;
    const int64_t cols = f->cols, classes = f->spec->classes;
    LS_LAUNCH(device, copy, &(ls_copy){f->x, f->features, f->order + first, rows, cols, cols, cols});
    if (f->spec->standardise) {
        LS_LAUNCH(device, combine, &(ls_combine){f->x, f->x, f->shift, 1, rows, cols, 0});
        LS_LAUNCH(device, multiply, &(ls_multiply_args){f->x, f->x, f->scales, rows, cols, cols});
    }
    LS_LAUNCH(device, pack, &(ls_pack){f->packed, f->weights[0], cols, classes, 1, cols});
    LS_LAUNCH(device, matmul, &(ls_matmul){f->logits, f->x, f->packed, f->weights[1], rows, classes, cols});
    LS_LAUNCH(
        device, softmax_loss,
        &(ls_softmax_args){f->logits, f->losses, NULL, f->order + f->rows + first, rows, classes, 1 / (float)BATCH});
    LS_LAUNCH(device, transpose, &(ls_transpose){f->turned, f->logits, rows, classes});
    LS_LAUNCH(device, pack, &(ls_pack){f->packed, f->x, rows, cols, cols, 1});
    LS_LAUNCH(device, matmul, &(ls_matmul){f->gradients[0], f->turned, f->packed, NULL, classes, cols, rows});
    add_rows(f, f->gradients[1], f->logits, rows, classes);
}

static void update(const fit *f, double rate, int64_t step)
{
    const bool adam = f->spec->adam;
    for (int i = 0; i < 2; i++)
        LS_LAUNCH(f->device, update,
                  &(ls_update){f->weights[i], f->first[i], f->second[i], f->gradients[i], size_of(f, i), .clip = 1,
                               .decay = (float)f->spec->weight_decay, .keep = 1,
                               .rate = (float)(adam ? rate / (1 - ls_power(MOMENTUM, step)) : rate),
                               .beta1 = (float)MOMENTUM, .rest1 = (float)(1 - MOMENTUM), .beta2 = (float)ADAM_BETA2,
                               .rest2 = (float)(1 - ADAM_BETA2),
                               .correction = (float)(1 / sqrt(1 - ls_power(ADAM_BETA2, step))), .epsilon = 1e-8F,
                               .digest = f->digest, .nesterov = !adam});
}

static void shuffle(const fit *f, uint64_t seed, int64_t epoch)
{
    const ls_address address = {seed, (uint32_t)epoch, ls_site(LS_FOR_ORDER, LS_MAX_PHASES, 0), 0};
    ls_random_places(f->places, address, f->rows, 0, f->rows);
    for (int64_t i = 0; i < f->rows; i++) {
        f->host_order[i] = (int32_t)f->places[i];
        f->host_order[f->rows + i] = f->spec->labels[f->places[i]];
    }
    ls_upload(f->device, f->order, f->host_order, 2 * f->rows * (int64_t)sizeof *f->order);
}

/* So that the layer takes features as they are. */
static void absorb_scales(const fit *f)
{
    const int64_t cols = f->cols, classes = f->spec->classes;
    LS_LAUNCH(f->device, multiply, &(ls_multiply_args){f->weights[0], f->weights[0], f->scales, classes, cols, cols});
    LS_LAUNCH(f->device, pack, &(ls_pack){f->packed, f->weights[0], cols, classes, 1, cols});
    LS_LAUNCH(f->device, matmul, &(ls_matmul){f->logits, f->shift, f->packed, f->weights[1], 1, classes, cols});
    LS_LAUNCH(f->device, copy, &(ls_copy){f->weights[1], f->logits, NULL, 1, classes, classes, classes});
}

static void clear_floats(const fit *f, void *block, int64_t count)
{
    if (block)
        LS_LAUNCH(f->device, clear, block, count * (int64_t)sizeof(float));
}

static void run(const fit *f, uint64_t seed)
{
    for (int i = 0; i < 2; i++) {
        clear_floats(f, f->weights[i], size_of(f, i));
        clear_floats(f, f->first[i], size_of(f, i));
        clear_floats(f, f->second[i], size_of(f, i));
    }
    clear_floats(f, f->scales, f->cols);
    clear_floats(f, f->digest, sizeof *f->digest / sizeof(float));
    if (f->spec->standardise)
        find_scales(f);
    for (int64_t epoch = 0, step = 1; epoch < f->spec->epochs; epoch++) {
        const double rate = f->spec->lr * (1 + ls_cos_pi((double)epoch / (double)f->spec->epochs)) / 2;
        shuffle(f, seed, epoch);
        for (int64_t first = 0; first < f->rows; first += BATCH) {
            find_gradients(f, first, ls_min(BATCH, f->rows - first));
            update(f, rate, step++);
        }
    }
    if (f->spec->standardise)
        absorb_scales(f);
}

ls_status ls_probe_fit(ls_engine *engine)
{
    ls_replica *replica = &engine->replica;
    const ls_model *model = replica->model;
    fit *f = engine->probe;
    f->device = ls_engine_device(engine);
    f->features = ls_slot_of(replica, model->probe.features)->value;
    f->weights[0] = ls_slot_of(replica, model->probe_layer.weight)->value;
    f->weights[1] = ls_slot_of(replica, model->probe_layer.bias)->value;
    run(f, (uint64_t)ls_integer(engine->spec.settings, "seed"));
    ls_replica_refresh(replica, f->device, model->probe.features->stage);
    return ls_link_await(&engine->link, LS_OK);
}
