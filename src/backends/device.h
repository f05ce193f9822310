/* What a worker computes on: a kernel table, with some CPU threads or a GPU. */
#pragma once

#include "backends/kernels.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/team.h"

/* A GPU does the work of one queue in order, and that of several side by side. */
typedef enum ls_queue { LS_COMPUTE, LS_EXCHANGE, LS_INPUT, LS_QUEUE_COUNT } ls_queue;

typedef enum ls_activity { LS_BETWEEN, LS_IN_PASS, LS_IN_EXCHANGE, LS_ACTIVITY_COUNT } ls_activity;

/* What a device with memory of its own adds to its kernels. The functions further down say what each does. */
typedef struct ls_runtime {
    void (*upload)(ls_device *, void *to, const void *from, int64_t bytes);
    void (*download)(ls_device *, void *to, const void *from, int64_t bytes);
    void (*wait)(ls_device *);
    void (*order)(ls_device *, ls_queue first, ls_queue then);
    void (*mark_loop)(ls_device *, bool inside);
    void (*lap)(ls_device *, ls_activity next);
    void *(*stream)(ls_device *); /* the current queue, for NCCL */
    void (*close)(ls_device *);
} ls_runtime;

struct ls_device {
    const ls_kernels *kernels;
    ls_team *team;
    char *scratch;
    double seconds[LS_ACTIVITY_COUNT]; /* of the laps that have ended; on a GPU, by the last wait */
    double lap_start;
    ls_activity activity;

    /* Only a GPU has the rest. It belongs to the thread that opened it. */
    ls_queue queue; /* where work goes */
    const ls_runtime *runtime;
    const ls_heap *heap;
    struct ls_gpu *gpu;
    ls_first_error *error; /* after a failure, the device does nothing more */
    /* If set, it is called again and again during a wait, and can end it. */
    ls_status (*watch)(void *watcher, double seconds);
    void *watcher;
};

/* The tables that this CPU can run, from portable C to the fastest; then NULL. */
const ls_kernels *ls_kernels_at(int index);
/* `name` is an instruction set, or "auto" for the fastest. */
ls_status ls_kernels_named(const ls_kernels **out, const char *name);

ls_status ls_device_open(ls_device *device, const ls_kernels *kernels, int threads, bool spin);
void ls_device_close(ls_device *device);

/* The host's side of some device memory. On a CPU that is the memory itself, and copying between them does nothing. */
void *ls_twin(const ls_device *device, ls_arena *host, void *memory, int64_t bytes);
/* `from` may be reused at once. */
void ls_upload(ls_device *device, void *to, const void *from, int64_t bytes);
/* `to` is written by the time that ls_wait next returns LS_OK. */
void ls_download(ls_device *device, void *to, const void *from, int64_t bytes);
/* Finishes the work of all queues. */
ls_status ls_wait(ls_device *device);
/* The first failure that is known without waiting. */
ls_status ls_device_status(const ls_device *device);
/* Sends later work to `queue`, where it follows all that the current queue has been given. */
void ls_continue_on(ls_device *device, ls_queue queue);
/* Goes round many short kernels that the next step is likely to repeat, so that a GPU can launch them as one. */
void ls_mark_loop(ls_device *device, bool inside);
/* From when the device has done its work so far, its time counts towards `next`. */
void ls_lap(ls_device *device, ls_activity next);

/* For `LS_LAUNCH(device, matmul, &(ls_matmul){...})`. */
#define LS_LAUNCH(device, kernel, ...) ((device)->kernels->kernel((device), __VA_ARGS__))

/* For kernels: calls `part` on runs that cover 0 to count - 1, on as many threads as the work is worth.
 * `cost` is roughly the floats that one index touches. */
typedef void ls_part(const void *args, int64_t begin, int64_t end, void *scratch);
void ls_device_split(ls_device *device, int64_t count, int64_t cost, ls_part *part, const void *args);
