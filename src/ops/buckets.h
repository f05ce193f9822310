/* T5's buckets of relative positions. */
#pragma once

#include "base/common.h"

enum { LS_MOST_BUCKETS = 1024, LS_MOST_BUCKET_DISTANCE = 1 << 20 };

typedef struct ls_buckets {
    int64_t count, max_distance;
    bool causal; /* all are for earlier keys; otherwise the upper half is for later ones */
} ls_buckets;

/* Whether a direction has two buckets or more, and `max_distance` lies beyond those that hold one distance each. */
bool ls_buckets_valid(ls_buckets buckets);
/* out[i] is the bucket of a key whose place less the query's is first + i. */
void ls_fill_buckets(int32_t *out, ls_buckets buckets, int64_t first, int64_t count);
