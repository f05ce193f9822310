/* The unit of an exact sum: the rule that picks it, and steps that have to be redone. */
#include <float.h>

#include "numerics/exact.h"
#include "numerics/simd.h"
#include "support.h"

enum { FLOOR = -126 };

static ls_unit_verdict judge(int exponent, float largest, int64_t terms)
{
    return ls_judge_unit(exponent, vf_bits(largest), terms);
}

static void a_sum_that_could_pass_2_to_the_53_is_redone(void **state)
{
    const float under_one = nextafterf(1, 0);
    assert_false(judge(-49, under_one, 16).redo);
    assert_true(judge(-49, under_one, 17).redo);
    assert_true(judge(-49, 1, 16).redo);
    assert_true(judge(-49, 1, 16).next > -49);
}

static void a_sum_with_under_30_bits_is_redone(void **state)
{
    assert_false(judge(-29, 1, 16).redo);
    assert_true(judge(-28, 1, 16).redo);
    assert_true(judge(-28, 1, 16).next < -29);
}

static void the_next_unit_has_room_on_both_sides(void **state)
{
    const int next = judge(-40, 1, 16).next;
    assert_false(judge(next, 256, 16).redo);
    assert_false(judge(next, 1.0F / 256, 16).redo);
}

static void a_zero_maximum_keeps_the_unit(void **state)
{
    assert_false(judge(7, 0, 16).redo);
    assert_int_equal(judge(7, 0, 16).next, 7);
}

static void the_unit_stops_at_its_floor(void **state)
{
    assert_true(judge(LS_FIRST_UNIT, FLT_TRUE_MIN, 16).redo);
    assert_int_equal(judge(LS_FIRST_UNIT, FLT_TRUE_MIN, 16).next, FLOOR);
    assert_false(judge(FLOOR, FLT_TRUE_MIN, 16).redo);
}

static void expect_exact_sum(int exponent, float largest, int64_t terms)
{
    const float units = rintf(largest * ls_power_of_two(-exponent));
    assert_true(ls_power_of_two(-exponent) == ldexp(1, -exponent));
    assert_true(units * (double)terms <= 0x1p53);
    assert_true(units >= fmin(0x1p29, 0x1p47 / (double)terms) || exponent == FLOOR);
}

static void one_redo_is_always_enough(void **state)
{
    seed_draws(1);
    for (int i = 0; i < 100000; i++) {
        const float largest = vf_from_bits(1 + draw_bits() % (LS_INFINITE_BITS - 1));
        const int exponent = FLOOR + (int)(draw_bits() % 240), fewer_bits = (int)(draw_bits() % 32);
        const int64_t terms = 1 + (int64_t)(draw_bits() >> fewer_bits);
        const ls_unit_verdict verdict = judge(exponent, largest, terms);
        if (!verdict.redo)
            expect_exact_sum(exponent, largest, terms);
        assert_false(judge(verdict.next, largest, terms).redo);
        expect_exact_sum(verdict.next, largest, terms);
    }
}

/* The loss is (w x)^2, and w starts as 1. In the steps from SURGE on, x is 2^shift times as large. */

enum { SAMPLES = 12, SURGE = 3 };

typedef struct surging {
    ls_dense layer;
    int shift;
} surging;

static void fill_x(const void *self, const ls_sample *sample, float *x)
{
    *x = ldexpf(1 + (float)sample->index / 7, sample->step >= SURGE ? ((const surging *)self)->shift : 0);
}

static void fill_zero(const void *self, const ls_sample *sample, float *target)
{
    *target = 0;
}

static void forward(ls_tape *tape, const void *self)
{
    const ls_lengths one_row = {.each = 1};
    ls_tensor *y = ls_linear(tape, ls_input(tape, one_row, 1, fill_x), ((const surging *)self)->layer);
    ls_squared_loss(tape, y, ls_input(tape, one_row, 1, fill_zero));
}

static ls_status load(void *self, const ls_settings *settings, ls_assets *assets, ls_dataset *data)
{
    *data = (ls_dataset){.samples = {SAMPLES}, .grain = 2};
    return LS_OK;
}

static ls_status build(void *self, const ls_settings *settings, const ls_assets *assets, ls_model *model)
{
    *(surging *)self =
        (surging){{ls_weight(model, "gain", 1, 1, (ls_init){LS_CONSTANT, 1})}, (int)ls_integer(settings, "shift")};
    ls_stage(model, (ls_stage_spec){forward});
    return LS_OK;
}

static const ls_setting table[] = {{"shift", LS_INTEGER, .fallback = "0", .help = "of the inputs' exponent"}, {0}};
static const ls_recipe recipe = {"surging", "", table, sizeof(surging), load, build};

static void expect_redo(int shift)
{
    const finished_run one = train(&recipe, "steps=%d shift=%d workers=1", SURGE + 1, shift);
    const finished_run three = train(&recipe, "steps=%d shift=%d workers=3", SURGE + 1, shift);
    assert_true(same_bytes(&one, &three));
    assert_true(isnan(logged(&one, SURGE - 1, "redone")));
    assert_near(logged(&one, SURGE, "redone"), 1, 0);
    assert_true(isnan(logged(&one, SURGE + 1, "redone")));

    /* Scaling by a power of two is exact, so nothing of the first attempt may show. */
    const finished_run calm = train(&recipe, "steps=%d", SURGE);
    assert_near(ldexp(logged(&one, SURGE, "loss"), -2 * shift), logged(&calm, SURGE, "loss"), 1e-12);
    assert_near(ldexp(logged(&one, SURGE, "grad_norm"), -2 * shift), logged(&calm, SURGE, "grad_norm"), 1e-12);
}

static void a_huge_gradient_is_redone(void **state)
{
    expect_redo(20);
}

static void a_tiny_gradient_is_redone(void **state)
{
    expect_redo(-20);
}

static void an_infinite_gradient_names_its_step_and_tensor(void **state)
{
    assert_int_equal(try_training(&recipe, scratch_path(), "steps=4 shift=100 workers=3").status, LS_FAILED);
    assert_error_mentions("step 3");
    assert_error_mentions("the gradient of gain");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sum_that_could_pass_2_to_the_53_is_redone),
        cmocka_unit_test(a_sum_with_under_30_bits_is_redone),
        cmocka_unit_test(the_next_unit_has_room_on_both_sides),
        cmocka_unit_test(a_zero_maximum_keeps_the_unit),
        cmocka_unit_test(the_unit_stops_at_its_floor),
        cmocka_unit_test(one_redo_is_always_enough),
        cmocka_unit_test(a_huge_gradient_is_redone),
        cmocka_unit_test(a_tiny_gradient_is_redone),
        cmocka_unit_test(an_infinite_gradient_names_its_step_and_tensor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
