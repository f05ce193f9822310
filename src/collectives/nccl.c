#include "collectives/nccl.h"

#include <dlfcn.h>
#include <math.h>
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
    FIND(GetLastError);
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
    if (!result || result == LS_NCCL_IN_PROGRESS)
        return;
    const char *detail = library.calls.GetLastError(NULL);
    ls_first_error_keep(&nccl->error,
                        LS_FAIL(LS_FAILED, "NCCL failed: %s%s%.200s. %s; NCCL_DEBUG=INFO shows more",
                                library.calls.GetErrorString(result), *detail ? ": " : "", detail,
                                nccl->has_worked ? "A machine, a card or the network between them has probably "
                                                   "gone; repeating the command resumes from the last checkpoint"
                                                 : "In a container, /dev/shm is often too small: allow it 1 GB. "
                                                   "LOCKSTEP_NCCL=none does without NCCL"));
}

/* The first exchange is tiny, so a fault of peer-to-peer copies can also show later. */
static void explain_hang(const ls_nccl *nccl, char text[LS_MESSAGE_SIZE])
{
    if (nccl->has_worked)
        snprintf(text, LS_MESSAGE_SIZE,
                 "an exchange between the GPUs has not finished in %g s. A card or a machine has probably hung, "
                 "or the network between them: see `nvidia-smi`, and Xid errors in `dmesg`. Repeating the command "
                 "resumes from the last checkpoint; if it hangs again, set NCCL_P2P_DISABLE=1, and if a step really "
                 "takes this long, raise --exchange-timeout",
                 nccl->patience);
    else
        snprintf(text, LS_MESSAGE_SIZE,
                 "the first exchange between the GPUs has not finished in %g s. The likely cause is peer-to-peer "
                 "copies that PCIe ACS or the IOMMU blocks: set NCCL_P2P_DISABLE=1. Between machines it is a wrong "
                 "network interface: set NCCL_SOCKET_IFNAME. LOCKSTEP_NCCL=none goes through host memory instead",
                 nccl->patience);
}

/* The seconds that an orderly end gets before the watchdog's. */
static double grace(const ls_nccl *nccl)
{
    return fmin(fmax(nccl->patience, 2), 30);
}

/* Covers the time from a call of NCCL to the next wait for the device. */
static void guard(const ls_nccl *nccl)
{
    char hang[LS_MESSAGE_SIZE];
    explain_hang(nccl, hang);
    ls_watchdog_set(nccl->watchdog, nccl->patience + grace(nccl),
                    nccl->error.status == LS_OK ? hang : nccl->error.message);
}

/* `seconds` is 0 at the start of a wait. Returns whether NCCL is still busy with the latest call. */
static bool look(ls_nccl *nccl, double seconds)
{
    /* Looks come all the time, so a long gap is time spent stopped, as by Ctrl-Z. */
    nccl->waited = seconds == 0 ? 0 : nccl->waited + fmin(seconds - nccl->last_look, 1);
    nccl->last_look = seconds;
    int state = 0;
    if (nccl->error.status == LS_OK)
        check(nccl, library.calls.CommGetAsyncError(nccl->comm, &state));
    check(nccl, state);
    if (nccl->error.status == LS_OK &&
        (nccl->group->alarm(nccl->group, LS_CHECK_ALARM) || nccl->waited > nccl->patience)) {
        nccl->gave_up = true;
        nccl->error.status = LS_FAILED;
        explain_hang(nccl, nccl->error.message);
    }
    return state == LS_NCCL_IN_PROGRESS && nccl->error.status == LS_OK;
}

static ls_status watch(void *watcher, double seconds)
{
    ls_nccl *nccl = watcher;
    look(nccl, seconds);
    if (nccl->error.status == LS_OK)
        ls_watchdog_rest(nccl->watchdog);
    else
        guard(nccl);
    return ls_first_error_raise(&nccl->error);
}

static void finish_call(ls_nccl *nccl, int result)
{
    check(nccl, result);
    const double start = ls_now();
    for (bool busy = look(nccl, 0); busy; busy = look(nccl, ls_now() - start))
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
    nccl->watchdog = ls_watchdog_new("The driver or NCCL");
    guard(nccl);
    finish_call(nccl, library.calls.CommInitRankConfig(&nccl->comm, group->size, id, group->rank, &config));
    device->watch = nccl->error.status == LS_OK ? watch : NULL; /* the device may yet do without NCCL */
    device->watcher = nccl;
}

void ls_nccl_close(ls_nccl *nccl, ls_status cause)
{
    if (cause != LS_OK)
        ls_watchdog_set(nccl->watchdog, grace(nccl), ls_error());
    else
        ls_watchdog_set(nccl->watchdog, nccl->patience + grace(nccl), "NCCL does not close; the run's files are whole");
    if (nccl->comm)
        library.calls.CommAbort(nccl->comm);
    ls_watchdog_free(nccl->watchdog);
    nccl->watchdog = NULL;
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
    guard(nccl);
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
