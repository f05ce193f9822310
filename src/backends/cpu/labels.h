/* Counting right and wrong labels. */
#pragma once

#include "backends/device.h"

static inline void add_count(int64_t *count, int64_t more) // NOLINT(readability-non-const-parameter)
{
    __atomic_fetch_add(count, more, __ATOMIC_RELAXED);
}

#include "backends/labels.h"

static void count_labels_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_label_args a = *(const ls_label_args *)args;
    for (int64_t row = begin; row < end; row++) {
        int64_t at_level[LS_LEVELS] = {0}, said = 0;
        for (int64_t label = 0; label < a.labels; label++)
            at_level[count_said(&a, row, label)]++;
        for (int64_t level = a.threshold_count; level > 0; level--) {
            said += at_level[level];
            count_row(&a, row, level - 1, said);
        }
    }
}

static void count_labels(ls_device *device, const ls_label_args *a)
{
    ls_device_split(device, a->rows, 4 * a->labels, count_labels_part, a);
}
