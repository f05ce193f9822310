/* Collectives on a device's memory: over NCCL if each rank has a GPU to itself, and else through the host's. */
#pragma once

#include "collectives/nccl.h"

typedef struct ls_link {
    ls_device *device, *cpu; /* one and the same, unless it is a GPU */
    const ls_transport *group;
    ls_nccl nccl;
    bool direct;     /* over NCCL, so that a sum can overlap other work */
    char route[640]; /* for the opening lines */
    int64_t *bounds;
    double *units; /* a parcel of small sums, or the host's side of what a GPU exchanges */
    float *values;
    ls_arena arena;
} ls_link;

typedef struct ls_link_spec {
    ls_device *device, *cpu;
    const ls_transport *group;
    bool shares_card;
    int64_t most_values; /* in one array */
    double first_patience, patience;
} ls_link_spec;

/* All ranks make each of these calls, in the same order, whether or not their device has failed. */

ls_status ls_link_open(ls_link *link, ls_link_spec spec);
/* A zeroed link may be closed. */
void ls_link_close(ls_link *link);

/* Adds the units over the ranks and settles them. Both arrays of each need room for `size` values more than they hold.
 * The device's later work sees the results only after ls_link_join. */
void ls_link_sum(ls_link *link, const ls_settle *sums, int count);
void ls_link_join(ls_link *link);
/* Makes `values` whole on each rank. */
void ls_link_gather(ls_link *link, float *values, const int64_t *bounds);
/* Copies the first rank's bytes to the others. */
void ls_link_share(ls_link *link, void *memory, int64_t bytes);

/* Takes each word's maximum over the ranks; `words` needs room for one more. If `status`, a device or NCCL has failed
 * on any rank, all give up the link and return the cause. */
ls_status ls_link_agree(ls_link *link, ls_status status, int64_t *words, int count);
/* Waits for the device, and then agrees. */
ls_status ls_link_await(ls_link *link, ls_status status);
