#include "base/team.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { SPINS = 20000 }; /* some tens of microseconds: longer than the gap between two kernels */

typedef struct helper {
    _Alignas(64) sem_t start;
    pthread_t thread;
    ls_team *team;
    int number;
} helper;

struct ls_team {
    _Alignas(64) sem_t finished;
    _Alignas(64) atomic_int_fast64_t next;
    ls_task *task; /* NULL dismisses the helpers */
    void *context;
    int64_t count;
    int size, spins;
    helper helpers[];
};

static void await(sem_t *semaphore, int spins)
{
    for (int i = 0; i < spins; i++)
        if (sem_trywait(semaphore) == 0)
            return;
    while (sem_wait(semaphore) != 0)
        continue; /* interrupted by a signal */
}

static void work(ls_team *team, int thread)
{
    for (int64_t index = thread; index < team->count; index = atomic_fetch_add(&team->next, 1))
        team->task(team->context, index, thread);
}

static void *serve(void *argument)
{
    helper *self = argument;
    ls_team *team = self->team;
    for (await(&self->start, team->spins); team->task; await(&self->start, team->spins)) {
        work(team, self->number);
        sem_post(&team->finished);
    }
    return NULL;
}

int ls_start_helper(pthread_t *thread, void *(*body)(void *context), void *context)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int error = pthread_create(thread, NULL, body, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

ls_status ls_team_new(ls_team **out, int size, bool spin)
{
    ls_team *team = aligned_alloc(64, sizeof *team + (size_t)(size - 1) * sizeof(helper));
    if (!team)
        return LS_OUT_OF_MEMORY();
    *team = (ls_team){.size = 1, .spins = spin ? SPINS : 0};
    sem_init(&team->finished, 0, 0);

    int error = 0;
    while (team->size < size && !error) {
        helper *next = &team->helpers[team->size - 1];
        *next = (helper){.team = team, .number = team->size};
        sem_init(&next->start, 0, 0);
        error = ls_start_helper(&next->thread, serve, next);
        team->size += !error;
    }
    if (error) {
        ls_team_free(team);
        return LS_FAIL(LS_FAILED, "cannot start %d threads (%s); lower --workers or --threads", size, strerror(error));
    }
    *out = team;
    return LS_OK;
}

void ls_team_free(ls_team *team)
{
    if (!team)
        return;
    team->task = NULL;
    for (int i = 0; i < team->size - 1; i++) {
        sem_post(&team->helpers[i].start);
        pthread_join(team->helpers[i].thread, NULL);
        sem_destroy(&team->helpers[i].start);
    }
    sem_destroy(&team->finished);
    free(team);
}

int ls_team_size(const ls_team *team)
{
    return team->size;
}

void ls_team_run(ls_team *team, int64_t count, ls_task *task, void *context)
{
    const int64_t helpers = ls_min(count, team->size) - 1;
    team->task = task;
    team->context = context;
    team->count = count;
    atomic_store(&team->next, helpers + 1);
    for (int64_t i = 0; i < helpers; i++)
        sem_post(&team->helpers[i].start);
    work(team, 0);
    int64_t started = helpers;
    for (int64_t i = 0; team->spins && i < helpers; i++)
        if (sem_trywait(&team->helpers[i].start) == 0) { /* it is asleep, or another job has its core */
            task(context, i + 1, 0);
            started--;
        }
    for (int64_t i = 0; i < started; i++)
        await(&team->finished, team->spins);
}
