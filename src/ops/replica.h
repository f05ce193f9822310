/* The values and gradients of a model's shared tensors. The CPU workers of a process use one replica. */
#pragma once

#include "backends/device.h"
#include "ops/model.h"

/* The two ways in which a weight W is the B of a product. */
typedef enum ls_layout { LS_FOR_FORWARD /* x * transpose(W) */, LS_FOR_BACKWARD /* dy * W */ } ls_layout;

typedef struct ls_slot {
    int64_t rows, cols; /* in this step */
    int64_t most_rows, most_cols;
    float *value;
    float *partials; /* of a summed result: a row for each grain */
    float *packed[2];
    ls_exact_sum sum;
    int unit; /* the exponent of the sum's unit: training state */
    float *gradient;
    bool has_gradient;
} ls_slot;

typedef struct ls_replica {
    const ls_model *model;
    int64_t grain; /* samples */
    ls_slot *slots;
    float *spare; /* room for the largest tensor */
    ls_arena arena;
    pthread_mutex_t packing;
} ls_replica;

int64_t ls_stage_items(const ls_model *model, int stage, int64_t samples);
int64_t ls_stage_grain(const ls_replica *replica, int stage);

/* `samples` is the largest batch that it will see. */
ls_status ls_replica_open(ls_replica *replica, const ls_model *model, int64_t samples, int64_t grain);
void ls_replica_close(ls_replica *replica);
void ls_replica_initialise(ls_replica *replica, uint64_t seed);

static inline ls_slot *ls_slot_of(const ls_replica *replica, const ls_shared *shared)
{
    return &replica->slots[shared->id];
}

static inline int64_t ls_slot_size(const ls_slot *slot)
{
    return slot->rows * slot->cols;
}

void ls_replica_resize(ls_replica *replica, int64_t samples);
/* Recomputes what is derived or packed from the results of `stage`, or from the weights. */
void ls_replica_refresh(ls_replica *replica, ls_device *device, int stage);
/* Packs on first use. Any worker may call it. NULL when out of memory. */
const float *ls_replica_packed(ls_replica *replica, ls_device *device, const ls_shared *shared, ls_layout layout);

/* Returns where to write a new part of a gradient, which ls_gradient_add then adds in. */
float *ls_gradient_room(ls_replica *replica, const ls_shared *shared);
void ls_gradient_add(ls_replica *replica, ls_device *device, const ls_shared *shared);
/* Passes the finished gradient of a derived tensor on to its operands. */
void ls_gradient_pass_back(ls_replica *replica, ls_device *device, const ls_shared *shared);
