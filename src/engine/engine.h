/* Runs the stages of a step over the workers and ranks. The result depends on none of them.
 * A rank is a process with its CPU workers, or a thread with one GPU worker. */
#pragma once

#include <stdatomic.h>

#include "backends/cards.h"
#include "engine/placement.h"
#include "engine/sampler.h"
#include "engine/shares.h"
#include "engine/sums.h"

/* The signal that asked for a stop, or 0. */
extern atomic_int ls_stop_signal;
/* Whether a run has been opened, so that there is something to save. */
extern atomic_bool ls_run_under_way;
/* A run of this process has met a NaN or an infinity, as it would again. */
extern atomic_bool ls_run_diverged;

/* Where the time of one worker or rank went in the passes, and the work that it did. */
typedef struct ls_effort {
    double data, compute, waiting, work;
} ls_effort;

typedef struct ls_worker {
    _Alignas(64) atomic_int_fast64_t taken; /* of its micro-batches, by any worker */
    int64_t micro_batches;
    int64_t first_grain;           /* of the rank, in this pass */
    const int64_t *cuts;           /* from there: where each of its micro-batches begins, and the last ends */
    _Alignas(64) ls_device device; /* on a CPU */
    ls_tape tape;
    double busy_seconds, finish;
    ls_effort effort; /* in this step */
} ls_worker;

/* The inputs of a step's first micro-batch, sent to a GPU while it works on the step before. */
typedef struct ls_prefetch {
    ls_tape tape;
    int64_t step;
} ls_prefetch;

/* One rank's part in a step. */
typedef struct ls_clocks {
    double seconds, passes, exchange;
    double busy, data; /* in the passes, as means over its workers */
    double work, workers, startup, cpu;
} ls_clocks;

typedef struct ls_engine_spec {
    const ls_settings *settings;
    const ls_model *model;
    const void *self;
    const ls_transport *group;
    const ls_card *card; /* or NULL */
    bool shares_card, training;
    int64_t samples, grain; /* in the largest batch */
    int64_t training_samples;
} ls_engine_spec;

typedef struct ls_engine {
    ls_engine_spec spec;
    ls_device gpu;
    ls_device crew; /* a CPU thread for each worker */
    ls_replica replica;
    ls_sums sums[LS_MAX_PHASES];
    struct ls_probe *probe;
    ls_link link;
    ls_placement placement;
    ls_worker *workers;
    int most_workers;      /* that there is room for */
    int64_t total_workers; /* over all ranks */
    ls_shares rank_shares, worker_shares;
    int64_t *bounds, *units_before;
    int64_t most_grains;                  /* in a stage */
    float *scores, *host_scores;          /* of a batch: [stages][metrics][grains] */
    ls_digest *digests, *host_digests;    /* of the weights */
    int64_t grain_bytes[LS_MAX_STAGES];   /* a tape with one grain of that stage on it */
    int64_t spared_bytes[LS_MAX_STAGES];  /* what recomputing its blocks would take off that */
    int64_t largest_grain[LS_MAX_STAGES]; /* its size, if the stage gives sizes */
    int64_t *sizes, *cuts;                /* for dealing */
    bool recomputes;
    int64_t kept_bytes[LS_MAX_STAGES]; /* what keeping that grain would take; 0 if the stage never does */
    ls_kept *kept[LS_MAX_STAGES];      /* for each grain of such a stage */
    bool keeping;                      /* in this attempt */
    bool must_cache;                   /* since memory ran out */
    int64_t tape_bytes;                /* what a micro-batch aims at */
    int64_t tape_ceiling;              /* that memory has allowed */
    int64_t margin;                    /* in eighths, for ragged samples that outgrow the trial's */
    int64_t reserved;                  /* on the GPU, for the tape */
    ls_inputs first_inputs[LS_MAX_PHASES];
    ls_prefetch prefetches[2];
    int64_t searched_grains; /* the micro-batch of a search */
    bool searching;
    bool stoppable; /* heeds ls_stop_signal */
    bool prepared;  /* that phase has run since the weights changed */
    bool diverged;
    ls_clocks clocks, *rank_clocks;
    ls_effort *efforts; /* of each rank, or of each worker of a lone one, summed over `effort_steps` */
    int64_t effort_steps;
    double step_start, cpu_start, startup_seconds;
    ls_arena arena, memory;
} ls_engine;

/* For `return LS_DIVERGED(engine, step, "the gradient of %s", name)`. */
#define LS_DIVERGED(engine, step, format, ...)                                                                         \
    ((engine)->diverged = true, LS_FAIL(LS_FAILED, "step %ld: " format " is NaN or infinite", step, __VA_ARGS__))

/* workers.c. Opening takes two calls, since the placement depends on a trial. Only the second involves the other
 * ranks. A zeroed engine may be closed. */
ls_status ls_engine_open(ls_engine *engine, ls_engine_spec spec);
ls_status ls_engine_start(ls_engine *engine, ls_placement placement);
/* Between steps, on all ranks: the same devices, with no more workers than at the start. */
ls_status ls_engine_rearrange(ls_engine *engine, ls_placement placement);
/* Between steps, on all ranks: moves grains from slow ranks to fast ones if that pays. `carried` follows them. */
ls_status ls_engine_rebalance(ls_engine *engine, int64_t grains, ls_carried carried, int64_t samples, bool *moved);
void ls_engine_close(ls_engine *engine);
/* For work on shared tensors: the GPU, or as many of this process's threads as can act as one. */
ls_device *ls_engine_device(ls_engine *engine);
/* The most grains of a stage that a worker holds at once. */
int64_t ls_engine_micro_grains(ls_engine *engine, int stage);
/* This rank's grains. Shares follow the ranks' speeds, and until those are known their workers. */
ls_range ls_engine_share(ls_engine *engine, int64_t grains);
/* The ranks' parts of an array with `cols` floats for each item of a stage. Valid until the next call. */
const int64_t *ls_engine_bounds(ls_engine *engine, int64_t items, int64_t grain, int64_t cols);
const int64_t *ls_engine_cut_bounds(ls_engine *engine, ls_cut cut, int64_t cols);
/* Gives every rank all the state that a batch of `samples` left, as must happen before the shares move. */
void ls_engine_gather_carried(ls_engine *engine, ls_carried carried, int64_t samples);
/* Between steps, on all ranks: the last stage gets a search's micro-batch, for as long as `searching` stays set. */
ls_status ls_engine_start_searching(ls_engine *engine);
/* After a tape on any rank has run out of memory: those ranks find more, or lower their micro-batch. */
ls_status ls_engine_make_room(ls_engine *engine);
/* Has blocks run again in place of keeping their tensors. Says whether that was left to try. */
bool ls_engine_start_recomputing(ls_engine *engine);
/* `memory` is an arena of the engine's device that has never been reset. */
ls_status ls_carried_open(ls_carried *carried, ls_arena *memory, const ls_model *model, int64_t samples);

/* keeping.c. A stage that `keeps` holds its tapes until its backward pass, or else runs again: gradient caching. Each
 * rank decides for itself, by the largest batch, and no bit depends on it. */
typedef struct ls_keeping {
    int64_t bytes;      /* that this rank would keep; 0 if no stage does */
    int64_t tape_bytes; /* that its fullest tape would then take */
    const char *bar;    /* why it caches; NULL if it does not */
} ls_keeping;

ls_keeping ls_engine_keeping(ls_engine *engine);

static inline bool ls_keeps(ls_keeping keeping)
{
    return keeping.bytes && !keeping.bar;
}

/* trial.c. Between opening and starting: tries the first or largest grain of each stage, which finds a recipe's
 * mistakes before any work, plans the sums, and fills in what the demand says about tapes. */
ls_status ls_engine_try(ls_engine *engine, const ls_kernels *kernels, ls_sampler *sampler, ls_split held_out,
                        int64_t memory, ls_demand *demand);

/* engine.c */
typedef struct ls_outcome {
    double totals[LS_MAX_METRICS]; /* not yet divided by the count of terms */
    int redone;                    /* times that a unit had to change */
    bool restarted;                /* memory ran out, so some samples have run twice */
    int stopped_by;                /* a signal; then nothing else is valid, and nothing has changed */
} ls_outcome;

static inline int ls_engine_stop_signal(const ls_engine *engine)
{
    return engine->stoppable ? atomic_load(&ls_stop_signal) : 0;
}

/* Call before a step, and after it. */
void ls_engine_start_clocks(ls_engine *engine, double start);
ls_clocks ls_engine_read_clocks(ls_engine *engine);

/* Call when the weights have changed. */
void ls_engine_refresh(ls_engine *engine);
/* Runs the phase that prepares, if there is one and its results are out of date. */
ls_status ls_engine_prepare(ls_engine *engine, int *stopped_by);
/* Brings each ls_epoch_state up to date. No signal stops it. */
ls_status ls_engine_end_epoch(ls_engine *engine);

ls_status ls_engine_forward(ls_engine *engine, const ls_batch *batch, ls_carried carried, ls_outcome *outcome);
/* Also leaves each weight's gradient in the replica. `upcoming`, unless NULL, will give the next step's batch. */
ls_status ls_engine_gradient(ls_engine *engine, const ls_batch *batch, ls_carried carried, ls_sampler *upcoming,
                             ls_outcome *outcome);

static inline void ls_carried_commit(ls_carried *carried)
{
    *carried = (ls_carried){carried->next, carried->now};
}
