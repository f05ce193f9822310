#include "communicator.h"

#include <csignal>
#include <cstring>
#include <sys/random.h>
#include <unistd.h>
#include <utility>

using namespace stand_in;

namespace
{

constexpr char ID_PREFIX[] = "/lockstep-stand-in-";

void read_fault(ncclComm_t comm)
{
    const char *given = getenv("STAND_IN_NCCL");
    const std::string fault = given ? given : "";
    if (fault == "no-init")
        comm->fails_to_meet = true;
    else if (fault == "stuck-init")
        comm->never_meets = true;
    else if (read_number(fault, "error", &comm->first_hanging))
        comm->reports_hang = true;
    else if (read_number(fault, "stuck-abort", &comm->first_hanging))
        comm->never_aborts = true;
    else if (!fault.empty() && !read_number(fault, "hang", &comm->first_hanging))
        misuse("STAND_IN_NCCL has the unknown fault \"%s\"", given);
}

/* A card works while its host does something else, such as wait for a peer. So a peer's wait must force this rank's
 * queued operations too. The host gets some time to do that first, which keeps the usual order repeatable. */
void serve_peers(const std::shared_ptr<Channel> &channel)
{
    constexpr int PATIENCE_MICROSECONDS = 5000;
    const std::lock_guard guard(big_lock);
    const auto is_awaited = [&] {
        return channel->exchange && !channel->unfinished.empty() && channel->exchange->is_awaited();
    };
    while (channel->exchange) {
        const bool was_awaited = is_awaited();
        pause_unlocked(PATIENCE_MICROSECONDS);
        while (was_awaited && is_awaited()) {
            advance_to(Moment(channel->unfinished.front()));
            pause_unlocked();
        }
    }
}

/* Signals belong to the program's own threads. */
void start_serving(ncclComm_t comm)
{
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    comm->progress = std::thread(serve_peers, comm->channel);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

ncclResult_t meet(ncclComm_t comm)
{
    if (!comm->channel->exchange)
        return comm->never_meets ? ncclInProgress : ncclSystemError;
    const Exchange::Meeting meeting = comm->channel->exchange->meet();
    if (meeting == Exchange::Meeting::waiting)
        return ncclInProgress;
    if (meeting != Exchange::Meeting::complete)
        return meeting == Exchange::Meeting::shared_card ? ncclInvalidUsage : ncclSystemError;
    comm->met = true;
    start_serving(comm);
    return ncclSuccess;
}

/* The first poll after a call never succeeds, so that a caller who asks only once is found out. */
void poll(ncclComm_t comm)
{
    if (comm->state == ncclSuccess && comm->reports_hang && comm->issued >= comm->first_hanging)
        comm->state = ncclRemoteError;
    if (comm->state != ncclInProgress || !std::exchange(comm->polled, true))
        return;
    comm->state = comm->met ? ncclSuccess : meet(comm);
    enqueue_operations(comm);
}

} // namespace

void stand_in::check_settled(const char *call, ncclComm_t comm)
{
    if (comm->state == ncclInProgress)
        misuse("%s before ncclCommGetAsyncError has given ncclSuccess", call);
}

ncclResult_t ncclGetVersion(int *version)
{
    *version = 22809;
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result)
{
    static const char *const meanings[] = {"no error",
                                           "unhandled cuda error",
                                           "unhandled system error",
                                           "internal error",
                                           "invalid argument",
                                           "invalid usage",
                                           "remote process exited or network error",
                                           "operation in progress"};
    return meanings[result];
}

const char *ncclGetLastError(ncclComm_t comm)
{
    return "as STAND_IN_NCCL asks";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    unsigned long long random;
    if (getrandom(&random, sizeof random, 0) < 0)
        return ncclSystemError;
    *id = {};
    snprintf(id->internal, sizeof id->internal, "%s%d-%llx", ID_PREFIX, getpid(), random);
    return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int ranks, ncclUniqueId id, int rank, ncclConfig_t *config)
{
    const std::lock_guard guard(big_lock);
    *comm = nullptr;
    if (!config || config->blocking)
        misuse("only non-blocking communicators are supported");
    if (strncmp(id.internal, ID_PREFIX, strlen(ID_PREFIX)) != 0 || id.internal[sizeof id.internal - 1])
        misuse("ncclCommInitRankConfig with an id that ncclGetUniqueId did not make");
    if (config->magic != 0xcafebeef || config->size < sizeof *config || rank < 0 || rank >= ranks)
        return ncclInvalidArgument;
    Card *card;
    if (current_card(&card) || card->sticky_error)
        return ncclUnhandledCudaError;
    *comm = new ncclComm{card, ranks, rank};
    read_fault(*comm);
    if (!(*comm)->never_meets && !(*comm)->fails_to_meet)
        (*comm)->channel->exchange.emplace(id.internal, ranks, rank, card->index);
    return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state)
{
    if (!comm)
        return ncclInvalidArgument;
    const std::lock_guard guard(big_lock);
    poll(comm);
    *state = comm->state;
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    if (!comm)
        return ncclSuccess;
    while (comm->never_aborts)
        pause();
    {
        const std::lock_guard guard(big_lock);
        comm->channel->exchange.reset();
    }
    if (comm->progress.joinable())
        comm->progress.join();
    delete comm;
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    if (comm) {
        const std::lock_guard guard(big_lock);
        check_settled("ncclCommDestroy", comm);
        if (comm->issued >= comm->first_hanging)
            misuse("ncclCommDestroy would wait for ever for an operation that hangs; call ncclCommAbort");
        if (!comm->channel->unfinished.empty())
            wait_for(Moment(comm->channel->unfinished.back()));
    }
    return ncclCommAbort(comm);
}
