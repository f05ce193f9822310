/* A GPU's stopwatch. The host runs ahead of its card, so only events on the card can say where its time goes. */
#include "backends/cuda/gpu.h"

void ls_gpu_lap(ls_device *device, ls_activity next)
{
    ls_gpu *gpu = device->gpu;
    if (gpu->lap_count == LS_LAPS || !ls_gpu_stream(device))
        return;
    ls_gpu_lap_start *lap = &gpu->laps[gpu->lap_count];
    if (!lap->event && !ls_gpu_check(gpu, cudaEventCreateWithFlags(&lap->event, cudaEventDefault)))
        return;
    lap->activity = next;
    gpu->lap_count += ls_gpu_check(gpu, cudaEventRecord(lap->event, gpu->streams[LS_COMPUTE]));
}

void ls_gpu_read_laps(ls_device *device)
{
    ls_gpu *gpu = device->gpu;
    if (!gpu->lap_count || gpu->error.status != LS_OK)
        return;
    ls_gpu_lap_start *last = &gpu->laps[gpu->lap_count - 1];
    for (const ls_gpu_lap_start *lap = gpu->laps; lap < last; lap++) {
        float milliseconds;
        if (ls_gpu_check(gpu, cudaEventElapsedTime(&milliseconds, lap->event, lap[1].event)))
            device->seconds[lap->activity] += (double)milliseconds / 1000;
    }
    const ls_gpu_lap_start running = *last;
    *last = gpu->laps[0];
    gpu->laps[0] = running;
    gpu->lap_count = 1;
}

void ls_gpu_forget_laps(ls_gpu *gpu)
{
    for (int i = 0; i < LS_LAPS; i++)
        if (gpu->laps[i].event)
            cudaEventDestroy(gpu->laps[i].event);
}
