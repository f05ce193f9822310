/* Ranking all items for each sample, and the metrics of a ranking. */
#include <string.h>

#include "base/sort.h"
#include "numerics/elementary.h"
#include "ops/tape.h"

enum { MOST_RANKS = 4096 };

/* All ids are sorted together, and then dealt back to their samples. */
static const int32_t *sort_within_samples(ls_tape *tape, const ls_tensor *ids)
{
    const ls_groups samples = ids->rows->samples;
    const int64_t count = ids->rows->count;
    ls_keyed *keyed = ls_tape_take(tape, 2 * count, sizeof *keyed);
    int64_t *next = ls_tape_take(tape, samples.count, sizeof *next);
    int32_t *sorted = ls_tape_take(tape, count, sizeof *sorted);
    if (!sorted)
        return NULL;
    for (int64_t s = 0; s < samples.count; s++) {
        next[s] = samples.offsets[s];
        for (int64_t i = samples.offsets[s]; i < samples.offsets[s + 1]; i++)
            keyed[i] = (ls_keyed){ids->host_ids[i], (int32_t)s};
    }
    keyed = ls_sort_by_id(keyed, keyed + count, count);
    for (int64_t i = 0; i < count; i++)
        sorted[next[keyed[i].value]++] = keyed[i].id;
    return sorted;
}

ls_id_lists ls_sorted_ids(ls_tape *tape, ls_tensor *ids)
{
    const int32_t *sorted = ids->sorted.offsets ? NULL : sort_within_samples(tape, ids);
    if (sorted) {
        ids->sorted.ids = ls_tape_upload(tape, sorted, ids->rows->count, sizeof *sorted);
        ids->sorted.offsets = ls_tape_offsets(tape, ids->rows->samples);
    }
    return ids->sorted;
}

static ls_id_lists empty_lists(ls_tape *tape, int64_t rows)
{
    int64_t *offsets = ls_tape_take(tape, rows + 1, sizeof *offsets);
    if (offsets)
        memset(offsets, 0, (size_t)(rows + 1) * sizeof *offsets);
    return (ls_id_lists){NULL, ls_tape_offsets(tape, (ls_groups){offsets, rows})};
}

ls_tensor *ls_rank(ls_tape *tape, ls_tensor *x, ls_rank_spec spec)
{
    const ls_slot *items = ls_tape_slot(tape, __func__, spec.items.weight);
    const ls_slot *bias = spec.items.bias ? ls_tape_slot(tape, __func__, spec.items.bias) : NULL;
    if (!items || !LS_REQUIRE_VALUES(tape, x) ||
        (spec.listed && !ls_require_ids(tape, __func__, spec.listed, items->rows)) ||
        !LS_REQUIRE(tape, ls_one_row_each(x) && x->cols == items->cols && (!bias || ls_slot_size(bias) == items->rows),
                    "ls_rank needs one row of %ld values for each sample, and a bias for each item or none",
                    items->cols) ||
        !LS_REQUIRE(tape, spec.k >= 1 && spec.k <= MOST_RANKS, "a ranking holds from 1 to %d items, not %ld",
                    MOST_RANKS, spec.k))
        return NULL;
    const ls_kernels *kernels = tape->device->kernels;
    const int64_t rows = x->rows->count, block_rows = ls_min(kernels->block_rows, rows);
    const int64_t block_cols = ls_min(kernels->block_cols, items->rows);
    const ls_id_lists listed = spec.listed ? ls_sorted_ids(tape, spec.listed) : empty_lists(tape, rows);
    const float *packed = ls_tape_packed(tape, spec.items.weight, LS_FOR_RANKING);
    float *scores = ls_tape_floats(tape, block_rows * block_cols);
    int32_t *ranked = ls_tape_memory(tape, rows * spec.k, sizeof *ranked);
    ls_tensor *y = ls_tape_tensor(tape, x->rows, spec.k, false);
    if (!y)
        return NULL;
    y->ranked = ranked;
    y->ranked_items = items->rows;
    for (int64_t first = 0; first < items->rows; first += block_cols)
        for (int64_t row = 0; row < rows; row += block_rows) {
            const int64_t height = ls_min(block_rows, rows - row), width = ls_min(block_cols, items->rows - first);
            LS_LAUNCH(tape->device, matmul,
                      &(ls_matmul){scores, x->value + row * x->cols, packed + kernels->packed_floats(x->cols, first),
                                   bias ? bias->value + first : NULL, height, width, x->cols});
            LS_LAUNCH(tape->device, top_k,
                      &(ls_top_k){y->value + row * spec.k,
                                  ranked + row * spec.k,
                                  scores,
                                  {listed.ids, listed.offsets + row},
                                  height,
                                  width,
                                  first,
                                  spec.k,
                                  spec.only_listed});
        }
    ls_tape_release(tape, scores, block_rows * block_cols);
    return y;
}

/* A vote is a one-hot row. All of those are windows on one run of zeros with a 1 in its middle. */
static float *count_votes(ls_tape *tape, const ls_tensor *ranking, ls_vote_spec spec)
{
    const int64_t rows = ranking->rows->count, votes = ls_size(ranking), middle = spec.classes - 1;
    int32_t *starts = ls_tape_take(tape, spec.items, sizeof *starts);
    float *run = ls_tape_take(tape, 2 * middle + 1, sizeof *run);
    int64_t *offsets = ls_tape_take(tape, rows + 1, sizeof *offsets);
    for (int64_t i = 0; offsets && i < spec.items; i++) {
        if (!LS_REQUIRE(tape, spec.labels[i] >= 0 && spec.labels[i] <= middle,
                        "ls_vote: the label %d is outside 0 to %ld", spec.labels[i], middle))
            return NULL;
        starts[i] = (int32_t)(middle - spec.labels[i]);
    }
    for (int64_t i = 0; offsets && i <= 2 * middle; i++)
        run[i] = i == middle ? 1 : 0;
    for (int64_t row = 0; offsets && row <= rows; row++)
        offsets[row] = row * ranking->cols;
    const float *all_starts = ls_tape_upload(tape, starts, spec.items, sizeof *starts);
    const float *table = ls_tape_upload(tape, run, 2 * middle + 1, sizeof *run);
    const int64_t *bounds = ls_tape_upload(tape, offsets, rows + 1, sizeof *offsets);
    void *own_starts = ls_tape_memory(tape, votes, sizeof *starts);
    float *weights = ls_tape_floats(tape, votes), *totals = ls_tape_floats(tape, rows * spec.classes);
    if (!totals)
        return NULL;
    LS_LAUNCH(tape->device, copy, &(ls_copy){own_starts, all_starts, ranking->ranked, votes, 1, 1, 1});
    LS_LAUNCH(tape->device, combine, &(ls_combine){weights, ranking->value, NULL, 1 / spec.temperature, 1, votes, 0});
    LS_LAUNCH(tape->device, activate, &(ls_activate_args){weights, weights, NULL, votes, LS_EXP});
    LS_LAUNCH(tape->device, mix,
              &(ls_mix_args){totals, table, weights, own_starts, bounds, rows, votes, 1, spec.classes, 1, 0});
    return totals;
}

ls_tensor *ls_vote(ls_tape *tape, ls_tensor *ranking, ls_vote_spec spec, int64_t k)
{
    if (!LS_REQUIRE(tape, ranking && ranking->ranked && spec.labels && spec.items == ranking->ranked_items,
                    "ls_vote needs a result of ls_rank, and a label for each item that it ranked") ||
        !LS_REQUIRE(tape, spec.classes >= 1 && spec.classes <= INT32_MAX && spec.temperature > 0,
                    "ls_vote needs a class or more, and a temperature above 0") ||
        !LS_REQUIRE(tape, k >= 1 && k <= MOST_RANKS, "a ranking holds from 1 to %d items, not %ld", MOST_RANKS, k))
        return NULL;
    const int64_t rows = ranking->rows->count;
    const float *totals = count_votes(tape, ranking, spec);
    const ls_id_lists none = empty_lists(tape, rows);
    int32_t *ranked = ls_tape_memory(tape, rows * k, sizeof *ranked);
    ls_tensor *y = ls_tape_tensor(tape, ranking->rows, k, false);
    if (!y)
        return NULL;
    y->ranked = ranked;
    y->ranked_items = spec.classes;
    LS_LAUNCH(tape->device, top_k, &(ls_top_k){y->value, ranked, totals, none, rows, spec.classes, 0, k, false});
    return y;
}

void ls_measure_ranking(ls_tape *tape, ls_tensor *ranking, ls_tensor *relevant, ls_ranking_metric kind, int64_t k,
                        int metric)
{
    if (!LS_REQUIRE(tape, ranking && ranking->ranked && k >= 1 && k <= ranking->cols,
                    "ls_measure_ranking needs a result of ls_rank with k items or more") ||
        !LS_REQUIRE(tape, (unsigned)kind <= LS_PRECISION, "%d is no ls_ranking_metric", kind) ||
        !ls_require_ids(tape, __func__, relevant, INT32_MAX))
        return;
    float *discounts = ls_tape_take(tape, k, sizeof *discounts);
    for (int64_t i = 0; discounts && i < k; i++)
        discounts[i] = vf_log(2) / vf_log((float)(i + 2));
    ls_ranking_args args = {NULL,
                            ranking->ranked,
                            ls_tape_upload(tape, discounts, k, sizeof *discounts),
                            ls_sorted_ids(tape, relevant),
                            ranking->rows->count,
                            ranking->cols,
                            k,
                            kind};
    ls_tensor *terms = ls_tape_tensor(tape, ranking->rows, 1, false);
    if (!terms)
        return;
    args.out = terms->value;
    LS_LAUNCH(tape->device, score_ranking, &args);
    ls_measure(tape, terms, metric);
}
