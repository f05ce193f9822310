/* Clipping, and Adam, AdamW, SGD or LARS. Every rank updates all of its replica. */
#pragma once

#include "training/engine.h"
#include "training/schedule.h"

typedef struct ls_optimiser {
    bool adaptive, decoupled, lars, nesterov;
    ls_schedule schedule;
    double beta1, beta2, epsilon, decay, clip, trust;
    float *squares; /* for LARS: of a weight, of its gradient, and of their chunks */
    /* For each weight. A weight that a step leaves without a gradient is skipped, and keeps its count of updates. */
    float **first, **second;
    int64_t *updates;
    bool *exempt; /* from decay, and from LARS's ratio */
    ls_arena arena, memory;
} ls_optimiser;

ls_status ls_optimiser_open(ls_optimiser *optimiser, ls_engine *engine, int64_t total_steps, int64_t epoch_steps);
void ls_optimiser_close(ls_optimiser *optimiser);

/* Applies the replica's gradients, and gives their norm before clipping. It does not wait for the device. */
ls_status ls_optimiser_step(ls_optimiser *optimiser, ls_engine *engine, const ls_batch *batch, double *norm);
/* Waits for that step, and gives the fingerprint of its new weights. */
ls_status ls_optimiser_await(ls_engine *engine, int64_t step, uint64_t *fingerprint);

ls_status ls_weights_fingerprint(ls_engine *engine, uint64_t *fingerprint);
