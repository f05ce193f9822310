/* Sets of numbers, written like "[3,inf)" or "(0,1];[4,5]". */
#pragma once

#include <jansson.h>

#include "base/common.h"

enum { REC_MAX_INTERVALS = 8, REC_MAX_VALUE_FILTERS = 16 };

#define REC_INTERVAL_FORM "an interval like \"[5,inf)\", or up to eight with ; between them"

typedef struct rec_intervals {
    int count;
    struct rec_interval {
        double low, high;
        bool has_low, has_high;
    } at[REC_MAX_INTERVALS];
} rec_intervals;

/* From a string, or from the list that YAML makes of [3,5] without quotes. */
bool rec_parse_intervals(rec_intervals *out, const json_t *value);
json_t *rec_intervals_text(const rec_intervals *intervals);
bool rec_within(const rec_intervals *intervals, double number);
