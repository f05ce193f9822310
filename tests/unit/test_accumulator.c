/* lockstep/exact.h as another framework uses it: with its own memory and, on a card, its own stream. */
#include <fenv.h>
#include <math.h>
#include <string.h>

#include "backends/cards.h"
#include "support.h"

enum { TENSORS = 131, WIDTH = 37, GRAINS = 3 };

typedef struct tensors {
    float values[TENSORS][WIDTH];
    double units[TENSORS][WIDTH];
    uint32_t largest[TENSORS];
} tensors;

static tensors grains[GRAINS];

static int draw_grains(void **state)
{
    seed_draws(8);
    for (int g = 0; g < GRAINS; g++)
        for (int t = 0; t < TENSORS; t++)
            for (int i = 0; i < WIDTH; i++)
                grains[g].values[t][i] = ldexpf(draw_between(-1, 1), t - 70 - i % 3 * 12);
    return 0;
}

/* Gives the grains' mean in `out`, and how often the step was done. */
static int step(tensors *out, ls_device *owner, int gpu, int first_grain)
{
    tensors *memory = owner->heap ? owner->heap->take(owner->heap->context, sizeof *memory) : out;
    void *stream = owner->runtime ? owner->runtime->stream(owner) : NULL;
    ls_accumulator *accumulator;
    assert_ok(ls_accumulator_new(&accumulator, gpu, 2));
    ls_term terms[TENSORS];
    for (int t = 0; t < TENSORS; t++)
        terms[t] = (ls_term){memory->values[t], memory->units[t], &memory->largest[t], WIDTH, ls_first_exponent()};
    int tries = 0;
    for (bool held = false; !held; tries++) {
        ls_upload(owner, memory->largest, grains->largest, sizeof memory->largest);
        for (int g = 0; g < GRAINS; g++) {
            ls_upload(owner, memory->values, grains[(first_grain + g) % GRAINS].values, sizeof memory->values);
            assert_ok(ls_add_terms(accumulator, terms, TENSORS, stream));
        }
        assert_ok(ls_settle_terms(accumulator, terms, TENSORS, 1.0 / GRAINS, stream));
        ls_download(owner, out, memory, sizeof *out);
        assert_ok(ls_wait(owner));
        held = true;
        for (int t = 0; t < TENSORS; t++)
            held &= ls_sum_holds(&terms[t].exponent, out->largest[t], GRAINS);
    }
    ls_accumulator_free(accumulator);
    if (owner->heap)
        owner->heap->give_back(owner->heap->context, memory);
    return tries;
}

static void any_order_and_rounding_mode_give_the_mean_after_one_redo(void **state)
{
    static tensors found[GRAINS];
    for (int first = 0; first < GRAINS; first++) {
        const int mode = first == 1 ? FE_UPWARD : FE_TONEAREST;
        fesetround(mode);
        assert_int_equal(step(&found[first], &(ls_device){0}, -1, first), 2);
        assert_int_equal(fegetround(), mode);
        assert_memory_equal(&found[first], found, sizeof *found);
    }
    for (int t = 0; t < TENSORS; t++)
        for (int i = 0; i < WIDTH; i++) {
            double mean = 0;
            for (int g = 0; g < GRAINS; g++)
                mean += (double)grains[g].values[t][i] / GRAINS;
            assert_near(found->values[t][i], mean, fabs(mean) * 0x1p-24 + ldexp(1, t - 70 - 40));
        }
}

static void a_card_gives_the_same_bytes_on_its_owners_stream(void **state)
{
    static ls_cards cards;
    static tensors wanted, found;
    ls_find_cards(&cards);
    ls_accumulator *absent;
    assert_int_equal(ls_accumulator_new(&absent, cards.count, 1), LS_BAD_INPUT);
    if (!cards.count)
        skip();
    ls_device owner;
    assert_ok(ls_card_open(&owner, &cards.at[cards.count - 1]));
    step(&wanted, &(ls_device){0}, -1, 0);
    step(&found, &owner, cards.count - 1, 1);
    ls_device_close(&owner);
    assert_memory_equal(&found, &wanted, sizeof found);
}

static void a_value_that_is_not_finite_shows_and_is_cleared(void **state)
{
    ls_accumulator *accumulator;
    assert_ok(ls_accumulator_new(&accumulator, -1, 1));
    const float values[] = {-INFINITY, NAN};
    FOR_EACH (value, values) {
        double units = 0;
        uint32_t largest = 0;
        const ls_term term = {&(float){*value}, &units, &largest, 1};
        assert_ok(ls_add_terms(accumulator, &term, 1, NULL));
        assert_ok(ls_settle_terms(accumulator, &term, 1, 1, NULL));
        assert_true(largest >= 0x7F800000 && !isfinite(*term.values) && units == 0);
    }
    ls_accumulator_free(accumulator);
}

static void one_bad_term_leaves_all_sums_alone(void **state)
{
    ls_accumulator *accumulator;
    assert_int_equal(ls_accumulator_new(&accumulator, -1, 0), LS_BAD_INPUT);
    assert_ok(ls_accumulator_new(&accumulator, -1, 1));
    float values[3] = {1, 2, 3};
    double units[3] = {0};
    uint32_t largest = 0;
    const int64_t rows[2] = {0, 1};
    const ls_term bad[] = {{values, units, &largest, -1},
                           {values, units, NULL, 3},
                           {values, units, &largest, 3, 127},
                           {values, units, &largest, 3, 0, 2, rows}};
    FOR_EACH (term, bad) {
        assert_int_equal(ls_add_terms(accumulator, (ls_term[]){{values, units, &largest, 3}, *term}, 2, NULL),
                         LS_BAD_INPUT);
        assert_error_mentions("term 1");
        assert_true(units[0] == 0);
    }
    ls_accumulator_free(accumulator);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_order_and_rounding_mode_give_the_mean_after_one_redo),
                                       cmocka_unit_test(a_card_gives_the_same_bytes_on_its_owners_stream),
                                       cmocka_unit_test(a_value_that_is_not_finite_shows_and_is_cleared),
                                       cmocka_unit_test(one_bad_term_leaves_all_sums_alone)};
    return cmocka_run_group_tests(tests, draw_grains, NULL);
}
