/* Describing a model: its shared tensors, its metrics and the stages of a step.
 *
 * The model owns all that these functions return, and keeps its first error: later calls then do nothing, and the
 * run reports it before any work. */
#ifndef LOCKSTEP_MODEL_H
#define LOCKSTEP_MODEL_H

#include <stdbool.h>
#include <stdint.h>

#include "lockstep/status.h"

typedef struct ls_model ls_model;
typedef struct ls_tape ls_tape;

/* A matrix that every sample sees: a weight, a stage's result, or a value derived from those alone. Its gradient
 * is an exact sum over the batch. */
typedef struct ls_shared ls_shared;

typedef struct ls_init {
    enum { LS_CONSTANT, LS_UNIFORM, LS_NORMAL } kind;
    float scale; /* the constant, the bound of +-scale, or the standard deviation */
    void (*adjust)(float *values, int64_t rows, int64_t cols); /* optional: changes what was drawn */
} ls_init;

/* `name` is the tensor's name in model.safetensors. With the seed, it also fixes the initial values. */
LS_API const ls_shared *ls_weight(ls_model *model, const char *name, int64_t rows, int64_t cols, ls_init init);
LS_API const ls_shared *ls_vector(ls_model *model, const char *name, int64_t length, ls_init init);

/* Derived values are computed once a step, and differentiated once, after the sum over the batch. */
LS_API const ls_shared *ls_shared_transpose(ls_model *model, const ls_shared *a);
LS_API const ls_shared *ls_shared_scale(ls_model *model, const ls_shared *a, float factor);
LS_API const ls_shared *ls_shared_rows(ls_model *model, const ls_shared *a, int64_t first, int64_t count);
/* The values of `a`, through which no gradient passes. */
LS_API const ls_shared *ls_shared_detach(ls_model *model, const ls_shared *a);
/* `b` has the shape of `a`, or is one row that is added to each of its rows. */
LS_API const ls_shared *ls_shared_add(ls_model *model, const ls_shared *a, const ls_shared *b);

/* y = x * transpose(weight) + bias. `bias` may be NULL. */
typedef struct ls_dense {
    const ls_shared *weight, *bias;
} ls_dense;

/* NAME.weight and NAME.bias, initialised as torch.nn.Linear does. */
LS_API ls_dense ls_dense_layer(ls_model *model, const char *name, int64_t inputs, int64_t outputs);
LS_API ls_dense ls_dense_with(ls_model *model, const char *name, int64_t inputs, int64_t outputs, ls_init weight,
                              ls_init bias);
/* As ls_dense_layer, but stored as torch.nn.Conv1d with a kernel of 1 stores it: [outputs, inputs, 1]. */
LS_API ls_dense ls_pointwise_layer(ls_model *model, const char *name, int64_t inputs, int64_t outputs);
/* NAME.weight and NAME.bias for ls_layer_norm: ones and zeros. */
LS_API ls_dense ls_norm_layer(ls_model *model, const char *name, int64_t width);

/* As torch.nn.BatchNorm2d and BatchNorm1d, with their defaults. Once a step, NAME.running_mean and NAME.running_var
 * move a tenth of the way to their mean over the step's grains, and NAME.num_batches_tracked gains 1. */
typedef struct ls_batch_norm_layer ls_batch_norm_layer;
LS_API const ls_batch_norm_layer *ls_batch_norm_new(ls_model *model, const char *name, int64_t channels);
/* With a weight and a bias of your own, in place of those of ls_norm_layer. */
LS_API const ls_batch_norm_layer *ls_batch_norm_with(ls_model *model, const char *name, ls_dense affine);

typedef struct ls_lstm_spec {
    const char *name; /* with `index`, gives torch.nn.LSTM's tensor names: NAME.weight_ih_l0 */
    int index;
    int64_t inputs, hidden;
    bool one_hot;  /* the input is ids, which stand for one-hot rows of width `inputs` */
    bool stateful; /* each position of the batch starts from its state in the previous step; zero at an epoch's start */
} ls_lstm_spec;

typedef struct ls_lstm_layer ls_lstm_layer;
LS_API const ls_lstm_layer *ls_lstm_new(ls_model *model, ls_lstm_spec spec);

/* As torch.nn.Conv2d with no bias and a padding of kernel / 2. An image is a sample with a row for each pixel, row by
 * row, and a column for each channel. Each side of the result is ceil(side / stride). */
typedef struct ls_conv_spec {
    const char *name; /* NAME.weight is [outputs, inputs, kernel, kernel], initialised as in torchvision's ResNet */
    int64_t inputs, outputs;
    int64_t kernel, stride; /* 1, 3, 5 or 7; 1 or 2 */
    int64_t height, width;  /* of the input */
} ls_conv_spec;

typedef struct ls_conv ls_conv;
LS_API const ls_conv *ls_conv_layer(ls_model *model, ls_conv_spec spec);

/* Composes ops on the tape. It runs on many threads at once, so it must not change `self`. */
typedef void ls_forward(ls_tape *tape, const void *self);

struct ls_sample;

typedef struct ls_stage_spec {
    ls_forward *forward;
    int64_t views; /* items for each sample of the batch; 0 means 1 */
    int64_t items; /* or a fixed number of items that does not depend on the batch, such as a graph's nodes */
    int64_t grain; /* items in a grain; 0 means the views of --grain samples */
    /* With `items` as the most, how many there are in a batch with this plan: 1 at least. */
    int64_t (*count)(const void *plan, int stage);
    /* The items come view by view: view 0 in the batch's order, and each other in a fresh permutation of it. --grain
     * and --micro-batch then count views. A gathered result has the batch's order within each view. */
    bool by_view;
    int64_t first_view; /* the number of the first of its `views` */
    bool whole_grains;  /* a short last grain joins the one before */
    bool no_gradient;   /* it has no backward pass, so its results are constants */
    bool keeps;         /* its tapes wait for the backward pass if they fit, and it need not run again */
    /* For samples that differ much: a number from 1 that grows as their memory and time do. Memory is then planned for
     * the largest, and work is shared by size. No result depends on it. */
    int64_t (*size)(const void *self, const struct ls_sample *sample);
} ls_stage_spec;

/* Appends a stage to the latest phase, and returns its number, from 0. Most models have one. */
LS_API int ls_stage(ls_model *model, ls_stage_spec spec);

typedef enum ls_role {
    LS_TRAINING,   /* an epoch takes each of these in turn; each updates only the weights that it uses */
    LS_PREPARING,  /* its results depend on the weights alone, and serve evaluation, prediction and ls_epoch_state */
    LS_EVALUATING, /* without one, the first phase evaluates too */
} ls_role;

typedef struct ls_phase_spec {
    ls_role role;
    const char *name; /* for the log */
    int64_t samples;  /* in an epoch of training; 0 means the training split's */
    /* Optional: works out once for a batch what its stages have in common, into `plan_bytes` that may hold anything.
     * `first` is the batch's first sample. Returns its count of loss terms. */
    int64_t (*plan)(const void *self, const struct ls_sample *first, const int64_t *indices, int64_t count, void *plan);
    int64_t plan_bytes;
} ls_phase_spec;

/* Begins a new list of stages. Those that come before any call are a phase of training. The roles come in the order
 * above, and only training may have several phases. */
LS_API void ls_phase(ls_model *model, ls_phase_spec spec);

/* Results of the latest stage, which it fills with ls_emit and later stages read: a row for each item in index
 * order, or one row that is the sum over all items. */
LS_API const ls_shared *ls_gathered(ls_model *model, int64_t cols);
LS_API const ls_shared *ls_summed(ls_model *model, int64_t cols);

/* A constant for training alone: what `first` writes, and from the end of each epoch the value then of a preparing
 * stage's result. Checkpoints hold it. */
LS_API const ls_shared *ls_epoch_state(ls_model *model, const char *name, const ls_shared *result,
                                       void (*first)(const void *self, float *values));

typedef struct ls_probe_spec {
    const ls_shared *features; /* the gathered result of a stage that prepares */
    const int32_t *labels;     /* of its rows, from 0; they must last as long as the model */
    int64_t classes, epochs;
    double lr, weight_decay; /* the rate falls to 0 along a cosine */
    bool adam;               /* or else SGD with Nesterov's momentum of 0.9 */
    bool standardise;        /* fit as if each column had a mean of 0 and a variance of 1 */
} ls_probe_spec;

/* A softmax classifier of such rows, which is fitted anew from zero, in batches of 256, whenever they are prepared. A
 * model may have one. */
LS_API ls_dense ls_linear_probe(ls_model *model, ls_probe_spec spec);

/* Declares a score for evaluation, beside the loss, and returns its number for ls_measure. */
LS_API int ls_metric(ls_model *model, const char *name, bool higher_is_better);

/* For a model that says yes or no to each of several labels: declares the scores "acc", "ha", "ebf1", "mif1" and
 * "maf1", which ls_measure_labels feeds. With a `threshold` of 0, each validation picks the best one for each score,
 * and those go with its weights to the test split and to ls_session_threshold. */
LS_API void ls_label_metrics(ls_model *model, int64_t labels, double threshold);

#endif
