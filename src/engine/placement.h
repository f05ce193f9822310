/* Where the work runs. Nothing here can change a result. */
#pragma once

#include "backends/device.h"
#include "base/machine.h"
#include "collectives/group.h"
#include "lockstep/settings.h"

typedef struct ls_placement {
    const ls_kernels *kernels;
    int workers; /* of this rank */
    int threads;
    int64_t micro_grains;             /* of the stage that takes most memory */
    bool micro_batch_given;           /* and then of every stage */
    int halvings;                     /* as in the lineup */
    int64_t worker_memory;            /* the most that one worker's tape may take */
    int64_t grain_bytes, input_bytes; /* as in the demand */
    bool spin;
} ls_placement;

/* What the experiment needs, as far as the placement cares. */
typedef struct ls_demand {
    int64_t grains, grain;
    int64_t data_bytes;
    int64_t fixed_bytes;       /* weights and their state */
    int64_t grain_bytes;       /* a tape with one grain on it */
    int64_t input_bytes;       /* the first stage's inputs among that */
    int64_t preferred_samples; /* fewer than this at a time leave the kernels short of rows */
    int64_t other_grains;      /* of a training run's validation, which takes memory and has no say in the workers */
    bool overflows;            /* not even one grain fits */
} ls_demand;

/* What the planner chooses. It is the same for every process, and each follows it as far as it can. */
typedef struct ls_lineup {
    int cards;            /* 0 on CPUs */
    int workers, threads; /* 1 and 1 on cards */
    int halvings;         /* of the usual micro-batch */
} ls_lineup;

/* What it may choose from. */
typedef struct ls_offer {
    ls_lineup start; /* the usual placement, which has the most workers */
    int processes, cores;
    int64_t grains;
    int most_halvings;
    bool fixed, threads_fixed; /* by --workers and --threads */
    int cards_fixed;           /* unless 0 */
} ls_offer;

static inline int ls_lineup_workers(ls_lineup lineup)
{
    return lineup.cards ? lineup.cards : lineup.workers;
}

/* Its cards or cores. */
static inline int ls_lineup_width(ls_lineup lineup)
{
    return ls_lineup_workers(lineup) * lineup.threads;
}

static inline bool ls_same_lineup(ls_lineup a, ls_lineup b)
{
    return a.cards == b.cards && a.workers == b.workers && a.threads == b.threads && a.halvings == b.halvings;
}

bool ls_offer_allows(const ls_offer *offer, ls_lineup lineup);

/* This process's share of the machine. */
ls_limits ls_process_limits(const ls_settings *settings, const ls_transport *group);

/* For a GPU worker that may use `memory`. */
void ls_place_on_card(ls_placement *placement, const ls_settings *settings, int64_t memory, ls_demand demand);
/* For the CPU workers of one of the processes in `group`. */
ls_status ls_place(ls_placement *placement, const ls_settings *settings, const ls_transport *group, ls_limits limits,
                   ls_demand demand);
/* What ls_place gave, with the workers and threads of a lineup, as far as this process has them. */
ls_placement ls_place_crew(ls_placement usual, ls_lineup lineup, const ls_transport *group, ls_limits limits,
                           ls_demand demand);
