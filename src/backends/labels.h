/* Counting right and wrong labels, on every back end. The includer defines add_count, which is atomic. */
#pragma once

#include "backends/kernels.h"
#include "numerics/simd.h"

LS_INLINE int64_t level_of(const ls_label_args *a, int64_t row, int64_t label)
{
    const float probability = a->probabilities[row * a->labels + label];
    int64_t level = 0;
    while (level < a->threshold_count && probability >= a->thresholds[level])
        level++;
    return level;
}

/* Gives the level. */
LS_INLINE int64_t count_said(const ls_label_args *a, int64_t row, int64_t label)
{
    const int64_t level = level_of(a, row, label);
    if (level)
        add_count(a->counts.said + label * LS_LEVELS + level, 1);
    return level;
}

/* `said` is how many of the row's labels reach that threshold. */
LS_INLINE void count_row(const ls_label_args *a, int64_t row, int64_t threshold, int64_t said)
{
    const int64_t first = a->wanted.offsets[row];
    int64_t wanted = 0, hits = 0;
    for (int64_t i = first; i < a->wanted.offsets[row + 1]; i++) {
        const int64_t label = a->wanted.ids[i];
        if (i > first && label == a->wanted.ids[i - 1])
            continue;
        wanted++;
        hits += a->probabilities[row * a->labels + label] >= a->thresholds[threshold];
        if (threshold == 0)
            add_count(a->counts.wanted + label * LS_LEVELS + level_of(a, row, label), 1);
    }
    if (threshold == 0)
        add_count(a->counts.rows, 1);
    if (hits == wanted && hits == said)
        add_count(a->counts.right_rows + threshold, 1);
    if (wanted + said == 0)
        add_count(a->counts.blank_rows + threshold, 1);
    if (hits)
        add_count(a->counts.hits_by_size + (wanted + said) * LS_LEVELS + threshold, hits);
}
