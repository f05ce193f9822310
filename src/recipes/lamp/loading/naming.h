/* The names of columns, words and labels: their spelling, their order, and lists of them in messages. */
#pragma once

#include "base/names.h"

typedef struct lamp_name {
    char text[4096];
} lamp_name;

/* With ASCII's capitals made small. */
lamp_name lamp_folded(const char *name);
/* The feature that says whether a category has that value. */
lamp_name lamp_value_name(const char *category, const char *value);

/* New arrays, or NULL when out of memory. Sorting goes by bytes, but puts 9 before 10. */
const char **lamp_name_array(const ls_names *names);
const char **lamp_sorted_names(const ls_names *names);

/* Only the first few are shown. */
typedef struct lamp_listing {
    int64_t count;
    char shown[768], text[800];
} lamp_listing;

void lamp_list(lamp_listing *listing, const char *name);
lamp_listing lamp_list_all(const ls_names *names);
