/* The elementary functions against MPFR. The op suite shows that other vector widths give the same bits. */
#include <float.h>
#include <math.h>
#include <mpfr.h>

#include "numerics/activation.h"
#include "numerics/scalars.h"
#include "support.h"

enum { DRAWS = 30000, NEIGHBOURS = 64, EXACT_BITS = 64, MOST_ULP = 2 };

static mpfr_t exact, spare;

static int open_numbers(void **state)
{
    mpfr_inits2(EXACT_BITS, exact, spare, (mpfr_ptr)NULL);
    return 0;
}

static int close_numbers(void **state)
{
    mpfr_clears(exact, spare, (mpfr_ptr)NULL);
    mpfr_free_cache();
    return 0;
}

typedef struct worst {
    double ulp, at;
} worst;

/* Notes how far `value` is from `exact`, in units of float32's last place there. */
static void compare(worst *w, double value, double at)
{
    const long lowest = FLT_MIN_EXP, exponent = mpfr_regular_p(exact) ? ls_max(mpfr_get_exp(exact), lowest) : lowest;
    mpfr_sub_d(spare, exact, value, MPFR_RNDN);
    const double ulp = fabs(ldexp(mpfr_get_d(spare, MPFR_RNDN), FLT_MANT_DIG - (int)exponent));
    if (isnan(ulp) || ulp > w->ulp)
        *w = (worst){ulp, at};
}

static void judge(const char *name, worst w)
{
    print_message("%-8s worst %.3g ulp, at %.9g\n", name, w.ulp, w.at);
    assert_true(w.ulp <= MOST_ULP);
}

static int exact_sigmoid(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t rounding)
{
    mpfr_neg(y, x, rounding);
    mpfr_exp(y, y, rounding);
    mpfr_add_ui(y, y, 1, rounding);
    return mpfr_ui_div(y, 1, y, rounding);
}

// clang-format off
static float our_exp(float x) { return vf_exp(x); }
static float our_log(float x) { return vf_log(x); }
static float our_tanh(float x) { return vf_tanh(x); }
static float our_sigmoid(float x) { return vf_sigmoid(x); }
static float our_erf(float x) { return vf_erf(x); }
// clang-format on

typedef struct function {
    const char *name;
    float (*ours)(float);
    int (*exact)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t);
    float low, high;           /* the stated range */
    float busy_low, busy_high; /* where it is neither flat nor linear */
} function;

static const function functions[] = {
    {"exp", our_exp, mpfr_exp, -80, 88, -80, 88},
    {"log", our_log, mpfr_log, FLT_MIN, FLT_MAX, 0.25F, 4},
    {"tanh", our_tanh, mpfr_tanh, -FLT_MAX, FLT_MAX, -3, 3},
    {"sigmoid", our_sigmoid, exact_sigmoid, -80, FLT_MAX, -20, 10},
    {"erf", our_erf, mpfr_erf, -FLT_MAX, FLT_MAX, -4, 4},
};

static void try_point(worst *w, const function *f, float x)
{
    if (!(x >= f->low && x <= f->high))
        return;
    mpfr_set_flt(spare, x, MPFR_RNDN);
    f->exact(exact, spare, MPFR_RNDN);
    compare(w, f->ours(x), x);
}

static void try_neighbours(worst *w, const function *f, float x)
{
    for (int i = -NEIGHBOURS; i <= NEIGHBOURS; i++) {
        try_point(w, f, vf_from_bits(vf_bits(x) + (uint32_t)i));
        try_point(w, f, -vf_from_bits(vf_bits(x) + (uint32_t)i));
    }
}

static void within_two_ulp_over_their_ranges(void **state)
{
    /* The ends of the ranges, and where the code changes its method. */
    static const float seams[] = {0,           FLT_MIN, 0x1p-20F, 0.34657359F, 0.625F, 0.70710678F, 1,
                                  1.41421356F, 4,       10,       30,          80,     88,          FLT_MAX};
    FOR_EACH (f, functions) {
        worst w = {0};
        seed_draws(1);
        FOR_EACH (seam, seams)
            try_neighbours(&w, f, *seam);
        for (int i = 0; i < DRAWS; i++) {
            try_point(&w, f, draw_between(f->busy_low, f->busy_high));
            try_point(&w, f, vf_from_bits(draw_bits()));
        }
        judge(f->name, w);
    }
}

#define assert_same_bits(a, b) assert_int_equal(vf_bits(a), vf_bits(b))

static void beyond_their_ranges(void **state)
{
    const float below[] = {nextafterf(-80, -INFINITY), -104, -FLT_MAX, -INFINITY};
    const float above[] = {nextafterf(88, INFINITY), 200, FLT_MAX, INFINITY};
    FOR_EACH (x, below) {
        assert_same_bits(vf_exp(*x), 0);
        assert_same_bits(vf_sigmoid(*x), 0);
        assert_same_bits(vf_tanh(*x), -1);
        assert_same_bits(vf_erf(*x), -1);
    }
    FOR_EACH (x, above) {
        assert_same_bits(vf_exp(*x), INFINITY);
        assert_same_bits(vf_sigmoid(*x), 1);
        assert_same_bits(vf_tanh(*x), 1);
        assert_same_bits(vf_erf(*x), 1);
    }
}

static void exact_where_it_is_expected(void **state)
{
    assert_same_bits(vf_exp(0), 1);
    assert_same_bits(vf_log(1), 0);
    assert_same_bits(vf_sigmoid(0), 0.5F);
    assert_same_bits(vf_tanh(-0.0F), -0.0F);
    assert_same_bits(vf_erf(-0.0F), -0.0F);
    assert_true(ls_cos_pi(0.5) == 0 && ls_power(0, 0) == 1 && ls_power(0, 3) == 0);
}

static void nan_passes_through(void **state)
{
    FOR_EACH (f, functions)
        assert_true(isnan(f->ours(NAN)) && isnan(f->ours(-NAN)));
}

/* At the points of a schedule whose length is prime. */
static void cosine_within_two_ulp(void **state)
{
    enum { STEPS = 10007 };
    worst w = {0};
    for (int step = 0; step <= STEPS; step++) {
        const double x = (double)step / STEPS;
        mpfr_const_pi(exact, MPFR_RNDN);
        mpfr_mul_d(exact, exact, x, MPFR_RNDN);
        mpfr_cos(exact, exact, MPFR_RNDN);
        compare(&w, ls_cos_pi(x), x);
        assert_true(fabs(ls_cos_pi(x)) <= 1);
    }
    judge("cos_pi", w);
}

/* Adam's decay rates, up to the longest run. */
static void power_within_two_ulp(void **state)
{
    static const double bases[] = {0.5, 0.9, 0.98, 0.999, 0.999999};
    worst w = {0};
    FOR_EACH (base, bases)
        for (int64_t step = 0; step <= INT32_MAX; step += 1 + step / 50) {
            mpfr_set_d(exact, *base, MPFR_RNDN);
            mpfr_pow_ui(exact, exact, (unsigned long)step, MPFR_RNDN);
            compare(&w, ls_power(*base, step), (double)step);
        }
    judge("power", w);
}

/* In double, which has 29 bits to spare. */
static double true_activation(ls_activation f, bool slope, double x)
{
    const double sigmoid = 1 / (1 + exp(-x));
    switch (f) {
    case LS_SWISH:
        return slope ? sigmoid * (1 + x / (1 + exp(x))) : x * sigmoid;
    case LS_LEAKY_RELU:
        return (slope ? 1 : x) * (x > 0 ? 1 : 0.01);
    case LS_SOFTPLUS:
        return slope ? sigmoid : log1p(exp(x));
    case LS_EXP:
        return exp(x);
    case LS_GELU_TANH: {
        const double root = sqrt(2 / M_PI), t = tanh(root * (x + 0.044715 * x * x * x));
        return slope ? (1 + t + x * (1 - t * t) * root * (1 + 3 * 0.044715 * x * x)) / 2 : x * (1 + t) / 2;
    }
    default:
        return slope ? -0.5 / (x * sqrt(x)) : 1 / sqrt(x);
    }
}

/* Where terms cancel or are added to 1, a result below `floor` is held to the last place of that. */
static void activations_and_slopes_within_their_bounds(void **state)
{
    static const struct {
        const char *name;
        ls_activation function;
        bool slope;
        float low, high, floor, most_ulp;
    } bounds[] = {
        {"swish", LS_SWISH, false, -80, FLT_MAX, 0, 4},
        {"swish'", LS_SWISH, true, -FLT_MAX, FLT_MAX, 1, 10},
        {"leaky", LS_LEAKY_RELU, false, -FLT_MAX, FLT_MAX, 0, 1},
        {"leaky'", LS_LEAKY_RELU, true, -FLT_MAX, FLT_MAX, 0, 1},
        {"softplus", LS_SOFTPLUS, false, -FLT_MAX, 700, 1, 2},
        {"softplus'", LS_SOFTPLUS, true, -80, FLT_MAX, 0, 2},
        {"exp", LS_EXP, false, -80, 88, 0, 2},
        {"exp'", LS_EXP, true, -80, 88, 0, 2},
        {"gelu-tanh", LS_GELU_TANH, false, -FLT_MAX, FLT_MAX, 1, 4},
        {"gelu-tanh'", LS_GELU_TANH, true, -FLT_MAX, FLT_MAX, 1, 20},
        {"1/root", LS_INVERSE_ROOT, false, 2e-24F, FLT_MAX, 0, 2},
        {"1/root'", LS_INVERSE_ROOT, true, 2e-24F, FLT_MAX, 0, 3},
    };
    FOR_EACH (b, bounds) {
        worst w = {0};
        seed_draws(1);
        for (int i = 0; i < 8 * DRAWS; i++) {
            const float x = i % 2 ? draw_between(-20, 20) : vf_from_bits(draw_bits());
            if (!(x >= b->low && x <= b->high))
                continue;
            const double wanted = true_activation(b->function, b->slope, x),
                         shift = fabs(wanted) < b->floor ? b->floor - wanted : 0;
            mpfr_set_d(exact, shift != 0 ? b->floor : wanted, MPFR_RNDN);
            compare(&w, (b->slope ? vf_slope(b->function, x) : vf_activate(b->function, x)) + shift, x);
        }
        print_message("%-9s worst %.3g ulp, at %.9g\n", b->name, w.ulp, w.at);
        assert_true(w.ulp <= b->most_ulp);
    }
}

static void activations_at_their_ends(void **state)
{
    static const float tiny[] = {1e-25F, 0, -1};
    FOR_EACH (x, tiny) {
        assert_near(vf_activate(LS_INVERSE_ROOT, *x) / 1e12, 1, 1e-6);
        assert_same_bits(vf_slope(LS_INVERSE_ROOT, *x), 0);
    }
    assert_same_bits(vf_activate(LS_SOFTPLUS, FLT_MAX), FLT_MAX);
    assert_same_bits(vf_activate(LS_SOFTPLUS, -FLT_MAX), 0);
    assert_same_bits(vf_slope(LS_LEAKY_RELU, 0), 0.01F); /* as in PyTorch */
    for (ls_activation f = LS_RELU; f <= LS_GELU_TANH; f++)
        assert_true(isnan(vf_activate(f, NAN)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(within_two_ulp_over_their_ranges),
        cmocka_unit_test(beyond_their_ranges),
        cmocka_unit_test(exact_where_it_is_expected),
        cmocka_unit_test(nan_passes_through),
        cmocka_unit_test(cosine_within_two_ulp),
        cmocka_unit_test(power_within_two_ulp),
        cmocka_unit_test(activations_and_slopes_within_their_bounds),
        cmocka_unit_test(activations_at_their_ends),
    };
    return cmocka_run_group_tests(tests, open_numbers, close_numbers);
}
