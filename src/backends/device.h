/* What a worker computes on: a kernel table and some threads. */
#pragma once

#include "backends/kernels.h"
#include "base/team.h"

struct ls_device {
    const ls_kernels *kernels;
    ls_team *team;
    char *scratch;
};

/* The tables that this CPU can run, from portable C to the fastest; then NULL. */
const ls_kernels *ls_kernels_at(int index);
/* `name` is an instruction set, or "auto" for the fastest. */
ls_status ls_kernels_named(const ls_kernels **out, const char *name);

ls_status ls_device_open(ls_device *device, const ls_kernels *kernels, int threads, bool spin);
void ls_device_close(ls_device *device);

/* For `LS_LAUNCH(device, matmul, &(ls_matmul){...})`. */
#define LS_LAUNCH(device, kernel, ...) ((device)->kernels->kernel((device), __VA_ARGS__))

/* For kernels: calls `part` on runs that cover 0 to count - 1, on as many threads as the work is worth.
 * `cost` is roughly the floats that one index touches. */
typedef void ls_part(const void *args, int64_t begin, int64_t end, void *scratch);
void ls_device_split(ls_device *device, int64_t count, int64_t cost, ls_part *part, const void *args);
