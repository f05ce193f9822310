/* Fetching rows into the cache before they are needed, spread over some turns of other work. */
#pragma once

#include "base/common.h"
#include "numerics/simd.h"

typedef struct coming_rows {
    const char *first;
    int64_t count, stride, bytes;
    int64_t fetched, credit;
} coming_rows;

static inline coming_rows coming(const void *first, int64_t rows, int64_t stride, int64_t cols, size_t size)
{
    return (coming_rows){first, rows, stride * (int64_t)size, cols * (int64_t)size};
}

/* Fetches `part` / `whole` of them. */
LS_INLINE void fetch_share(coming_rows *rows, int64_t part, int64_t whole)
{
    for (rows->credit += part * rows->count; rows->credit >= whole && rows->fetched < rows->count;
         rows->credit -= whole) {
        const char *row = rows->first + rows->fetched++ * rows->stride;
#pragma GCC unroll 4
        for (int64_t i = 0; i < rows->bytes; i += 64)
            __builtin_prefetch(row + i, 0, 2);
    }
}
