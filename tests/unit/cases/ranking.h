/* Ranking. A shape's columns count the items, and its depth is k. */
#pragma once

#include "cases/common.h"

enum { ONLY_LISTED = 1, TIED = 2, RISING = 4 };

/* By turns a row lists none, a tenth, half and all of the items, and some of them twice. */
static ls_id_lists draw_lists(int64_t rows, int64_t items)
{
    static const uint32_t tenths[] = {0, 1, 5, 10};
    int64_t *offsets = observed((rows + 1) * (int64_t)sizeof *offsets), count = 0;
    int32_t *ids = observed(2 * rows * items * (int64_t)sizeof *ids);
    for (int64_t r = 0; r < rows; offsets[++r] = count)
        for (int32_t id = 0; id < items; id++)
            if (draw_bits() % 10 < tenths[r % 4])
                for (int copies = draw_bits() % 4 ? 1 : 2; copies; copies--)
                    ids[count++] = id;
    return (ls_id_lists){ids, offsets};
}

/* Three blocks of `cols` items. */
static void top_k_case(ls_device *device, shape s)
{
    ls_top_k t = {.rows = s.rows, .cols = s.cols, .k = s.depth, .only_listed = s.variant & ONLY_LISTED};
    t.best = output(s.rows * t.k, 9);
    t.best_ids = draw_ids(s.rows * t.k, 9);
    t.listed = draw_lists(s.rows, 3 * s.cols);
    for (; t.first < 3 * s.cols; t.first += s.cols) {
        float *scores = input(s.rows * s.cols, 2);
        for (int64_t i = 0; i < s.rows * s.cols; i++) {
            if (s.variant & TIED) /* among them zeros of both signs, which are then the best */
                scores[i] = scores[i] > 0.5F ? -INFINITY : rintf(scores[i]);
            if (s.variant & RISING)
                scores[i] += (float)(t.first + i % s.cols);
        }
        t.scores = scores;
        LS_LAUNCH(device, top_k, &t);
    }
}

static void top_k_over_blocks_with_ties_and_lists(void **state)
{
    static const shape shapes[] = {{5, 1, 1},    {5, 2, 10},   {4, 31, 3}, {5, 32, 1},
                                   {6, 33, 120}, {5, 129, 10}, {9, 300, 7}};
    FOR_EACH (s, shapes)
        for (int variant = 0; variant <= (RISING | ONLY_LISTED); variant++)
            expect_definition(top_k_case, (shape){s->rows, s->cols, s->depth, variant});
}

/* Rankings are longer than k, and some end early. */
static void score_ranking_case(ls_device *device, shape s)
{
    ls_ranking_args a = {.rows = s.rows, .stride = s.depth + 2, .k = s.depth, .kind = (ls_ranking_metric)s.variant};
    int32_t *ranked = draw_ids(s.rows * a.stride, 1);
    float *discounts = input(a.k, 1);
    for (int64_t r = 0; r < s.rows; r++)
        for (int64_t i = 0; i < a.stride; i++)
            ranked[r * a.stride + i] = r % 5 == 3 && i > r % 3 ? -1 : (int32_t)((r + 7 * i) % s.cols);
    for (int64_t i = 0; i < a.k; i++)
        discounts[i] = 1 / log2f((float)i + 2);
    a.out = output(s.rows, 1);
    a.ranked = ranked;
    a.discounts = discounts;
    a.relevant = draw_lists(s.rows, s.cols);
    LS_LAUNCH(device, score_ranking, &a);
}

static void ranking_metrics_count_each_relevant_id_once(void **state)
{
    static const shape shapes[] = {{21, 5, 1}, {21, 13, 10}, {300, 53, 50}};
    FOR_EACH (s, shapes)
        for (int kind = LS_RECALL; kind <= LS_PRECISION; kind++)
            expect_definition(score_ranking_case, (shape){s->rows, s->cols, s->depth, kind});
}
