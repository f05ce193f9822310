/* The values and gradients of a model's shared tensors. The CPU workers of a process use one replica; each GPU worker
 * has its own. */
#pragma once

#include "backends/device.h"
#include "ops/model.h"

/* The ways in which a weight W is the B of a product. */
typedef enum ls_layout {
    LS_FOR_FORWARD,  /* x * transpose(W) */
    LS_FOR_BACKWARD, /* dy * W */
    LS_FOR_RANKING,  /* as the first, for each `block_cols` rows of W in turn */
    LS_LAYOUT_COUNT
} ls_layout;

typedef struct ls_packed {
    float *values;
    bool fresh, used; /* since the tensor last changed */
} ls_packed;

/* A global batch. */
typedef struct ls_batch {
    ls_split split;
    int64_t step, samples;
    uint64_t seed;
    const int64_t *indices; /* of each position's sample in its split; NULL means the position itself */
    int64_t terms;          /* what losses and metrics are divided by */
    int phase;
    const void *plan;
    int64_t earlier;  /* samples that its phase has trained on */
    int32_t *answers; /* the host's room for a search's: ops/answers.h */
} ls_batch;

/* A stage's items, cut into grains. Only the last may have another size. */
typedef struct ls_cut {
    int64_t items, grain, grains;
} ls_cut;

static inline ls_cut ls_cut_into(int64_t items, int64_t grain, bool whole)
{
    return (ls_cut){items, grain, whole && items > grain ? items / grain : ls_ceil_div(items, grain)};
}

/* The first item of a grain, or the end of them all. */
static inline int64_t ls_cut_at(ls_cut cut, int64_t grain)
{
    return grain < cut.grains ? grain * cut.grain : cut.items;
}

typedef struct ls_slot {
    int64_t rows, cols; /* in this step */
    int64_t most_rows, most_cols;
    float *value;
    float *partials;             /* a summed result's row for each grain, or a by_view result in its items' order */
    int32_t *items, *host_items; /* of the latter: which one each row comes from */
    ls_packed packed[LS_LAYOUT_COUNT];
    ls_exact_sum sum;

    float *gradient; /* on a CPU, a weight's takes the place of the first half of its sum */
    bool has_gradient;
    uint64_t users; /* of a running mean: a bit for each stage that moves it */
} ls_slot;

/* Batch norm's, in the current step. */
typedef struct ls_statistics {
    float *rows[LS_MAX_STAGES]; /* one for each grain; NULL if the stage has no batch norm */
    float *sums;                /* a row for each stage */
    int64_t grains[LS_MAX_STAGES], most_samples;
} ls_statistics;

typedef struct ls_replica {
    const ls_model *model;
    int64_t grain; /* samples */
    ls_slot *slots;
    float *spare;          /* room for a derived tensor's gradient */
    int64_t *units;        /* [phases of training][tensors]: the exponent of each sum's unit, which is training state */
    uint32_t *largest;     /* of each tensor's sum */
    int64_t *label_counts; /* of the split that is being scored */
    int64_t most_values;   /* in one array */
    ls_arena arena, memory; /* the host's and the device's */
    pthread_mutex_t packing;
    ls_statistics statistics;
} ls_replica;

/* For a batch with no plan, the most that there can be. */
int64_t ls_stage_items(const ls_model *model, int stage, const ls_batch *batch);
int64_t ls_stage_grain(const ls_replica *replica, int stage);
ls_cut ls_stage_cut(const ls_replica *replica, int stage, const ls_batch *batch);
/* An item's row in its stage's gathered results. */
int64_t ls_item_row(const ls_model *model, int stage, const ls_batch *batch, int64_t position);

/* In any of the first `stages`. */
int64_t ls_most_grains(const ls_model *model, int stages, int64_t samples, int64_t grain);
/* The memory that stages' results and states take, with their gradients if `training`. */
int64_t ls_result_bytes(const ls_model *model, int64_t samples, bool training);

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

void ls_replica_resize(ls_replica *replica, const ls_batch *batch);
/* Puts the gathered partials of a by_view stage into the batch's order. */
void ls_replica_reorder(ls_replica *replica, ls_device *device, const ls_shared *result, const ls_batch *batch);
/* Recomputes what is derived or packed from the results of `stage`, or from the weights. */
void ls_replica_refresh(ls_replica *replica, ls_device *device, int stage);
/* Packs on first use. Any worker may call it. NULL when out of memory. */
const float *ls_replica_packed(ls_replica *replica, ls_device *device, const ls_shared *shared, ls_layout layout);

/* Frees the sum for new terms. */
void ls_gradient_drop(ls_slot *slot, ls_device *device);
/* Passes the finished gradient of a derived tensor on to those of its operands that come from `stage`. */
void ls_gradient_pass_back(ls_replica *replica, ls_device *device, const ls_shared *shared, int stage);
