/* LaMP: docs/lamp.md. */
#pragma once

#include "recipes/lamp/examples.h"

enum { LAMP_MAX_LAYERS = 48, LAMP_MOST_DENSE_FEATURES = 4096 /* wider rows are nearly always sparse */ };

typedef enum lamp_mask { LAMP_NO_MASK, LAMP_INVEYE, LAMP_PRIOR } lamp_mask;
typedef enum lamp_pooling { LAMP_NO_POOLING, LAMP_SUM, LAMP_MEAN } lamp_pooling;

typedef struct lamp_attention {
    ls_dense query, key, value, out, norm; /* one head has no `out` */
    int64_t heads;
} lamp_attention;

typedef struct lamp_feed_forward {
    ls_dense inner, outer, norm;
} lamp_feed_forward;

/* A layer of the encoder is one round, and a layer of the decoder two: from the input, and between the labels. */
typedef struct lamp_round {
    lamp_attention attention;
    lamp_feed_forward feed_forward;
} lamp_round;

typedef struct lamp_scale {
    float mean, deviation;
} lamp_scale;

typedef struct lamp {
    lamp_data data;

    bool graph_encoder, graph_decoder, labels_attend, has_positions;
    lamp_mask mask;
    lamp_pooling pooling;
    int64_t width, inner_width, key_width, value_width, heads, label_heads;
    int encoder_layers, decoder_layers;
    float encoder_dropout, decoder_dropout, intermediate_weight;
    uint32_t *prior;    /* an ls_attention_mask's words */
    lamp_scale *scales; /* of each feature, or NULL */

    ls_dense features;             /* the mlp encoder */
    const ls_shared *feature_rows; /* its weight transposed, if the features are wide */
    const ls_shared *words, *positions;
    lamp_round encoder[LAMP_MAX_LAYERS], from_input[LAMP_MAX_LAYERS], between_labels[LAMP_MAX_LAYERS];
    const ls_shared *labels, *read_out, *fixed_read_out;
    const ls_shared *first_queries; /* the result of stage 0, if the labels have several keys to choose from */
    ls_dense hidden, output;        /* the mlp decoder */
    int stage;                      /* the one that ends in the loss */
} lamp;

/* Whether the encoder gives a single node. */
static inline bool lamp_has_one_key(const lamp *l)
{
    return !l->graph_encoder || l->pooling != LAMP_NO_POOLING;
}

/* settings.c */
extern const ls_setting lamp_settings[];
ls_status lamp_translate(ls_settings *settings);
/* Needs the schema. */
ls_status lamp_read_settings(lamp *l, const ls_settings *settings);

/* prior.c */
/* Puts the graph of the labels that share a training row among the assets, unless they have one. */
ls_status lamp_find_prior(const lamp_data *data, ls_assets *assets);
ls_status lamp_read_prior(lamp *l, const ls_assets *assets);

/* scaling.c */
/* Resolves --standardize, and puts the scales among the assets unless they have some. */
ls_status lamp_find_scales(const lamp *l, const ls_settings *settings, ls_assets *assets);
ls_status lamp_read_scales(lamp *l, const ls_assets *assets);

/* weights.c */
void lamp_declare_weights(lamp *l, ls_model *model);

/* inputs.c: each from data.splits[sample->split] */
ls_tensor *lamp_input_vector(ls_tape *tape, const lamp *l);
/* The features that are not 0, and their values. */
ls_tensor *lamp_input_features(ls_tape *tape);
ls_tensor *lamp_input_values(ls_tape *tape);
ls_tensor *lamp_input_tokens(ls_tape *tape);
ls_tensor *lamp_input_positions(ls_tape *tape);
/* One value: 1 over the sample's count of tokens. */
ls_tensor *lamp_input_share(ls_tape *tape);
ls_tensor *lamp_input_labels(ls_tape *tape);
/* One row, with -1 for each of the sample's labels and 1 for the others. */
ls_tensor *lamp_input_signs(ls_tape *tape, const lamp *l);

/* forward.c */
/* One row for each sample, with a column for each label. `self` is the lamp. */
ls_tensor *lamp_logits(ls_tape *tape, const void *self);
/* The loss of such logits. A sample is one term: the mean over its labels. */
void lamp_loss(ls_tape *tape, const lamp *l, ls_tensor *logits, float weight);
/* The stage that makes `first_queries`, with a label for an item. */
void lamp_ask(ls_tape *tape, const void *self);

/* predict.c */
/* For the command that a run suggests at its end. */
void lamp_suggest_rows(ls_dataset *data, const ls_settings *settings);
ls_status lamp_predict(void *self, const ls_settings *settings, ls_session *session, FILE *out);
