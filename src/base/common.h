/* Small helpers that every part uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lockstep/status.h"

#define LS_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define LS_MIB ((int64_t)1 << 20)
#define LS_OUT_OF_MEMORY() LS_FAIL(LS_FAILED, "out of memory")

enum { LS_MESSAGE_SIZE = 4096 };

static inline int64_t ls_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t ls_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t ls_ceil_div(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

static inline int64_t ls_round_up(int64_t a, int64_t multiple)
{
    return ls_ceil_div(a, multiple) * multiple;
}

typedef struct ls_range {
    int64_t begin, end;
} ls_range;

/* Part `index` of `count` things cut into `parts` runs whose lengths differ by one at most. */
static inline ls_range ls_share(int64_t count, int64_t parts, int64_t index)
{
    return (ls_range){count * index / parts, count * (index + 1) / parts};
}

static inline const char *ls_plural(int64_t count)
{
    return count == 1 ? "" : "s";
}
