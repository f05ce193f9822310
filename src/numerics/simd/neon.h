/* The operations of scalar.h on AArch64. */
#pragma once

#include <arm_neon.h>
#include <stdint.h>
#include <string.h>

#define LS_INLINE static inline __attribute__((always_inline))

enum { LANES = 4 };
typedef float32x4_t vf;
typedef uint32x4_t vu;
typedef uint32x4_t vm;

// clang-format off
LS_INLINE vu vu_set(uint32_t x) { return vdupq_n_u32(x); }
LS_INLINE vu vu_lane_numbers(void) { return (vu){0, 1, 2, 3}; }
LS_INLINE vu vu_max(vu a, vu b) { return vmaxq_u32(a, b); }
LS_INLINE vf vf_set(float x) { return vdupq_n_f32(x); }
LS_INLINE vf vf_load(const float *p) { return vld1q_f32(p); }
LS_INLINE void vf_store(float *p, vf x) { vst1q_f32(p, x); }
LS_INLINE vf vf_load_some(const float *p, int n) { return (vf){n > 0 ? p[0] : 0, n > 1 ? p[1] : 0, n > 2 ? p[2] : 0, 0}; }
LS_INLINE void vf_store_some(float *p, vf x, int n) { for (int i = 0; i < LANES - 1; i++) if (i < n) p[i] = x[i]; }
LS_INLINE vf vf_fma(vf a, vf b, vf c) { return vfmaq_f32(c, a, b); }
LS_INLINE vf vf_accumulate(vf sum, vf a, vf b) { return vf_fma(a, b, sum); }
LS_INLINE vf vf_sqrt(vf x) { return vsqrtq_f32(x); }
LS_INLINE vf vf_round(vf x) { return vrndnq_f32(x); }
LS_INLINE vm vf_less(vf a, vf b) { return vcltq_f32(a, b); }
LS_INLINE vf vf_select(vm mask, vf yes, vf no) { return vbslq_f32(mask, yes, no); }
/* Not vminq and vmaxq, which treat NaN and -0 otherwise. */
LS_INLINE vf vf_min(vf a, vf b) { return vbslq_f32(vcltq_f32(a, b), a, b); }
LS_INLINE vf vf_max(vf a, vf b) { return vbslq_f32(vcgtq_f32(a, b), a, b); }
LS_INLINE vu vf_bits(vf x) { return vreinterpretq_u32_f32(x); }
LS_INLINE vf vf_from_bits(vu bits) { return vreinterpretq_f32_u32(bits); }
LS_INLINE vf vf_from_int(vu x) { return vcvtq_f32_s32(vreinterpretq_s32_u32(x)); }
// clang-format on

LS_INLINE void vf_add_to_doubles(double *p, vf x)
{
    vst1q_f64(p, vld1q_f64(p) + vcvt_f64_f32(vget_low_f32(x)));
    vst1q_f64(p + 2, vld1q_f64(p + 2) + vcvt_high_f64_f32(x));
}

LS_INLINE vu vu_multiply_wide(vu a, uint32_t b, vu *high)
{
    const vu lower = vreinterpretq_u32_u64(vmull_n_u32(vget_low_u32(a), b));
    const vu upper = vreinterpretq_u32_u64(vmull_high_n_u32(a, b));
    *high = vuzp2q_u32(lower, upper);
    return vuzp1q_u32(lower, upper);
}

LS_INLINE void vf_zip(vf *low, vf *high, vf a, vf b)
{
    *low = vzip1q_f32(a, b);
    *high = vzip2q_f32(a, b);
}
