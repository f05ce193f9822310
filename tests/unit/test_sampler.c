/* Which samples form each batch. */
#include <string.h>

#include "support.h"
#include "training/sampler.h"

enum { SAMPLES = 43, BATCH = 10, HELD_OUT = 13 };

static ls_sampler sampler_of(const ls_dataset *data, uint64_t seed)
{
    static const ls_model model = {.phase_count = 1, .training_phases = 1};
    static ls_arena arena;
    ls_sampler sampler = {data, &model, NULL, seed, BATCH};
    assert_ok(ls_sampler_open(&sampler, &arena));
    return sampler;
}

typedef struct epoch {
    int64_t order[SAMPLES], count, last_batch;
} epoch;

/* Fails if a sample comes twice. */
static epoch run_epoch(ls_sampler sampler, int64_t number)
{
    const int64_t steps = ls_batch_count(&sampler, LS_TRAIN);
    bool seen[SAMPLES] = {0};
    epoch e = {0};
    for (int64_t step = number * steps + 1; step <= (number + 1) * steps; step++) {
        const ls_batch batch = ls_training_batch(&sampler, step);
        assert_int_equal(batch.step, step);
        assert_int_equal(batch.terms, batch.samples);
        e.last_batch = batch.samples;
        for (const int64_t *index = batch.indices; index < batch.indices + batch.samples; index++) {
            assert_in_range(*index, 0, SAMPLES - 1);
            assert_false(seen[*index]);
            seen[*index] = true;
            e.order[e.count++] = *index;
        }
    }
    return e;
}

static bool same_order(epoch a, epoch b)
{
    return memcmp(a.order, b.order, sizeof a.order) == 0;
}

static void an_epoch_has_each_sample_once_and_a_short_last_batch(void **state)
{
    const ls_dataset data = {.samples = {SAMPLES}};
    for (int number = 0; number < 3; number++) {
        const epoch e = run_epoch(sampler_of(&data, 0), number);
        assert_int_equal(e.count, SAMPLES);
        assert_int_equal(e.last_batch, SAMPLES % BATCH);
    }
}

static void the_order_depends_on_the_seed_and_the_epoch_alone(void **state)
{
    const ls_dataset data = {.samples = {SAMPLES}};
    const ls_sampler sampler = sampler_of(&data, 0);
    ls_sampler smaller = sampler;
    smaller.batch = 3;
    assert_false(same_order(run_epoch(sampler, 1), run_epoch(sampler, 2)));
    assert_false(same_order(run_epoch(sampler, 1), run_epoch(sampler_of(&data, 1), 1)));
    assert_true(same_order(run_epoch(sampler, 1), run_epoch(smaller, 1)));
}

static void drop_last_and_in_order(void **state)
{
    const ls_dataset data = {.samples = {SAMPLES}, .in_order = true, .drop_last = true};
    const epoch e = run_epoch(sampler_of(&data, 5), 1);
    assert_int_equal(e.count, SAMPLES - SAMPLES % BATCH);
    for (int64_t i = 0; i < e.count; i++)
        assert_int_equal(e.order[i], i);
}

static int64_t index_as_terms(const void *self, const ls_sample *sample)
{
    return sample->index;
}

static void held_out_samples_come_in_order_and_none_is_dropped(void **state)
{
    const ls_dataset data = {
        .samples = {SAMPLES, HELD_OUT, HELD_OUT}, .batch[LS_TEST] = 4, .drop_last = true, .terms = index_as_terms};
    ls_sampler sampler = sampler_of(&data, 5);
    assert_int_equal(ls_batch_count(&sampler, LS_VALID), 2);
    assert_int_equal(ls_batch_count(&sampler, LS_TEST), 4);
    const ls_batch last = ls_held_out_batch(&sampler, LS_VALID, 1);
    assert_int_equal(last.step, 0);
    assert_int_equal(last.samples, 3);
    assert_memory_equal(last.indices, ((int64_t[]){10, 11, 12}), 3 * sizeof(int64_t));
    assert_int_equal(last.terms, 10 + 11 + 12);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_epoch_has_each_sample_once_and_a_short_last_batch),
        cmocka_unit_test(the_order_depends_on_the_seed_and_the_epoch_alone),
        cmocka_unit_test(drop_last_and_in_order),
        cmocka_unit_test(held_out_samples_come_in_order_and_none_is_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
