/* From exact sums to new weights. */
#pragma once

#include <string.h>

#include "backends/device.h"
#include "backends/lanes.h"

enum { UPDATE_RUN = 512 }; /* weights that are still in L1 when they are digested */

enum { SETTLED_ALONE = 1 << 14 };

/* Units are read and cleared before their place can be written to. */
static void settle_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_settle s = *(const ls_settle *)args;
    enum { WIDTH = LANES < 8 ? 2 : LANES / 2 };
    typedef double doubles __attribute__((vector_size(8 * WIDTH), aligned(8), may_alias));
    typedef float floats __attribute__((vector_size(4 * WIDTH), aligned(4), may_alias));
    int64_t i = begin;
    for (; i + WIDTH <= end; i += WIDTH) {
        const floats values = __builtin_convertvector(*(doubles *)(s.units + i) * s.unit, floats);
        *(doubles *)(s.units + i) = (doubles){0};
        *(floats *)(s.out + i) = values;
    }
    for (; i < end; i++) {
        const float value = (float)(s.units[i] * s.unit);
        memset(s.units + i, 0, sizeof *s.units);
        memcpy(s.out + i, &value, sizeof value);
    }
}

/* In place, threads can share a run only if its results fit before its units, so each run doubles what is done. */
static void settle(ls_device *device, const ls_settle *s)
{
    const bool in_place = (uintptr_t)s->units - (uintptr_t)s->out < (uintptr_t)s->count * sizeof(float);
    int64_t done = in_place ? ls_min(s->count, SETTLED_ALONE) : 0;
    settle_part(s, 0, done, NULL);
    while (done < s->count) {
        const ls_settle run = {s->out + done, s->units + done, ls_min(in_place ? done : s->count, s->count - done),
                               s->unit};
        ls_device_split(device, run.count, 1, settle_part, &run);
        done += run.count;
    }
}

/* A 64-bit word in each lane. */
typedef struct wide_words {
    vu high, low;
} wide_words;

LS_INLINE wide_words shift_and_xor(wide_words x, int bits)
{
    return (wide_words){x.high ^ x.high >> bits, x.low ^ x.low >> bits ^ x.high << (32 - bits)};
}

LS_INLINE wide_words wide_product(wide_words x, uint64_t factor)
{
    vu carry;
    vu_multiply_wide(x.low, (uint32_t)factor, &carry);
    return (wide_words){carry + x.low * (uint32_t)(factor >> 32) + x.high * (uint32_t)factor, x.low * (uint32_t)factor};
}

/* ls_mix of each lane. */
LS_INLINE wide_words wide_mix(wide_words x)
{
    x = wide_product(shift_and_xor(x, 30), LS_MIX_FIRST);
    return shift_and_xor(wide_product(shift_and_xor(x, 27), LS_MIX_SECOND), 31);
}

/* Whole vectors only. While it computes, what the next run's update needs arrives from memory. */
static void digest_run(const ls_update *u, int64_t begin, int64_t end, ls_digest *digest)
{
    const float *weights = u->weights;
    const float *const ahead[] = {weights, u->gradient ? u->gradient : weights, u->first ? u->first : weights,
                                  u->second ? u->second : weights};
    vu high = vu_set(0), middle = high, low = high, largest = high;
    for (int64_t i = begin; i < end; i += LANES) {
        UNROLLED
        for (size_t a = 0; a < LS_COUNT(ahead); a++)
            __builtin_prefetch(ahead[a] + i + UPDATE_RUN, 0, 3);
        const vf w = vf_load(weights + i);
        const wide_words mixed = wide_mix((wide_words){vu_lane_numbers() + (uint32_t)i, vf_bits(w)});
        high += mixed.high;
        middle += mixed.low >> 16;
        low += mixed.low;
        largest = vu_max(largest, vf_magnitude_bits(w));
    }
    const vu parts[] = {high, middle, low - (middle << 16), largest}; /* a run is too short for 16 bits to overflow */
    uint32_t lanes[LS_COUNT(parts)][LANES];
    memcpy(lanes, parts, sizeof lanes);
    for (int i = 0; i < LANES; i++) {
        digest->fingerprint += ((uint64_t)lanes[0][i] << 32) + ((uint64_t)lanes[1][i] << 16) + lanes[2][i];
        digest->largest = (uint32_t)ls_max(digest->largest, lanes[3][i]);
    }
}

static void update_run(const ls_update *args, int64_t begin, int64_t end)
{
    const ls_update u = *args;
    const float rate = adapted_rate(&u);
    for (; begin + LANES <= end; begin += LANES)
        update_weights(&u, rate, begin, LANES);
    if (begin < end)
        update_weights(&u, rate, begin, end - begin);
}

static void update_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_update *u = args;
    ls_digest digest = {0};
    for (int64_t first = begin; first < end; first += UPDATE_RUN) {
        const int64_t last = ls_min(first + UPDATE_RUN, end), whole = last - (last - first) % LANES;
        if (u->gradient)
            update_run(u, first, last);
        digest_run(u, first, whole, &digest);
        for (int64_t i = whole; i < last; i++) {
            uint32_t bits;
            memcpy(&bits, u->weights + i, sizeof bits);
            digest.fingerprint += ls_mix((uint64_t)i << 32 | bits);
            digest.largest = (uint32_t)ls_max(digest.largest, bits & 0x7FFFFFFFU);
        }
    }
    const uint32_t largest = digest.largest;
    __atomic_fetch_add(&u->digest->fingerprint, digest.fingerprint, __ATOMIC_RELAXED);
    uint32_t seen = __atomic_load_n(&u->digest->largest, __ATOMIC_RELAXED);
    while (seen < largest &&
           !__atomic_compare_exchange_n(&u->digest->largest, &seen, largest, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
}

static void update(ls_device *device, const ls_update *u)
{
    ls_device_split(device, u->count, 2, update_part, u);
}
