#include "numerics/scalars.h"

#include <math.h>

/* The series of sin(pi (1/2 - x)), which keeps its relative accuracy at the zero. */
double ls_cos_pi(double x)
{
    const double angle = 0x1.921fb54442d18p1 * (0.5 - x);
    double sum = 1;
    for (int n = 22; n >= 2; n -= 2)
        sum = 1 - sum * (angle * angle) / (n * (n + 1));
    const double cosine = angle * sum;
    return cosine > 1 ? 1 : cosine < -1 ? -1 : cosine;
}

double ls_power(double base, int64_t exponent)
{
    double power = 1;
    for (; exponent > 0; exponent /= 2) {
        if (exponent % 2)
            power *= base;
        base *= base;
    }
    return power;
}

/* Each bit of the exponent's fraction stands for one more square root, which is correctly rounded everywhere. */
double ls_real_power(double base, double exponent)
{
    if (base == 0)
        return 0;
    const double size = fabs(exponent), whole = floor(size);
    double power = ls_power(base, (int64_t)whole), fraction = size - whole;
    while (fraction > 0) {
        base = sqrt(base);
        fraction *= 2;
        if (fraction >= 1) {
            power *= base;
            fraction -= 1;
        }
    }
    return exponent < 0 ? 1 / power : power;
}
