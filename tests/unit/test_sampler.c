/* Which samples form each batch. */
#include <string.h>

#include "engine/sampler.h"
#include "support.h"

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

enum { SECOND_SAMPLES = 25 };

static int64_t sum_of_indices(const void *self, const ls_sample *first, const int64_t *indices, int64_t count,
                              void *plan)
{
    int64_t *sum = memset(plan, 0, sizeof *sum);
    assert_int_equal(first->index, indices[0]);
    for (int64_t i = 0; i < count; i++)
        *sum += indices[i];
    return 3 * count;
}

static ls_sampler sampler_of_phases(const ls_dataset *data)
{
    static const ls_model model = {
        .phases = {{{LS_TRAINING}},
                   {{.samples = SECOND_SAMPLES, .plan = sum_of_indices, .plan_bytes = sizeof(int64_t)}},
                   {{LS_TRAINING}},
                   {{LS_EVALUATING}}},
        .phase_count = 4,
        .training_phases = 3,
        .evaluating = 3};
    static ls_arena arena;
    ls_sampler sampler = {data, &model, NULL, 0, BATCH};
    assert_ok(ls_sampler_open(&sampler, &arena));
    return sampler;
}

static void an_epoch_takes_each_phase_in_turn_and_in_its_own_order(void **state)
{
    static const int phases[] = {0, 0, 0, 0, 0, 1, 1, 1, 2, 2, 2, 2, 2};
    const ls_dataset data = {.samples = {SAMPLES, HELD_OUT}};
    ls_sampler sampler = sampler_of_phases(&data);
    assert_int_equal(ls_batch_count(&sampler, LS_TRAIN), LS_COUNT(phases));
    assert_int_equal(ls_held_out_batch(&sampler, LS_VALID, 0).phase, 3);
    epoch epochs[2][3] = {0};
    int64_t step = 1;
    FOR_EACH (of_phase, epochs) {
        uint64_t seen[3] = {0};
        FOR_EACH (phase, phases) {
            const ls_batch batch = ls_training_batch(&sampler, step++);
            epoch *e = &(*of_phase)[*phase];
            assert_int_equal(batch.phase, *phase);
            for (int64_t i = 0; i < batch.samples; i++)
                seen[*phase] += (uint64_t)1 << (e->order[e->count++] = batch.indices[i]);
        }
        for (int phase = 0; phase < 3; phase++)
            assert_int_equal(seen[phase], ((uint64_t)1 << (phase == 1 ? SECOND_SAMPLES : SAMPLES)) - 1);
    }
    assert_false(same_order(epochs[0][0], epochs[0][2]));
    assert_false(same_order(epochs[0][1], epochs[1][1]));
}

static void a_plan_outlasts_the_next_batch_and_a_held_out_one(void **state)
{
    const ls_dataset data = {.samples = {SAMPLES, HELD_OUT}, .in_order = true};
    ls_sampler sampler = sampler_of_phases(&data);
    const ls_batch first = ls_training_batch(&sampler, 6), second = ls_training_batch(&sampler, 7);
    assert_null(ls_held_out_batch(&sampler, LS_VALID, 1).plan);
    assert_int_equal(first.terms, 3 * BATCH);
    assert_int_equal(first.indices[0], 0);
    assert_int_equal(*(const int64_t *)first.plan, 45);
    assert_int_equal(*(const int64_t *)second.plan, 145);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_epoch_has_each_sample_once_and_a_short_last_batch),
        cmocka_unit_test(the_order_depends_on_the_seed_and_the_epoch_alone),
        cmocka_unit_test(drop_last_and_in_order),
        cmocka_unit_test(held_out_samples_come_in_order_and_none_is_dropped),
        cmocka_unit_test(an_epoch_takes_each_phase_in_turn_and_in_its_own_order),
        cmocka_unit_test(a_plan_outlasts_the_next_batch_and_a_held_out_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
