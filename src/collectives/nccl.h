/* NCCL, loaded on first use. Its calls are the non-blocking ones, so one that hangs can be given up. */
#pragma once

#include "backends/device.h"
#include "collectives/group.h"
#include "collectives/watchdog.h"

typedef struct ls_nccl {
    void *comm;
    ls_device *device;
    const ls_transport *group;
    double patience, waited, last_look; /* seconds */
    bool has_worked;
    bool gave_up; /* the failure only follows from someone else's */
    ls_first_error error;
    ls_watchdog *watchdog;
} ls_nccl;

/* NULL if NCCL can be loaded, or else why not. */
const char *ls_nccl_obstacle(void);
const char *ls_nccl_version(void);

/* All ranks call these in the same order. A failure is kept in `error`, and later calls then do nothing. */
void ls_nccl_open(ls_nccl *nccl, ls_device *device, const ls_transport *group, double patience);
/* Ends whatever is under way, because of `cause` if that is a failure. A zeroed or closed struct may be closed. */
void ls_nccl_close(ls_nccl *nccl, ls_status cause);

/* What comes between these two goes to the device's current queue, as one operation. */
void ls_nccl_begin(ls_nccl *nccl);
void ls_nccl_end(ls_nccl *nccl);

/* In place, with `each` values for each rank. */
void ls_nccl_reduce_scatter(ls_nccl *nccl, double *values, int64_t each);
void ls_nccl_all_gather(ls_nccl *nccl, float *values, int64_t each);
void ls_nccl_broadcast(ls_nccl *nccl, float *values, int64_t count, int root);
