/* The vector type of this translation unit: one lane, unless LS_SIMD names another header of simd/. */
#pragma once

#ifndef LS_SIMD
#define LS_SIMD "numerics/simd/scalar.h"
#endif
#include LS_SIMD

/* Before a loop whose count is a constant once inlined. Given a number, clang would unroll it too early. */
#ifdef __CUDACC__
#define UNROLLED _Pragma("unroll")
#elif defined(__clang__)
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

/* The lanes that exist when `left` elements remain. */
LS_INLINE vf vf_get(const float *p, int64_t left)
{
    return left >= LANES ? vf_load(p) : vf_load_some(p, (int)left);
}

LS_INLINE void vf_put(float *p, vf x, int64_t left)
{
    if (left >= LANES)
        vf_store(p, x);
    else
        vf_store_some(p, x, (int)left);
}

/* Ordered as the magnitudes are, with infinity and then NaN on top. */
LS_INLINE vu vf_magnitude_bits(vf x)
{
    return vf_bits(x) & 0x7FFFFFFFU;
}

LS_INLINE vf vf_abs(vf x)
{
    return vf_from_bits(vf_magnitude_bits(x));
}

/* `magnitude` must not be negative. */
LS_INLINE vf vf_with_sign(vf magnitude, vf sign)
{
    return vf_from_bits(vf_bits(magnitude) | (vf_bits(sign) & 0x80000000U));
}

/* Lane i + LANES / 2 is added to lane i, and so on down to one. */
LS_INLINE float vf_halving_sum(vf x)
{
    float lanes[LANES];
    vf_store(lanes, x);
    UNROLLED
    for (int half = LANES / 2; half > 0; half /= 2) {
        UNROLLED
        for (int i = 0; i < half; i++)
            lanes[i] += lanes[i + half];
    }
    return lanes[0];
}

LS_INLINE float vf_largest(vf x)
{
    float lanes[LANES];
    vf_store(lanes, x);
    UNROLLED
    for (int half = LANES / 2; half > 0; half /= 2) {
        UNROLLED
        for (int i = 0; i < half; i++)
            lanes[i] = lanes[i + half] > lanes[i] ? lanes[i + half] : lanes[i];
    }
    return lanes[0];
}
