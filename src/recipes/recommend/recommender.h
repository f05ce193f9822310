/* What the recommenders share: numbering their samples, ranking held-out items, and `predict`. */
#pragma once

#include "recipes/recommend/catalogue.h"
#include "recipes/recommend/settings.h"

/* Someone to recommend to. */
typedef struct rec_query {
    int32_t user;        /* 0 for a list of items alone */
    const int32_t *seen; /* oldest first */
    int64_t seen_count;
} rec_query;

/* Comes first in a recipe's `self`. */
typedef struct recommender {
    rec_kind kind;
    rec_catalogue catalogue;
    rec_sizes sizes;
    int64_t *first_sample[3]; /* of each user in each split, and then the total */
    rec_scoring scoring[3];
    int metrics[REC_METRICS][REC_MAX_KS];
    ls_dense items; /* an item's score is its column of this layer's output */
    /* One row for each sample, whose query is rec_query_of's. */
    ls_tensor *(*encode)(ls_tape *tape, const void *self);
    ls_arena arena;

    /* Of a prediction. */
    const rec_query *queries;
    int64_t top_k;
    bool include_seen;
} recommender;

/* A sample of a split: the row of the catalogue that it predicts. A graph model's held-out sample is a whole user, and
 * this is then that user's first row. */
typedef struct rec_sample {
    int32_t user;
    int64_t row;
} rec_sample;

/* samples.c */
ls_status rec_open(recommender *r, rec_kind kind, const ls_settings *settings, ls_assets *assets, ls_dataset *data);
rec_sample rec_sample_of(const recommender *r, ls_split split, int64_t index);
rec_query rec_query_of(const recommender *r, const ls_sample *sample);
/* Uniform on 1 to count - 1. */
int32_t rec_random_id(const ls_sample *sample, uint32_t site, uint32_t element, int64_t count);
void rec_attach(FILE *file, const void *self);
void rec_close(void *self);

/* ranking.c: appends the phase that evaluates, once `items` and `encode` are set. */
ls_status rec_add_evaluation(recommender *r, const ls_settings *settings, ls_model *model, int64_t grain);

/* predict.c: a run that is only predicting finds its catalogue here. */
ls_status rec_recall_catalogue(recommender *r, rec_kind kind, const ls_settings *settings, const ls_assets *assets);
ls_status rec_predict(void *self, const ls_settings *settings, ls_session *session, FILE *out);
