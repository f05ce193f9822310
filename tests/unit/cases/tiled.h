/* Tiled attention. A shape's rows choose the samples' lengths, its cols are a head's width and its depth the heads. */
#pragma once

#include "backends/tiled.h"
#include "cases/common.h"
#include "ops/buckets.h"

enum { TILED_DROPOUT = 1, TILED_BIAS = 2, TILED_CAUSAL = 4, TILED_PEAKED = 8 };
enum { SHORT_SAMPLES, ROUND_A_SQUARE, UNEVEN_SIDES, THREE_SQUARES };

static const struct {
    int32_t samples;
    int64_t queries[5], keys[5];
} tiled_lengths[] = {
    [SHORT_SAMPLES] = {5, {3, 0, 1, 17, 0}, {9, 2, 1, 7, 0}},
    [ROUND_A_SQUARE] = {3, {63, 65, 64}, {63, 65, 64}},
    [UNEVEN_SIDES] = {2, {5, 131}, {140, 11}},
    [THREE_SQUARES] = {1, {150}, {150}},
};

static void add_tiled_bias(ls_tiled_args *a)
{
    const int64_t before = (int64_t)a->query_spans * LS_SPAN, count = before + (int64_t)a->key_spans * LS_SPAN;
    int32_t *buckets = observed(count * (int64_t)sizeof *buckets);
    a->bucket_count = 12;
    ls_fill_buckets(buckets, (ls_buckets){a->bucket_count, 100, a->causal}, -before, count);
    a->buckets = buckets + before;
    a->table = input((int64_t)a->bucket_count * a->heads, 3);
}

static void tiled_case(ls_device *device, shape s)
{
    ls_tiled_args a = {.address = {0x123456789ABCD, 7, ls_site(LS_FOR_DROPOUT, 1, 5), 1000},
                       .samples = tiled_lengths[s.rows].samples,
                       .heads = (int32_t)s.depth,
                       .width = (int32_t)s.cols,
                       .threshold = s.variant & TILED_DROPOUT ? 20000 : 0,
                       .scale = 1 / sqrtf((float)s.cols),
                       .keep = s.variant & TILED_DROPOUT ? 1.44F : 1,
                       .causal = s.variant & TILED_CAUSAL};
    int64_t *queries = observed((a.samples + 1) * (int64_t)sizeof *queries);
    int64_t *keys = observed((a.samples + 1) * (int64_t)sizeof *keys);
    for (int64_t i = 0; i < a.samples; i++) {
        queries[i + 1] = a.rows += (int32_t)tiled_lengths[s.rows].queries[i];
        keys[i + 1] = keys[i] + tiled_lengths[s.rows].keys[i];
        a.query_spans = (int32_t)ls_max(a.query_spans, ls_ceil_div(queries[i + 1] - queries[i], LS_SPAN));
        a.key_spans = (int32_t)ls_max(a.key_spans, ls_ceil_div(keys[i + 1] - keys[i], LS_SPAN));
    }
    if (s.variant & TILED_BIAS)
        add_tiled_bias(&a);
    const int64_t asked = a.rows * s.depth * s.cols, known = keys[a.samples] * s.depth * s.cols;
    a.queries = queries;
    a.keys = keys;
    a.q = input(asked, s.variant & TILED_PEAKED ? 60 : 2);
    a.k = input(known, 2);
    a.v = input(known, 1);
    a.out = output(asked, 1);
    a.moments = output(2 * s.depth * a.rows, 1);
    LS_LAUNCH(device, tiled_attention, &a);
    a.dy = input(asked, 1);
    a.work = workspace(a.rows * s.depth * (int64_t)sizeof(float));
    a.dq = output(asked, 1);
    a.dk = output(known, 1);
    a.dv = output(known, 1);
    a.terms = a.table ? output(ls_tiled_term_floats(&a), 1) : NULL;
    LS_LAUNCH(device, tiled_attention, &a);
}

static void tiled_attention_at_each_width(void **state)
{
    static const int64_t head_widths[] = {1, 7, 16, 17, 64, 65, 128, LS_MOST_HEAD_WIDTH};
    int turn = 0;
    FOR_EACH (width, head_widths) {
        expect_definition(tiled_case, (shape){SHORT_SAMPLES, *width, *width < 64 ? 3 : 1, 7 - turn % 8});
        turn++;
    }
    expect_definition(tiled_case, (shape){UNEVEN_SIDES, 68, 1, TILED_DROPOUT | TILED_BIAS});
}

static void tiled_attention_over_several_squares(void **state)
{
    expect_definition(tiled_case, (shape){ROUND_A_SQUARE, 8, 2, TILED_DROPOUT | TILED_BIAS});
    expect_definition(tiled_case, (shape){ROUND_A_SQUARE, 5, 1, TILED_CAUSAL | TILED_PEAKED});
    expect_definition(tiled_case, (shape){UNEVEN_SIDES, 4, 2, TILED_DROPOUT});
    expect_definition(tiled_case, (shape){UNEVEN_SIDES, 3, 1, TILED_CAUSAL | TILED_BIAS});
    expect_definition(tiled_case, (shape){THREE_SQUARES, 16, 1, TILED_BIAS | TILED_PEAKED});
    expect_definition(tiled_case, (shape){THREE_SQUARES, 6, 2, TILED_CAUSAL | TILED_DROPOUT | TILED_BIAS});
}

#define TILED_TESTS                                                                                                    \
    cmocka_unit_test(tiled_attention_at_each_width), cmocka_unit_test(tiled_attention_over_several_squares),
