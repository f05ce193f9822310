#include "streams.h"

#include <memory>
#include <utility>

using namespace stand_in;

struct CUevent_st {
    Card *card;
    bool timed;
    Moment recorded;
    std::shared_ptr<uint64_t> time; /* Shared with the queue. */
};

namespace
{

/* Oldest first. Destroyed streams stay, since their work must still run and moments name them. */
std::vector<cudaStream_t> &all_streams()
{
    static auto *streams = new std::vector<cudaStream_t>;
    return *streams;
}

uint64_t items_before(const Moment &moment, cudaStream_t stream)
{
    const auto found = moment.find(stream);
    return found == moment.end() ? 0 : found->second;
}

void merge(Moment &moment, const Moment &other)
{
    for (const auto &[stream, items] : other)
        moment[stream] = std::max(moment[stream], items);
}

/* A failed card drops its work, and a hung one keeps it for ever. */
bool run_next_item(cudaStream_t stream)
{
    if (stream->card->hung)
        return false;
    if (!stream->card->sticky_error && !stream->queue.front()())
        return false;
    stream->queue.pop_front();
    stream->done++;
    return true;
}

void note_seen(const Moment &moment)
{
    for (const auto &[stream, items] : moment)
        stream->seen_done = std::max(stream->seen_done, items);
}

bool seems_busy(cudaStream_t stream)
{
    return stream->seen_done < stream->end[stream];
}

bool overlaps(cudaStream_t stream, uint64_t CUstream_st::*item)
{
    return std::any_of(all_streams().begin(), all_streams().end(), [&](cudaStream_t other) {
        return other->card == stream->card && other->*item > other->seen_done &&
               other->*item > items_before(stream->end, other);
    });
}

} // namespace

void stand_in::check_stream(const char *call, cudaStream_t stream, const Card &card)
{
    if (!stream)
        misuse("%s on the default stream", call);
    if (stream->destroyed)
        misuse("%s on a destroyed stream", call);
    if (stream->card != &card)
        misuse("%s on a stream of card %d while card %d is current", call, stream->card->index, card.index);
    if (stream->capture)
        misuse("%s on a stream that is being captured", call);
}

void stand_in::enqueue(cudaStream_t stream, Work work)
{
    stream->queue.push_back(std::move(work));
    stream->end[stream]++;
}

void stand_in::enqueue_wait(cudaStream_t stream, const Moment &moment)
{
    merge(stream->end, moment);
    enqueue(stream, [moment] { return reached(moment); });
}

bool stand_in::reached(const Moment &moment)
{
    return std::all_of(moment.begin(), moment.end(), [](const auto &part) { return part.first->done >= part.second; });
}

bool stand_in::advance_to(const Moment &moment)
{
    std::vector<cudaStream_t> behind;
    do {
        behind.clear();
        for (cudaStream_t stream : all_streams())
            if (!stream->queue.empty() && stream->done < items_before(moment, stream))
                behind.push_back(stream);
        arrange(behind.begin(), behind.end());
    } while (std::any_of(behind.begin(), behind.end(), run_next_item));
    return behind.empty();
}

void stand_in::wait_for(const Moment &moment)
{
    while (!advance_to(moment))
        pause_unlocked();
    note_seen(moment);
}

void stand_in::wait_for_card(const Card &card)
{
    Moment everything;
    for (cudaStream_t stream : all_streams())
        if (stream->card == &card && !stream->queue.empty())
            merge(everything, stream->end);
    wait_for(everything);
}

bool stand_in::overlaps_kernel(cudaStream_t stream)
{
    return overlaps(stream, &CUstream_st::last_kernel);
}

bool stand_in::overlaps_collective(cudaStream_t stream)
{
    return overlaps(stream, &CUstream_st::last_collective);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest)
{
    return on_card([&](Card &) {
        if (least)
            *least = 0;
        if (greatest)
            *greatest = -5;
        return cudaSuccess;
    });
}

/* A priority is only a hint, so the order ignores it. */
cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority)
{
    if (flags != cudaStreamNonBlocking)
        misuse("only cudaStreamNonBlocking streams are supported");
    return on_card([&](Card &card) {
        all_streams().push_back(*stream = new CUstream_st{&card});
        return cudaSuccess;
    });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    return on_any_card([&](Card &card) {
        check_stream("cudaStreamDestroy", stream, card);
        stream->destroyed = true;
        return card.sticky_error;
    });
}

/* The first query of a run does no work, so that a caller who asks only once is found out. */
cudaError_t cudaStreamQuery(cudaStream_t stream)
{
    return on_card([&](Card &card) {
        check_stream("cudaStreamQuery", stream, card);
        forbid_in_capture("cudaStreamQuery");
        if (seems_busy(stream) && !std::exchange(stream->polled, true)) {
            card.waits++;
            return cudaErrorNotReady;
        }
        if (!advance_to(stream->end))
            return cudaErrorNotReady;
        note_seen(stream->end);
        stream->polled = false;
        return card.sticky_error;
    });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    return on_card([&](Card &card) {
        check_stream("cudaStreamSynchronize", stream, card);
        forbid_in_capture("cudaStreamSynchronize");
        card.waits += seems_busy(stream) && !stream->polled;
        stream->polled = false;
        wait_for(Moment(stream->end));
        return card.sticky_error;
    });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags)
{
    return on_card([&](Card &card) {
        check_stream("cudaStreamWaitEvent", stream, card);
        if (!event || flags)
            return event ? cudaErrorInvalidValue : cudaErrorInvalidResourceHandle;
        if (event->card != &card)
            misuse("cudaStreamWaitEvent with an event of card %d on card %d", event->card->index, card.index);
        enqueue_wait(stream, event->recorded);
        return cudaSuccess;
    });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    if (flags & ~cudaEventDisableTiming)
        misuse("cudaEventDisableTiming is the only flag of an event that is supported");
    return on_card([&](Card &card) {
        *event = new CUevent_st{&card, !flags};
        return cudaSuccess;
    });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    return on_card([&](Card &card) {
        check_stream("cudaEventRecord", stream, card);
        if (!event || event->card != &card)
            return cudaErrorInvalidResourceHandle;
        if (event->timed)
            enqueue(stream, [time = event->time = std::make_shared<uint64_t>(), &card] {
                *time = card.blocks * card.block_nanoseconds;
                return true;
            });
        event->recorded = stream->end;
        return cudaSuccess;
    });
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end)
{
    return on_card([&](Card &card) {
        if (!start || !end || !start->time || !end->time || start->card != end->card)
            return cudaErrorInvalidResourceHandle;
        if (!reached(start->recorded) || !reached(end->recorded))
            return cudaErrorNotReady;
        *milliseconds = (float)(*end->time - *start->time) / 1e6F;
        return cudaSuccess;
    });
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    return on_any_card([&](Card &card) {
        if (!event)
            return cudaErrorInvalidResourceHandle;
        if (event->card != &card)
            misuse("cudaEventDestroy of an event of card %d while card %d is current", event->card->index, card.index);
        delete event;
        return card.sticky_error;
    });
}
