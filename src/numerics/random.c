#include "numerics/random.h"

#include "numerics/elementary.h"
#include "numerics/philox.h"
#include "numerics/scalars.h"

uint32_t ls_random_word(ls_address address, uint32_t element)
{
    uint32_t words[4];
    vu_philox(words, address, element / 4);
    return words[element % 4];
}

void ls_random_uniform(float *out, int64_t count, ls_address address, float bound)
{
    for (int64_t i = 0; i < count; i++)
        out[i] = (vf_unit_interval(ls_random_word(address, (uint32_t)i)) * 2 - 1) * bound;
}

/* Box and Muller's transform. */
void ls_random_normal(float *out, int64_t count, ls_address address, float deviation)
{
    for (int64_t i = 0; i < count; i++) {
        uint32_t words[4];
        vu_philox(words, address, (uint32_t)i);
        const float radius = vf_sqrt(-2 * vf_log(1 - vf_unit_interval(words[0])));
        out[i] = radius * (float)ls_cos_pi((double)vf_unit_interval(words[1])) * deviation;
    }
}

/* A Feistel network permutes the next power of four; walking its cycle until the value is in range permutes the rest.
 */
int64_t ls_random_place(ls_address address, int64_t count, int64_t index)
{
    int half = 3; /* narrower halves give visibly uneven permutations */
    while (((int64_t)1 << 2 * half) < count)
        half++;
    const uint32_t mask = (1U << half) - 1;
    do {
        uint32_t left = (uint32_t)(index >> half), right = (uint32_t)index & mask;
        for (address.sample = 0; address.sample < 8; address.sample++) {
            const uint32_t mixed = left ^ (ls_random_word(address, right) & mask);
            left = right;
            right = mixed;
        }
        index = (int64_t)left << half | right;
    } while (index >= count);
    return index;
}
