/* An open GPU: what the host code and the kernels' launchers share. */
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "backends/cards.h"

enum {
    LS_MOST_GROUPS = 1 << 16, /* of uneven length, in one launch */
    LS_TRANSFERS = 1024,      /* downloads between two waits */
    LS_GRAPHS = 256,
    LS_LAPS = 512, /* between two waits: enough for a step with the most stages */
};

/* A kernel and all that it is given. Equal bytes mean equal work. */
typedef struct ls_launch {
    cudaError_t (*issue)(const struct ls_launch *, cudaStream_t);
    unsigned blocks[2], threads[2];
    uint64_t arguments[24];
} ls_launch;

typedef struct ls_transfer {
    void *to;
    const char *staged;
    int64_t bytes;
} ls_transfer;

typedef struct ls_graph {
    uint64_t hash[2];
    cudaGraphExec_t ready; /* made when the same launches come a second time */
    int64_t last_use;
} ls_graph;

typedef struct ls_gpu_lap_start {
    cudaEvent_t event;
    ls_activity activity;
} ls_gpu_lap_start;

typedef struct ls_gpu {
    ls_card card;
    char name[96];
    ls_heap heap;
    ls_first_error error;
    struct ls_card_vitals *vitals; /* or NULL */
    cudaStream_t streams[LS_QUEUE_COUNT];
    cudaEvent_t event;
    bool busy; /* there is work that no wait has seen finish */

    char *staging; /* pinned; every transfer between two waits has its own part */
    int64_t staged;
    ls_transfer downloads[LS_TRANSFERS];
    int download_count;
    int64_t *offsets; /* on the card, for the groups of the next launch */

    bool in_loop;
    ls_launch *held;
    int held_count;
    ls_graph graphs[LS_GRAPHS];
    int64_t loops;

    ls_gpu_lap_start laps[LS_LAPS];
    int lap_count;
} ls_gpu;

/* gpu.c: keeps a failure, and returns whether the device is still good. */
bool ls_gpu_check(ls_gpu *gpu, cudaError_t error);
/* Where to note a call that a hung card would hold up. NULL while NCCL is in use, since a sound card then waits for a
 * hung one, and the exchange has a watch of its own. */
struct ls_card_vitals *ls_gpu_vitals(const ls_device *device);

/* launches.c */
void ls_gpu_launch(ls_device *device, const ls_launch *launch);
void ls_gpu_mark_loop(ls_device *device, bool inside);
/* The current queue's stream, with all launches so far on it; NULL once the device has failed. */
cudaStream_t ls_gpu_stream(ls_device *device);
void ls_gpu_forget_graphs(ls_gpu *gpu);

/* laps.c */
void ls_gpu_lap(ls_device *device, ls_activity next);
/* Once the card has been waited for. */
void ls_gpu_read_laps(ls_device *device);
void ls_gpu_forget_laps(ls_gpu *gpu);

/* kernels.cu */
const ls_kernels *ls_cuda_kernels(void);
/* Whether the current card can run this build's kernels. */
cudaError_t ls_cuda_probe(void);

#ifdef __cplusplus
}
#endif
