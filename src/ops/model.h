/* A model's description. It holds no values, and does not change once built. */
#pragma once

#include "backends/kernels.h"
#include "base/error.h"
#include "base/memory.h"
#include "lockstep/decode.h"

enum {
    LS_MAX_SHARED = 4096,
    LS_MAX_STAGES = 64,
    LS_MAX_PHASES = 6,
    LS_MAX_RESULTS = 16,
    LS_MAX_METRICS = 32,
    LS_NAME_SIZE = 128
};
enum { LS_BEFORE_STAGES = -1 };

typedef enum ls_origin {
    LS_WEIGHT,
    LS_TRANSPOSED,
    LS_SCALED,
    LS_ADDED,
    LS_SLICED,
    LS_STATE,
    LS_FITTED,
    LS_GATHERED,
    LS_SUMMED
} ls_origin;

struct ls_replica;
struct ls_batch;

/* Launches a buffer's change for a step that commits, after the update of the trained weights. It runs once on every
 * rank, and may neither wait nor exchange: what it needs from other ranks was gathered during the step. */
typedef void ls_advance(struct ls_replica *replica, ls_device *device, const ls_shared *buffer,
                        const struct ls_batch *batch);

struct ls_shared {
    int id;
    ls_origin origin;
    int stage;                    /* the last stage that it depends on */
    int64_t rows, cols;           /* -1 - s stands for the item count of stage s, which a short batch lowers */
    bool is_vector, is_pointwise; /* its shape in a file is [cols], or [rows, cols, 1] */
    int kernel;                   /* of a convolution, whose shape there is [rows, inputs, kernel, kernel] */
    bool winograd;
    bool constant;   /* it gets no gradient */
    bool from_state; /* so only training has its value */
    ls_init init;
    const ls_shared *a, *b;
    float factor;
    int64_t first_row;       /* of a slice */
    const ls_shared *source; /* of a state */
    void (*first_values)(const void *self, float *values);
    const ls_shared *leader; /* of a state that begins as a copy of that weight */
    ls_advance *advance;     /* of a buffer or a state; may be NULL */
    const void *owner;       /* for `advance` */
    bool is_counter;         /* its two floats hold one int64, which is a scalar in a file */
    char name[LS_NAME_SIZE];
};

typedef struct ls_metric_spec {
    char name[LS_NAME_SIZE];
    bool higher_is_better;
    bool is_threshold; /* of the metric before it: no score, but logged and saved as one */
} ls_metric_spec;

#define LS_THRESHOLD_SUFFIX "_threshold"

typedef enum ls_label_metric { LS_ACC, LS_HA, LS_EBF1, LS_MIF1, LS_MAF1, LS_LABEL_METRICS } ls_label_metric;

/* All zero without ls_label_metrics. */
typedef struct ls_label_spec {
    int64_t labels;
    int metrics[LS_LABEL_METRICS];
    int threshold_count;
    double thresholds[LS_LEVELS - 1];
} ls_label_spec;

typedef struct ls_phase_stages {
    ls_phase_spec spec;
    int first, end;
} ls_phase_stages;

struct ls_model {
    ls_arena arena;
    ls_first_error error;
    const ls_shared *shared[LS_MAX_SHARED]; /* each after those that it is derived from */
    const ls_shared *weights[LS_MAX_SHARED];
    ls_stage_spec stages[LS_MAX_STAGES + 1]; /* the one after the last is a prediction's */
    ls_phase_stages phases[LS_MAX_PHASES];   /* those of training come first */
    int phase_count, training_phases;
    int preparing, evaluating; /* phases; -1 if none prepares */
    int result_counts[LS_MAX_STAGES];
    const void *stage_owners[LS_MAX_STAGES]; /* the layer that appended a stage, for its forward function */
    struct {
        bool open;
        double momentum;
        char prefix[LS_NAME_SIZE];
    } copying;                              /* between ls_momentum_begin and ls_momentum_end */
    ls_metric_spec metrics[LS_MAX_METRICS]; /* the first is the loss */
    ls_label_spec labelling;
    ls_answers_spec answers; /* all zero without ls_answers */
    int accuracy;            /* the metric of those */
    bool asked;              /* by `predict`, for answers alone */
    ls_probe_spec probe;
    ls_dense probe_layer; /* NULL without ls_linear_probe */
    int shared_count, weight_count, stage_count, metric_count;
    int64_t parameters, buffer_values;
    int64_t statistic_cols;  /* of all batch norms, for one grain */
    int64_t winograd_values; /* that packing adds to the weights, in one direction */
    int64_t carried_cols;    /* floats that a position of the batch carries from step to step */
};

ls_status ls_model_new(ls_model **out);
void ls_model_free(ls_model *model);
/* Call when the recipe has built it. */
ls_status ls_model_check(const ls_model *model);

/* -1 before the stages, and for a prediction's. */
int ls_phase_of(const ls_model *model, int stage);
static inline int ls_stage_before(const ls_phase_stages *phase, int stage)
{
    return stage > phase->first ? stage - 1 : LS_BEFORE_STAGES;
}

/* They come before all others. */
static inline int ls_training_stages(const ls_model *model)
{
    return model->phases[model->training_phases - 1].end;
}

static inline bool ls_model_searches(const ls_model *model)
{
    return model->answers.judge || model->asked;
}

/* The first stage whose items are samples, or else 0: the one that a micro-batch is told by. */
int ls_first_sample_stage(const ls_model *model);
/* A phase of its own for evaluation has no loss, unless it is there to answer as well. */
int ls_first_metric(const ls_model *model);

#define LS_MODEL_FAIL(model, ...) ls_first_error_keep(&(model)->error, LS_FAIL(LS_BAD_INPUT, __VA_ARGS__))

/* A buffer is a weight that is not trained, and changes only through its `advance`. It is among the model's weights,
 * so it goes wherever they do: into checkpoints, fingerprints, the best model and model.safetensors. */
const ls_shared *ls_buffer(ls_model *model, const char *name, ls_shared description);

/* A state is a constant that only training reads, and only checkpoints hold. */
const ls_shared *ls_state(ls_model *model, const char *name, ls_shared description);
/* momentum.c: what declaring a weight gives while the model is `copying`. */
const ls_shared *ls_momentum_copy(ls_model *model, const char *name, ls_shared description);

static inline bool ls_is_reordered(const ls_model *model, const ls_shared *shared)
{
    return shared->origin == LS_GATHERED && model->stages[shared->stage].by_view;
}

const ls_shared *ls_declare_weight(ls_model *model, const char *name, ls_shared description);

/* The transpose of the weight `a`, with `row` added to each of its rows, in the memory of one tensor. */
const ls_shared *ls_shared_table(ls_model *model, const ls_shared *a, const ls_shared *row);

/* PyTorch's default for dense and recurrent layers. */
ls_init ls_fan_in_init(int64_t inputs);

static inline int64_t ls_weight_size(const ls_shared *weight)
{
    return weight->rows * weight->cols;
}
