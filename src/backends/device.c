#include "backends/device.h"

#include <string.h>

#include "base/machine.h"
#include "base/memory.h"

enum { COST_OF_A_PART = 4096 }; /* less work than this is not worth a word between threads */

extern const ls_kernels ls_portable_kernels, ls_avx2_kernels, ls_avx512_kernels, ls_neon_kernels;

const ls_kernels *ls_kernels_at(int index)
{
    const ls_kernels *tables[3] = {&ls_portable_kernels};
    int count = 1;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        tables[count++] = &ls_avx2_kernels;
    if (__builtin_cpu_supports("avx512f"))
        tables[count++] = &ls_avx512_kernels;
#elif defined(__aarch64__)
    tables[count++] = &ls_neon_kernels;
#endif
    return index < count ? tables[index] : NULL;
}

ls_status ls_kernels_named(const ls_kernels **out, const char *name)
{
    const bool fastest = strcmp(name, "auto") == 0;
    *out = NULL;
    for (int i = 0; ls_kernels_at(i); i++)
        if (fastest || strcmp(ls_kernels_at(i)->name, name) == 0)
            *out = ls_kernels_at(i);
    return *out ? LS_OK
                : LS_FAIL(LS_BAD_INPUT, "this CPU cannot run --isa %s; `lockstep devices` lists what it can", name);
}

ls_status ls_device_open(ls_device *device, const ls_kernels *kernels, int threads, bool spin)
{
    *device = (ls_device){.kernels = kernels};
    LS_TRY(ls_team_new(&device->team, threads, spin));
    device->scratch = ls_pages_new(threads * kernels->scratch_bytes);
    return device->scratch ? LS_OK : LS_OUT_OF_MEMORY();
}

void ls_device_close(ls_device *device)
{
    if (device->runtime)
        device->runtime->close(device);
    if (device->team)
        ls_pages_free(device->scratch, ls_team_size(device->team) * device->kernels->scratch_bytes);
    ls_team_free(device->team);
    *device = (ls_device){0};
}

void *ls_twin(const ls_device *device, ls_arena *host, void *memory, int64_t bytes)
{
    return device->runtime ? ls_arena_take(host, bytes) : memory;
}

void ls_upload(ls_device *device, void *to, const void *from, int64_t bytes)
{
    if (device->runtime)
        device->runtime->upload(device, to, from, bytes);
    else if (to != from)
        memcpy(to, from, (size_t)bytes);
}

void ls_download(ls_device *device, void *to, const void *from, int64_t bytes)
{
    if (device->runtime)
        device->runtime->download(device, to, from, bytes);
    else if (to != from)
        memcpy(to, from, (size_t)bytes);
}

ls_status ls_wait(ls_device *device)
{
    if (device->runtime)
        device->runtime->wait(device);
    return ls_device_status(device);
}

ls_status ls_device_status(const ls_device *device)
{
    return device->runtime ? ls_first_error_raise(device->error) : LS_OK;
}

void ls_continue_on(ls_device *device, ls_queue queue)
{
    if (device->runtime)
        device->runtime->order(device, device->queue, queue);
    device->queue = queue;
}

void ls_mark_loop(ls_device *device, bool inside)
{
    if (device->runtime)
        device->runtime->mark_loop(device, inside);
}

void ls_lap(ls_device *device, ls_activity next)
{
    if (device->runtime) {
        device->runtime->lap(device, next);
        return;
    }
    const double now = ls_now();
    device->seconds[device->activity] += now - device->lap_start;
    device->lap_start = now;
    device->activity = next;
}

typedef struct split {
    const ls_device *device;
    ls_part *part;
    const void *args;
    int64_t count, parts;
} split;

static void run_part(void *context, int64_t index, int thread)
{
    const split *s = context;
    const ls_range range = ls_share(s->count, s->parts, index);
    s->part(s->args, range.begin, range.end, s->device->scratch + thread * s->device->kernels->scratch_bytes);
}

void ls_device_split(ls_device *device, int64_t count, int64_t cost, ls_part *part, const void *args)
{
    const int64_t parts = ls_min(ls_min(count, ls_team_size(device->team)), count * cost / COST_OF_A_PART);
    if (parts > 1)
        ls_team_run(device->team, parts, run_part, &(split){device, part, args, count, parts});
    else if (count > 0)
        part(args, 0, count, device->scratch);
}
