/* Attention. A shape's rows choose the samples' lengths, its columns are a head's, and its depth counts the heads. */
#pragma once

#include "cases/common.h"

enum { FEW_QUERIES, MANY_KEYS, SQUARES, NO_QUERIES, LONGEST, ALIKE, MOST_SAMPLES = 10 };
enum { WITH_DROPOUT = 1, PEAKED = 2, MASKED = 4, WIDER_VALUES = 8, NARROW_VALUES = 16 };

static const struct {
    int32_t samples;
    int64_t queries[MOST_SAMPLES], keys[MOST_SAMPLES];
} attention_lengths[] = {
    [FEW_QUERIES] = {10, {0, 1, 2, 3, 0, 4, 5, 6, 7, 0}, {3, 1, 7, 8, 0, 9, 2, 16, 17, 5}},
    [MANY_KEYS] = {6, {1, 2, 3, 1, 2, 3}, {31, 33, 63, 64, 65, 130}},
    [SQUARES] = {4, {13, 37, 1, 20}, {13, 37, 1, 20}},
    [NO_QUERIES] = {2, {0, 0}, {2, 3}},
    [LONGEST] = {2, {2, LS_MOST_ATTENDED}, {LS_MOST_ATTENDED, 3}},
    [ALIKE] = {2, {7, 7}, {81, 81}},
};

/* What lies past a sample's keys in a row of the weights is the kernel's own affair. */
static void observe_weights(const ls_attention_args *a)
{
    float *seen = output((int64_t)a->rows * a->heads * a->longest, 0);
    for (int64_t s = 0; s < a->samples; s++)
        for (int64_t row = a->queries[s] * a->heads; row < a->queries[s + 1] * a->heads; row++)
            memcpy(seen + row * a->longest, a->weights + row * a->longest,
                   (size_t)(a->keys[s + 1] - a->keys[s]) * sizeof *seen);
}

/* Query t sees key 11 t, and all but the first see others too. */
static const uint32_t *some_mask(int64_t queries, int64_t keys)
{
    const int64_t words = ls_ceil_div(keys, 32);
    uint32_t *allowed = observed(queries * words * (int64_t)sizeof *allowed);
    for (int64_t i = words; i < queries * words; i++)
        allowed[i] = (uint32_t)i * 0x9E3779B9U;
    for (int64_t t = 0; t < queries; t++)
        allowed[t * words + 11 * t / 32] |= 1U << 11 * t % 32;
    return allowed;
}

static void attention_case(ls_device *device, shape s)
{
    ls_attention_args a = {.address = {0x123456789ABCD, 7, ls_site(LS_FOR_DROPOUT, 1, 5), 1000},
                           .samples = attention_lengths[s.rows].samples,
                           .heads = (int32_t)s.depth,
                           .width = (int32_t)s.cols,
                           .scale = 1 / sqrtf((float)s.cols),
                           .probability = s.variant & WITH_DROPOUT ? 0.3F : 0};
    a.value_width = s.variant & WIDER_VALUES ? a.width + 30 : s.variant & NARROW_VALUES ? 3 : a.width;
    a.allowed =
        s.variant & MASKED ? some_mask(attention_lengths[s.rows].queries[0], attention_lengths[s.rows].keys[0]) : NULL;
    a.keep = 1 / (1 - a.probability);
    int64_t *queries = observed((a.samples + 1) * (int64_t)sizeof *queries);
    int64_t *keys = observed((a.samples + 1) * (int64_t)sizeof *keys);
    for (int64_t i = 0; i < a.samples; i++) {
        queries[i + 1] = a.rows += (int32_t)attention_lengths[s.rows].queries[i];
        keys[i + 1] = a.key_rows += (int32_t)attention_lengths[s.rows].keys[i];
        a.longest = (int32_t)ls_max(a.longest, ls_round_up(keys[i + 1] - keys[i], 8));
    }
    const int64_t asked = a.rows * s.depth * s.cols, known = a.key_rows * s.depth * s.cols;
    const int64_t found = a.rows * s.depth * a.value_width, values = a.key_rows * s.depth * a.value_width;
    const int64_t weight_bytes = a.rows * s.depth * a.longest * (int64_t)sizeof(float);
    a.queries = queries;
    a.keys = keys;
    a.q = input(asked, s.variant & PEAKED ? 200 : 2);
    a.k = input(known, 2);
    a.v = input(values, 1);
    a.out = output(found, 1);
    a.weights = workspace(weight_bytes);
    a.work = workspace(weight_bytes);
    LS_LAUNCH(device, attention, &a);
    observe_weights(&a);
    a.out = input(found, 1);
    a.work = workspace(weight_bytes);
    a.dq = output(asked, 1);
    a.dk = output(known, 1);
    a.dv = output(values, 1);
    LS_LAUNCH(device, attention, &a);
}

static void attention_over_ragged_samples(void **state)
{
    int turn = 0;
    FOR_EACH (width, widths) {
        expect_definition(attention_case, (shape){FEW_QUERIES, *width, 1 + turn % 2, turn / 2 % 2});
        turn++;
    }
    for (int variant = 0; variant < 4; variant++)
        expect_definition(attention_case, (shape){MANY_KEYS, 5, 3, variant});
    expect_definition(attention_case, (shape){FEW_QUERIES, 3, 9, WITH_DROPOUT});
    expect_definition(attention_case, (shape){SQUARES, 32, 2, WITH_DROPOUT});
    expect_definition(attention_case, (shape){NO_QUERIES, 7, 2, WITH_DROPOUT});
}

static void attention_with_a_mask_or_other_values(void **state)
{
    for (int variant = 0; variant < 4; variant++)
        expect_definition(attention_case, (shape){ALIKE, 5, 2, MASKED | variant});
    expect_definition(attention_case, (shape){FEW_QUERIES, 9, 3, WIDER_VALUES | WITH_DROPOUT});
    expect_definition(attention_case, (shape){ALIKE, 20, 2, NARROW_VALUES | MASKED});
}

static void attention_at_its_limits(void **state)
{
    expect_definition(attention_case, (shape){LONGEST, 3, 1, WITH_DROPOUT});
    expect_definition(attention_case, (shape){FEW_QUERIES, LS_MOST_ATTENDED, 1});
}
