/* val_interval: which rows of a table pass, by the values in the columns that it names. */
#pragma once

#include "base/settings.h"
#include "data/table.h"
#include "recipes/recommend/intervals.h"

typedef struct rec_value_filter {
    const char *name;
    const json_t *allowed;
    bool found;              /* in any file so far */
    const ls_column *column; /* of the open table */
    rec_intervals intervals; /* none, for a list of values */
} rec_value_filter;

/* Each holds REC_MAX_VALUE_FILTERS at most. Gives their count. */
int rec_list_value_filters(rec_value_filter *filters, const ls_settings *settings);
/* Once the table is open and `column` is set. */
ls_status rec_prepare_value_filter(rec_value_filter *filter, const ls_table *table);
/* Clears `wanted` if the present row does not pass. */
ls_status rec_apply_value_filter(const rec_value_filter *filter, const ls_table *table, bool *wanted);
