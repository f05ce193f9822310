/* The values and gradients of a model's shared tensors. The CPU workers of a process use one replica; each GPU worker
 * has its own. */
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
    float *spare;           /* room for a derived tensor's gradient */
    uint32_t *largest;      /* of each tensor's sum */
    int64_t most_values;    /* in one array */
    ls_arena arena, memory; /* the host's and the device's */
    pthread_mutex_t packing;
} ls_replica;

int64_t ls_stage_items(const ls_model *model, int stage, int64_t samples);
int64_t ls_stage_grain(const ls_replica *replica, int stage);

int64_t ls_most_grains(const ls_model *model, int64_t samples, int64_t grain);

typedef struct ls_replica_spec {
    const ls_model *model;
    const ls_heap *heap;
    int64_t samples, grain; /* in the largest batch that it will see */
    bool training;
    int padding; /* values after each sum and gradient, so that ranks can take equal parts */
} ls_replica_spec;

ls_status ls_replica_open(ls_replica *replica, ls_replica_spec spec);
void ls_replica_close(ls_replica *replica);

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

/* Passes the finished gradient of a derived tensor on to those of its operands that come from `stage`. */
void ls_gradient_pass_back(ls_replica *replica, ls_device *device, const ls_shared *shared, int stage);
