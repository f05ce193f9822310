/* The operations of scalar.h on AVX-512F. */
#pragma once

#include <immintrin.h>
#include <stdint.h>

#define LS_INLINE static inline __attribute__((always_inline))

enum { LANES = 16 };
typedef float vf __attribute__((vector_size(64)));
typedef uint32_t vu __attribute__((vector_size(64)));
typedef __mmask16 vm;

// clang-format off
LS_INLINE vu vu_set(uint32_t x) { return (vu)_mm512_set1_epi32((int)x); }
LS_INLINE vu vu_lane_numbers(void) { return (vu){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}; }
LS_INLINE vu vu_max(vu a, vu b) { return (vu)_mm512_max_epu32((__m512i)a, (__m512i)b); }
LS_INLINE vf vf_set(float x) { return _mm512_set1_ps(x); }
LS_INLINE vf vf_load(const float *p) { return _mm512_loadu_ps(p); }
LS_INLINE void vf_store(float *p, vf x) { _mm512_storeu_ps(p, x); }
LS_INLINE vf vf_load_some(const float *p, int n) { return _mm512_maskz_loadu_ps((vm)((1U << n) - 1), p); }
LS_INLINE void vf_store_some(float *p, vf x, int n) { _mm512_mask_storeu_ps(p, (vm)((1U << n) - 1), x); }
LS_INLINE vf vf_fma(vf a, vf b, vf c) { return _mm512_fmadd_ps(a, b, c); }
LS_INLINE vf vf_accumulate(vf sum, vf a, vf b) { return vf_fma(a, b, sum); }
LS_INLINE vf vf_sqrt(vf x) { return _mm512_sqrt_ps(x); }
LS_INLINE vf vf_round(vf x) { return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
LS_INLINE vm vf_less(vf a, vf b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ); }
LS_INLINE vf vf_select(vm mask, vf yes, vf no) { return _mm512_mask_blend_ps(mask, no, yes); }
LS_INLINE vf vf_min(vf a, vf b) { return _mm512_min_ps(a, b); }
LS_INLINE vf vf_max(vf a, vf b) { return _mm512_max_ps(a, b); }
LS_INLINE vu vf_bits(vf x) { return (vu)x; }
LS_INLINE vf vf_from_bits(vu bits) { return (vf)bits; }
LS_INLINE vf vf_from_int(vu x) { return _mm512_cvtepi32_ps((__m512i)x); }
// clang-format on

LS_INLINE void vf_add_to_doubles(double *p, vf x)
{
    const __m256 upper = _mm256_castpd_ps(_mm512_extractf64x4_pd(_mm512_castps_pd(x), 1));
    _mm512_storeu_pd(p, _mm512_loadu_pd(p) + _mm512_cvtps_pd(_mm512_castps512_ps256(x)));
    _mm512_storeu_pd(p + 8, _mm512_loadu_pd(p + 8) + _mm512_cvtps_pd(upper));
}

LS_INLINE vu vu_multiply_wide(vu a, uint32_t b, vu *high)
{
    const __m512i even = _mm512_mul_epu32((__m512i)a, (__m512i)vu_set(b));
    const __m512i odd = _mm512_mul_epu32(_mm512_srli_epi64((__m512i)a, 32), (__m512i)vu_set(b));
    const vu lows = {0, 16, 2, 18, 4, 20, 6, 22, 8, 24, 10, 26, 12, 28, 14, 30};
    *high = (vu)_mm512_permutex2var_epi32(even, (__m512i)(lows + 1), odd);
    return (vu)_mm512_permutex2var_epi32(even, (__m512i)lows, odd);
}

LS_INLINE void vf_zip(vf *low, vf *high, vf a, vf b)
{
    const vu order = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    *low = _mm512_permutex2var_ps(a, (__m512i)order, b);
    *high = _mm512_permutex2var_ps(a, (__m512i)(order + 8), b);
}
