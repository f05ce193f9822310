/* Clipping, the schedule, and Adam, AdamW or SGD. Every rank updates all of its replica. */
#pragma once

#include "training/engine.h"

typedef enum ls_schedule { LS_STEADY, LS_LINEAR, LS_COSINE } ls_schedule;

typedef struct ls_optimiser {
    bool adaptive, decoupled;
    ls_schedule schedule;
    double lr, beta1, beta2, epsilon, decay, clip, lr_decay;
    int64_t warmup, total_steps, epoch_steps, decay_epochs;
    /* For each weight. A weight that a step leaves without a gradient is skipped, and keeps its count of updates. */
    float **first, **second;
    int64_t *updates;
    ls_arena arena, memory;
} ls_optimiser;

ls_status ls_optimiser_open(ls_optimiser *optimiser, ls_engine *engine, int64_t total_steps, int64_t epoch_steps);
void ls_optimiser_close(ls_optimiser *optimiser);

double ls_learning_rate(const ls_optimiser *optimiser, int64_t step);

/* Applies the replica's gradients, and gives their norm before clipping. It does not wait for the device. */
ls_status ls_optimiser_step(ls_optimiser *optimiser, ls_engine *engine, const ls_batch *batch, double *norm);
/* Waits for that step, and gives the fingerprint of its new weights. */
ls_status ls_optimiser_await(ls_engine *engine, int64_t step, uint64_t *fingerprint);

ls_status ls_weights_fingerprint(ls_engine *engine, uint64_t *fingerprint);
