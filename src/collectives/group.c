#include "collectives/group.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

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
static ls_transport joined; /* a process joins MPI once in its life */

const ls_transport *ls_group_alone(void)
{
    return &alone;
}

static long variable(const char *name)
{
    const char *value = getenv(name);
    return value ? strtol(value, NULL, 10) : 0;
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

static ls_status check_launcher(int size)
{
    const long torchrun = getenv("RANK") ? variable("WORLD_SIZE") : 0, srun = variable("SLURM_STEP_NUM_TASKS");
    if (size == 1 && torchrun > 1)
        return LS_FAIL(LS_BAD_INPUT,
                       "torchrun started %ld copies, which cannot join one run. Start one, with no launcher: "
                       "`lockstep train ... --workers %ld`; across machines, use `mpirun -n %ld lockstep train ...`",
                       torchrun, torchrun, torchrun);
    if (size == 1 && srun > 1)
        return LS_FAIL(LS_BAD_INPUT,
                       "srun started %ld copies without PMIx, so they cannot join one run. Use "
                       "`srun --mpi=pmix lockstep train ...`, or `mpirun lockstep train ...` in the batch script",
                       srun);
    if (size == 1 && variable("PMI_SIZE") > 1)
        return LS_FAIL(LS_BAD_INPUT, "this launcher belongs to another MPI than the one lockstep was built with; "
                                     "use that one's `mpirun -n N lockstep train ...`");
    return LS_OK;
}

ls_status ls_group_join(const ls_transport **out)
{
    const bool launched = variable("OMPI_COMM_WORLD_SIZE") > 1 || variable("PMI_SIZE") > 1 ||
                          (getenv("PMIX_RANK") && !getenv("OMPI_COMM_WORLD_SIZE"));
    if (launched && !joined.size) {
        ls_transport_opener *open_transport = load_module();
        if (!open_transport)
            return LS_FAIL(LS_BAD_INPUT,
                           "an MPI launcher started this program, but its MPI module does not load (%s). Install "
                           "libopenmpi-dev and run `make` again, or use --workers with no launcher",
                           dlerror());
        if (!open_transport(&joined, LS_TRANSPORT_VERSION))
            return LS_FAIL(LS_FAILED, "cannot start MPI; is liblockstep-mpi.so from the same build as this program?");
    }
    *out = joined.size ? &joined : &alone;
    return check_launcher((*out)->size);
}

void ls_group_leave(void)
{
    if (joined.size)
        joined.close();
    joined = (ls_transport){0};
}

bool ls_group_leads(void)
{
    return !follows && (joined.size ? joined.rank == 0 : variable("OMPI_COMM_WORLD_RANK") == 0);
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
    return failure.process ? LS_FAIL(failure.status, "on rank %d: %s", failure.process, failure.message)
                           : LS_FAIL(failure.status, "%s", failure.message);
}

ls_status ls_agree_on_input(const ls_transport *group, uint64_t hash)
{
    uint64_t first = hash;
    group->broadcast(group, &first, sizeof first, 0);
    return ls_agree(group,
                    first == hash
                        ? LS_OK
                        : LS_FAIL(LS_BAD_INPUT, "the data, the settings or lockstep's version differ from rank 0's"));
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
