/* What tiled attention does to a score. A lane is a query. */
#pragma once

#include "backends/lanes.h"
#include "backends/tiled.h"

/* The definition's E, for x <= 0. What exp_parts makes of a number below the floor is not used. */
LS_INLINE vf weight_of(vf x)
{
    vf power;
    const vf p = exp_parts(x, &power);
    return vf_select(vf_less(x, vf_set(LS_WEIGHT_FLOOR)), vf_set(0), vf_fma(power, p, power));
}

/* Where the chain of a score begins. `offset` is the key's place less the query's. */
LS_INLINE float score_bias(const ls_tiled_args *a, int head, int offset)
{
    if (a->causal && offset > 0)
        return -INFINITY;
    return a->table ? a->table[a->buckets[offset] * a->heads + head] : 0;
}

/* The draws of the run that begins at `key`, in a sample of `keys`. */
LS_INLINE void draw_run(vu words[4], const ls_tiled_args *a, int sample, int head, vu query, int key, int keys)
{
    ls_address address = a->address;
    address.sample += (uint32_t)sample;
    const uint32_t runs = ((uint32_t)keys + LS_KEY_RUN - 1) / LS_KEY_RUN;
    vu_philox(words, address,
              query * ((uint32_t)a->heads * runs) + ((uint32_t)head * runs + (uint32_t)key / LS_KEY_RUN));
}

/* x, or +0 if the run's key number `i` is dropped. */
LS_INLINE vf if_kept(vf x, const vu words[4], int i, float threshold)
{
    const vu draw = i % 2 ? words[i / 2] >> 16 : words[i / 2] & 0xFFFFU;
    return vf_select(vf_less(vf_from_int(draw), vf_set(threshold)), vf_set(0), x);
}
