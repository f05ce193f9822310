/* Sorting by id in linear time. */
#pragma once

#include <stdint.h>

typedef struct ls_keyed {
    int32_t id, value; /* the id is not negative */
} ls_keyed;

/* Keeps equal ids in order. Both arrays hold `count`, which is below 2^31; gives the one that the result is in. */
ls_keyed *ls_sort_by_id(ls_keyed *items, ls_keyed *spare, int64_t count);
