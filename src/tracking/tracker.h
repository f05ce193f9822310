/* One place that figures go to. A call that fails leaves a message that names the setting at fault. */
#pragma once

#include "tracking/tracking.h"

typedef struct ls_tracker {
    const char *name; /* in --report-to */
    size_t size;      /* of `self`, which starts as zero */
    /* `id` is the same whenever the run resumes. */
    ls_status (*open)(void *self, const ls_tracked_run *run, const char *id);
    /* Steps come in order from the run's start, and the tracker passes over those that it has had. A step that is done
     * again gives the same figures, so none is ever taken back. */
    ls_status (*write)(void *self, int64_t step, json_t *figures);
    /* Optional: the first after each step, and the second once if nothing has failed. */
    ls_status (*poll)(void *self);
    ls_status (*finish)(void *self, bool run_failed);
    /* Follows `open` whatever happens. */
    void (*close)(void *self);
} ls_tracker;

extern const ls_tracker ls_tensorboard, ls_wandb;
