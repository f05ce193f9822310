/* Counting labels. A shape's columns count the labels, and its depth the thresholds. */
#pragma once

#include "cases/ranking.h"

static int64_t *counters(int64_t lines)
{
    return observed(lines * LS_LEVELS * (int64_t)sizeof(int64_t));
}

/* Twice, since counts add up. A third of the probabilities lie on a threshold, and one is NaN. */
static void count_labels_case(ls_device *device, shape s)
{
    const ls_label_counts counts = {counters(1),      counters(1),      counters(1),
                                    counters(s.cols), counters(s.cols), counters(2 * s.cols + 1)};
    float *probabilities = input(s.rows * s.cols, 1), *thresholds = input(s.depth, 1);
    for (int64_t t = 0; t < s.depth; t++)
        thresholds[t] = (float)(t + 1) / (float)(s.depth + 1);
    for (int64_t i = 0; i < s.rows * s.cols; i++)
        probabilities[i] = draw_bits() % 3 ? probabilities[i] : thresholds[draw_bits() % s.depth];
    probabilities[1] = NAN;
    const ls_label_args a = {counts, probabilities, thresholds, draw_lists(s.rows, s.cols), s.rows, s.cols, s.depth};
    LS_LAUNCH(device, count_labels, &a);
    LS_LAUNCH(device, count_labels, &a);
}

static void labels_are_counted_at_each_threshold(void **state)
{
    static const shape shapes[] = {{21, 1, 1}, {40, 3, 27}, {9, 33, 1}, {5, 300, 27}, {400, 70, 5}};
    FOR_EACH (s, shapes)
        expect_definition(count_labels_case, *s);
}
