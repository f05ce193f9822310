#include "ops/buckets.h"

static int64_t in_one_direction(ls_buckets buckets)
{
    return buckets.causal ? buckets.count : buckets.count / 2;
}

bool ls_buckets_valid(ls_buckets buckets)
{
    const int64_t count = in_one_direction(buckets);
    return count >= 2 && buckets.count <= LS_MOST_BUCKETS && buckets.max_distance > count / 2 &&
           buckets.max_distance <= LS_MOST_BUCKET_DISTANCE;
}

/* Correctly rounded operations alone, so every machine agrees. A result too large for a double is infinite. */
static double power(double base, int64_t exponent)
{
    double result = 1;
    for (; exponent; exponent /= 2, base *= base)
        if (exponent % 2)
            result *= base;
    return result;
}

/* The ratio between the starts of one wide bucket and the next: (max_distance / exact)^(1 / wide), by bisection. */
static double widening(double whole, int64_t wide)
{
    double low = 1, high = whole;
    for (int i = 0; i < 80; i++) {
        const double middle = (low + high) / 2;
        *(power(middle, wide) <= whole ? &low : &high) = middle;
    }
    return low;
}

void ls_fill_buckets(int32_t *out, ls_buckets buckets, int64_t first, int64_t count)
{
    const int64_t each = in_one_direction(buckets), exact = each / 2, wide = each - exact;
    const double ratio = widening((double)buckets.max_distance / (double)exact, wide);
    /* The margin keeps a start that is a whole number, such as 16 or 64, from being rounded up past itself. */
    double starts[LS_MOST_BUCKETS] = {0};
    for (int64_t b = 0; b < each; b++)
        starts[b] = b <= exact ? (double)b : (double)exact * power(ratio, b - exact) * (1 - 0x1p-40);
    for (int64_t i = 0, b = 0; i < count; i++) {
        const int64_t offset = first + i, distance = offset <= 0 ? -offset : buckets.causal ? 0 : offset;
        while (b + 1 < each && starts[b + 1] <= (double)distance)
            b++;
        while (b > 0 && starts[b] > (double)distance)
            b--;
        out[i] = (int32_t)(offset > 0 && !buckets.causal ? each + b : b);
    }
}
