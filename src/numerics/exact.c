#include "numerics/exact.h"

#include "base/common.h"
#include "numerics/simd.h"

enum {
    SUM_BITS = 53,       /* a double holds every whole number up to 2^53 */
    PRECISION_BITS = 30, /* wanted below the top of the largest term */
    HEADROOM_BITS = 8,   /* for the next step's terms to grow into */
    SMALLEST_UNIT = -126 /* so that the unit and its inverse are normal floats */
};

ls_unit_verdict ls_judge_unit(int exponent, uint32_t largest, int64_t terms)
{
    if (largest == 0)
        return (ls_unit_verdict){.next = exponent};
    int count_bits = 0;
    while (((int64_t)1 << count_bits) < terms)
        count_bits++;
    const int top = (int)(largest >> 23) - 126; /* every term is below 2^top */
    const int most = SUM_BITS - count_bits;     /* bits that a term may take */
    const int least = (int)ls_min(PRECISION_BITS, most - 4);
    const int next = (int)ls_max(top - most + ls_min(HEADROOM_BITS, (most - least) / 2), SMALLEST_UNIT);
    const int taken = top - exponent;
    return (ls_unit_verdict){.redo = taken > most || (taken < least && next < exponent), .next = next};
}

float ls_power_of_two(int exponent)
{
    return vf_from_bits((uint32_t)(exponent + 127) << 23);
}
