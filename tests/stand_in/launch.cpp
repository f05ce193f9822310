/* Launches and graphs: checks them, and queues them on a stream. */
#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>

#include "block.h"
#include "grid.h"
#include "streams.h"

using namespace stand_in;

/* Shared with the queue, so that a graph may be destroyed before it has run. */
using Launches = std::vector<std::shared_ptr<const Launch>>;

struct CUgraph_st {
    Card *card;
    Launches launches;
};

struct CUgraphExec_st : CUgraph_st {
};

static thread_local cudaStream_t captured_here;

static bool fits(dim3 size, dim3 limit)
{
    return size.x && size.y && size.z && size.x <= limit.x && size.y <= limit.y && size.z <= limit.z;
}

static void enqueue_launches(cudaStream_t stream, const Launches &launches)
{
    Card &card = *stream->card;
    if (overlaps_collective(stream)) {
        const char *loading = getenv("CUDA_MODULE_LOADING");
        if (!loading || strcmp(loading, "EAGER") != 0)
            misuse("a launch beside a collective may wait for it, unless CUDA_MODULE_LOADING is EAGER");
        card.overlapped += launches.size();
    }
    for (const auto &launch : launches)
        enqueue(stream, [launch, &card] {
            run_grid(*launch, card);
            return true;
        });
    stream->last_kernel = stream->end[stream];
}

void stand_in::forbid_in_capture(const char *call)
{
    if (captured_here)
        misuse("%s on a thread that is capturing a graph", call);
}

cudaError_t stand_in::launch(const Kernel &kernel, dim3 grid, dim3 block, const void *argument, size_t shared,
                             cudaStream_t stream)
{
    if (shared)
        misuse("dynamic shared memory is not supported");
    return on_card([&](Card &card) {
        if (stream && stream->card != &card)
            return cudaErrorInvalidResourceHandle;
        if (card.old)
            return cudaErrorNoKernelImageForDevice;
        if (!fits(grid, {INT32_MAX, 65535, 65535}) || !fits(block, {1024, 1024, 64}) ||
            block.x * block.y * block.z > MOST_THREADS)
            return cudaErrorInvalidConfiguration;
        std::vector<uint64_t> words((kernel.argument_size + 7) / 8);
        memcpy(words.data(), argument, kernel.argument_size);
        const auto launch = std::make_shared<const Launch>(Launch{kernel, grid, block, std::move(words)});
        if (stream && stream == captured_here) {
            stream->capture->launches.push_back(launch);
            return cudaSuccess;
        }
        check_stream("cudaLaunchKernel", stream, card);
        card.launches++;
        enqueue_launches(stream, {launch});
        return cudaSuccess;
    });
}

cudaError_t stand_in::get_attributes(cudaFuncAttributes *attributes)
{
    return on_card([&](Card &card) {
        if (card.old)
            return cudaErrorNoKernelImageForDevice;
        *attributes = {MOST_THREADS, 90, 90};
        return cudaSuccess;
    });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode)
{
    forbid_in_capture("cudaStreamBeginCapture");
    return on_card([&](Card &card) {
        check_stream("cudaStreamBeginCapture", stream, card);
        stream->capture = new CUgraph_st{&card};
        captured_here = stream;
        return cudaSuccess;
    });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph)
{
    *graph = nullptr;
    return on_any_card([&](Card &card) {
        if (!stream || stream != captured_here)
            return cudaErrorIllegalState;
        captured_here = nullptr;
        *graph = std::exchange(stream->capture, nullptr);
        if (card.sticky_error)
            delete std::exchange(*graph, nullptr);
        return card.sticky_error;
    });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *executable, cudaGraph_t graph, unsigned long long flags)
{
    return on_card([&](Card &) {
        if (!graph || flags)
            return cudaErrorInvalidValue;
        *executable = new CUgraphExec_st{*graph};
        return cudaSuccess;
    });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream)
{
    return on_card([&](Card &card) {
        check_stream("cudaGraphLaunch", stream, card);
        if (!executable)
            return cudaErrorInvalidValue;
        if (executable->card != &card)
            misuse("cudaGraphLaunch of a graph of card %d on card %d", executable->card->index, card.index);
        card.graph_launches++;
        enqueue_launches(stream, executable->launches);
        return cudaSuccess;
    });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph)
{
    const cudaError_t error = graph ? cudaSuccess : cudaErrorInvalidValue;
    delete graph;
    return noted(error);
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable)
{
    const cudaError_t error = executable ? cudaSuccess : cudaErrorInvalidValue;
    delete executable;
    return noted(error);
}
