/* The transport over MPI, built as a module so that the program runs where MPI is not installed.
 * MPI's default error handler ends the job, so its calls need no checks. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "collectives/transport.h"

enum { MOST_BYTES = 1 << 30 }; /* in one call: MPI's counts and offsets are ints */

static struct {
    MPI_Comm ranks;
    int rank, size;
    int *counts, *offsets;
    bool started_here, raised_alarm;
} mpi;

static void reduce(const ls_transport *group, int64_t *values, int count, ls_reduction how)
{
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, how == LS_REDUCE_SUM ? MPI_SUM : MPI_MAX, mpi.ranks);
}

static void broadcast(const ls_transport *group, void *bytes, int64_t size, int root)
{
    for (int64_t at = 0; at < size; at += MOST_BYTES)
        MPI_Bcast((char *)bytes + at, (int)ls_min(MOST_BYTES, size - at), MPI_BYTE, root, mpi.ranks);
}

/* Describes each rank's part of the elements from `first` on, `most` at most. */
static void set_window(const int64_t *bounds, int64_t first, int64_t most)
{
    for (int r = 0; r < mpi.size; r++) {
        mpi.offsets[r] = (int)ls_min(ls_max(bounds[r] - first, 0), most);
        mpi.counts[r] = (int)ls_min(ls_max(bounds[r + 1] - first, 0), most) - mpi.offsets[r];
    }
}

static void reduce_scatter(const ls_transport *group, double *values, const int64_t *bounds)
{
    const int64_t most = MOST_BYTES / sizeof *values;
    for (int64_t first = 0; first < bounds[mpi.size]; first += most) {
        set_window(bounds, first, most);
        double *window = values + first;
        MPI_Reduce_scatter(MPI_IN_PLACE, window, mpi.counts, MPI_DOUBLE, MPI_SUM, mpi.ranks);
        /* In place, MPI leaves a rank's part at the front. */
        memmove(window + mpi.offsets[mpi.rank], window, (size_t)mpi.counts[mpi.rank] * sizeof *values);
    }
}

static void all_gather(const ls_transport *group, float *values, const int64_t *bounds)
{
    const int64_t most = MOST_BYTES / sizeof *values;
    for (int64_t first = 0; first < bounds[mpi.size]; first += most) {
        set_window(bounds, first, most);
        MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, values + first, mpi.counts, mpi.offsets, MPI_FLOAT,
                       mpi.ranks);
    }
}

/* An empty message to every rank, this one included. */
static bool use_alarm(const ls_transport *group, ls_alarm action)
{
    int raised = mpi.raised_alarm;
    if (action == LS_CLEAR_ALARM) {
        MPI_Allreduce(MPI_IN_PLACE, &raised, 1, MPI_INT, MPI_SUM, mpi.ranks);
        for (int i = 0; i < raised; i++)
            MPI_Recv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, mpi.ranks, MPI_STATUS_IGNORE);
        mpi.raised_alarm = false;
        return false;
    }
    if (action == LS_RAISE_ALARM) {
        // NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): a freed request needs no wait
        for (int rank = 0; !raised && rank < mpi.size; rank++) {
            MPI_Request request;
            MPI_Isend(NULL, 0, MPI_BYTE, rank, 0, mpi.ranks, &request);
            MPI_Request_free(&request);
        }
        mpi.raised_alarm = true;
        return true;
    }
    MPI_Iprobe(MPI_ANY_SOURCE, 0, mpi.ranks, &raised, MPI_STATUS_IGNORE);
    return raised;
}

static void close_transport(void)
{
    free(mpi.counts);
    MPI_Comm_free(&mpi.ranks);
    if (mpi.started_here)
        MPI_Finalize();
}

__attribute__((visibility("default"))) ls_transport_opener ls_transport_open;

bool ls_transport_open(ls_transport *transport, int version)
{
    int running, provided, local_size;
    MPI_Comm local;
    if (version != LS_TRANSPORT_VERSION || MPI_Initialized(&running) != MPI_SUCCESS)
        return false;
    mpi.started_here = !running;
    if (!running && MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided) != MPI_SUCCESS)
        return false;
    MPI_Comm_dup(MPI_COMM_WORLD, &mpi.ranks);
    MPI_Comm_rank(mpi.ranks, &mpi.rank);
    MPI_Comm_size(mpi.ranks, &mpi.size);
    MPI_Comm_split_type(mpi.ranks, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &local);
    MPI_Comm_size(local, &local_size);
    MPI_Comm_free(&local);
    mpi.counts = calloc(2 * (size_t)mpi.size, sizeof(int));
    if (!mpi.counts)
        return false;
    mpi.offsets = mpi.counts + mpi.size;
    *transport = (ls_transport){mpi.rank,  mpi.size,       local_size, mpi.rank,  reduce,
                                broadcast, reduce_scatter, all_gather, use_alarm, close_transport};
    return true;
}
