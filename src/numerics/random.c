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

enum { ROUNDS = 8, MOST_TABLED_BITS = 12 };

static int half_bits(int64_t count)
{
    int half = 3; /* narrower halves give visibly uneven permutations */
    while (((int64_t)1 << 2 * half) < count)
        half++;
    return half;
}

/* A Feistel network permutes the next power of four; walking its cycle until the value is in range permutes the rest.
 * `table`, if given, has each round's draws. */
static int64_t walk(ls_address address, int64_t count, int64_t index, int half, const uint16_t *table)
{
    const uint32_t mask = (1U << half) - 1;
    do {
        uint32_t left = (uint32_t)(index >> half), right = (uint32_t)index & mask;
        for (address.sample = 0; address.sample < ROUNDS; address.sample++) {
            const uint32_t draw = table ? table[address.sample << half | right] : ls_random_word(address, right);
            const uint32_t mixed = left ^ (draw & mask);
            left = right;
            right = mixed;
        }
        index = (int64_t)left << half | right;
    } while (index >= count);
    return index;
}

int64_t ls_random_place(ls_address address, int64_t count, int64_t index)
{
    return walk(address, count, index, half_bits(count), NULL);
}

void ls_random_places(int64_t *out, ls_address address, int64_t count, int64_t first, int64_t length)
{
    const int half = half_bits(count);
    const bool tabled = half <= MOST_TABLED_BITS && 4 * length >= 1 << half; /* four draws cost what one does */
    uint16_t table[ROUNDS << MOST_TABLED_BITS];
    for (address.sample = 0; tabled && address.sample < ROUNDS; address.sample++)
        for (uint32_t block = 0; block < 1U << (half - 2); block++) {
            uint32_t words[4];
            vu_philox(words, address, block);
            for (uint32_t w = 0; w < 4; w++)
                table[address.sample << half | (4 * block + w)] = (uint16_t)words[w];
        }
    for (int64_t i = 0; i < length; i++)
        out[i] = walk(address, count, first + i, half, tabled ? table : NULL);
}
