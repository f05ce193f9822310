/* BERT4Rec: docs/bert4rec.md. */
#pragma once

#include "recipes/recommend/recommender.h"

enum { BERT_MAX_LAYERS = 48 };

typedef struct bert_layer {
    ls_dense query, key, value, dense, attention_norm, inner, outer, outer_norm;
} bert_layer;

typedef struct bert4rec {
    recommender common;
    int64_t window, most_scored; /* items in a sample, and masked ones that count */
    float mask_ratio, last_ratio;
    bool pairwise;

    const ls_shared *embedding, *positions, *bias_column;
    ls_dense input_norm, head, head_norm;
    bert_layer layers[BERT_MAX_LAYERS];
    int layer_count;
    int64_t heads;
    ls_activation activation;
    float dropout, attention_dropout, epsilon;
} bert4rec;

/* bert4rec_inputs.c */
int64_t bert_plan_bytes(const bert4rec *b, int64_t batch);
int64_t bert_plan(const void *self, const ls_sample *first, const int64_t *indices, int64_t count, void *plan);

/* Each sample's items with some masked, their positions, and the places that are scored. */
typedef struct bert_inputs {
    ls_tensor *ids, *positions, *scored;
} bert_inputs;

bert_inputs bert_read_inputs(ls_tape *tape);
/* For each scored place of a training sample. */
ls_tensor *bert_targets(ls_tape *tape);
ls_tensor *bert_negatives(ls_tape *tape);
