/* Stands in for the compiler's header: the AVX-512 intrinsics that the kernels use, from SIMDe. */
#pragma once

#include_next <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

/* SIMDe 0.7 lacks the rest. As on the hardware, a masked lane's memory is not touched. */

static inline simde__m512 emulated_maskz_loadu_ps(simde__mmask16 mask, const float *p)
{
    simde__m512 x = {0};
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            x[i] = p[i];
    return x;
}

static inline void emulated_mask_storeu_ps(float *p, simde__mmask16 mask, simde__m512 x)
{
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            p[i] = x[i];
}

typedef int32_t emulated_ints __attribute__((vector_size(64)));

#undef _mm512_maskz_loadu_ps
#undef _mm512_mask_storeu_ps
#undef _mm512_cvtps_pd
#undef _mm512_cvtepi32_ps
#define _mm512_maskz_loadu_ps emulated_maskz_loadu_ps
#define _mm512_mask_storeu_ps emulated_mask_storeu_ps
#define _mm512_cvtps_pd(x) __builtin_convertvector(x, simde__m512d)
#define _mm512_cvtepi32_ps(x) __builtin_convertvector((emulated_ints)(x), simde__m512)
