/* Addressed random numbers. The statistical bounds are five standard errors wide. */
#include <math.h>

#include "support.h"

enum { DRAWS = 40000 };

static const ls_address somewhere = {0x1234567890, 3, 4, 5};

#if __has_include(<Random123/philox.h>)
#include <Random123/philox.h>

static void words_are_philox(void **state)
{
    seed_draws(1);
    for (int i = 0; i < 1000; i++) {
        ls_address address = {(uint64_t)draw_bits() << 32};
        address.seed |= draw_bits();
        address.step = draw_bits();
        address.site = draw_bits();
        address.sample = draw_bits();
        const uint32_t element = draw_bits();
        const philox4x32_ctr_t counter = {{element / 4, address.sample, address.step, address.site}};
        const philox4x32_key_t key = {{(uint32_t)address.seed, (uint32_t)(address.seed >> 32)}};
        assert_int_equal(ls_random_word(address, element), philox4x32(counter, key).v[element % 4]);
    }
}
#else
static void words_are_philox(void **state)
{
    skip();
}
#endif

static void a_samples_draws_follow_it_and_not_its_position(void **state)
{
    const ls_sample others[] = {{.split = LS_VALID}, {.index = 1}, {.view = 1}, {.step = 1}, {.seed = 1}}, first = {0};
    const uint32_t word = ls_sample_random(&first, 0, 0);
    FOR_EACH (other, others)
        assert_int_not_equal(ls_sample_random(other, 0, 0), word);
    assert_int_not_equal(ls_sample_random(&first, 1, 0), word);
    assert_int_not_equal(ls_sample_random(&first, 0, 1), word);
    assert_int_equal(ls_sample_random(&(ls_sample){.position = 1}, 0, 0), word);
}

static void places_are_a_permutation(void **state)
{
    enum { MOST = 1025 };
    static const int64_t counts[] = {1, 2, 3, 63, 64, 65, 256, 257, MOST};
    FOR_EACH (count, counts) {
        bool taken[MOST] = {0};
        for (int64_t i = 0; i < *count; i++) {
            const int64_t place = ls_random_place(somewhere, *count, i);
            assert_in_range(place, 0, *count - 1);
            assert_false(taken[place]);
            taken[place] = true;
        }
    }
}

/* With a table of the draws, without one since the run is short, and without one since it would be too large. */
static void runs_of_places_equal_single_ones(void **state)
{
    enum { MOST = 2100 };
    static const int64_t runs[][3] = {{1, 0, 1},       {65, 3, 62},        {5000, 900, 32},
                                      {5000, 900, 31}, {1 << 24, 7, MOST}, {(1 << 24) + 1, 7, MOST}};
    for (size_t r = 0; r < LS_COUNT(runs); r++) {
        int64_t places[MOST];
        ls_random_places(places, somewhere, runs[r][0], runs[r][1], runs[r][2]);
        for (int64_t i = 0; i < runs[r][2]; i++)
            assert_int_equal(places[i], ls_random_place(somewhere, runs[r][0], runs[r][1] + i));
    }
}

static void places_reach_beyond_32_bits(void **state)
{
    enum { TRIES = 400 };
    const int64_t count = ((int64_t)1 << 47) + 1;
    double mean = 0;
    for (int64_t i = 0; i < TRIES; i++)
        mean += (double)ls_random_place(somewhere, count, i) / (double)count / TRIES;
    assert_near(mean, 0.5, 5 / sqrt(12.0 * TRIES));
}

static void over_the_epochs_each_place_is_as_likely(void **state)
{
    enum { COUNT = 5, EPOCHS = 2000 };
    int visits[COUNT] = {0};
    for (ls_address address = {0}; address.step < EPOCHS; address.step++)
        visits[ls_random_place(address, COUNT, 0)]++;
    FOR_EACH (seen, visits)
        assert_near(*seen, (double)EPOCHS / COUNT, 5 * sqrt(EPOCHS * (COUNT - 1.0)) / COUNT);
}

/* `expected` holds the moments of x / scale, from the 0th to the 8th. */
static void expect_moments(const float *x, double scale, const double expected[9])
{
    for (size_t order = 1; order <= 4; order++) {
        double mean = 0;
        for (int i = 0; i < DRAWS; i++)
            mean += pow(x[i] / scale, (double)order) / DRAWS;
        assert_near(mean, expected[order], 5 * sqrt((expected[2 * order] - expected[order] * expected[order]) / DRAWS));
    }
}

static void uniform_moments(void **state)
{
    static float x[DRAWS];
    ls_random_uniform(x, DRAWS, somewhere, 3);
    expect_moments(x, 3, (double[]){1, 0, 1.0 / 3, 0, 1.0 / 5, 0, 1.0 / 7, 0, 1.0 / 9});
    FOR_EACH (value, x)
        assert_near(*value, 0, 3);
}

static void normal_moments(void **state)
{
    static float x[DRAWS];
    ls_random_normal(x, DRAWS, somewhere, 3);
    expect_moments(x, 3, (double[]){1, 0, 1, 0, 3, 0, 15, 0, 105});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(words_are_philox),
        cmocka_unit_test(a_samples_draws_follow_it_and_not_its_position),
        cmocka_unit_test(places_are_a_permutation),
        cmocka_unit_test(runs_of_places_equal_single_ones),
        cmocka_unit_test(places_reach_beyond_32_bits),
        cmocka_unit_test(over_the_epochs_each_place_is_as_likely),
        cmocka_unit_test(uniform_moments),
        cmocka_unit_test(normal_moments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
