/* Ranks that are threads: one for each GPU worker of each process. Only a process's first thread talks to the others.
 */
#pragma once

#include "collectives/group.h"

typedef ls_status ls_rank_task(void *context, const ls_transport *group, int thread);

/* Runs `task` on `count` threads, the caller being the first, and returns the first one's status. Every process of
 * `processes` calls it, each with its own count. */
ls_status ls_run_ranks(const ls_transport *processes, int count, ls_rank_task *task, void *context);
