/* Attention that stores no scores. */
#pragma once

#include "backends/kernels.h"
#include "lockstep/tiled.h"

enum {
    LS_SPAN = 64,                   /* queries, and keys, in a square of scores */
    LS_KEY_RUN = 8,                 /* keys that share a Philox block, and a partial sum */
    LS_DIAGONALS = 2 * LS_SPAN - 1, /* of a square */
    LS_DRAW_LEVELS = 1 << 16,
};

#define LS_WEIGHT_FLOOR (-40.0F) /* so that a weight times a small gradient is not a slow subnormal */

/* A head of a sample is cut into squares, counting from its own first query and key. If it is causal, those above the
 * diagonal are left out. E(x) is exp(x), or +0 below LS_WEIGHT_FLOOR. Query i and key j have the score s: the chain of
 * (q scale) k, which begins at table[buckets[j - i]][head], at +0 without a table, or at -infinity if causal and j > i.
 * The pair is dropped if half j mod 8 (low before high) of the words of Philox block (i heads + head) ceil(keys / 8) +
 * j / 8 is below `threshold`.
 *
 * forward: a query goes through its squares with m = -infinity, and o and eight sums at +0. In each, m' is the largest
 * score so far, f = E(m - m') and e = E(s - m'). Sum r becomes fma(itself, f, the e of run r added in order from +0).
 * o f goes on as the chain of e v, with +0 for a dropped e. At the end u = 1 / (the sums, halved as lanes are);
 * out = o (u keep), and `moments` gets m + 0 and u.
 *
 * backward, with dy: p = E(s - m) u; w = p keep, or +0 if dropped; g is the chain of dy v, and d that of dy out;
 * ds = fma(w, g, p (-d)). dv is the chain of w dy, dk that of ds (q scale), and dq that of ds k, times scale.
 * Each LS_SPAN queries have a row of `terms`. In each square in turn, every diagonal of ds adds up from +0 in the order
 * of the keys; a bucket's diagonals add from +0 in the order of i - j; and that adds onto the row, which began at +0.
 *
 * A sample that has queries has keys. */
struct ls_tiled_args {
    float *out, *moments; /* [rows][heads][m, u] */
    const float *q, *k, *v, *dy;
    float *dq, *dk, *dv, *work;    /* [rows][heads] */
    const int64_t *queries, *keys; /* each sample's first row, on the device */
    const float *table;
    const int32_t *buckets; /* from -LS_SPAN query_spans to LS_SPAN key_spans; equal ones are adjacent */
    float *terms;           /* optional: [samples][query_spans][bucket_count][heads] */
    ls_address address;
    int32_t samples, rows, query_spans, key_spans; /* of the longest samples */
    int32_t heads, width, bucket_count, threshold;
    float scale, keep;
    bool causal;
};

static inline int64_t ls_tiled_term_floats(const ls_tiled_args *a)
{
    return (int64_t)a->samples * a->query_spans * a->bucket_count * a->heads;
}
