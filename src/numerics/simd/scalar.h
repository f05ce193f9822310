/* The vector type with one lane. Every header in this folder gives the same operations, each correctly rounded or
 * exact, so code written over them has the same bits at any width. C's operators work on all of them.
 *
 * vf: floats. vu: 32-bit unsigned integers. vm: a comparison's result. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifndef LS_INLINE /* the CUDA back end has its own */
#define LS_INLINE static inline __attribute__((always_inline))
#endif

enum { LANES = 1 };
typedef float vf;
typedef uint32_t vu;
typedef bool vm;

// clang-format off
LS_INLINE vf vf_set(float x) { return x; }
LS_INLINE vf vf_load(const float *p) { return *p; }
LS_INLINE void vf_store(float *p, vf x) { *p = x; }
/* The first n lanes, where n < LANES; the others load as zero. */
LS_INLINE vf vf_load_some(const float *p, int n) { return n ? *p : 0; }
LS_INLINE void vf_store_some(float *p, vf x, int n) { if (n) *p = x; }
LS_INLINE vf vf_fma(vf a, vf b, vf c) { return fmaf(a, b, c); }
/* vf_fma(a, b, sum) for a chain whose sum should stay in one register. */
LS_INLINE vf vf_accumulate(vf sum, vf a, vf b) { return vf_fma(a, b, sum); }
LS_INLINE vf vf_sqrt(vf x) { return sqrtf(x); }
/* To the nearest whole number, ties to even. */
LS_INLINE vf vf_round(vf x) { return rintf(x); }
LS_INLINE vm vf_less(vf a, vf b) { return a < b; }
LS_INLINE vf vf_select(vm mask, vf yes, vf no) { return mask ? yes : no; }
/* Compare and select: a NaN on either side gives b. */
LS_INLINE vf vf_min(vf a, vf b) { return a < b ? a : b; }
LS_INLINE vf vf_max(vf a, vf b) { return a > b ? a : b; }
LS_INLINE vu vf_bits(vf x) { vu bits; memcpy(&bits, &x, sizeof bits); return bits; }
LS_INLINE vf vf_from_bits(vu bits) { vf x; memcpy(&x, &bits, sizeof x); return x; }
/* Reads the lanes as signed. */
LS_INLINE vf vf_from_int(vu x) { return (float)(int32_t)x; }
LS_INLINE void vf_add_to_doubles(double *p, vf x) { *p += (double)x; }
LS_INLINE vu vu_set(uint32_t x) { return x; }
LS_INLINE vu vu_lane_numbers(void) { return 0; }
LS_INLINE vu vu_max(vu a, vu b) { return a > b ? a : b; }
/* The low half of a * b; the high half goes to `high`. */
LS_INLINE vu vu_multiply_wide(vu a, uint32_t b, vu *high) { *high = (uint32_t)((uint64_t)a * b >> 32); return a * b; }
/* The lanes of a and b by turns, through `low` and on into `high`. */
LS_INLINE void vf_zip(vf *low, vf *high, vf a, vf b) { *low = a; *high = b; }
// clang-format on
