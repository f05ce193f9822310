#include "ops/model.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

ls_status ls_model_new(ls_model **out)
{
    *out = calloc(1, sizeof **out);
    if (!*out)
        return LS_OUT_OF_MEMORY();
    ls_metric(*out, "loss", false);
    (*out)->preparing = -1;
    return LS_OK;
}

void ls_model_free(ls_model *model)
{
    if (model)
        ls_arena_free(&model->arena);
    free(model);
}

ls_status ls_model_check(const ls_model *model)
{
    LS_TRY(ls_first_error_raise(&model->error));
    if (!model->stage_count || !model->weight_count)
        return LS_FAIL(LS_BAD_INPUT, "a model needs at least one ls_weight and one ls_stage");
    for (int i = 0; i < model->phase_count; i++)
        if (model->phases[i].first == model->phases[i].end)
            return LS_FAIL(LS_BAD_INPUT, "each ls_phase needs an ls_stage");
    for (int i = 0; i < model->stage_count; i++)
        if (model->carried_cols && (model->stages[i].by_view || model->stages[i].whole_grains))
            return LS_FAIL(LS_BAD_INPUT, "a model with a stateful layer cannot use `by_view` or `whole_grains`");
    if (model->copying.open)
        return LS_FAIL(LS_BAD_INPUT, "ls_momentum_begin needs an ls_momentum_end");
    if (model->metric_count == ls_first_metric(model))
        return LS_FAIL(LS_BAD_INPUT, "a phase that evaluates needs an ls_metric");
    return LS_OK;
}

int ls_phase_of(const ls_model *model, int stage)
{
    for (int i = 0; i < model->phase_count; i++)
        if (stage >= model->phases[i].first && stage < model->phases[i].end)
            return i;
    return -1;
}

int ls_first_sample_stage(const ls_model *model)
{
    int stage = 0;
    while (model->stages[stage].items)
        stage++;
    return stage < model->stage_count ? stage : 0;
}

int ls_first_metric(const ls_model *model)
{
    return model->evaluating != 0 && !model->answers.beams;
}

/* Notes a missing operand, unless an earlier failure is why it is missing. */
static bool usable(ls_model *model, const char *function, bool operands_given)
{
    if (model->error.status == LS_OK && !operands_given)
        LS_MODEL_FAIL(model, "%s was given NULL", function);
    return operands_given && model->error.status == LS_OK;
}

static const ls_shared *declare(ls_model *model, ls_shared description, const char *name, const char *suffix)
{
    if (model->shared_count == LS_MAX_SHARED)
        LS_MODEL_FAIL(model, "a model may have %d shared tensors at most", LS_MAX_SHARED);
    ls_shared *shared = ls_arena_take(&model->arena, sizeof *shared);
    if (!shared)
        ls_first_error_keep(&model->error, LS_OUT_OF_MEMORY());
    if (!shared || model->error.status != LS_OK)
        return NULL;
    *shared = description;
    shared->id = model->shared_count;
    snprintf(shared->name, sizeof shared->name, "%.100s%s", name, suffix);
    return model->shared[model->shared_count++] = shared;
}

static const ls_shared *declare_weight(ls_model *model, const char *name, ls_shared description)
{
    if (!usable(model, "ls_weight", name))
        return NULL;
    if (model->copying.open)
        return ls_momentum_copy(model, name, description);
    if (!*name || strlen(name) > 100)
        LS_MODEL_FAIL(model, "a weight's name takes 1 to 100 bytes, not \"%s\"", name);
    if (description.rows < 1 || description.cols < 1 || description.rows > INT32_MAX / description.cols)
        LS_MODEL_FAIL(model, "%s would be %ld x %ld; a tensor holds from 1 to 2^31 - 1 values", name, description.rows,
                      description.cols);
    for (int i = 0; i < model->weight_count; i++)
        if (strcmp(model->weights[i]->name, name) == 0)
            LS_MODEL_FAIL(model, "two weights are named %s", name);
    description.stage = LS_BEFORE_STAGES;
    const ls_shared *weight = declare(model, description, name, "");
    if (weight) {
        model->weights[model->weight_count++] = weight;
        *(weight->constant ? &model->buffer_values : &model->parameters) += ls_weight_size(weight);
    }
    return weight;
}

const ls_shared *ls_buffer(ls_model *model, const char *name, ls_shared description)
{
    description.constant = true;
    return declare_weight(model, name, description);
}

const ls_shared *ls_declare_weight(ls_model *model, const char *name, ls_shared description)
{
    return declare_weight(model, name, description);
}

const ls_shared *ls_weight(ls_model *model, const char *name, int64_t rows, int64_t cols, ls_init init)
{
    return declare_weight(model, name, (ls_shared){.rows = rows, .cols = cols, .init = init});
}

const ls_shared *ls_vector(ls_model *model, const char *name, int64_t length, ls_init init)
{
    return declare_weight(model, name, (ls_shared){.rows = 1, .cols = length, .is_vector = true, .init = init});
}

/* 0 if they vary with the batch. */
static int64_t fixed_rows(const ls_model *model, const ls_shared *a)
{
    const ls_stage_spec *stage = a->rows < 0 ? &model->stages[-1 - a->rows] : NULL;
    return !stage ? a->rows : stage->count ? 0 : stage->items;
}

static ls_shared derived(ls_origin origin, const ls_shared *a)
{
    return (ls_shared){.origin = origin,
                       .stage = a->stage,
                       .rows = a->rows,
                       .cols = a->cols,
                       .constant = a->constant,
                       .from_state = a->from_state,
                       .a = a};
}

const ls_shared *ls_shared_table(ls_model *model, const ls_shared *a, const ls_shared *row)
{
    if (!usable(model, "ls_shared_transpose", a))
        return NULL;
    ls_shared description = derived(LS_TRANSPOSED, a);
    description.rows = a->cols;
    description.cols = a->rows;
    description.b = row;
    return declare(model, description, a->name, " (transposed)");
}

const ls_shared *ls_shared_transpose(ls_model *model, const ls_shared *a)
{
    return ls_shared_table(model, a, NULL);
}

const ls_shared *ls_shared_scale(ls_model *model, const ls_shared *a, float factor)
{
    if (!usable(model, __func__, a))
        return NULL;
    ls_shared description = derived(LS_SCALED, a);
    description.factor = factor;
    return declare(model, description, a->name, " (scaled)");
}

const ls_shared *ls_shared_detach(ls_model *model, const ls_shared *a)
{
    if (!usable(model, __func__, a))
        return NULL;
    ls_shared description = derived(LS_SCALED, a);
    description.factor = 1;
    description.constant = true;
    return declare(model, description, a->name, " (detached)");
}

const ls_shared *ls_shared_rows(ls_model *model, const ls_shared *a, int64_t first, int64_t count)
{
    if (!usable(model, __func__, a))
        return NULL;
    if (first < 0 || count < 1 || first > fixed_rows(model, a) - count)
        LS_MODEL_FAIL(model, "ls_shared_rows: %s does not always have the rows %ld to %ld", a->name, first,
                      first + count - 1);
    ls_shared description = derived(LS_SLICED, a);
    description.first_row = first;
    description.rows = count;
    return declare(model, description, a->name, " (some rows)");
}

const ls_shared *ls_state(ls_model *model, const char *name, ls_shared description)
{
    if (!*name || strlen(name) > 100)
        LS_MODEL_FAIL(model, "a state's name takes 1 to 100 bytes, not \"%s\"", name);
    for (int i = 0; i < model->shared_count; i++)
        if (model->shared[i]->origin == LS_STATE && strcmp(model->shared[i]->name, name) == 0)
            LS_MODEL_FAIL(model, "two states are named %s", name);
    description.origin = LS_STATE;
    description.stage = LS_BEFORE_STAGES;
    description.constant = description.from_state = true;
    return declare(model, description, name, "");
}

const ls_shared *ls_epoch_state(ls_model *model, const char *name, const ls_shared *result,
                                void (*first)(const void *self, float *values))
{
    if (!usable(model, __func__, name && result && first))
        return NULL;
    if (result->origin < LS_GATHERED || ls_phase_of(model, result->stage) != model->preparing)
        LS_MODEL_FAIL(model, "ls_epoch_state needs the result of a stage that prepares");
    return ls_state(
        model, name,
        (ls_shared){.rows = fixed_rows(model, result), .cols = result->cols, .source = result, .first_values = first});
}

ls_dense ls_linear_probe(ls_model *model, ls_probe_spec spec)
{
    const ls_shared *rows = spec.features;
    if (!usable(model, __func__, rows && spec.labels))
        return (ls_dense){0};
    if (rows->origin != LS_GATHERED || ls_phase_of(model, rows->stage) != model->preparing || model->probe_layer.weight)
        LS_MODEL_FAIL(model, "a model may have one ls_linear_probe, of the rows that a stage which prepares gathers");
    if (spec.epochs < 1 || spec.classes < 1 || spec.classes > INT32_MAX / rows->cols)
        LS_MODEL_FAIL(model, "ls_linear_probe needs an epoch, a class, and fewer than 2^31 weights");
    for (int64_t i = 0; i < fixed_rows(model, rows); i++)
        if (spec.labels[i] < 0 || spec.labels[i] >= spec.classes)
            LS_MODEL_FAIL(model, "ls_linear_probe: the label %d is outside 0 to %ld", spec.labels[i], spec.classes - 1);
    const ls_shared weight = {
        .origin = LS_FITTED, .stage = rows->stage, .rows = spec.classes, .cols = rows->cols, .constant = true};
    const ls_shared bias = {
        .origin = LS_FITTED, .stage = rows->stage, .rows = 1, .cols = spec.classes, .constant = true};
    model->probe = spec;
    model->probe_layer.weight = declare(model, weight, "the probe's weight", "");
    model->probe_layer.bias = declare(model, bias, "the probe's bias", "");
    return model->probe_layer;
}

const ls_shared *ls_shared_add(ls_model *model, const ls_shared *a, const ls_shared *b)
{
    if (!usable(model, __func__, a && b))
        return NULL;
    if (a->cols != b->cols || (a->rows != b->rows && b->rows != 1))
        LS_MODEL_FAIL(model, "ls_shared_add: the shapes of %s and %s do not match", a->name, b->name);
    ls_shared description = derived(LS_ADDED, a);
    description.b = b;
    description.stage = (int)ls_max(a->stage, b->stage);
    description.constant = a->constant && b->constant;
    description.from_state = a->from_state || b->from_state;
    return declare(model, description, a->name, " (with an addend)");
}

ls_init ls_fan_in_init(int64_t inputs)
{
    return (ls_init){LS_UNIFORM, 1 / sqrtf((float)inputs)};
}

static ls_dense declare_layer(ls_model *model, const char *name, ls_shared weight, int64_t outputs, ls_init bias)
{
    char full[LS_NAME_SIZE];
    ls_dense layer = {0};
    if (!usable(model, "ls_dense_layer", name))
        return layer;
    snprintf(full, sizeof full, "%s.weight", name);
    layer.weight = declare_weight(model, full, weight);
    snprintf(full, sizeof full, "%s.bias", name);
    layer.bias = ls_vector(model, full, outputs, bias);
    return layer;
}

ls_dense ls_dense_with(ls_model *model, const char *name, int64_t inputs, int64_t outputs, ls_init weight, ls_init bias)
{
    return declare_layer(model, name, (ls_shared){.rows = outputs, .cols = inputs, .init = weight}, outputs, bias);
}

ls_dense ls_dense_layer(ls_model *model, const char *name, int64_t inputs, int64_t outputs)
{
    return ls_dense_with(model, name, inputs, outputs, ls_fan_in_init(inputs), ls_fan_in_init(inputs));
}

ls_dense ls_pointwise_layer(ls_model *model, const char *name, int64_t inputs, int64_t outputs)
{
    const ls_shared weight = {.rows = outputs, .cols = inputs, .is_pointwise = true, .init = ls_fan_in_init(inputs)};
    return declare_layer(model, name, weight, outputs, weight.init);
}

ls_dense ls_norm_layer(ls_model *model, const char *name, int64_t width)
{
    const ls_shared ones = {.rows = 1, .cols = width, .is_vector = true, .init = {LS_CONSTANT, 1}};
    return declare_layer(model, name, ones, width, (ls_init){LS_CONSTANT, 0});
}

void ls_phase(ls_model *model, ls_phase_spec spec)
{
    const ls_role last = model->phase_count ? model->phases[model->phase_count - 1].spec.role : LS_TRAINING;
    if (model->phase_count == LS_MAX_PHASES || spec.role > LS_EVALUATING ||
        (spec.role != LS_TRAINING && !model->phase_count) || (last != LS_TRAINING && spec.role <= last))
        LS_MODEL_FAIL(model,
                      "a model has up to %d phases: those of training, then one that prepares, then one that evaluates",
                      LS_MAX_PHASES);
    if (spec.samples < 0 || spec.plan_bytes < 0 || (spec.plan && spec.role == LS_PREPARING))
        LS_MODEL_FAIL(model, "ls_phase takes no negative size, and no plan for a phase that prepares");
    if (model->error.status != LS_OK)
        return;
    model->training_phases += spec.role == LS_TRAINING;
    model->preparing = spec.role == LS_PREPARING ? model->phase_count : model->preparing;
    model->evaluating = spec.role == LS_EVALUATING ? model->phase_count : model->evaluating;
    model->phases[model->phase_count++] = (ls_phase_stages){spec, model->stage_count, model->stage_count};
}

int ls_stage(ls_model *model, ls_stage_spec spec)
{
    if (!model->phase_count)
        ls_phase(model, (ls_phase_spec){LS_TRAINING});
    if (model->stage_count == LS_MAX_STAGES)
        LS_MODEL_FAIL(model, "a model may have %d stages at most", LS_MAX_STAGES);
    if (spec.views < 0 || spec.views > 1024 || spec.items < 0 || spec.items > INT32_MAX || spec.grain < 0 ||
        (spec.views && spec.items))
        LS_MODEL_FAIL(model, "ls_stage takes up to 1024 views or fewer than 2^31 items, and no negative grain");
    spec.views = ls_max(spec.views, 1);
    if (spec.first_view < 0 || spec.first_view > 1024 - spec.views || (spec.items && (spec.by_view || spec.first_view)))
        LS_MODEL_FAIL(model, "a stage's views are numbered from 0 to 1023, and one of `items` has none");
    if (!usable(model, __func__, spec.forward))
        return 0;
    ls_phase_stages *phase = &model->phases[model->phase_count - 1];
    if ((spec.count && (!spec.items || !phase->spec.plan)) || (phase->spec.role == LS_PREPARING && !spec.items))
        LS_MODEL_FAIL(model,
                      "a stage that prepares needs `items`; one with `count` needs `items` and a phase with a plan");
    if (spec.size && (spec.items || spec.views > 1 || spec.by_view || phase->spec.plan || phase->spec.samples))
        LS_MODEL_FAIL(model, "a stage with `size` has one item for each of the split's samples, and no plan");
    model->stages[model->stage_count] = spec;
    model->stages[phase->end = ++model->stage_count] = (ls_stage_spec){.views = 1};
    return model->stage_count - 1;
}

static const ls_shared *declare_result(ls_model *model, ls_origin origin, int64_t cols)
{
    const int stage = model->stage_count - 1;
    if (stage < 0 || cols < 1 || cols > INT32_MAX)
        LS_MODEL_FAIL(model, "a stage's result needs a column or more, and comes after its ls_stage");
    else if (model->result_counts[stage]++ == LS_MAX_RESULTS)
        LS_MODEL_FAIL(model, "a stage may have %d results at most", LS_MAX_RESULTS);
    char name[32];
    snprintf(name, sizeof name, "stage %d's", stage);
    const ls_shared description = {.origin = origin,
                                   .stage = stage,
                                   .rows = origin == LS_GATHERED ? -1 - stage : 1,
                                   .cols = cols,
                                   .constant = model->phase_count > model->training_phases ||
                                               (stage >= 0 && model->stages[stage].no_gradient)};
    return declare(model, description, name, origin == LS_GATHERED ? " gathered rows" : " sum");
}

const ls_shared *ls_gathered(ls_model *model, int64_t cols)
{
    return declare_result(model, LS_GATHERED, cols);
}

const ls_shared *ls_summed(ls_model *model, int64_t cols)
{
    return declare_result(model, LS_SUMMED, cols);
}

int ls_metric(ls_model *model, const char *name, bool higher_is_better)
{
    if (model->metric_count == LS_MAX_METRICS)
        LS_MODEL_FAIL(model, "a model may have %d metrics at most", LS_MAX_METRICS);
    for (int i = 0; name && i < model->metric_count; i++)
        if (strcmp(model->metrics[i].name, name) == 0)
            LS_MODEL_FAIL(model, "two metrics are named %s", name);
    if (!usable(model, __func__, name))
        return 0;
    ls_metric_spec *metric = &model->metrics[model->metric_count];
    snprintf(metric->name, sizeof metric->name, "%s", name);
    metric->higher_is_better = higher_is_better;
    return model->metric_count++;
}
