/* The promise, for steps of several stages. */
#include <fenv.h>
#include <math.h>

#include "backends/device.h"
#include "support.h"
#include "twins.h"
#include "two_stage.h"

/* Two epochs and a bit. Each has four batches of 24 samples and one of 5, and ends in a validation. */
#define EXPERIMENT "steps=12 clip=1 "

static finished_run baseline;

static int train_baseline(void **state)
{
    baseline = train(&two_stage, EXPERIMENT "workers=1 threads=1 isa=portable");
    return 0;
}

static void expect_baseline(const char *placement)
{
    const finished_run run = train(&two_stage, EXPERIMENT "%s", placement);
    if (!same_bytes(&run, &baseline))
        fail_msg("%s changed the result", placement);
}

static void it_learns(void **state)
{
    assert_true(logged(&baseline, 11, "loss") < logged(&baseline, 1, "loss") - 0.1);
}

static void the_experiment_changes_the_result(void **state)
{
    static const char *const changes[] = {"seed=1", "grain=3", "dropout=0"};
    FOR_EACH (change, changes) {
        const finished_run run = train(&two_stage, EXPERIMENT "%s", *change);
        assert_false(same_bytes(&run, &baseline));
    }
}

static void workers_do_not(void **state)
{
    static const char *const placements[] = {"workers=2", "workers=3", "workers=5", "workers=16"};
    FOR_EACH (placement, placements)
        expect_baseline(*placement);
}

static void threads_and_micro_batches_do_not(void **state)
{
    expect_baseline("workers=1 threads=3");
    expect_baseline("workers=1 micro-batch=1");
    expect_baseline("workers=2 threads=2 micro-batch=7");
}

static void instruction_sets_do_not(void **state)
{
    for (int i = 0; ls_kernels_at(i); i++) {
        const finished_run run = train(&two_stage, EXPERIMENT "workers=2 isa=%s", ls_kernels_at(i)->name);
        assert_true(same_bytes(&run, &baseline));
    }
}

static void pauses_do_not(void **state)
{
    static const char *const legs[] = {EXPERIMENT "stop-after=3 workers=3", EXPERIMENT "stop-after=5 micro-batch=2",
                                       EXPERIMENT "workers=5"};
    finished_run run = {.folder = scratch_path()};
    FOR_EACH (leg, legs) {
        assert_int_not_equal(run.fingerprint, baseline.fingerprint);
        run = try_training(&two_stage, run.folder, *leg);
        assert_ok(run.status);
    }
    assert_true(same_bytes(&run, &baseline));
}

static void the_callers_rounding_mode_does_not_and_is_restored(void **state)
{
    ls_settings *settings = settings_from(&two_stage, EXPERIMENT "workers=3 quiet=true");
    finished_run run = {.folder = scratch_path()};
    assert_ok(ls_set(settings, "out", run.folder.text));
    ls_result *result;
    fesetround(FE_UPWARD);
    run.status = ls_train(&result, settings);
    const int mode = fegetround();
    fesetround(FE_TONEAREST);
    assert_ok(run.status);
    run.fingerprint = ls_result_fingerprint(result);
    assert_int_equal(mode, FE_UPWARD);
    assert_true(same_bytes(&run, &baseline));
    ls_result_free(result);
    ls_settings_free(settings);
}

/* With all codes alike, a view can only guess among the candidates that it sees. */
static void the_loss_spans_the_global_batch(void **state)
{
    const finished_run run = train(&two_stage, "steps=5 lr=0 deviation=0 dropout=0 workers=3 micro-batch=2");
    assert_near(logged(&run, 1, "loss"), log(TWO_STAGE_VIEWS * 24), 1e-5);
    assert_near(logged(&run, 5, "loss"), log(TWO_STAGE_VIEWS * 5), 1e-5);
}

/* Batches of 21, 21 and 8. In grains of 4, the first two end in a longer one. */
static void contrastive_steps_keep_the_promise(void **state)
{
    static const char *const methods[] = {"simclr", "moco", "symmetric"};
    static const char *const placements[] = {"workers=3", "workers=16 gradient-caching=on", "workers=2 micro-batch=8",
                                             "workers=2 threads=2 micro-batch=4 gradient-caching=off"};
    FOR_EACH (method, methods) {
        const finished_run first = train(&twins, "steps=7 method=%s workers=1 isa=portable", *method);
        FOR_EACH (placement, placements) {
            const finished_run run = train(&twins, "steps=7 method=%s %s", *method, *placement);
            if (!same_bytes(&run, &first))
                fail_msg("%s changed the result of %s", *placement, *method);
        }
        char rest[64];
        snprintf(rest, sizeof rest, "steps=7 method=%s workers=4", *method);
        const finished_run paused = train(&twins, "steps=7 method=%s stop-after=4", *method);
        const finished_run resumed = try_training(&twins, paused.folder, rest);
        assert_true(same_bytes(&resumed, &first));
    }
}

/* On a CPU, a tile has 163 rows against 300 columns, and 32 against 2,000. */
static void tiles_of_similarities_change_nothing(void **state)
{
    static const char *const experiments[] = {"method=simclr", "method=moco queue=2000"};
    FOR_EACH (experiment, experiments) {
        const finished_run tiled = train(&twins, "steps=1 samples=150 batch=150 %s workers=1", *experiment);
        const finished_run run = train(&twins, "steps=1 samples=150 batch=150 %s micro-batch=20", *experiment);
        assert_true(same_bytes(&run, &tiled));
    }
}

/* How often a stage's views are encoded in one more step of 16 samples. Earlier ones may be redone. Workers that
 * share a core keep equal shares, whatever the clock says. */
static int64_t views_in_a_step(int stage, const char *pairs)
{
    int64_t counts[2];
    for (int i = 0; i < 2; i++) {
        twins_log.views[stage] = 0;
        train(&twins, "batch=16 lr=0 cores=1 steps=%d %s", 1 + i, pairs);
        counts[i] = twins_log.views[stage];
    }
    return counts[1] - counts[0];
}

static void only_gradient_caching_encodes_twice(void **state)
{
    assert_int_equal(views_in_a_step(0, "workers=3"), 32);
    assert_int_equal(views_in_a_step(0, "workers=3 gradient-caching=on"), 64);
    assert_int_equal(views_in_a_step(0, "workers=2 micro-batch=16"), 32);
    assert_int_equal(views_in_a_step(0, "workers=2 micro-batch=4"), 64);
    assert_int_equal(views_in_a_step(0, "workers=2 micro-batch=4 gradient-caching=off"), 32);
    assert_int_equal(views_in_a_step(0, "method=moco gradient-caching=on micro-batch=4"), 16);
    assert_int_equal(views_in_a_step(1, "method=moco gradient-caching=on micro-batch=4"), 16);
}

/* The batch's tapes take 1.1 MB. Told to keep them, the run finds out in its first step that it cannot. */
static void want_of_memory_brings_gradient_caching(void **state)
{
    static const char *const placements[] = {"isa=portable rows=500 workers=2 memory=1M",
                                             "isa=portable rows=500 workers=2 memory=1M gradient-caching=off"};
    const finished_run roomy = train(&twins, "batch=16 steps=3 rows=500");
    assert_int_equal(views_in_a_step(0, "isa=portable rows=500 workers=2 memory=2M"), 32);
    FOR_EACH (placement, placements) {
        const finished_run run = train(&twins, "batch=16 steps=3 %s", *placement);
        assert_true(same_bytes(&run, &roomy));
        assert_int_equal(views_in_a_step(0, *placement), 64);
    }
}

static void the_second_view_has_a_fresh_order_in_each_step(void **state)
{
    enum { N = 21 };
    int64_t places[2][N];
    for (int step = 0; step < 2; step++) {
        train(&twins, "steps=%d", 1 + step);
        const ls_sample *first = twins_log.seen[0], *second = first + N;
        int unmoved = 0;
        for (int i = 0; i < N; i++) {
            assert_true(first[i].view == 0 && second[i].view == 1);
            for (places[step][i] = 0; second[places[step][i]].index != first[i].index; places[step][i]++)
                assert_true(places[step][i] < N - 1);
            unmoved += places[step][i] == i;
        }
        assert_true(unmoved < N / 4);
    }
    assert_memory_not_equal(places[0], places[1], sizeof *places);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_learns),
        cmocka_unit_test(the_experiment_changes_the_result),
        cmocka_unit_test(workers_do_not),
        cmocka_unit_test(threads_and_micro_batches_do_not),
        cmocka_unit_test(instruction_sets_do_not),
        cmocka_unit_test(pauses_do_not),
        cmocka_unit_test(the_callers_rounding_mode_does_not_and_is_restored),
        cmocka_unit_test(the_loss_spans_the_global_batch),
        cmocka_unit_test(contrastive_steps_keep_the_promise),
        cmocka_unit_test(tiles_of_similarities_change_nothing),
        cmocka_unit_test(only_gradient_caching_encodes_twice),
        cmocka_unit_test(want_of_memory_brings_gradient_caching),
        cmocka_unit_test(the_second_view_has_a_fresh_order_in_each_step),
    };
    return cmocka_run_group_tests(tests, train_baseline, NULL);
}
