/* Searching. */
#pragma once

#include "backends/decode.h"
#include "cases/common.h"

enum { BY_PLACES = 1, WITH_BUCKETS = 2, CACHED_HEADS = 3, CACHED_BUCKETS = 5 };

/* A shape counts the samples, a head's columns and the most keys. Some samples have no beam left. */
static void cached_attention_case(ls_device *device, shape s)
{
    const ls_groups queries = ragged_groups(s.rows);
    const int64_t rows = rows_of(queries), cols = CACHED_HEADS * s.cols;
    int64_t *keys = observed((s.rows + 1) * (int64_t)sizeof *keys);
    for (int64_t sample = 0; sample < s.rows; sample++)
        keys[sample + 1] = keys[sample] + (sample % 3 ? 1 + draw_bits() % s.depth : s.depth);
    ls_cached_args a = {.samples = (int32_t)s.rows,
                        .rows = (int32_t)rows,
                        .longest = (int32_t)s.depth,
                        .heads = CACHED_HEADS,
                        .width = (int32_t)s.cols,
                        .scale = s.variant ? 0.7F : 1};
    a.out = output(rows * cols, 1);
    a.weights = workspace(rows * CACHED_HEADS * s.depth * (int64_t)sizeof(float));
    a.q = input(rows * cols, 2);
    a.k = input(keys[s.rows] * cols, 2);
    a.v = input(keys[s.rows] * cols, 2);
    a.queries = offsets_on_device(queries);
    a.keys = s.variant & BY_PLACES ? NULL : keys;
    a.places = s.variant & BY_PLACES ? draw_ids(rows * s.depth, keys[s.rows]) : NULL;
    a.bias = s.variant & WITH_BUCKETS ? input((int64_t)CACHED_BUCKETS * CACHED_HEADS, 90) : NULL;
    a.buckets = a.bias ? draw_ids(s.depth, CACHED_BUCKETS) : NULL;
    LS_LAUNCH(device, cached_attention, &a);
}

static void beams_attend_to_a_cache(void **state)
{
    static const shape shapes[] = {{1, 1, 1},   {4, 5, 7},   {5, 16, 8},  {4, 31, 17},
                                   {4, 32, 33}, {4, 33, 40}, {5, 64, 97}, {1, 96, 300}};
    FOR_EACH (s, shapes)
        for (int variant = 0; variant <= (BY_PLACES | WITH_BUCKETS); variant++)
            expect_definition(cached_attention_case, (shape){s->rows, s->cols, s->depth, variant});
}

/* The second variant has ties, zeros of both signs, and tokens that cannot be. */
static void best_tokens_case(ls_device *device, shape s)
{
    ls_best_tokens_args a = {.rows = s.rows, .cols = s.cols, .k = 5};
    float *logits = input(s.rows * s.cols, s.variant ? 2 : 60);
    for (int64_t i = 0; s.variant && i < s.rows * s.cols; i++)
        logits[i] = logits[i] > 0.5F && i % s.cols ? -INFINITY : rintf(logits[i]);
    a.logits = logits;
    a.best = output(s.rows * a.k, 9);
    a.ids = draw_ids(s.rows * a.k, 9);
    LS_LAUNCH(device, best_tokens, &a);
}

static void best_tokens_tie_to_the_lower_id(void **state)
{
    sweep(best_tokens_case, 2);
}

#define DECODE_TESTS cmocka_unit_test(beams_attend_to_a_cache), cmocka_unit_test(best_tokens_tie_to_the_lower_id),
