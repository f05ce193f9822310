/* Runs the stages of a step over the workers and ranks. The result depends on none of them. */
#pragma once

#include <stdatomic.h>

#include "ops/tape.h"
#include "training/placement.h"

/* The signal that asked for a stop, or 0. */
extern atomic_int ls_stop_signal;
/* Whether a run has been opened, so that there is something to save. */
extern atomic_bool ls_run_under_way;

typedef struct ls_worker {
    _Alignas(64) ls_device device;
    ls_tape tape;
    double busy_seconds;
} ls_worker;

/* Seconds so far, as a mean over this process's workers. */
typedef struct ls_clocks {
    double data, compute, communication, waiting;
} ls_clocks;

typedef struct ls_engine {
    const void *self;
    const ls_transport *group;
    ls_replica replica;
    ls_placement placement;
    ls_device crew; /* a thread for each worker */
    ls_worker *workers;
    int64_t *first_worker; /* of each rank, and then the total */
    int64_t *bounds, *words;
    float *scores;
    bool stoppable; /* heeds ls_stop_signal */
    bool diverged;
    ls_clocks clocks;
    ls_arena arena;
} ls_engine;

/* For `return LS_DIVERGED(engine, step, "the gradient of %s", name)`. */
#define LS_DIVERGED(engine, step, format, ...)                                                                         \
    ((engine)->diverged = true, LS_FAIL(LS_FAILED, "step %ld: " format " is NaN or infinite", step, __VA_ARGS__))

typedef struct ls_outcome {
    double totals[LS_MAX_METRICS]; /* not yet divided by the count of terms */
    int redone;                    /* times that a unit had to change */
    int stopped_by;                /* a signal; then nothing else is valid, and nothing has changed */
} ls_outcome;

/* Opening takes two calls, since the placement depends on a trial that needs the weights. `samples` is the largest
 * batch. A zeroed engine may be closed. */
ls_status ls_engine_open(ls_engine *engine, const ls_model *model, const void *self, const ls_transport *group,
                         int64_t samples, int64_t grain);
ls_status ls_engine_start(ls_engine *engine, ls_placement placement);
void ls_engine_close(ls_engine *engine);

/* Between the two: tries the first grain of each stage, which finds a recipe's mistakes before any work, and fills in
 * what the demand says about tapes. */
ls_status ls_engine_try(ls_engine *engine, const ls_kernels *kernels, const ls_batch *batch, int64_t memory,
                        ls_demand *demand);

/* For work on shared tensors: as many of this process's threads as can act as one. */
ls_device *ls_engine_device(ls_engine *engine);

ls_status ls_engine_forward(ls_engine *engine, const ls_batch *batch, ls_carried carried, ls_outcome *outcome);
/* Also leaves each weight's gradient in the replica. */
ls_status ls_engine_gradient(ls_engine *engine, const ls_batch *batch, ls_carried carried, ls_outcome *outcome);

/* Makes `rows` whole on every rank, each having written `cols` floats for each of its own `items` of a stage. */
void ls_engine_gather(ls_engine *engine, float *rows, int64_t items, int64_t grain, int64_t cols);

ls_status ls_carried_open(ls_carried *carried, ls_arena *arena, const ls_model *model, int64_t samples);

static inline void ls_carried_commit(ls_carried *carried)
{
    *carried = (ls_carried){carried->next, carried->now};
}
