/* Lazy streams: queued work runs only when something waits for it. */
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "cards.h"

namespace stand_in
{

/* Returns false if it is waiting for another rank, and is then tried again. */
using Work = std::function<bool()>;

/* A moment in the work of several streams: how many items of each come before it. */
using Moment = std::map<cudaStream_t, uint64_t>;

/* Aborts unless the stream is alive, belongs to the card and is not being captured. */
void check_stream(const char *call, cudaStream_t stream, const Card &card);
/* Aborts if the calling thread is capturing, as calls that may synchronise are not allowed then. */
void forbid_in_capture(const char *call);

void enqueue(cudaStream_t stream, Work work);
void enqueue_wait(cudaStream_t stream, const Moment &moment);
bool reached(const Moment &moment);
/* Runs what it can of the work before the moment, and nothing else. Returns whether the moment is reached. */
bool advance_to(const Moment &moment);
void wait_for(const Moment &moment);
void wait_for_card(const Card &card);

/* Whether the next item of the stream may run beside a kernel of another that the host has not seen finish. */
bool overlaps_kernel(cudaStream_t stream);
/* Whether the next item of the stream may run beside a collective that the host has not seen finish. */
bool overlaps_collective(cudaStream_t stream);

} // namespace stand_in

struct CUstream_st {
    stand_in::Card *card;
    bool destroyed = false, polled = false;
    cudaGraph_t capture = nullptr;
    std::deque<stand_in::Work> queue;
    stand_in::Moment end; /* Covers all that is queued here, and all that this depends on. */
    uint64_t done = 0, seen_done = 0, last_collective = 0, last_kernel = 0;
};
