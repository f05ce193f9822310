/* Host scalars, such as schedules and bias corrections, in double and without libm's approximations. */
#pragma once

#include <stdint.h>

/* cos(pi x) for x in [0, 1]. */
double ls_cos_pi(double x);
double ls_power(double base, int64_t exponent);
/* For a base of 0 or more, and a result in the range of doubles; 0 to any power is 0. */
double ls_real_power(double base, double exponent);
