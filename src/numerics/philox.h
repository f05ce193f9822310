/* Philox4x32-10 (Salmon and others, 2011) over the vector type: a counter in each lane gives four random words. */
#pragma once

#include "numerics/random.h"
#include "numerics/simd.h"

LS_INLINE void vu_philox(vu words[4], ls_address address, vu block)
{
    uint32_t key0 = (uint32_t)address.seed, key1 = (uint32_t)(address.seed >> 32);
    vu a = block, b = vu_set(address.sample), c = vu_set(address.step), d = vu_set(address.site);
    UNROLLED
    for (int round = 0; round < 10; round++) {
        vu high_a, high_c;
        const vu low_a = vu_multiply_wide(a, 0xD2511F53U, &high_a);
        const vu low_c = vu_multiply_wide(c, 0xCD9E8D57U, &high_c);
        a = high_c ^ b ^ key0;
        b = low_c;
        c = high_a ^ d ^ key1;
        d = low_a;
        key0 += 0x9E3779B9U;
        key1 += 0xBB67AE85U;
    }
    words[0] = a;
    words[1] = b;
    words[2] = c;
    words[3] = d;
}

/* The top 24 bits, as a float in [0, 1). */
LS_INLINE vf vf_unit_interval(vu word)
{
    return vf_from_int(word >> 8) * 0x1p-24F;
}
