/* Device and pinned memory. A device address is that of a heap block under a tag which makes any access fault. */
#pragma once

#include "cards.h"

namespace stand_in
{

/* The bytes behind a range of the card's memory. Aborts if the range is anything else. */
char *device_bytes(const char *user, const Card &card, const void *address, size_t size);

/* Makes a word of a kernel's argument usable if it points into the card's memory, or just past an allocation.
 * Returns what is wrong with it if it is some other pointer, and otherwise null. */
const char *translate_word(uint64_t *word, const Card &card);

} // namespace stand_in
