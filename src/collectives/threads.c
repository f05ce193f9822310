#include "collectives/threads.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/machine.h"
#include "base/memory.h"
#include "base/team.h"

enum { SPINS = 20000 }; /* a sleep and a wake-up would cost more than a small collective */

typedef struct meeting {
    const ls_transport *processes;
    int count, spins;
    int64_t *first_rank; /* of each process, and then the total */
    int64_t *bounds;     /* of the processes' parts */
    void **offered;      /* each thread's array */
    atomic_int arrived, round;
    atomic_bool alarm;
    pthread_mutex_t lock;
    pthread_cond_t moved_on;
    ls_rank_task *task;
    void *context;
    ls_status status;
} meeting;

static void barrier(meeting *m)
{
    const int round = atomic_load(&m->round);
    if (atomic_fetch_add(&m->arrived, 1) + 1 == m->count) {
        atomic_store(&m->arrived, 0);
        pthread_mutex_lock(&m->lock);
        atomic_store(&m->round, !round);
        pthread_cond_broadcast(&m->moved_on);
        pthread_mutex_unlock(&m->lock);
        return;
    }
    for (int i = 0; i < m->spins; i++)
        if (atomic_load(&m->round) != round)
            return;
    pthread_mutex_lock(&m->lock);
    while (atomic_load(&m->round) == round)
        pthread_cond_wait(&m->moved_on, &m->lock);
    pthread_mutex_unlock(&m->lock);
}

/* Each collective brings the threads' arrays together in the first one's, which goes between the processes. */

static int offer(const ls_transport *group, void *values)
{
    meeting *m = group->context;
    const int thread = group->rank - (int)m->first_rank[m->processes->rank];
    m->offered[thread] = values;
    barrier(m);
    return thread;
}

static void collect(meeting *m, int thread, ls_range bytes)
{
    barrier(m);
    if (thread)
        memcpy((char *)m->offered[thread] + bytes.begin, (char *)m->offered[0] + bytes.begin,
               (size_t)(bytes.end - bytes.begin));
    barrier(m);
}

static const int64_t *process_bounds(meeting *m, const int64_t *bounds)
{
    for (int p = 0; p <= m->processes->size; p++)
        m->bounds[p] = bounds[m->first_rank[p]];
    return m->bounds;
}

static void reduce(const ls_transport *group, int64_t *values, int count, ls_reduction how)
{
    meeting *m = group->context;
    const int thread = offer(group, values);
    for (int other = 1; !thread && other < m->count; other++) {
        const int64_t *theirs = m->offered[other];
        for (int i = 0; i < count; i++)
            values[i] = how == LS_REDUCE_SUM ? values[i] + theirs[i] : ls_max(values[i], theirs[i]);
    }
    if (!thread)
        m->processes->reduce(m->processes, values, count, how);
    collect(m, thread, (ls_range){0, count * (int64_t)sizeof *values});
}

static void broadcast(const ls_transport *group, void *bytes, int64_t size, int root)
{
    meeting *m = group->context;
    const int thread = offer(group, bytes);
    int process = 0;
    while (m->first_rank[process + 1] <= root)
        process++;
    if (!thread && process == m->processes->rank && root != group->rank)
        memcpy(bytes, m->offered[root - group->rank], (size_t)size);
    if (!thread)
        m->processes->broadcast(m->processes, bytes, size, process);
    collect(m, thread, (ls_range){0, size});
}

static void reduce_scatter(const ls_transport *group, double *values, const int64_t *bounds)
{
    meeting *m = group->context;
    const int thread = offer(group, values);
    const ls_range share = ls_share(bounds[group->size], m->count, thread);
    double *total = m->offered[0];
    for (int other = 1; other < m->count; other++) {
        const double *theirs = m->offered[other];
        for (int64_t i = share.begin; i < share.end; i++)
            total[i] += theirs[i];
    }
    barrier(m);
    if (!thread)
        m->processes->reduce_scatter(m->processes, values, process_bounds(m, bounds));
    const int64_t width = sizeof *values;
    collect(m, thread, (ls_range){bounds[group->rank] * width, bounds[group->rank + 1] * width});
}

static void all_gather(const ls_transport *group, float *values, const int64_t *bounds)
{
    meeting *m = group->context;
    const int thread = offer(group, values);
    const int64_t first = bounds[group->rank], width = sizeof *values;
    if (thread)
        memcpy((float *)m->offered[0] + first, values + first, (size_t)((bounds[group->rank + 1] - first) * width));
    barrier(m);
    if (!thread)
        m->processes->all_gather(m->processes, values, process_bounds(m, bounds));
    collect(m, thread, (ls_range){0, bounds[group->size] * width});
}

static bool use_alarm(const ls_transport *group, ls_alarm action)
{
    meeting *m = group->context;
    const bool first = group->rank == m->first_rank[m->processes->rank];
    const bool raised_anywhere = first && m->processes->alarm(m->processes, action);
    if (raised_anywhere || action != LS_CHECK_ALARM)
        atomic_store(&m->alarm, action != LS_CLEAR_ALARM);
    return atomic_load(&m->alarm);
}

static void run_rank(void *context, int64_t index, int thread)
{
    meeting *m = context;
    const ls_transport *processes = m->processes;
    const ls_transport group = {.rank = (int)m->first_rank[processes->rank] + thread,
                                .size = (int)m->first_rank[processes->size],
                                .local_size = processes->local_size,
                                .process = processes->rank,
                                .reduce = reduce,
                                .broadcast = broadcast,
                                .reduce_scatter = reduce_scatter,
                                .all_gather = all_gather,
                                .alarm = use_alarm,
                                .context = m};
    if (thread)
        ls_group_follow();
    const ls_status status = m->task(m->context, group.size == processes->size ? processes : &group, thread);
    if (!thread)
        m->status = status;
}

ls_status ls_run_ranks(const ls_transport *processes, int count, ls_rank_task *task, void *context)
{
    const bool spin = count * processes->local_size <= ls_machine_limits().cpus;
    meeting m = {processes,
                 count,
                 spin ? SPINS : 0,
                 .lock = PTHREAD_MUTEX_INITIALIZER,
                 .moved_on = PTHREAD_COND_INITIALIZER,
                 .task = task,
                 .context = context};
    ls_arena arena = {0};
    ls_team *team = NULL;
    m.first_rank = ls_arena_zeroed(&arena, (processes->size + 1) * (int64_t)sizeof(int64_t));
    m.bounds = ls_arena_take(&arena, (processes->size + 1) * (int64_t)sizeof(int64_t));
    m.offered = ls_arena_take(&arena, count * (int64_t)sizeof(void *));
    const bool ready = m.first_rank && m.bounds && m.offered;
    m.status = ls_agree(processes, ready ? ls_team_new(&team, count, false) : LS_OUT_OF_MEMORY());
    if (ready && m.status == LS_OK) {
        for (int p = processes->rank + 1; p <= processes->size; p++)
            m.first_rank[p] = count;
        processes->reduce(processes, m.first_rank, processes->size + 1, LS_REDUCE_SUM);
        ls_team_run(team, count, run_rank, &m);
    }
    ls_team_free(team);
    ls_arena_free(&arena);
    return m.status;
}
