/* Which samples form a batch: a function of the seed, the step and the global batch alone. */
#pragma once

#include "lockstep/recipe.h"
#include "ops/tape.h"

/* A batch, and the room for its indices and its plan, which a later one takes over. */
typedef struct ls_batch_room {
    ls_batch batch;
    int64_t *indices;
    void *plan;
} ls_batch_room;

typedef struct ls_sampler {
    const ls_dataset *data;
    const ls_model *model;
    const void *self;
    uint64_t seed;
    int64_t batch;
    ls_batch_room training[2]; /* for two steps in a row, so that the next can be prepared early */
    ls_batch_room held_out;
} ls_sampler;

/* Call once the first five fields are set. */
ls_status ls_sampler_open(ls_sampler *sampler, ls_arena *arena);

/* The most samples that a batch of that split has. */
int64_t ls_largest_batch(const ls_sampler *sampler, ls_split split);
/* In one pass over the split; for training, through all its phases. */
int64_t ls_batch_count(const ls_sampler *sampler, ls_split split);
int64_t ls_phase_steps(const ls_sampler *sampler, int phase);
/* The samples in a training phase's last step of an epoch. */
int64_t ls_last_batch(const ls_sampler *sampler, int phase);

/* Steps count from 1, through all epochs. */
ls_batch ls_training_batch(ls_sampler *sampler, int64_t step);
/* In order, and with no sample left out. */
ls_batch ls_held_out_batch(ls_sampler *sampler, ls_split split, int64_t number);
/* What the phase that prepares runs on. */
ls_batch ls_preparing_batch(const ls_model *model);
