/* Elementary functions from correctly rounded operations alone, so that every back end has the same bits.
 * Each is within 2 ulp over its stated range, and passes NaN on. The coefficients are minimax fits unless noted. */
#pragma once

#include "numerics/simd.h"

#define LN2_HIGH 0x1.62e4p-1F /* short, so that its product with an exponent is exact */
#define LN2_LOW 0x1.7f7d1cp-20F
#define EXP_FLOOR (-80.0F) /* below it results are 0, which keeps slow subnormals out of later products */

/* c[0] + c[1] x + ... by Horner's rule. */
LS_INLINE vf vf_polynomial(vf x, const float *c, int count)
{
    vf sum = vf_set(c[count - 1]);
    UNROLLED
    for (int i = count - 2; i >= 0; i--)
        sum = vf_fma(sum, x, vf_set(c[i]));
    return sum;
}

/* Returns p, where e^x = power * (1 + p), for x in [-80, 88]. */
LS_INLINE vf exp_parts(vf x, vf *power)
{
    const float c[] = {4.999999404e-01F, 1.666652113e-01F, 4.166826233e-02F, 8.368671872e-03F, 1.382096671e-03F};
    const vf shift = vf_set(0x1.8p23F + 127); /* leaves the biased exponent in the low bits */
    const vf shifted = vf_fma(x, vf_set(0x1.715476p0F), shift);
    const vf n = shifted - shift;
    const vf r = vf_fma(n, vf_set(-LN2_LOW), vf_fma(n, vf_set(-LN2_HIGH), x));
    *power = vf_from_bits(vf_bits(shifted) << 23);
    return vf_fma(r * r, vf_polynomial(r, c, 5), r);
}

/* [-80, 88]; 0 below, and infinity above. */
LS_INLINE vf vf_exp(vf x)
{
    vf power;
    const vf p = exp_parts(vf_max(vf_set(EXP_FLOOR), x), &power);
    const vf y = vf_select(vf_less(vf_set(88), x), vf_set(__builtin_inff()), vf_fma(power, p, power));
    return vf_select(vf_less(x, vf_set(EXP_FLOOR)), vf_set(0), y);
}

/* 1 + e^x for x <= 80, arranged so that only the last rounding matters. */
LS_INLINE vf one_plus_exp(vf x)
{
    vf power;
    const vf one = vf_set(1), p = exp_parts(vf_max(vf_set(-30), x), &power);
    const vf whole = power + one, lost = (vf_max(power, one) - whole) + vf_min(power, one);
    return whole + vf_fma(power, p, lost);
}

/* From -80 up; 0 below. */
LS_INLINE vf vf_sigmoid(vf x)
{
    const vf y = vf_set(1) / one_plus_exp(vf_min(vf_set(-EXP_FLOOR), -x));
    return vf_select(vf_less(x, vf_set(EXP_FLOOR)), vf_set(0), y);
}

/* All floats. */
LS_INLINE vf vf_tanh(vf x)
{
    const float c[] = {-3.333328366e-01F, 1.333148479e-01F, -5.374298990e-02F, 2.064901032e-02F, -5.715354811e-03F};
    const vf a = vf_min(vf_set(10), vf_abs(x));
    const vf floored = vf_max(vf_set(0x1p-20F), a), z = floored * floored; /* no subnormal squares */
    const vf near_zero = vf_fma(a, z * vf_polynomial(z, c, 5), a);
    vf power;
    const vf p = exp_parts(a + a, &power);
    const vf beyond = vf_set(1) - vf_set(2) / vf_fma(power, p, power + 1.0F);
    return vf_with_sign(vf_select(vf_less(a, vf_set(0.625F)), near_zero, beyond), x);
}

/* Positive normal floats. */
LS_INLINE vf vf_log(vf x)
{
    const float c[] = {2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9, 2.0F / 11}; /* the series of 2 atanh s */
    const uint32_t root_half = 0x3F3504F3U;
    const vu moved = vf_bits(x) + (0x3F800000U - root_half);
    const vf n = vf_from_int((moved >> 23) - 127U);
    const vf f = vf_from_bits((moved & 0x007FFFFFU) + root_half) - 1.0F; /* x = 2^n (1 + f), f in [-0.3, 0.42] */
    const vf s = f / (f + 2.0F), z = s * s, half_square = f * f * 0.5F;
    const vf tail = vf_fma(s, vf_fma(z, vf_polynomial(z, c, 5), half_square), n * LN2_LOW);
    return vf_fma(n, vf_set(LN2_HIGH), f - (half_square - tail)) + x * 0.0F; /* the last term keeps NaN */
}

/* log(erfc |x|) from 1 to 4. */
LS_INLINE vf log_erfc(vf x)
{
    const float c[] = {-1.849605560e+00F, -2.638962030e+00F, -8.431955576e-01F, -4.106943682e-02F,
                       8.822152391e-03F,  -5.498839892e-04F, -5.280373152e-04F, 1.487262780e-04F};
    return vf_polynomial(vf_min(vf_set(4), vf_abs(x)) - 1.0F, c, 8);
}

/* `tail` is vf_exp(log_erfc(x)), which a CPU works out in loops of their own. */
LS_INLINE vf erf_from_tail(vf x, vf tail)
{
    const float c[] = {1.283791661e-01F, -3.761262894e-01F, 1.128361821e-01F, -2.685512602e-02F,
                       5.190733820e-03F, -8.030761383e-04F, 7.920368080e-05F};
    const vf a = vf_min(vf_set(4), vf_abs(x)), floored = vf_max(vf_set(0x1p-20F), a);
    const vf near_zero = vf_fma(a, vf_polynomial(floored * floored, c, 7), a);
    return vf_with_sign(vf_select(vf_less(a, vf_set(1)), near_zero, vf_set(1) - tail), x);
}

/* All floats. */
LS_INLINE vf vf_erf(vf x)
{
    return erf_from_tail(x, vf_exp(log_erfc(x)));
}
