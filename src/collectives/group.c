#include "collectives/group.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "collectives/launcher.h"

/* A rank that is slow to start cannot yet be told from a lost one, so the start gets this many times the patience. */
enum { START_FACTOR = 10, USUAL_PATIENCE = 60 };

// clang-format off
static void reduce_alone(const ls_transport *group, int64_t *values, int count, ls_reduction how) {}
static void broadcast_alone(const ls_transport *group, void *bytes, int64_t size, int root) {}
static void reduce_scatter_alone(const ls_transport *group, double *values, const int64_t *bounds) {}
static void all_gather_alone(const ls_transport *group, float *values, const int64_t *bounds) {}
static bool alarm_alone(const ls_transport *group, ls_alarm action) { return false; }
// clang-format on

static const ls_transport alone = {
    0, 1, 1, 0, reduce_alone, broadcast_alone, reduce_scatter_alone, all_gather_alone, alarm_alone};
static _Thread_local bool follows;
static ls_connection joined; /* a process joins MPI once in its life */
static bool failed_to_join;
static ls_heartbeat *heartbeat;
static ls_watchdog *watchdog;
static _Atomic double patience = USUAL_PATIENCE;

const ls_transport *ls_group_alone(void)
{
    return &alone;
}

/* Open MPI's plug-ins look its symbols up globally. */
static ls_transport_opener *load_module(void)
{
    void *module = dlopen("liblockstep-mpi.so", RTLD_NOW | RTLD_GLOBAL);
    return module ? (ls_transport_opener *)dlsym(module, "ls_transport_open") : NULL;
}

const char *ls_mpi_obstacle(void)
{
    return load_module() ? NULL : dlerror();
}

void ls_group_heed(const ls_settings *settings)
{
    if (!settings || !ls_settings_entry(settings, "rank-timeout"))
        return;
    patience = ls_real(settings, "rank-timeout");
    ls_heartbeat_allow(heartbeat, patience);
}

ls_process_name ls_name_process(int process)
{
    return ls_name_greeter(joined.greetings, process);
}

static int count_with_version(const char *version)
{
    int count = 0;
    for (int rank = 0; rank < joined.transport.size; rank++)
        count += strcmp(joined.greetings[rank].version, version) == 0;
    return count;
}

static ls_status name_odd_version(void)
{
    int usual = 0, odd = 0;
    for (int rank = 0, most = 0; rank < joined.transport.size; rank++) {
        const int count = count_with_version(joined.greetings[rank].version);
        usual = count > most ? rank : usual;
        most = (int)ls_max(most, count);
    }
    while (strcmp(joined.greetings[odd].version, joined.greetings[usual].version) == 0)
        odd++;
    return LS_FAIL(LS_BAD_INPUT, "%s runs %s, but %s runs %s; install one build on all hosts",
                   ls_name_process(odd).text, joined.greetings[odd].version, ls_name_process(usual).text,
                   joined.greetings[usual].version);
}

static ls_status join(void)
{
    ls_greeting own = {0};
    gethostname(own.host, sizeof own.host - 1);
    snprintf(own.version, sizeof own.version, "lockstep " LS_VERSION " (MPI module %d)", LS_TRANSPORT_VERSION);
    const long rank = ls_launched_rank();
    ls_transport_opener *open_transport = load_module();
    if (!open_transport)
        return LS_FAIL(LS_BAD_INPUT,
                       "an MPI launcher started rank %ld on %s, but its MPI module does not load (%s). Install "
                       "libopenmpi-dev and run `make` again, or use --workers with no launcher",
                       rank, own.host, dlerror());
    char late[512];
    snprintf(late, sizeof late,
             "rank %ld on %s has waited %g s for the others to start. One that does not say this too is stopped or "
             "cut off; if all say it, a firewall or the choice of network interface keeps them apart",
             rank, own.host, START_FACTOR * patience);
    watchdog = ls_watchdog_new("MPI");
    ls_watchdog_set(watchdog, START_FACTOR * patience, late);
    const bool opened = watchdog && open_transport(&joined, LS_TRANSPORT_VERSION, &own, ls_group_leave);
    ls_watchdog_rest(watchdog);
    if (!opened)
        return LS_FAIL(LS_FAILED,
                       "rank %ld on %s cannot start MPI: memory ran out, or its liblockstep-mpi.so is from another "
                       "build than the program",
                       rank, own.host);
    if (joined.post.send)
        return ls_heartbeat_start(&heartbeat, &joined, watchdog, patience);
    if (joined.transport.reduce && joined.transport.rank == 0)
        fprintf(stderr,
                "Notice: this MPI lacks MPI_THREAD_MULTIPLE, so a stopped or cut-off rank will go unnoticed.\n");
    return LS_OK;
}

ls_status ls_group_join(const ls_transport **out)
{
    if (ls_is_launched() && !joined.transport.size) {
        const ls_status status = join();
        failed_to_join = status != LS_OK;
        LS_TRY(status);
    }
    *out = joined.transport.size ? &joined.transport : &alone;
    return (*out)->reduce ? ls_check_launcher((*out)->size) : name_odd_version();
}

/* A rank that failed alone leaves MPI open, which tells the launcher to end the others. */
void ls_group_leave(void)
{
    if (joined.transport.size && !failed_to_join) {
        ls_heartbeat_leave(heartbeat, ls_error());
        if (joined.await_all)
            joined.await_all();
        ls_heartbeat_stop(heartbeat);
        char late[512];
        snprintf(late, sizeof late, "%s has waited %g s for the others to close; the run's files are whole",
                 ls_name_process(joined.transport.rank).text, patience);
        ls_watchdog_set(watchdog, patience, late);
        joined.close();
    }
    ls_watchdog_free(watchdog);
    joined = (ls_connection){0};
    heartbeat = NULL;
    watchdog = NULL;
}

bool ls_group_leads(void)
{
    const long rank = joined.transport.size ? joined.transport.rank : ls_launched_rank();
    return !follows && (rank == 0 || failed_to_join);
}

void ls_group_follow(void)
{
    follows = true;
}

ls_status ls_agree(const ls_transport *group, ls_status status)
{
    int64_t from_last = status == LS_OK ? 0 : group->size - group->rank;
    group->reduce(group, &from_last, 1, LS_REDUCE_MAX);
    if (!from_last || group->size == 1)
        return status;
    const int first = group->size - (int)from_last;
    struct {
        ls_status status;
        int process;
        char message[LS_MESSAGE_SIZE];
    } failure = {.status = status, .process = group->process};
    snprintf(failure.message, sizeof failure.message, "%s", ls_error());
    group->broadcast(group, &failure, sizeof failure, first);
    return failure.process ? LS_FAIL(failure.status, "on rank %d (%s): %s", failure.process,
                                     joined.greetings[failure.process].host, failure.message)
                           : LS_FAIL(failure.status, "%s", failure.message);
}

ls_alike ls_find_alike(const ls_transport *group, uint64_t key)
{
    enum { AT_ONCE = 256 };
    ls_alike alike = {0};
    for (int first = 0; first < group->size; first += AT_ONCE) {
        int64_t keys[AT_ONCE] = {0};
        const int count = (int)ls_min(AT_ONCE, group->size - first);
        if (group->rank >= first && group->rank < first + count)
            keys[group->rank - first] = (int64_t)key;
        group->reduce(group, keys, count, LS_REDUCE_SUM);
        for (int i = 0; i < count; i++) {
            alike.count += keys[i] == (int64_t)key;
            alike.index += keys[i] == (int64_t)key && first + i < group->rank;
        }
    }
    return alike;
}
