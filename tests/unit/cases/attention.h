/* Attention. A shape's rows choose the samples' lengths, its columns are a head's, and its depth counts the heads. */
#pragma once

#include "cases/common.h"

enum { FEW_QUERIES, MANY_KEYS, SQUARES, NO_QUERIES, LONGEST, MOST_SAMPLES = 10 };
enum { WITH_DROPOUT = 1, PEAKED = 2 };

static const struct {
    int32_t samples;
    int64_t queries[MOST_SAMPLES], keys[MOST_SAMPLES];
} attention_lengths[] = {
    [FEW_QUERIES] = {10, {0, 1, 2, 3, 0, 4, 5, 6, 7, 0}, {3, 1, 7, 8, 0, 9, 2, 16, 17, 5}},
    [MANY_KEYS] = {6, {1, 2, 3, 1, 2, 3}, {31, 33, 63, 64, 65, 130}},
    [SQUARES] = {4, {13, 37, 1, 20}, {13, 37, 1, 20}},
    [NO_QUERIES] = {2, {0, 0}, {2, 3}},
    [LONGEST] = {2, {2, 1024}, {1024, 3}},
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

static void attention_case(ls_device *device, shape s)
{
    ls_attention_args a = {.address = {0x123456789ABCD, 7, ls_site(LS_FOR_DROPOUT, 1, 5), 1000},
                           .samples = attention_lengths[s.rows].samples,
                           .heads = (int32_t)s.depth,
                           .width = (int32_t)s.cols,
                           .scale = 1 / sqrtf((float)s.cols),
                           .probability = s.variant & WITH_DROPOUT ? 0.3F : 0};
    a.keep = 1 / (1 - a.probability);
    int64_t *queries = observed((a.samples + 1) * (int64_t)sizeof *queries);
    int64_t *keys = observed((a.samples + 1) * (int64_t)sizeof *keys);
    for (int64_t i = 0; i < a.samples; i++) {
        queries[i + 1] = a.rows += (int32_t)attention_lengths[s.rows].queries[i];
        keys[i + 1] = a.key_rows += (int32_t)attention_lengths[s.rows].keys[i];
        a.longest = (int32_t)ls_max(a.longest, ls_round_up(keys[i + 1] - keys[i], 8));
    }
    const int64_t asked = a.rows * s.depth * s.cols, known = a.key_rows * s.depth * s.cols;
    const int64_t weight_bytes = a.rows * s.depth * a.longest * (int64_t)sizeof(float);
    a.queries = queries;
    a.keys = keys;
    a.q = input(asked, s.variant & PEAKED ? 200 : 2);
    a.k = input(known, 2);
    a.v = input(known, 1);
    a.out = output(asked, 1);
    a.weights = workspace(weight_bytes);
    a.work = workspace(weight_bytes);
    LS_LAUNCH(device, attention, &a);
    observe_weights(&a);
    a.out = input(asked, 1);
    a.work = workspace(weight_bytes);
    a.dq = output(asked, 1);
    a.dk = output(known, 1);
    a.dv = output(known, 1);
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

static void attention_at_its_limits(void **state)
{
    expect_definition(attention_case, (shape){LONGEST, 3, 1, WITH_DROPOUT});
    expect_definition(attention_case, (shape){FEW_QUERIES, 1024, 1});
}
