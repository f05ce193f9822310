/* Clipping, and Adam, AdamW, SGD, LARS or Adafactor. Every rank updates all of its replica. */
#pragma once

#include "data/safetensors.h"
#include "engine/engine.h"
#include "engine/schedule.h"

typedef struct ls_optimiser {
    bool adaptive, decoupled, lars, factored, nesterov;
    ls_schedule schedule;
    double beta1, beta2, epsilon, decay, clip, trust;
    float *squares; /* LARS's of a weight, of its gradient and of their chunks; Adafactor's mean one, and its work */
    /* For each weight. A weight that a step leaves without a gradient is skipped, and keeps its count of updates. */
    float **first, **second; /* Adafactor's are the moments of the rows and of the columns */
    int64_t *updates;
    bool *exempt; /* from decay, and from LARS's ratio */
    ls_arena arena, memory;
} ls_optimiser;

/* What the moments of the optimiser that the settings name take. */
int64_t ls_moment_bytes(const ls_settings *settings, const ls_model *model);
ls_status ls_optimiser_open(ls_optimiser *optimiser, ls_engine *engine, int64_t total_steps, int64_t epoch_steps);
void ls_optimiser_close(ls_optimiser *optimiser);
/* A weight's first or second moments, as a checkpoint holds them. The data is NULL if there are none. */
ls_array ls_moment_array(const ls_optimiser *optimiser, const ls_model *model, int weight, bool second);

/* Applies the replica's gradients, and gives their norm before clipping. It does not wait for the device. */
ls_status ls_optimiser_step(ls_optimiser *optimiser, ls_engine *engine, const ls_batch *batch, double *norm);
/* Waits for that step, and gives the fingerprint of its new weights. */
ls_status ls_optimiser_await(ls_engine *engine, int64_t step, uint64_t *fingerprint);

ls_status ls_weights_fingerprint(ls_engine *engine, uint64_t *fingerprint);
