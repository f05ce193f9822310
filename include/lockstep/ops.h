/* The ops of a forward pass. A recipe composes them and writes no gradients.
 *
 * The tape holds some of the batch's samples, and never says which or how many: data comes in through a callback for
 * each sample, so a forward pass cannot depend on the placement. The tape owns its tensors and keeps its first error;
 * later calls then do nothing and return NULL. */
#ifndef LOCKSTEP_OPS_H
#define LOCKSTEP_OPS_H

#include "lockstep/model.h"

typedef enum ls_split { LS_TRAIN, LS_VALID, LS_TEST } ls_split;

typedef struct ls_sample {
    ls_split split;
    int64_t index;    /* in its split; in a stage of fixed items, the item's number */
    int64_t view;     /* which of the sample's views */
    int64_t position; /* among the stage's items in the global batch */
    int64_t step;     /* from 1; 0 in evaluation */
    uint64_t seed;
} ls_sample;

/* 32 random bits that depend only on the seed, the step, the sample, `site` (below 2^20) and `element`. */
LS_API uint32_t ls_sample_random(const ls_sample *sample, uint32_t site, uint32_t element);

/* How many rows each sample has: `each`, or what `of` says. Ragged samples are never padded. */
typedef struct ls_lengths {
    int64_t each;
    int64_t (*of)(const void *self, const ls_sample *sample);
} ls_lengths;

/* Rows that belong to samples. */
typedef struct ls_tensor ls_tensor;

/* The callbacks write one sample's rows. */
LS_API ls_tensor *ls_input(ls_tape *tape, ls_lengths lengths, int64_t cols,
                           void (*fill)(const void *self, const ls_sample *sample, float *rows));
LS_API ls_tensor *ls_ids(ls_tape *tape, ls_lengths lengths,
                         void (*fill)(const void *self, const ls_sample *sample, int32_t *ids));

LS_API ls_tensor *ls_linear(ls_tape *tape, ls_tensor *x, ls_dense layer);
LS_API ls_tensor *ls_embedding(ls_tape *tape, ls_tensor *ids, const ls_shared *table);
/* A sample's rows are its time steps; all samples have the same number. */
LS_API ls_tensor *ls_lstm(ls_tape *tape, ls_tensor *x, const ls_lstm_layer *layer);

typedef enum ls_activation { LS_RELU, LS_TANH, LS_SIGMOID, LS_GELU } ls_activation;
LS_API ls_tensor *ls_activate(ls_tape *tape, ls_tensor *x, ls_activation activation);
LS_API ls_tensor *ls_add(ls_tape *tape, ls_tensor *a, ls_tensor *b);
LS_API ls_tensor *ls_scale(ls_tape *tape, ls_tensor *x, float factor);
/* Off outside training. Give each use in a stage its own `site`, below 2^20. */
LS_API ls_tensor *ls_dropout(ls_tape *tape, ls_tensor *x, float probability, uint32_t site);
/* One row for each sample: the sum of its rows. */
LS_API ls_tensor *ls_pool(ls_tape *tape, ls_tensor *x);

/* Hands `x` to later stages. A gathered result takes one row for each item. */
LS_API void ls_emit(ls_tape *tape, ls_tensor *x, const ls_shared *result);

/* Losses and metrics add a term for each row. Their totals are divided once, by the batch's count of terms. */

/* The cross-entropy of softmax(ls_linear(x, head)) against `targets`. `accuracy`, unless 0, is the metric that
 * counts the rows whose most likely class is the target. */
LS_API void ls_softmax_loss(ls_tape *tape, ls_tensor *x, ls_dense head, ls_tensor *targets, int accuracy);
/* The sum of (x - target)^2 along each row. */
LS_API void ls_squared_loss(ls_tape *tape, ls_tensor *x, ls_tensor *target);
/* Adds the single column of `x` to a metric. */
LS_API void ls_measure(ls_tape *tape, ls_tensor *x, int metric);

#endif
