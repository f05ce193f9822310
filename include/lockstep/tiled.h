/* Attention over long samples, which stores no scores. */
#ifndef LOCKSTEP_TILED_H
#define LOCKSTEP_TILED_H

#include "lockstep/ops.h"

enum { LS_MOST_HEAD_WIDTH = 256 };

/* T5's: a score gains table[bucket][head], where the bucket follows from the key's place less the query's. Near ones
 * have a bucket each, and the rest share buckets that widen up to `max_distance`. */
typedef struct ls_position_bias {
    const ls_shared *table; /* [buckets, heads]; NULL for none */
    int64_t max_distance;
} ls_position_bias;

typedef struct ls_tiled_spec {
    int64_t heads;
    float scale; /* of q . k, before the bias */
    bool causal; /* a query sees no later key, and all the buckets are for earlier ones */
    ls_position_bias bias;
    float dropout; /* on the weights; rounded to a multiple of 2^-16 */
    uint32_t site;
} ls_tiled_spec;

/* As ls_attention, for samples of any length; the three tensors have one width. The backward pass makes the scores
 * again, so none is stored. */
LS_API ls_tensor *ls_tiled_attention(ls_tape *tape, ls_tensor *queries, ls_tensor *keys, ls_tensor *values,
                                     ls_tiled_spec spec);

#endif
