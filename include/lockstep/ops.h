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
    int64_t stage;    /* as ls_stage numbered it */
    const void *plan; /* the batch's, if its phase makes one */
} ls_sample;

/* 32 random bits that depend only on the seed, the step, the sample, `site` (below 2^20) and `element`. */
LS_API uint32_t ls_sample_random(const ls_sample *sample, uint32_t site, uint32_t element);

/* How many rows each sample has: `each`, or what `of` says. Ragged samples are never padded. */
typedef struct ls_lengths {
    int64_t each;
    int64_t (*of)(const void *self, const ls_sample *sample);
} ls_lengths;

/* The stage that is running and its batch's split, for a forward function that serves several. */
LS_API ls_split ls_split_of(const ls_tape *tape);
LS_API int ls_stage_of(const ls_tape *tape);

/* Rows that belong to samples. */
typedef struct ls_tensor ls_tensor;

/* The callbacks write one sample's rows. */
LS_API ls_tensor *ls_input(ls_tape *tape, ls_lengths lengths, int64_t cols,
                           void (*fill)(const void *self, const ls_sample *sample, float *rows));
LS_API ls_tensor *ls_ids(ls_tape *tape, ls_lengths lengths,
                         void (*fill)(const void *self, const ls_sample *sample, int32_t *ids));
/* For a callback of ls_input that cannot fill its rows: the tape fails, with the message of ls_set_error. */
LS_API void ls_input_fail(void);

LS_API ls_tensor *ls_linear(ls_tape *tape, ls_tensor *x, ls_dense layer);
/* ls_activate(ls_linear(x, layer), LS_RELU), in the memory of one tensor. */
LS_API ls_tensor *ls_linear_relu(ls_tape *tape, ls_tensor *x, ls_dense layer);
LS_API ls_tensor *ls_embedding(ls_tape *tape, ls_tensor *ids, const ls_shared *table);
/* One row for each sample: the sum of the table's rows that its ids name, each times its row of `weights`. That is one
 * column, which gets no gradient, or NULL. */
LS_API ls_tensor *ls_embedding_bag(ls_tape *tape, ls_tensor *ids, const ls_shared *table, ls_tensor *weights);
/* ls_dot of two embeddings, without the memory for their rows. */
LS_API ls_tensor *ls_embedding_dot(ls_tape *tape, ls_tensor *a_ids, const ls_shared *a, ls_tensor *b_ids,
                                   const ls_shared *b);
/* Each row of `x` times its own matrix: the table's row that its id names, read row by row with a row for each column
 * of `x`. */
LS_API ls_tensor *ls_transform(ls_tape *tape, ls_tensor *x, ls_tensor *ids, const ls_shared *table);
/* Along each row, as torch.nn.LayerNorm. */
LS_API ls_tensor *ls_layer_norm(ls_tape *tape, ls_tensor *x, ls_dense layer, float epsilon);

typedef struct ls_residual_spec {
    ls_dense layer; /* optional */
    float dropout;
    uint32_t site;
    ls_dense norm;
    float epsilon;
} ls_residual_spec;

/* The end of a Transformer's block: ls_layer_norm(x + ls_dropout(ls_linear(change, layer))), in the memory of two
 * tensors. */
LS_API ls_tensor *ls_residual_norm(ls_tape *tape, ls_tensor *x, ls_tensor *change, ls_residual_spec spec);
/* Says that no later op reads x. A result of ls_residual_norm then gives up its memory, and the backward pass
 * normalises it again, to the same bits. Any other tensor stays as it is. */
LS_API void ls_forget(ls_tape *tape, ls_tensor *x);

/* Down each column. Training takes the statistics of each grain's rows, of which there must be two or more; all else
 * takes the running ones. A stage may use a layer once. */
LS_API ls_tensor *ls_batch_norm(ls_tape *tape, ls_tensor *x, const ls_batch_norm_layer *layer);
/* The ReLU of ls_batch_norm plus `shortcut`, which may be NULL, in the memory of one tensor. */
LS_API ls_tensor *ls_batch_norm_relu(ls_tape *tape, ls_tensor *x, const ls_batch_norm_layer *layer,
                                     ls_tensor *shortcut);
/* As torch.nn.MaxPool2d(3, 2, 1), for samples that are images of this size. Each side becomes ceil(side / 2). */
LS_API ls_tensor *ls_max_pool(ls_tape *tape, ls_tensor *x, int64_t height, int64_t width);

/* Which keys each query may see, alike for all samples and heads; each must see one at least. A query has
 * ceil(keys / 32) words, in which key j is bit j % 32 of word j / 32. */
typedef struct ls_attention_mask {
    const uint32_t *allowed;
    int64_t queries, keys;
} ls_attention_mask;

typedef struct ls_attention_spec {
    int64_t heads;
    float dropout; /* on the weights */
    uint32_t site;
    ls_attention_mask mask; /* optional */
} ls_attention_spec;

enum { LS_MOST_ATTENDED = 4096 };

/* Each query attends to its sample's keys. A sample may have up to LS_MOST_ATTENDED of each. The result has the columns
 * of `values`. */
LS_API ls_tensor *ls_attention(ls_tape *tape, ls_tensor *queries, ls_tensor *keys, ls_tensor *values,
                               ls_attention_spec spec);
/* A sample's rows are its time steps; all samples have the same number. */
LS_API ls_tensor *ls_lstm(ls_tape *tape, ls_tensor *x, const ls_lstm_layer *layer);
/* Each sample is one image of the layer's size. */
LS_API ls_tensor *ls_convolve(ls_tape *tape, ls_tensor *x, const ls_conv *layer);

typedef enum ls_activation {
    LS_RELU,
    LS_TANH,
    LS_SIGMOID,
    LS_GELU,
    LS_SWISH,
    LS_LEAKY_RELU, /* with a slope of 0.01 */
    LS_SOFTPLUS,
    LS_EXP,
    LS_INVERSE_ROOT, /* 1 / max(sqrt(x), 1e-12) */
    LS_GELU_TANH,    /* GELU with tanh in the place of erf */
} ls_activation;
LS_API ls_tensor *ls_activate(ls_tape *tape, ls_tensor *x, ls_activation activation);
LS_API ls_tensor *ls_add(ls_tape *tape, ls_tensor *a, ls_tensor *b);
LS_API ls_tensor *ls_subtract(ls_tape *tape, ls_tensor *a, ls_tensor *b);
/* `b` has the columns of `a`, or one. */
LS_API ls_tensor *ls_multiply(ls_tape *tape, ls_tensor *a, ls_tensor *b);
LS_API ls_tensor *ls_scale(ls_tape *tape, ls_tensor *x, float factor);
/* Off outside training. Give each use in a stage its own `site`, below 2^20. */
LS_API ls_tensor *ls_dropout(ls_tape *tape, ls_tensor *x, float probability, uint32_t site);
/* One row for each sample: the sum of its rows. */
LS_API ls_tensor *ls_pool(ls_tape *tape, ls_tensor *x);
/* The one row of each sample, as many times as `lengths` says. */
LS_API ls_tensor *ls_repeat(ls_tape *tape, ls_tensor *x, ls_lengths lengths);
/* For each sample, the matrix product weights * x: `x` has a row for each column of `weights`, which gets no gradient.
 */
LS_API ls_tensor *ls_blend(ls_tape *tape, ls_tensor *weights, ls_tensor *x);
/* One row for each sample: log(sum(exp(x))) down its single column, or 0 if it has no rows. */
LS_API ls_tensor *ls_log_sum_exp(ls_tape *tape, ls_tensor *x);
/* One column: the sum of a * b along each row. */
LS_API ls_tensor *ls_dot(ls_tape *tape, ls_tensor *a, ls_tensor *b);
/* The columns of `a`, and then those of `b`. */
LS_API ls_tensor *ls_concat(ls_tape *tape, ls_tensor *a, ls_tensor *b);
/* The rows of each sample that `places` names, counting from its first. They must ascend. */
LS_API ls_tensor *ls_take(ls_tape *tape, ls_tensor *x, ls_tensor *places);

/* The same values in rows of `cols`, which must divide each sample's count of values. */
LS_API ls_tensor *ls_reshape(ls_tape *tape, ls_tensor *x, int64_t cols);

/* Hands `x` to later stages. A gathered result takes one row for each item. */
LS_API void ls_emit(ls_tape *tape, ls_tensor *x, const ls_shared *result);

/* Losses and metrics add a term for each row. Their totals are divided once, by the batch's count of terms. */

/* The cross-entropy of softmax(ls_linear(x, head)) against `targets`. `accuracy`, unless 0, is the metric that
 * counts the rows whose most likely class is the target. */
LS_API void ls_softmax_loss(ls_tape *tape, ls_tensor *x, ls_dense head, ls_tensor *targets, int accuracy);
/* The sum of (x - target)^2 along each row. */
LS_API void ls_squared_loss(ls_tape *tape, ls_tensor *x, ls_tensor *target);
/* The single column of `x`. */
LS_API void ls_loss(ls_tape *tape, ls_tensor *x);
/* Adds the single column of `x` to a metric. */
LS_API void ls_measure(ls_tape *tape, ls_tensor *x, int metric);

/* Feeds ls_label_metrics. Each sample has a logit for each label, as one row or one column, and `wanted` has the ids
 * of its true labels. A label is said where sigmoid(logit) >= the threshold. */
LS_API void ls_measure_labels(ls_tape *tape, ls_tensor *logits, ls_tensor *wanted);

typedef struct ls_rank_spec {
    ls_dense items; /* an item's score is its column of ls_linear(x, items) */
    int64_t k;
    ls_tensor *listed; /* ids that are left out for each sample, in any order; may be NULL */
    bool only_listed;  /* or that all others are */
} ls_rank_spec;

/* The scores of the k best items for the one row of each sample, with ties to the lower id, and with no gradient.
 * Scores are made and dropped a block at a time. The items' ids go with the result, for the next op and
 * ls_session_rank. */
LS_API ls_tensor *ls_rank(ls_tape *tape, ls_tensor *x, ls_rank_spec spec);

typedef struct ls_vote_spec {
    const int32_t *labels; /* of each item that was ranked, from 0 */
    int64_t items, classes;
    float temperature;
} ls_vote_spec;

/* The k best classes, as ls_rank would give them, when each item of a ranking votes for its own with a weight of
 * exp(score / temperature). The votes add in the order of rank. */
LS_API ls_tensor *ls_vote(ls_tape *tape, ls_tensor *ranking, ls_vote_spec spec, int64_t k);

typedef enum ls_ranking_metric { LS_RECALL, LS_MRR, LS_NDCG, LS_HIT, LS_PRECISION } ls_ranking_metric;
/* Adds to a metric how well the first k of a ranking match each sample's `relevant` ids. */
LS_API void ls_measure_ranking(ls_tape *tape, ls_tensor *ranking, ls_tensor *relevant, ls_ranking_metric kind,
                               int64_t k, int metric);

#endif
