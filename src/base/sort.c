#include "base/sort.h"

#include <string.h>

#include "base/common.h"

enum { SHORT_DIGIT = 8, LONG_DIGIT = 11 }; /* bits; a long one is worth its table only for many items */

ls_keyed *ls_sort_by_id(ls_keyed *items, ls_keyed *spare, int64_t count)
{
    uint32_t all_bits = 1;
    for (int64_t i = 0; i < count; i++)
        all_bits |= (uint32_t)items[i].id;
    const int bits = 32 - __builtin_clz(all_bits);
    const int64_t passes = ls_ceil_div(bits, 2 * count >= 1 << LONG_DIGIT ? LONG_DIGIT : SHORT_DIGIT);
    const int digit = (int)ls_ceil_div(bits, passes), mask = (1 << digit) - 1;
    for (int shift = 0; shift < bits; shift += digit) {
        int32_t places[1 << LONG_DIGIT];
        memset(places, 0, sizeof *places << digit);
        for (int64_t i = 0; i < count; i++)
            places[items[i].id >> shift & mask]++;
        for (int32_t d = 0, total = 0; d <= mask; d++) {
            const int32_t here = places[d];
            places[d] = total;
            total += here;
        }
        for (int64_t i = 0; i < count; i++)
            spare[places[items[i].id >> shift & mask]++] = items[i];
        ls_keyed *const sorted = spare;
        spare = items;
        items = sorted;
    }
    return items;
}
