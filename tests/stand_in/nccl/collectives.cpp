/* Collectives and groups. An operation is checked when called, held until the caller polls, and then queued. */
#include <utility>

#include "communicator.h"
#include "memory.h"

using namespace stand_in;

namespace
{

thread_local int group_depth;
thread_local ncclComm_t group_comm;

ncclResult_t begin_progress(ncclComm_t comm)
{
    comm->polled = false;
    return comm->state = ncclInProgress;
}

/* The buffers may overlap only so that the smaller is this rank's part of the larger. */
Transfer checked_transfer(ncclComm_t comm, const Shape &shape, const void *from, void *to)
{
    const char *call = name_of(shape.collective);
    const size_t part = shape.count * element_size(shape.collective);
    const bool scatters = shape.collective == Collective::reduce_scatter;
    const bool gathers = shape.collective == Collective::all_gather;
    const size_t from_size = scatters ? part * comm->ranks : part, to_size = gathers ? part * comm->ranks : part;
    if (!part)
        return {shape};
    char *target = device_bytes(call, *comm->card, to, to_size);
    if (shape.collective == Collective::broadcast && comm->rank != shape.root)
        return {shape, nullptr, target};
    const char *source = device_bytes(call, *comm->card, from, from_size);
    const size_t own = comm->rank * part;
    const bool in_place = source + (scatters ? own : 0) == target + (gathers ? own : 0);
    if (!in_place && source < target + to_size && target < source + from_size)
        misuse("%s with buffers that overlap, but not in place", call);
    return {shape, source, target};
}

ncclResult_t issue(const Shape &shape, const void *from, void *to, ncclDataType_t type, ncclComm_t comm,
                   cudaStream_t stream)
{
    const std::lock_guard guard(big_lock);
    const char *call = name_of(shape.collective);
    if (!comm || shape.root < 0 || shape.root >= comm->ranks)
        return ncclInvalidArgument;
    if (type != (shape.collective == Collective::reduce_scatter ? ncclFloat64 : ncclFloat32))
        misuse("%s does not support data type %d here", call, type);
    check_settled(call, comm);
    if (comm->state)
        return comm->state;
    Card *card;
    if (current_card(&card) || card->sticky_error)
        return ncclUnhandledCudaError;
    if (card != comm->card)
        misuse("%s on a communicator of card %d while card %d is current", call, comm->card->index, card->index);
    check_stream(call, stream, *card);
    comm->held.push_back({checked_transfer(comm, shape, from, to), stream});
    if (!group_depth)
        return begin_progress(comm);
    if (group_comm && group_comm != comm)
        misuse("a group over several communicators is not supported");
    group_comm = comm;
    return ncclSuccess;
}

} // namespace

void stand_in::enqueue_operations(ncclComm_t comm)
{
    const std::shared_ptr<Channel> &channel = comm->channel;
    for (const Operation &operation : std::exchange(comm->held, {})) {
        cudaStream_t stream = operation.stream;
        check_stream(name_of(operation.transfer.shape.collective), stream, *comm->card);
        /* The operations of a communicator run in the order of issue, whatever their streams. */
        if (!channel->unfinished.empty())
            enqueue_wait(stream, channel->unfinished.back());
        const bool hangs = ++comm->issued >= comm->first_hanging;
        enqueue(stream, [channel, hangs, transfer = operation.transfer]() mutable {
            if (channel->exchange && (hangs || !channel->exchange->advance(transfer)))
                return false;
            channel->unfinished.pop_front();
            return true;
        });
        channel->unfinished.push_back(stream->end);
        stream->last_collective = stream->end[stream];
        comm->card->collectives++;
    }
}

ncclResult_t ncclGroupStart()
{
    group_depth++;
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd()
{
    if (!group_depth)
        return ncclInvalidUsage;
    if (--group_depth || !group_comm)
        return ncclSuccess;
    const std::lock_guard guard(big_lock);
    return begin_progress(std::exchange(group_comm, nullptr));
}

ncclResult_t ncclReduceScatter(const void *from, void *to, size_t count, ncclDataType_t type, ncclRedOp_t operation,
                               ncclComm_t comm, cudaStream_t stream)
{
    if (operation != ncclSum)
        misuse("ncclReduceScatter supports only ncclSum here");
    return issue({Collective::reduce_scatter, count}, from, to, type, comm, stream);
}

ncclResult_t ncclAllGather(const void *from, void *to, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream)
{
    return issue({Collective::all_gather, count}, from, to, type, comm, stream);
}

ncclResult_t ncclBroadcast(const void *from, void *to, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                           cudaStream_t stream)
{
    return issue({Collective::broadcast, count, root}, from, to, type, comm, stream);
}
