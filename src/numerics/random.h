/* Chance has an address: a random number is a function of where it is used, and there is no generator state. */
#pragma once

#include <stdint.h>

typedef struct ls_address {
    uint64_t seed;
    uint32_t step, site, sample;
} ls_address;

typedef enum ls_purpose { LS_FOR_INIT, LS_FOR_ORDER, LS_FOR_DROPOUT, LS_FOR_SAMPLE } ls_purpose;

enum { LS_MAX_SITES = 1 << 20 };

/* Keeps apart the draws of different purposes, parts (stages or splits, below 256) and sites. */
static inline uint32_t ls_site(ls_purpose purpose, uint32_t part, uint32_t site)
{
    return (uint32_t)purpose << 28 | part << 20 | (site & (LS_MAX_SITES - 1));
}

uint32_t ls_random_word(ls_address address, uint32_t element);
void ls_random_uniform(float *out, int64_t count, ls_address address, float bound);
void ls_random_normal(float *out, int64_t count, ls_address address, float deviation);

/* Where a random permutation of 0 to count - 1 sends `index`. It needs no memory, so any worker can ask. */
int64_t ls_random_place(ls_address address, int64_t count, int64_t index);
/* The same for `length` indices from `first` on, but sooner. */
void ls_random_places(int64_t *out, ls_address address, int64_t count, int64_t first, int64_t length);
