/* From exact sums to new weights. */
#pragma once

#include <string.h>

#include "backends/device.h"
#include "backends/lanes.h"

enum { UPDATE_RUN = 1024 }; /* weights that are still in L1 when they are digested */

static void settle_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_settle s = *(const ls_settle *)args;
    typedef double doubles __attribute__((vector_size(32), aligned(8)));
    typedef float floats __attribute__((vector_size(16), aligned(4)));
    int64_t i = begin;
    for (; i + 4 <= end; i += 4) {
        *(floats *)(s.out + i) = __builtin_convertvector(*(doubles *)(s.units + i) * s.unit, floats);
        *(doubles *)(s.units + i) = (doubles){0};
    }
    for (; i < end; i++) {
        s.out[i] = (float)(s.units[i] * s.unit);
        s.units[i] = 0;
    }
}

static void settle(ls_device *device, const ls_settle *s)
{
    ls_device_split(device, s->count, 1, settle_part, s);
}

static void update_run(const ls_update *args, int64_t begin, int64_t end)
{
    const ls_update u = *args;
    for (int64_t i = begin; i < end; i += LANES)
        update_weights(&u, i, end - i);
}

static void update_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_update *u = args;
    uint64_t fingerprint = 0;
    uint32_t largest = 0;
    for (int64_t first = begin; first < end; first += UPDATE_RUN) {
        const int64_t last = ls_min(first + UPDATE_RUN, end);
        if (u->gradient)
            update_run(u, first, last);
        for (int64_t i = first; i < last; i++) {
            uint32_t bits;
            memcpy(&bits, u->weights + i, sizeof bits);
            fingerprint += ls_mix((uint64_t)i << 32 | bits);
            largest = (bits & 0x7FFFFFFFU) > largest ? bits & 0x7FFFFFFFU : largest;
        }
    }
    __atomic_fetch_add(&u->digest->fingerprint, fingerprint, __ATOMIC_RELAXED);
    uint32_t seen = __atomic_load_n(&u->digest->largest, __ATOMIC_RELAXED);
    while (seen < largest &&
           !__atomic_compare_exchange_n(&u->digest->largest, &seen, largest, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
}

static void update(ls_device *device, const ls_update *u)
{

    ls_device_split(device, u->count, 2, update_part, u);
}
