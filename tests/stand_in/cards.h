/* The pretended cards, and the frame around every call of the runtime. */
#pragma once

#include "common.h"
#include "cuda_runtime_api.h"

namespace stand_in
{

constexpr uint64_t CARD_BYTES = uint64_t{8} << 30;

struct Card {
    int index = 0; /* The physical one, whatever CUDA_VISIBLE_DEVICES says. */
    bool old = false, busy = false, snatched = false, hung = false;
    uint64_t free = CARD_BYTES, taken = 0, failing_kernel = 0, hanging_kernel = 0, multiprocessors = 4,
             block_nanoseconds = 1;

    bool used = false;
    cudaError_t sticky_error = cudaSuccess;
    uint64_t allocated = 0, peak = 0, allocations = 0;
    uint64_t kernels = 0, launches = 0, graph_launches = 0, waits = 0, bytes_up = 0, bytes_down = 0;
    uint64_t bytes_ahead = 0, collectives = 0, overlapped = 0, blocks = 0;
};

cudaError_t current_card(Card **card);

/* Keeps an error for cudaGetLastError, and returns it. */
cudaError_t noted(cudaError_t error);

/* Runs the body of a call under the lock, with the calling thread's card, even if that card has failed. */
template <class Body> cudaError_t on_any_card(Body body)
{
    const std::lock_guard guard(big_lock);
    Card *card = nullptr;
    const cudaError_t error = current_card(&card);
    return noted(error ? error : body(*card));
}

template <class Body> cudaError_t on_card(Body body)
{
    return on_any_card([&](Card &card) { return card.sticky_error ? card.sticky_error : body(card); });
}

} // namespace stand_in
