/* Host scalars, such as schedules and bias corrections, in double and without libm's approximations. */
#pragma once

#include <stdint.h>

/* cos(pi x) for x in [0, 1]. */
double ls_cos_pi(double x);
double ls_power(double base, int64_t exponent);
