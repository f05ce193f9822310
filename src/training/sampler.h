/* Which samples form a batch: a function of the seed, the step and the global batch alone. */
#pragma once

#include "lockstep/recipe.h"
#include "ops/tape.h"

/* Two steps in a row, so that the next can be prepared early, and a held-out batch. */
enum { LS_SAMPLER_BATCHES = 3 };

typedef struct ls_sampler {
    const ls_dataset *data;
    const void *self;
    uint64_t seed;
    int64_t batch;
    int64_t *indices, room; /* `room` for each of those batches, which a new one takes over */
    ls_batch latest[2];
} ls_sampler;

int64_t ls_batch_size(const ls_sampler *sampler, ls_split split);
/* In one pass over the split. */
int64_t ls_batch_count(const ls_sampler *sampler, ls_split split);

/* Steps count from 1, through all epochs. */
ls_batch ls_training_batch(ls_sampler *sampler, int64_t step);
/* In order, and with no sample left out. */
ls_batch ls_held_out_batch(const ls_sampler *sampler, ls_split split, int64_t number);
