/* A GPU's streams, memory and transfers. */
#include "backends/cuda/gpu.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/vitals.h"
#include "base/machine.h"

#define STAGING_BYTES (32 * LS_MIB)

bool ls_gpu_check(ls_gpu *gpu, cudaError_t error)
{
    if (error == cudaErrorMemoryAllocation) {
        ls_first_error_keep(&gpu->error, ls_no_room(&gpu->heap));
    } else if (error != cudaSuccess && gpu->error.status == LS_OK) {
        ls_first_error_keep(&gpu->error,
                            LS_FAIL(LS_FAILED,
                                    "%s failed: %s (CUDA error %d). Repeating the command resumes from the "
                                    "last checkpoint; if the card fails again, leave it out with --device",
                                    gpu->name, cudaGetErrorString(error), (int)error));
        if (gpu->vitals)
            atomic_store(&gpu->vitals->failed, true);
    }
    return gpu->error.status == LS_OK;
}

ls_card_vitals *ls_gpu_vitals(const ls_device *device)
{
    return device->watch ? NULL : device->gpu->vitals;
}

static void order(ls_device *device, ls_queue first, ls_queue then)
{
    ls_gpu *gpu = device->gpu;
    if (first != then && ls_gpu_stream(device) && ls_gpu_check(gpu, cudaEventRecord(gpu->event, gpu->streams[first])))
        ls_gpu_check(gpu, cudaStreamWaitEvent(gpu->streams[then], gpu->event, 0));
}

static void poll(ls_device *device, cudaStream_t stream)
{
    ls_gpu *gpu = device->gpu;
    const double start = ls_now();
    cudaError_t state = cudaErrorNotReady;
    ls_status watched = device->watch(device->watcher, 0); /* even if there is nothing to wait for */
    while (watched == LS_OK && (state = cudaStreamQuery(stream)) == cudaErrorNotReady) {
        sched_yield();
        watched = device->watch(device->watcher, ls_now() - start);
    }
    if (watched != LS_OK) /* the card's own failure, if it has one, is the cause */
        state = cudaStreamQuery(stream);
    if (state != cudaErrorNotReady)
        ls_gpu_check(gpu, state);
    ls_first_error_keep(&gpu->error, watched);
}

static void wait(ls_device *device)
{
    ls_gpu *gpu = device->gpu;
    if (!gpu->busy)
        return;
    for (ls_queue queue = LS_COMPUTE; queue < LS_QUEUE_COUNT; queue++)
        order(device, queue, device->queue);
    cudaStream_t stream = ls_gpu_stream(device);
    ls_card_call_begin(ls_gpu_vitals(device));
    if (stream && device->watch)
        poll(device, stream);
    else if (stream)
        ls_gpu_check(gpu, cudaStreamSynchronize(stream));
    ls_card_call_end(ls_gpu_vitals(device));
    for (int i = 0; i < gpu->download_count && gpu->error.status == LS_OK; i++)
        memcpy(gpu->downloads[i].to, gpu->downloads[i].staged, (size_t)gpu->downloads[i].bytes);
    ls_gpu_read_laps(device);
    gpu->staged = gpu->download_count = 0;
    gpu->busy = false;
}

/* Gives the next part of the pinned memory, up to `*bytes` long, and first waits if it is all in use. */
static char *stage(ls_device *device, int64_t *bytes)
{
    ls_gpu *gpu = device->gpu;
    if (gpu->staged == STAGING_BYTES || gpu->download_count == LS_TRANSFERS)
        wait(device);
    char *part = gpu->staging + gpu->staged;
    *bytes = ls_min(*bytes, STAGING_BYTES - gpu->staged);
    gpu->staged += ls_round_up(*bytes, 256);
    return ls_gpu_stream(device) ? part : NULL;
}

static void upload(ls_device *device, void *to, const void *from, int64_t bytes)
{
    for (int64_t done = 0, size; (size = bytes - done) > 0; done += size) {
        char *part = stage(device, &size);
        if (!part)
            return;
        memcpy(part, (const char *)from + done, (size_t)size);
        ls_gpu_check(device->gpu, cudaMemcpyAsync((char *)to + done, part, (size_t)size, cudaMemcpyHostToDevice,
                                                  ls_gpu_stream(device)));
    }
}

static void download(ls_device *device, void *to, const void *from, int64_t bytes)
{
    ls_gpu *gpu = device->gpu;
    for (int64_t done = 0, size; (size = bytes - done) > 0; done += size) {
        char *part = stage(device, &size);
        if (!part)
            return;
        gpu->downloads[gpu->download_count++] = (ls_transfer){(char *)to + done, part, size};
        ls_gpu_check(gpu, cudaMemcpyAsync(part, (const char *)from + done, (size_t)size, cudaMemcpyDeviceToHost,
                                          ls_gpu_stream(device)));
    }
}

static void *current_stream(ls_device *device)
{
    return ls_gpu_stream(device);
}

static void *take(void *context, int64_t bytes)
{
    ls_gpu *gpu = context;
    void *block;
    const cudaError_t error = cudaMalloc(&block, (size_t)bytes);
    if (error == cudaErrorMemoryAllocation) {
        cudaGetLastError(); /* or the next launch would report it */
        return NULL;
    }
    if (!ls_gpu_check(gpu, error))
        return NULL;
    /* Any queue may be the first to use the block. */
    ls_card_call_begin(gpu->vitals);
    ls_gpu_check(gpu, cudaMemsetAsync(block, 0, (size_t)bytes, gpu->streams[LS_COMPUTE]));
    ls_gpu_check(gpu, cudaStreamSynchronize(gpu->streams[LS_COMPUTE]));
    ls_card_call_end(gpu->vitals);
    return block;
}

/* cudaFree first lets the card finish its work. */
static void give_back(void *context, void *block)
{
    const ls_gpu *gpu = context;
    ls_card_call_begin(gpu->vitals);
    cudaFree(block);
    ls_card_call_end(gpu->vitals);
}

static void close_gpu(ls_device *device)
{
    ls_gpu *gpu = device->gpu;
    give_back(gpu, gpu->offsets);
    cudaFreeHost(gpu->staging);
    ls_gpu_forget_graphs(gpu);
    ls_gpu_forget_laps(gpu);
    if (gpu->event)
        cudaEventDestroy(gpu->event);
    for (int i = 0; i < LS_QUEUE_COUNT && gpu->streams[i]; i++)
        cudaStreamDestroy(gpu->streams[i]);
    free(gpu);
}

static const ls_runtime runtime = {upload,           download,   wait,           order,
                                   ls_gpu_mark_loop, ls_gpu_lap, current_stream, close_gpu};

ls_status ls_card_open(ls_device *device, const ls_card *card)
{
    ls_gpu *gpu = calloc(1, sizeof *gpu);
    if (!gpu)
        return LS_OUT_OF_MEMORY();
    gpu->card = *card;
    gpu->vitals = ls_card_vitals_of(card);
    snprintf(gpu->name, sizeof gpu->name, "cuda:%d (%s)", card->number, card->name);
    gpu->heap = (ls_heap){take, give_back, gpu, gpu->name};
    *device = (ls_device){ls_cuda_kernels(), .runtime = &runtime, .heap = &gpu->heap, .gpu = gpu, .error = &gpu->error};
    int low = 0, high = 0;
    bool good = ls_gpu_check(gpu, cudaSetDevice(card->number)) &&
                ls_gpu_check(gpu, cudaDeviceGetStreamPriorityRange(&low, &high));
    /* An exchange must not queue behind the blocks of a long product, since other cards wait for it. */
    for (int i = 0; good && i < LS_QUEUE_COUNT; i++)
        good = ls_gpu_check(
            gpu, cudaStreamCreateWithPriority(&gpu->streams[i], cudaStreamNonBlocking, i == LS_EXCHANGE ? high : low));
    if (good && ls_gpu_check(gpu, cudaEventCreateWithFlags(&gpu->event, cudaEventDisableTiming)) &&
        ls_gpu_check(gpu, cudaMallocHost((void **)&gpu->staging, STAGING_BYTES)))
        ls_gpu_check(gpu, cudaMalloc((void **)&gpu->offsets, (LS_MOST_GROUPS + 1) * sizeof *gpu->offsets));
    return ls_device_status(device);
}

static void hand_back(ls_device *device)
{
    free(device->gpu);
}

ls_status ls_card_borrow(ls_device *device, int number)
{
    cudaError_t error = cudaSetDevice(number);
    if (error == cudaSuccess)
        error = ls_cuda_probe();
    cudaGetLastError();
    if (error != cudaSuccess)
        return LS_FAIL(LS_BAD_INPUT, "lockstep's kernels cannot run on cuda:%d: %s; `lockstep devices` says what to do",
                       number, cudaGetErrorString(error));
    ls_gpu *gpu = calloc(1, sizeof *gpu);
    if (!gpu)
        return LS_OUT_OF_MEMORY();
    static const ls_runtime borrowed = {.close = hand_back};
    gpu->card.number = number;
    snprintf(gpu->name, sizeof gpu->name, "cuda:%d", number);
    gpu->heap.name = gpu->name;
    *device = (ls_device){ls_cuda_kernels(), .runtime = &borrowed, .gpu = gpu, .error = &gpu->error};
    return LS_OK;
}

void ls_card_follow(ls_device *device, void *stream)
{
    ls_gpu *gpu = device->gpu;
    gpu->streams[LS_COMPUTE] = stream ? stream : cudaStreamLegacy;
    ls_gpu_check(gpu, cudaSetDevice(gpu->card.number));
}
