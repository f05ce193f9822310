/* The operations of scalar.h on AVX2 with FMA. */
#pragma once

#include <immintrin.h>
#include <stdint.h>

#define LS_INLINE static inline __attribute__((always_inline))

enum { LANES = 8 };
typedef float vf __attribute__((vector_size(32)));
typedef uint32_t vu __attribute__((vector_size(32)));
typedef __m256 vm;

// clang-format off
LS_INLINE vu vu_set(uint32_t x) { return (vu)_mm256_set1_epi32((int)x); }
LS_INLINE vu vu_lane_numbers(void) { return (vu){0, 1, 2, 3, 4, 5, 6, 7}; }
LS_INLINE vu vu_max(vu a, vu b) { return (vu)_mm256_max_epu32((__m256i)a, (__m256i)b); }
LS_INLINE __m256i first_lanes(int n) { return _mm256_cmpgt_epi32(_mm256_set1_epi32(n), (__m256i)vu_lane_numbers()); }
LS_INLINE vf vf_set(float x) { return _mm256_set1_ps(x); }
LS_INLINE vf vf_load(const float *p) { return _mm256_loadu_ps(p); }
LS_INLINE void vf_store(float *p, vf x) { _mm256_storeu_ps(p, x); }
LS_INLINE vf vf_load_some(const float *p, int n) { return _mm256_maskload_ps(p, first_lanes(n)); }
LS_INLINE void vf_store_some(float *p, vf x, int n) { _mm256_maskstore_ps(p, first_lanes(n), x); }
LS_INLINE vf vf_fma(vf a, vf b, vf c) { return _mm256_fmadd_ps(a, b, c); }
LS_INLINE vf vf_sqrt(vf x) { return _mm256_sqrt_ps(x); }
LS_INLINE vf vf_round(vf x) { return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
LS_INLINE vm vf_less(vf a, vf b) { return _mm256_cmp_ps(a, b, _CMP_LT_OQ); }
LS_INLINE vf vf_select(vm mask, vf yes, vf no) { return _mm256_blendv_ps(no, yes, mask); }
LS_INLINE vf vf_min(vf a, vf b) { return _mm256_min_ps(a, b); }
LS_INLINE vf vf_max(vf a, vf b) { return _mm256_max_ps(a, b); }
LS_INLINE vu vf_bits(vf x) { return (vu)x; }
LS_INLINE vf vf_from_bits(vu bits) { return (vf)bits; }
LS_INLINE vf vf_from_int(vu x) { return _mm256_cvtepi32_ps((__m256i)x); }
// clang-format on

/* With so few registers to spare, gcc would reorder the chains and copy their sums about, at a cost of 8%. */
LS_INLINE vf vf_accumulate(vf sum, vf a, vf b)
{
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
}

LS_INLINE void vf_add_to_doubles(double *p, vf x)
{
    _mm256_storeu_pd(p, _mm256_loadu_pd(p) + _mm256_cvtps_pd(_mm256_castps256_ps128(x)));
    _mm256_storeu_pd(p + 4, _mm256_loadu_pd(p + 4) + _mm256_cvtps_pd(_mm256_extractf128_ps(x, 1)));
}

LS_INLINE vu vu_multiply_wide(vu a, uint32_t b, vu *high)
{
    const __m256i even = _mm256_mul_epu32((__m256i)a, (__m256i)vu_set(b));
    const __m256i odd = _mm256_mul_epu32(_mm256_srli_epi64((__m256i)a, 32), (__m256i)vu_set(b));
    *high = (vu)_mm256_blend_epi32(_mm256_srli_epi64(even, 32), odd, 0xAA);
    return (vu)_mm256_blend_epi32(even, _mm256_slli_epi64(odd, 32), 0xAA);
}

LS_INLINE void vf_zip(vf *low, vf *high, vf a, vf b)
{
    const vf first = _mm256_unpacklo_ps(a, b), second = _mm256_unpackhi_ps(a, b);
    *low = _mm256_insertf128_ps(first, _mm256_castps256_ps128(second), 1);
    *high = _mm256_permute2f128_ps(first, second, 0x31);
}
