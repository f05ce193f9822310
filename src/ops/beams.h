/* A search's open beams, as one step of a decoder sees them. */
#pragma once

#include "lockstep/decode.h"
#include "ops/tape.h"

/* The keys and values of one call of an op that attends, kept from step to step. */
typedef struct ls_cache {
    float *keys, *values;
    int64_t cols;
    const ls_tensor *source; /* or NULL for a beam's own past */
    const int64_t *offsets;  /* of the source's samples, on the device */
    struct ls_cache *next;
} ls_cache;

/* Each row of each step has a slot of its own in a cache, and a beam's past is a list of slots. So nothing moves when
 * beams split or end. */
struct ls_beams {
    int64_t length; /* of each beam, with the start token */
    int64_t first_slot, most_slots;
    const ls_rows *rows;
    const int64_t *offsets; /* those rows' samples, on the device */
    const int32_t *places;  /* [rows][length], on the device */
    ls_cache *caches, **next_cache;
};
