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
} ls_demand;

/* This process's share of the machine. */
ls_limits ls_process_limits(const ls_settings *settings, const ls_transport *group);

/* For a GPU worker that may use `memory`. */
void ls_place_on_card(ls_placement *placement, const ls_settings *settings, int64_t memory, ls_demand demand);
/* For the CPU workers of one of the processes in `group`. */
ls_status ls_place(ls_placement *placement, const ls_settings *settings, const ls_transport *group, ls_limits limits,
                   ls_demand demand);
