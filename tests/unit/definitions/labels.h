/* Counting labels, from scratch at each threshold. */
#pragma once

#include "definitions/ranking.h"

static void count_labels(ls_device *device, const ls_label_args *a)
{
    const ls_label_counts c = a->counts;
    *c.rows += a->rows;
    for (int64_t r = 0; r < a->rows; r++) {
        int64_t said[LS_LEVELS] = {0}, hits[LS_LEVELS] = {0}, wanted = 0;
        for (int64_t label = 0; label < a->labels; label++) {
            const bool is_wanted = is_among(a->wanted, r, a->wanted.offsets[r + 1], label);
            int64_t level = 0;
            for (int64_t t = 0; t < a->threshold_count; t++) {
                const bool is_said = a->probabilities[r * a->labels + label] >= a->thresholds[t];
                level += is_said;
                said[t] += is_said;
                hits[t] += is_said && is_wanted;
            }
            wanted += is_wanted;
            c.said[label * LS_LEVELS + level] += level > 0;
            c.wanted[label * LS_LEVELS + level] += is_wanted;
        }
        for (int64_t t = 0; t < a->threshold_count; t++) {
            c.right_rows[t] += said[t] + wanted == 2 * hits[t];
            c.blank_rows[t] += !said[t] && !wanted;
            c.hits_by_size[(said[t] + wanted) * LS_LEVELS + t] += hits[t];
        }
    }
}
