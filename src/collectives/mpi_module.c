/* The transport over MPI, built as a module so that the program runs where MPI is not installed.
 * MPI's default error handler ends the job, so its calls need no checks. */
#include <mpi.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <threads.h>

#include "base/common.h"
#include "collectives/transport.h"

enum { MOST_BYTES = 1 << 30 }; /* in one call: MPI's counts and offsets are ints */

typedef struct letterbox {
    MPI_Request request;
    int64_t calls; /* what a note holds; its kind is its tag */
} letterbox;

static struct {
    MPI_Comm ranks, notes;
    int rank, size;
    int *counts, *offsets;
    ls_greeting *greetings;
    atomic_int_least64_t calls; /* the collectives begun */
    letterbox *outgoing;        /* to each rank */
    int64_t *sent, taken;
    void (*leave)(void);
    bool started_here, raised_alarm;
} mpi;

static void reduce(const ls_transport *group, int64_t *values, int count, ls_reduction how)
{
    mpi.calls++;
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, how == LS_REDUCE_SUM ? MPI_SUM : MPI_MAX, mpi.ranks);
}

static void broadcast(const ls_transport *group, void *bytes, int64_t size, int root)
{
    mpi.calls++;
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
    mpi.calls++;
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
    mpi.calls++;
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

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it knows neither MPI_Test nor requests that outlive a call
static void send_note(const ls_post *post, int to, int kind)
{
    letterbox *box = &mpi.outgoing[to];
    int empty;
    MPI_Test(&box->request, &empty, MPI_STATUS_IGNORE);
    if (!empty)
        return;
    box->calls = mpi.calls;
    mpi.sent[to]++;
    MPI_Isend(&box->calls, 1, MPI_INT64_T, to, kind, mpi.notes, &box->request);
}

static ls_note receive_note(void)
{
    int64_t calls;
    MPI_Status envelope;
    MPI_Recv(&calls, 1, MPI_INT64_T, MPI_ANY_SOURCE, MPI_ANY_TAG, mpi.notes, &envelope);
    mpi.taken++;
    return (ls_note){envelope.MPI_SOURCE, envelope.MPI_TAG, calls > mpi.calls};
}

static bool take_note(const ls_post *post, ls_note *note)
{
    int arrived = false;
    /* A probe that finds nothing goes on to read the network, and only the next one sees what came. */
    for (int probe = 0; probe < 2 && !arrived; probe++)
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, mpi.notes, &arrived, MPI_STATUS_IGNORE);
    if (arrived)
        *note = receive_note();
    return arrived;
}

/* Not among the other collectives, where it could be taken for one of them by a rank that is out of step. */
static void await_all(void)
{
    MPI_Request barrier;
    MPI_Ibarrier(mpi.notes, &barrier);
    for (int done = false; !done; thrd_sleep(&(struct timespec){.tv_nsec = 1000000}, NULL))
        MPI_Test(&barrier, &done, MPI_STATUS_IGNORE);
}

/* MPI may not end while a message is under way. */
static void close_post(void)
{
    int64_t due;
    MPI_Reduce_scatter_block(mpi.sent, &due, 1, MPI_INT64_T, MPI_SUM, mpi.notes);
    while (mpi.taken < due)
        receive_note();
    for (int rank = 0; rank < mpi.size; rank++)
        MPI_Wait(&mpi.outgoing[rank].request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&mpi.notes);
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

static void close_connection(void)
{
    if (mpi.ranks != MPI_COMM_NULL) {
        close_post();
        MPI_Comm_free(&mpi.ranks);
    }
    free(mpi.counts);
    free(mpi.greetings);
    free(mpi.outgoing);
    free(mpi.sent);
    if (mpi.started_here)
        MPI_Finalize();
}

static int on_end(MPI_Comm self, int key, void *value, void *state)
{
    mpi.leave();
    return MPI_SUCCESS;
}

/* MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF, while all of MPI still works. */
static void call_at_end(void (*leave)(void))
{
    int key;
    mpi.leave = leave;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_end, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    MPI_Comm_free_keyval(&key);
}

/* Under `srun --mpi=pmi2`, Open MPI aborts unless it has a plug-in for that, which Debian's lacks. */
static bool understands_launcher(void)
{
#ifdef OPEN_MPI
    int provided, index;
    if (getenv("SLURM_STEP_NUM_TASKS") && getenv("PMI_SIZE") && !getenv("PMIX_RANK"))
        return MPI_T_init_thread(MPI_THREAD_SINGLE, &provided) == MPI_SUCCESS &&
               MPI_T_cvar_get_index("pmix_s2_major_version", &index) == MPI_SUCCESS;
#endif
    return true;
}

static bool allocate(void)
{
    mpi.counts = calloc(2 * (size_t)mpi.size, sizeof *mpi.counts);
    mpi.greetings = calloc((size_t)mpi.size, sizeof *mpi.greetings);
    mpi.outgoing = calloc((size_t)mpi.size, sizeof *mpi.outgoing);
    mpi.sent = calloc((size_t)mpi.size, sizeof *mpi.sent);
    if (!mpi.counts || !mpi.greetings || !mpi.outgoing || !mpi.sent)
        return false;
    mpi.offsets = mpi.counts + mpi.size;
    for (int rank = 0; rank < mpi.size; rank++)
        mpi.outgoing[rank].request = MPI_REQUEST_NULL;
    return true;
}

static void open_transport(ls_connection *connection)
{
    int local_size, threads;
    MPI_Comm local;
    MPI_Comm_dup(MPI_COMM_WORLD, &mpi.ranks);
    MPI_Comm_dup(MPI_COMM_WORLD, &mpi.notes);
    MPI_Comm_split_type(mpi.ranks, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &local);
    MPI_Comm_size(local, &local_size);
    MPI_Comm_free(&local);
    connection->transport = (ls_transport){mpi.rank,  mpi.size,       local_size, mpi.rank, reduce,
                                           broadcast, reduce_scatter, all_gather, use_alarm};
    connection->await_all = await_all;
    MPI_Query_thread(&threads);
    if (threads == MPI_THREAD_MULTIPLE)
        connection->post = (ls_post){send_note, take_note};
}

__attribute__((visibility("default"))) ls_transport_opener ls_transport_open;

bool ls_transport_open(ls_connection *connection, int version, const ls_greeting *own, void (*leave)(void))
{
    int running, provided;
    if (version != LS_TRANSPORT_VERSION || MPI_Initialized(&running) != MPI_SUCCESS)
        return false;
    if (!running && !understands_launcher())
        return true;
    mpi.started_here = !running;
    if (!running && MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided) != MPI_SUCCESS)
        return false;
    if (running)
        call_at_end(leave);
    mpi.ranks = MPI_COMM_NULL;
    mpi.taken = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &mpi.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &mpi.size);
    if (!allocate())
        return false;
    MPI_Allgather(own, sizeof *own, MPI_BYTE, mpi.greetings, sizeof *own, MPI_BYTE, MPI_COMM_WORLD);
    *connection = (ls_connection){{mpi.rank, mpi.size}, mpi.greetings, .close = close_connection};
    for (int rank = 0; rank < mpi.size; rank++)
        if (strcmp(mpi.greetings[rank].version, own->version) != 0)
            return true;
    open_transport(connection);
    return true;
}
