/* Grains follow speed. */
#include <math.h>

#include "engine/shares.h"
#include "support.h"

enum { MOST = 6 };

static ls_arena arena;

static ls_shares equal_shares(int count)
{
    ls_shares shares;
    ls_arena_free(&arena);
    assert_ok(ls_shares_open(&shares, &arena, count));
    return shares;
}

/* Takes steps in which a grain needs `pace[m]` seconds, give or take `noise`. Returns their time. */
static double run(ls_shares *shares, int64_t grains, const double pace[MOST], int steps, float noise, int *changes)
{
    double total = 0;
    for (int step = 0; step < steps; step++) {
        const int64_t *bounds = ls_shares_divide(shares, grains);
        double longest = 0;
        for (int m = 0; m < shares->count; m++) {
            const double own = (double)(bounds[m + 1] - bounds[m]);
            const double seconds = own * pace[m] * (1 + draw_between(-noise, noise));
            ls_shares_note(shares, m, own, seconds);
            longest = fmax(longest, seconds);
        }
        total += longest;
        if (ls_shares_review(shares, grains)) {
            ls_shares_adopt(shares);
            ++*changes;
        }
    }
    return total;
}

static void expect_counts(ls_shares *shares, int64_t grains, const int64_t counts[MOST])
{
    const int64_t *bounds = ls_shares_divide(shares, grains);
    for (int m = 0; m < shares->count; m++)
        assert_int_equal(bounds[m + 1] - bounds[m], counts[m]);
}

static void equal_members_differ_by_a_grain_at_most(void **state)
{
    ls_shares shares = equal_shares(5);
    expect_counts(&shares, 8, (int64_t[MOST]){2, 2, 2, 1, 1});
    expect_counts(&shares, 3, (int64_t[MOST]){1, 1, 1, 0, 0});
    expect_counts(&shares, 0, (int64_t[MOST]){0, 0, 0, 0, 0});
}

/* No division is quicker if none of its members could finish one more grain before the last is done. */
static void no_other_division_finishes_sooner(void **state)
{
    seed_draws(1);
    for (int round = 0; round < 2000; round++) {
        ls_shares shares = equal_shares(1 + (int)(draw_bits() % MOST));
        const int64_t grains = draw_bits() % 40;
        for (int m = 0; m < shares.count; m++)
            shares.members[m].weight = draw_between(0.05F, 1);
        const int64_t *bounds = ls_shares_divide(&shares, grains);
        double last = 0, next = INFINITY;
        for (int m = 0; m < shares.count; m++) {
            assert_true(bounds[m + 1] >= bounds[m]);
            last = fmax(last, (double)(bounds[m + 1] - bounds[m]) / shares.members[m].weight);
            next = fmin(next, (double)(bounds[m + 1] - bounds[m] + 1) / shares.members[m].weight);
        }
        assert_int_equal(bounds[0], 0);
        assert_int_equal(bounds[shares.count], grains);
        assert_true(last <= next);
    }
}

static void a_worker_at_a_third_of_its_speed_loses_grains_and_wins_them_back(void **state)
{
    static const int64_t batches[] = {8, 64, 192};
    seed_draws(2);
    FOR_EACH (grains, batches) {
        ls_shares shares = equal_shares(2);
        int changes = 0;
        const double pace = 0.1 / (double)*grains;
        run(&shares, *grains, (double[MOST]){pace, pace}, 50, 0.02F, &changes);
        assert_int_equal(changes, 0);
        const double seconds = run(&shares, *grains, (double[MOST]){pace, 3 * pace}, 200, 0.02F, &changes);
        assert_true(200 * 0.075 / seconds > 0.93);
        assert_in_range(changes, 1, 8);
        run(&shares, *grains, (double[MOST]){pace, pace}, 20, 0.02F, &changes);
        assert_near((double)ls_shares_divide(&shares, *grains)[1] / (double)*grains, 0.5, 0.03);
    }
}

static void a_worker_left_without_a_grain_is_tried_again(void **state)
{
    ls_shares shares = equal_shares(2);
    int changes = 0;
    const double seconds = run(&shares, 2, (double[MOST]){0.1, 1}, 1000, 0, &changes);
    assert_true(seconds < 1.08 * 1000 * 0.2);
    run(&shares, 2, (double[MOST]){0.1, 0.1}, 200, 0, &changes);
    expect_counts(&shares, 2, (int64_t[MOST]){1, 1});
}

static void a_slow_first_step_moves_nothing(void **state)
{
    ls_shares shares = equal_shares(2);
    int changes = 0;
    run(&shares, 8, (double[MOST]){1, 0.1}, 1, 0, &changes);
    run(&shares, 8, (double[MOST]){0.1, 0.1}, 5, 0, &changes);
    assert_int_equal(changes, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_members_differ_by_a_grain_at_most),
        cmocka_unit_test(no_other_division_finishes_sooner),
        cmocka_unit_test(a_worker_at_a_third_of_its_speed_loses_grains_and_wins_them_back),
        cmocka_unit_test(a_worker_left_without_a_grain_is_tried_again),
        cmocka_unit_test(a_slow_first_step_moves_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
