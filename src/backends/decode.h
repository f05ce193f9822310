/* The kernels of a search, defined as those of kernels.h are. */
#pragma once

#include "backends/kernels.h"

/* For each row of q and each head, over the row's keys j in order: s = (q . k, by lanes of fused multiply-adds) scale,
 * plus bias[buckets[j]][head] if there is a bias; e = exp(s - max); p = e (1 / sum(e)); out is the chain of p v.
 * With `places`, a row has `longest` keys, which are the rows places[row][j] of k and v. Without, it has all those of
 * its sample: one at least, and `longest` at most. */
struct ls_cached_args {
    float *out, *weights; /* the latter is room for [rows][heads][longest] */
    const float *q, *k, *v, *bias;
    const int64_t *queries, *keys; /* each sample's first row, on the device */
    const int32_t *places, *buckets;
    int32_t samples, rows, longest, heads, width; /* a head's columns */
    float scale;
};

/* `ids` gets each row's k largest logits x as top_k gives them, and `best` gets (x - max) - log(sum(exp(logits - max)))
 * for those. Where an id is -1, or a logit is NaN or +infinity, `best` is not above -infinity. */
struct ls_best_tokens_args {
    float *best;
    int32_t *ids;
    const float *logits;
    int64_t rows, cols, k;
};
