/* The promise, for a step of two stages. */
#include <fenv.h>
#include <math.h>

#include "backends/device.h"
#include "support.h"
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
    };
    return cmocka_run_group_tests(tests, train_baseline, NULL);
}
