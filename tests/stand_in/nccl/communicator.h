/* One rank's end of a non-blocking communicator. */
#pragma once

#include <memory>
#include <optional>
#include <thread>

#include "exchange.h"
#include "nccl.h"
#include "streams.h"

namespace stand_in
{

struct Operation {
    Transfer transfer;
    cudaStream_t stream;
};

/* The part that queued work still needs after the communicator has gone. */
struct Channel {
    std::optional<Exchange> exchange; /* Empty once it has gone. */
    std::deque<Moment> unfinished;    /* The end of each queued operation. */
};

/* Aborts unless the caller has seen the communicator's last call succeed. */
void check_settled(const char *call, ncclComm_t comm);
/* Puts the operations that the communicator holds on their streams. */
void enqueue_operations(ncclComm_t comm);

} // namespace stand_in

struct ncclComm {
    stand_in::Card *card;
    int ranks, rank;
    std::shared_ptr<stand_in::Channel> channel = std::make_shared<stand_in::Channel>();
    std::thread progress;

    ncclResult_t state = ncclInProgress;
    bool met = false, polled = false;
    std::vector<stand_in::Operation> held;
    uint64_t issued = 0;

    /* From STAND_IN_NCCL. */
    bool never_meets = false, fails_to_meet = false, reports_hang = false, never_aborts = false;
    uint64_t first_hanging = UINT64_MAX;
};
