/* A thread runs until it ends or must wait. If it ends, the next one starts on the same fiber, so only waiting costs
 * a switch. Threads that are released go first, which lets a warp run as far ahead of the others as CUDA allows. */
#include "block.h"

#include <cstring>
#include <utility>

#include "common.h"
#include "fiber.h"

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;

namespace stand_in
{
namespace
{

constexpr unsigned LANES = 32;

/* A bit for each lane of a warp. */
using Lanes = uint32_t;

struct Thread {
    uint3 index;
    Fiber *fiber; /* Null unless it has started and not ended. */
};

struct Warp {
    Lanes live, at_syncwarp, at_shuffle;
    uint64_t offered[LANES], exchanged[LANES];
};

struct Block {
    Kernel kernel;
    const void *argument;
    const char *name;
    unsigned size, current;
    int barrier_line; /* Zero if no thread waits at __syncthreads. */
    Thread threads[MOST_THREADS];
    Warp warps[MOST_THREADS / LANES];
    unsigned ready[MOST_THREADS], ready_count; /* The last runs next. */
} block;

Fiber host, *running = &host, *idle[MOST_THREADS];
unsigned idle_count;

[[noreturn]] void complain(const char *fault)
{
    misuse("%s, in block (%u, %u, %u) of %s", fault, blockIdx.x, blockIdx.y, blockIdx.z, block.name);
}

/* Makes the live threads of some warps ready. */
void release(unsigned first_warp, unsigned end_warp)
{
    unsigned *first = block.ready + block.ready_count, *last = first;
    for (unsigned warp = end_warp; warp-- > first_warp;)
        for (unsigned lane = LANES; lane--;)
            if (block.warps[warp].live >> lane & 1)
                *last++ = warp * LANES + lane;
    arrange(first, last);
    block.ready_count += (unsigned)(last - first);
}

/* No thread is ready, so all live ones had better be at __syncthreads. */
void pass_barrier()
{
    const unsigned warp_count = (block.size + LANES - 1) / LANES;
    for (const Warp *warp = block.warps; warp < block.warps + warp_count; warp++) {
        if (warp->at_shuffle && warp->live != ~0U)
            complain("a shuffle names a lane that has exited or does not exist");
        if (warp->at_shuffle || warp->at_syncwarp)
            complain("some live lanes never reach a shuffle or __syncwarp");
    }
    if (std::exchange(block.barrier_line, 0))
        release(0, warp_count);
}

/* Null when the block has ended. */
Thread *next_thread()
{
    if (!block.ready_count)
        pass_barrier();
    if (!block.ready_count)
        return nullptr;
    Thread *thread = &block.threads[block.current = block.ready[--block.ready_count]];
    threadIdx = thread->index;
    return thread;
}

void switch_to(Fiber *fiber)
{
    if (fiber != running)
        switch_fiber(std::exchange(running, fiber), fiber);
}

void release_warp_if_complete(Warp &warp)
{
    if (warp.at_shuffle == ~0U)
        memcpy(warp.exchanged, warp.offered, sizeof warp.offered);
    else if (!warp.at_syncwarp || warp.at_syncwarp != warp.live)
        return;
    warp.at_shuffle = warp.at_syncwarp = 0;
    release(block.current / LANES, block.current / LANES + 1);
}

[[noreturn]] void run_threads()
{
    for (;;) {
        block.kernel.call(block.kernel.function, block.argument);
        Warp &warp = block.warps[block.current / LANES];
        warp.live &= ~(1U << block.current % LANES);
        block.threads[block.current].fiber = nullptr;
        if (warp.at_syncwarp)
            release_warp_if_complete(warp);
        const Thread *next = next_thread();
        if (!next || next->fiber) {
            idle[idle_count++] = running;
            switch_to(next ? next->fiber : &host);
        }
    }
}

void resume(const Thread *thread)
{
    switch_to(thread->fiber ? thread->fiber : idle_count ? idle[--idle_count] : new_fiber(run_threads));
}

void wait_for_release()
{
    block.threads[block.current].fiber = running;
    resume(next_thread());
}

void wait_for_warp(unsigned mask, Lanes Warp::*place)
{
    if (mask != ~0U)
        complain("only the full mask is supported");
    Warp &warp = block.warps[block.current / LANES];
    warp.*place |= 1U << block.current % LANES;
    release_warp_if_complete(warp);
    wait_for_release();
}

} // namespace

void run_block(const Kernel &kernel, const void *argument, const char *name)
{
    block.kernel = kernel;
    block.argument = argument;
    block.name = name;
    unsigned size = 0;
    for (unsigned z = 0; z < blockDim.z; z++)
        for (unsigned y = 0; y < blockDim.y; y++)
            for (unsigned x = 0, width = blockDim.x; x < width; x++)
                block.threads[size++].index = {x, y, z};
    block.size = size;
    for (unsigned first = 0; first < size; first += LANES)
        block.warps[first / LANES].live = ~0U >> (LANES - std::min(LANES, size - first));
    release(0, (size + LANES - 1) / LANES);
    resume(next_thread());
}

/* As on a card, threads that have exited do not hold a barrier up. */
void sync_block(int line)
{
    if (block.barrier_line && block.barrier_line != line)
        misuse("threads wait at different __syncthreads, on lines %d and %d, in %s", block.barrier_line, line,
               block.name);
    block.barrier_line = line;
    wait_for_release();
}

void sync_warp(unsigned mask)
{
    wait_for_warp(mask, &Warp::at_syncwarp);
}

uint64_t shuffle(unsigned mask, uint64_t value, int source_lane, int width)
{
    Warp &warp = block.warps[block.current / LANES];
    const unsigned lane = block.current % LANES, within = width - 1;
    warp.offered[lane] = value;
    wait_for_warp(mask, &Warp::at_shuffle);
    return warp.exchanged[(lane & ~within) | (source_lane & within)];
}

} // namespace stand_in
