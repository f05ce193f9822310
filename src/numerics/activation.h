/* Activations and the LSTM cell, element by element: the part of those kernels that every back end shares. */
#pragma once

#include "lockstep/ops.h"
#include "numerics/elementary.h"

/* Both take the function's value. */
LS_INLINE vf sigmoid_slope(vf y)
{
    return vf_fma(-y, y, y);
}

LS_INLINE vf tanh_slope(vf y)
{
    return vf_fma(-y, y, vf_set(1));
}

#define ROOT_HALF 0x1.6a09e6p-1F

LS_INLINE vf cdf_from_erf(vf erf)
{
    return vf_fma(erf, vf_set(0.5F), vf_set(0.5F));
}

LS_INLINE vf normal_cdf(vf x)
{
    return cdf_from_erf(vf_erf(x * ROOT_HALF));
}

LS_INLINE vf gelu_slope(vf x, vf cdf)
{
    return vf_fma(x * 0x1.988454p-2F, vf_exp(x * x * -0.5F), cdf);
}

/* (1 + tanh u) / 2 is sigmoid(2 u). These are the factors of x and x^3 in 2 u. */
#define GELU_LINEAR 1.59576912F
#define GELU_CUBIC 0.0713548163F

LS_INLINE vf cdf_by_tanh(vf x)
{
    return vf_sigmoid(x * vf_fma(x * x, vf_set(GELU_CUBIC), vf_set(GELU_LINEAR)));
}

LS_INLINE vf gelu_tanh_slope(vf x)
{
    const vf cdf = cdf_by_tanh(x), square = vf_min(vf_set(400), x * x); /* past that the sigmoid is flat */
    return vf_fma(x * sigmoid_slope(cdf), vf_fma(square, vf_set(3 * GELU_CUBIC), vf_set(GELU_LINEAR)), cdf);
}

#define LEAK 0.01F
#define SMALLEST_NORM 1e-12F

LS_INLINE vf vf_activate(ls_activation function, vf x)
{
    switch (function) {
    case LS_RELU:
        return vf_max(vf_set(0), x);
    case LS_TANH:
        return vf_tanh(x);
    case LS_SIGMOID:
        return vf_sigmoid(x);
    case LS_SWISH:
        return x * vf_sigmoid(x);
    case LS_LEAKY_RELU:
        return vf_select(vf_less(vf_set(0), x), x, x * LEAK);
    case LS_SOFTPLUS:
        return vf_max(vf_set(0), x) + vf_log(vf_exp(-vf_abs(x)) + 1.0F);
    case LS_EXP:
        return vf_exp(x);
    case LS_INVERSE_ROOT:
        return vf_set(1) / vf_sqrt(vf_max(vf_set(SMALLEST_NORM * SMALLEST_NORM), x));
    case LS_GELU_TANH:
        return x * cdf_by_tanh(x);
    default:
        return x * normal_cdf(x);
    }
}

LS_INLINE vf vf_slope(ls_activation function, vf x)
{
    switch (function) {
    case LS_RELU:
        return vf_select(vf_less(vf_set(0), x), vf_set(1), vf_set(0));
    case LS_TANH:
        return tanh_slope(vf_tanh(x));
    case LS_SIGMOID:
        return sigmoid_slope(vf_sigmoid(x));
    case LS_SWISH:
        return vf_fma(x, sigmoid_slope(vf_sigmoid(x)), vf_sigmoid(x));
    case LS_LEAKY_RELU:
        return vf_select(vf_less(vf_set(0), x), vf_set(1), vf_set(LEAK));
    case LS_SOFTPLUS:
        return vf_sigmoid(x);
    case LS_EXP:
        return vf_exp(x);
    case LS_INVERSE_ROOT:
        return vf_select(vf_less(vf_set(SMALLEST_NORM * SMALLEST_NORM), x), vf_activate(LS_INVERSE_ROOT, x) * -0.5F / x,
                         vf_set(0));
    case LS_GELU_TANH:
        return gelu_tanh_slope(x);
    default:
        return gelu_slope(x, normal_cdf(x));
    }
}

typedef struct lstm_gates {
    vf i, f, g, o;
} lstm_gates;

/* Returns the gradient of the gates before their activation. `dc` comes from the next step and leaves for the last. */
LS_INLINE lstm_gates lstm_gradient(lstm_gates a, vf c_before, vf c, vf dh, vf *dc)
{
    const vf squashed = vf_tanh(c), d = vf_fma(dh * a.o, tanh_slope(squashed), *dc);
    *dc = d * a.f;
    const lstm_gates gradient = {d * a.g * sigmoid_slope(a.i), d * c_before * sigmoid_slope(a.f),
                                 d * a.i * tanh_slope(a.g), dh * squashed * sigmoid_slope(a.o)};
    return gradient;
}
