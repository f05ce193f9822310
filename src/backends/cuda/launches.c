/* Launching kernels. Those of a marked loop are held back; if the very same ones came before, they go as one CUDA
 * graph. Tapes hand out the same addresses in each step, so that is the usual case. */
#include <stdlib.h>
#include <xxhash.h>

#include "backends/cuda/gpu.h"
#include "backends/vitals.h"

enum { FEWEST_IN_A_GRAPH = 8, MOST_IN_A_GRAPH = 2048 };

static void issue_held(ls_gpu *gpu, cudaStream_t stream)
{
    for (int i = 0; i < gpu->held_count && gpu->error.status == LS_OK; i++)
        ls_gpu_check(gpu, gpu->held[i].issue(&gpu->held[i], stream));
}

static cudaGraphExec_t make_graph(ls_gpu *gpu, cudaStream_t stream)
{
    cudaGraph_t graph;
    cudaGraphExec_t ready = NULL;
    if (!ls_gpu_check(gpu, cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal)))
        return NULL;
    issue_held(gpu, stream);
    if (!ls_gpu_check(gpu, cudaStreamEndCapture(stream, &graph)))
        return NULL;
    if (cudaGraphInstantiateWithFlags(&ready, graph, 0) != cudaSuccess) { /* short of memory: do without */
        cudaGetLastError();
        ready = NULL;
    }
    cudaGraphDestroy(graph);
    return ready;
}

static void forget(ls_graph *graph)
{
    if (graph->ready)
        cudaGraphExecDestroy(graph->ready);
    *graph = (ls_graph){0};
}

/* NULL the first time: making a graph costs more than launching its kernels. */
static cudaGraphExec_t graph_of_held(ls_gpu *gpu, cudaStream_t stream)
{
    const XXH128_hash_t hash = XXH3_128bits(gpu->held, (size_t)gpu->held_count * sizeof *gpu->held);
    ls_graph *stalest = gpu->graphs;
    for (ls_graph *graph = gpu->graphs; graph < gpu->graphs + LS_GRAPHS; graph++) {
        if (graph->hash[0] == hash.low64 && graph->hash[1] == hash.high64) {
            graph->last_use = ++gpu->loops;
            if (!graph->ready)
                graph->ready = make_graph(gpu, stream);
            return graph->ready;
        }
        stalest = graph->last_use < stalest->last_use ? graph : stalest;
    }
    forget(stalest);
    *stalest = (ls_graph){{hash.low64, hash.high64}, .last_use = ++gpu->loops};
    return NULL;
}

cudaStream_t ls_gpu_stream(ls_device *device)
{
    ls_gpu *gpu = device->gpu;
    cudaStream_t stream = gpu->streams[device->queue];
    const bool worth_a_graph = gpu->held_count >= FEWEST_IN_A_GRAPH && gpu->error.status == LS_OK;
    cudaGraphExec_t graph = worth_a_graph ? graph_of_held(gpu, stream) : NULL;
    ls_card_vitals *vitals = gpu->held_count ? ls_gpu_vitals(device) : NULL;
    ls_card_call_begin(vitals);
    if (graph)
        ls_gpu_check(gpu, cudaGraphLaunch(graph, stream));
    else
        issue_held(gpu, stream);
    ls_card_call_end(vitals);
    gpu->held_count = 0;
    gpu->busy = true;
    return gpu->error.status == LS_OK ? stream : NULL;
}

void ls_gpu_launch(ls_device *device, const ls_launch *launch)
{
    ls_gpu *gpu = device->gpu;
    if (!launch->blocks[0] || !launch->blocks[1])
        return;
    if (gpu->in_loop) {
        gpu->held[gpu->held_count++] = *launch;
        if (gpu->held_count == MOST_IN_A_GRAPH)
            ls_gpu_stream(device);
        return;
    }
    cudaStream_t stream = ls_gpu_stream(device);
    ls_card_call_begin(ls_gpu_vitals(device)); /* a launch waits when the card's queue is full */
    if (stream)
        ls_gpu_check(gpu, launch->issue(launch, stream));
    ls_card_call_end(ls_gpu_vitals(device));
}

void ls_gpu_mark_loop(ls_device *device, bool inside)
{
    ls_gpu *gpu = device->gpu;
    ls_gpu_stream(device);
    if (inside && !gpu->held)
        gpu->held = malloc(MOST_IN_A_GRAPH * sizeof *gpu->held);
    gpu->in_loop = inside && gpu->held;
}

void ls_gpu_forget_graphs(ls_gpu *gpu)
{
    for (int i = 0; i < LS_GRAPHS; i++)
        forget(&gpu->graphs[i]);
    free(gpu->held);
}
