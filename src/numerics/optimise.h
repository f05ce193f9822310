/* The optimiser kernel's element functions. */
#pragma once

#include "numerics/simd.h"

/* An idle moment would decay into a subnormal and stick there, slowing every later step. */
LS_INLINE vf next_moment(vf moment, float beta, vf addend)
{
    const vf next = vf_fma(vf_set(beta), moment, addend);
    return vf_select(vf_less(vf_abs(next), vf_set(0x1p-120F)), vf_set(0), next);
}

#define LS_MIX_FIRST 0xBF58476D1CE4E5B9U
#define LS_MIX_SECOND 0x94D049BB133111EBU

/* SplitMix64's finaliser: a bijection, so one changed weight always changes a fingerprint. */
LS_INLINE uint64_t ls_mix(uint64_t x)
{
    x = (x ^ x >> 30) * LS_MIX_FIRST;
    x = (x ^ x >> 27) * LS_MIX_SECOND;
    return x ^ x >> 31;
}
