/* A pool of threads, of which the caller is the first. */
#pragma once

#include <pthread.h>

#include "base/common.h"

/* As pthread_create, for a thread that leaves signals to the program's own. */
int ls_start_helper(pthread_t *thread, void *(*body)(void *context), void *context);

typedef struct ls_team ls_team;
typedef void ls_task(void *context, int64_t index, int thread);

/* With `spin`, a waiting thread polls briefly before it sleeps: right only when each thread has a core. */
ls_status ls_team_new(ls_team **out, int size, bool spin);
void ls_team_free(ls_team *team);
int ls_team_size(const ls_team *team);

/* Runs tasks 0 to count - 1 and waits for them. Thread t starts with task t, then takes the next that is left. In a
 * team that spins, the caller also does the first task of a thread that has not woken by then. */
void ls_team_run(ls_team *team, int64_t count, ls_task *task, void *context);
