#include "collectives/nccl.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/machine.h"
#include "collectives/nccl_abi.h"

static struct {
    ls_nccl_calls calls;
    char version[32], obstacle[512];
} library;

static void load(void)
{
    const char *named = getenv("LOCKSTEP_NCCL");
    if (named && strcmp(named, "none") == 0) {
        snprintf(library.obstacle, sizeof library.obstacle, "LOCKSTEP_NCCL is none");
        return;
    }
    void *handle = dlopen(named && *named ? named : "libnccl.so.2", RTLD_NOW);
    bool whole = handle;
#define FIND(name) whole = whole && (library.calls.name = (__typeof__(library.calls.name))dlsym(handle, "nccl" #name))
    FIND(GetVersion);
    FIND(GetUniqueId);
    FIND(GetErrorString);
    FIND(CommInitRankConfig);
    FIND(CommGetAsyncError);
    FIND(CommAbort);
    FIND(GroupStart);
    FIND(GroupEnd);
    FIND(ReduceScatter);
    FIND(AllGather);
    FIND(Broadcast);
    int version = 0;
    if (whole && library.calls.GetVersion(&version) == 0)
        snprintf(library.version, sizeof library.version, "%d.%d.%d", version / 10000, version / 100 % 100,
                 version % 100);
    if (!whole)
        snprintf(library.obstacle, sizeof library.obstacle,
                 "NCCL does not load (%.300s); install NCCL 2.14 or later, or name its libnccl.so.2 in LOCKSTEP_NCCL",
                 dlerror());
}

const char *ls_nccl_obstacle(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return *library.obstacle ? library.obstacle : NULL;
}

const char *ls_nccl_version(void)
{
    return library.version;
}

static void check(ls_nccl *nccl, int result)
{
    if (result && result != LS_NCCL_IN_PROGRESS)
        ls_first_error_keep(&nccl->error,
                            LS_FAIL(LS_FAILED, "NCCL failed: %s. %s; NCCL_DEBUG=INFO shows more",
                                    library.calls.GetErrorString(result),
                                    nccl->has_worked ? "A machine, a card or the network between them has probably "
                                                       "gone; repeating the command resumes from the last checkpoint"
                                                     : "In a container, /dev/shm is often too small: allow it 1 GB"));
}

static ls_status explain_hang(const ls_nccl *nccl)
{
    if (nccl->has_worked)
        return LS_FAIL(
            LS_FAILED,
            "an exchange between the GPUs has not finished in %g s. A card or a machine has probably hung, "
            "or the network between them: see `nvidia-smi`, and Xid errors in `dmesg`. Repeating the command "
            "resumes from the last checkpoint; if a step really takes this long, raise --exchange-timeout",
            nccl->patience);
    return LS_FAIL(LS_FAILED,
                   "the first exchange between the GPUs has not finished in %g s. The likely cause is peer-to-peer "
                   "copies that PCIe ACS or the IOMMU blocks: set NCCL_P2P_DISABLE=1. Between machines it is a wrong "
                   "network interface: set NCCL_SOCKET_IFNAME. LOCKSTEP_NCCL=none goes through host memory instead",
                   nccl->patience);
}

/* Returns whether NCCL is still busy with the latest call. */
static bool look(ls_nccl *nccl, double seconds)
{
    int state = 0;
    if (nccl->error.status == LS_OK)
        check(nccl, library.calls.CommGetAsyncError(nccl->comm, &state));
    check(nccl, state);
    const bool alarm = nccl->group->alarm && atomic_load(nccl->group->alarm);
    if (nccl->error.status == LS_OK && (alarm || seconds > nccl->patience)) {
        nccl->gave_up = true;
        ls_first_error_keep(&nccl->error, explain_hang(nccl));
    }
    return state == LS_NCCL_IN_PROGRESS && nccl->error.status == LS_OK;
}

static ls_status watch(void *watcher, double seconds)
{
    ls_nccl *nccl = watcher;
    look(nccl, seconds);
    return ls_first_error_raise(&nccl->error);
}

static void finish_call(ls_nccl *nccl, int result)
{
    check(nccl, result);
    for (const double start = ls_now(); look(nccl, ls_now() - start);)
        sched_yield();
}

void ls_nccl_open(ls_nccl *nccl, ls_device *device, const ls_transport *group, double patience)
{
    *nccl = (ls_nccl){.device = device, .group = group, .patience = patience};
    ls_nccl_id id = {0};
    if (group->rank == 0)
        check(nccl, library.calls.GetUniqueId(&id));
    ls_first_error_keep(&nccl->error, ls_agree(group, ls_first_error_raise(&nccl->error)));
    if (nccl->error.status != LS_OK)
        return;
    group->broadcast(group, &id, sizeof id, 0);
    ls_nccl_config config = {sizeof config, LS_NCCL_MAGIC, LS_NCCL_OLDEST, .blocking = false};
    finish_call(nccl, library.calls.CommInitRankConfig(&nccl->comm, group->size, id, group->rank, &config));
    device->watch = watch;
    device->watcher = nccl;
}

void ls_nccl_close(ls_nccl *nccl)
{
    if (nccl->comm)
        library.calls.CommAbort(nccl->comm);
    if (nccl->device)
        nccl->device->watch = NULL;
    nccl->comm = NULL;
}

/* NULL after a failure. */
static void *stream(ls_nccl *nccl)
{
    return nccl->comm && nccl->error.status == LS_OK ? nccl->device->runtime->stream(nccl->device) : NULL;
}

void ls_nccl_begin(ls_nccl *nccl)
{
    check(nccl, library.calls.GroupStart());
}

void ls_nccl_end(ls_nccl *nccl)
{
    const int result = library.calls.GroupEnd();
    if (nccl->comm)
        finish_call(nccl, result);
}

void ls_nccl_reduce_scatter(ls_nccl *nccl, double *values, int64_t each)
{
    if (stream(nccl))
        check(nccl, library.calls.ReduceScatter(values, values + nccl->group->rank * each, (size_t)each, LS_NCCL_DOUBLE,
                                                LS_NCCL_SUM, nccl->comm, stream(nccl)));
}

void ls_nccl_all_gather(ls_nccl *nccl, float *values, int64_t each)
{
    if (stream(nccl))
        check(nccl, library.calls.AllGather(values + nccl->group->rank * each, values, (size_t)each, LS_NCCL_FLOAT,
                                            nccl->comm, stream(nccl)));
}

void ls_nccl_broadcast(ls_nccl *nccl, float *values, int64_t count, int root)
{
    if (count && stream(nccl))
        check(nccl,
              library.calls.Broadcast(values, values, (size_t)count, LS_NCCL_FLOAT, root, nccl->comm, stream(nccl)));
}
