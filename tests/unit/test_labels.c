/* The multi-label scores and their thresholds, on probabilities simple enough to work out on paper. */
#include <math.h>
#include <string.h>

#include "support.h"

enum { LABELS = 4, KINDS = 4, ROWS = 10 * KINDS, METRICS = 5, BALLAST = 50000 };

static const char *const names[METRICS] = {"acc", "ha", "ebf1", "mif1", "maf1"};

/* No row has the last label or says it, and from 0.03 up the last row is blank. */
static const struct kind_of_row {
    float probabilities[LABELS];
    int32_t wanted_count, wanted[3];
} kinds[][KINDS] = {
    [LS_VALID] = {{{0.92F, 0.12F, 0.001F, 0.001F}, 3, {1, 0, 1}},
                  {{0.32F, 0.72F, 0.001F, 0.001F}, 1, {1}},
                  {{0.22F, 0.32F, 0.62F, 0.001F}, 1, {2}},
                  {{0.025F, 0.001F, 0.001F, 0.001F}, 0}},
    [LS_TEST] = {{{0.92F, 0.42F, 0.001F, 0.001F}, 1, {0}},
                 {{0.32F, 0.52F, 0.001F, 0.001F}, 2, {0, 1}},
                 {{0.001F, 0.001F, 0.055F, 0.001F}, 1, {2}},
                 {{0.001F, 0.001F, 0.001F, 0.001F}, 0}},
};

typedef struct labeller {
    const ls_shared *idle;
    bool as_column, blank, ragged;
} labeller;

static const struct kind_of_row *kind_of(const labeller *l, const ls_sample *sample)
{
    return l->blank || sample->split == LS_TRAIN ? &kinds[LS_TEST][KINDS - 1]
                                                 : &kinds[sample->split][sample->index % KINDS];
}

static void fill_logits(const void *self, const ls_sample *sample, float *logits)
{
    const float *p = kind_of(self, sample)->probabilities;
    for (int label = 0; label < LABELS; label++)
        logits[label] = logf(p[label] / (1 - p[label]));
}

static int64_t count_wanted(const void *self, const ls_sample *sample)
{
    return kind_of(self, sample)->wanted_count;
}

static void fill_wanted(const void *self, const ls_sample *sample, int32_t *ids)
{
    memcpy(ids, kind_of(self, sample)->wanted, (size_t)count_wanted(self, sample) * sizeof *ids);
}

/* The later validation rows are far larger than the one that is measured. */
static int64_t count_ballast(const void *self, const ls_sample *sample)
{
    return ((const labeller *)self)->ragged && sample->split == LS_VALID && sample->index >= ROWS / 2 ? BALLAST : 1;
}

static void fill_ballast(const void *self, const ls_sample *sample, float *rows)
{
    memset(rows, 0, (size_t)count_ballast(self, sample) * sizeof *rows);
}

static void forward(ls_tape *tape, const void *self)
{
    const labeller *l = self;
    ls_tensor *logits = ls_input(tape, (ls_lengths){l->as_column ? LABELS : 1}, l->as_column ? 1 : LABELS, fill_logits);
    ls_measure_labels(tape, logits, ls_ids(tape, (ls_lengths){.of = count_wanted}, fill_wanted));
    ls_tensor *ballast = ls_input(tape, (ls_lengths){.of = count_ballast}, 1, fill_ballast);
    ls_loss(tape, ls_linear(tape, ls_pool(tape, ballast), (ls_dense){l->idle}));
}

static ls_status load(void *self, const ls_settings *settings, ls_assets *assets, ls_dataset *data)
{
    *data = (ls_dataset){.fingerprint = ls_is_set(settings, "data"),
                         .samples = {ROWS, ls_switch(settings, "no-valid") ? 0 : ROWS, ROWS},
                         .grain = 1};
    return LS_OK;
}

static ls_status build(void *self, const ls_settings *settings, const ls_assets *assets, ls_model *model)
{
    *(labeller *)self =
        (labeller){ls_weight(model, "idle", 1, 1, (ls_init){LS_CONSTANT, 1}), ls_switch(settings, "column"),
                   ls_switch(settings, "blank"), ls_switch(settings, "ragged")};
    if (!ls_switch(settings, "undeclared"))
        ls_label_metrics(model, ls_integer(settings, "labels"), ls_real(settings, "threshold"));
    ls_stage(model, (ls_stage_spec){forward});
    return LS_OK;
}

static double predicted_at[METRICS];

static ls_status predict(void *self, const ls_settings *settings, ls_session *session, FILE *out)
{
    for (int i = 0; i < METRICS; i++)
        predicted_at[i] = ls_session_threshold(session, names[i]);
    assert_true(isnan(ls_session_threshold(session, "loss")));
    return LS_OK;
}

static const ls_setting table[] = {{"labels", LS_INTEGER, .fallback = "4"},
                                   {"threshold", LS_REAL},
                                   {"column", LS_SWITCH},
                                   {"blank", LS_SWITCH},
                                   {"ragged", LS_SWITCH},
                                   {"no-valid", LS_SWITCH},
                                   {"undeclared", LS_SWITCH},
                                   {0}};
static const ls_recipe recipe = {"labeller", "", table, sizeof(labeller), load, build, predict};

typedef struct expectation {
    double scores[METRICS], thresholds[METRICS];
} expectation;

/* From 0.35 to 0.6 the validation misses one label in four rows. Up to 0.1 it misses none, and says three too many. */
static const expectation tuned_valid = {{3 / 4.0, 15 / 16.0, 8 / 9.0, 6 / 7.0, 8 / 9.0},
                                        {0.35, 0.35, 0.35, 0.35, 0.35}};
static const expectation tuned_test = {{1 / 4.0, 13 / 16.0, 4 / 9.0, 4 / 7.0, 4 / 9.0}, {0.35, 0.35, 0.35, 0.35, 0.35}};
static const expectation test_at_half = {{2 / 4.0, 14 / 16.0, 5 / 9.0, 4 / 6.0, 5 / 9.0}, {0.5, 0.5, 0.5, 0.5, 0.5}};

static ls_settings *settings_of(const finished_run *run, const char *name, const char *value)
{
    ls_settings *settings;
    assert_ok(ls_settings_of_run(&settings, run->folder.text, (const ls_recipe *[]){&recipe, NULL}));
    assert_ok(ls_set(settings, "quiet", "true"));
    assert_ok(ls_set(settings, name, value));
    return settings;
}

static void expect_scores(const finished_run *run, const char *split, const char *name, const char *value,
                          expectation e)
{
    ls_settings *settings = settings_of(run, name, value);
    ls_result *result;
    assert_ok(ls_set(settings, "split", split));
    assert_ok(ls_evaluate(&result, run->folder.text, settings));
    for (int i = 0; i < METRICS; i++) {
        char key[64];
        snprintf(key, sizeof key, "%s_%s", split, names[i]);
        assert_near(ls_result_number(result, key), e.scores[i], 1e-14);
        snprintf(key, sizeof key, "%s_%s_threshold", split, names[i]);
        assert_near(ls_result_number(result, key), e.thresholds[i], 0);
    }
    ls_result_free(result);
    ls_settings_free(settings);
}

static void expect_prediction_at(const finished_run *run, const char *weights, expectation e)
{
    ls_settings *settings = settings_of(run, "weights", weights);
    assert_ok(ls_predict(run->folder.text, settings, stdout));
    assert_memory_equal(predicted_at, e.thresholds, sizeof predicted_at);
    ls_settings_free(settings);
}

static void the_validation_tunes_and_the_test_follows(void **state)
{
    const finished_run run = train(&recipe, "steps=1 batch=7 workers=3"),
                       column = train(&recipe, "steps=1 batch=7 column=true workers=1");
    assert_true(same_bytes(&run, &column));
    assert_near(logged(&run, 1, "valid_ebf1"), 8 / 9.0, 1e-14);
    assert_near(logged(&run, 1, "valid_ebf1_threshold"), 0.35, 0);
    expect_scores(&run, "valid", "weights", "best", tuned_valid);
    expect_scores(&run, "test", "weights", "best", tuned_test);
    expect_scores(&run, "test", "weights", "last", tuned_test);
    expect_scores(&run, "test", "data", "other", tuned_test);
    expect_prediction_at(&run, "best", tuned_test);
    expect_prediction_at(&run, "last", tuned_test);
}

static void weights_that_were_never_validated(void **state)
{
    const finished_run run = train(&recipe, "steps=1 eval-every=0"), lacking = train(&recipe, "steps=1 no-valid=true");
    expect_scores(&run, "test", "weights", "best", tuned_test);
    expect_scores(&run, "test", "data", "other", test_at_half);
    expect_scores(&lacking, "test", "weights", "best", test_at_half);
    expect_prediction_at(&run, "best", test_at_half);
    const finished_run paused = train(&recipe, "steps=4 eval-every=2 stop-after=3");
    expect_prediction_at(&paused, "last", tuned_test);
}

static void a_fixed_threshold_need_not_be_one_of_the_27(void **state)
{
    const finished_run run = train(&recipe, "steps=1 threshold=0.053");
    const expectation e = {{3 / 4.0, 15 / 16.0, 8 / 9.0, 8 / 9.0, 8 / 9.0}, {0.053, 0.053, 0.053, 0.053, 0.053}};
    assert_near(logged(&run, 1, "valid_mif1"), 8 / 11.0, 1e-14);
    expect_scores(&run, "test", "weights", "best", e);
    expect_prediction_at(&run, "best", e);
}

static void a_mean_over_nothing_is_zero(void **state)
{
    const finished_run run = train(&recipe, "steps=1 blank=true best-metric=ebf1");
    expect_scores(&run, "valid", "weights", "best", (expectation){{1, 1, 0, 0, 0}, {0.01, 0.01, 0.01, 0.01, 0.01}});
}

/* Only the second batch runs out, and after its labels have been counted. */
static void no_row_counts_twice_when_memory_runs_out(void **state)
{
    const finished_run roomy = train(&recipe, "steps=1 batch=19 ragged=true workers=1");
    const finished_run tight = train(&recipe, "steps=1 batch=19 ragged=true workers=1 memory=2MiB");
    assert_true(same_bytes(&roomy, &tight));
    assert_near(logged(&tight, 1, "valid_ebf1"), 8 / 9.0, 1e-14);
}

static void mistakes_are_found_before_any_work(void **state)
{
    static const char *const cases[][2] = {{"labels=5", "5 logits for each sample"},
                                           {"labels=0", "1 to 2^24 labels"},
                                           {"threshold=1.5", "from 0 to 1"},
                                           {"undeclared=true", "a model with ls_label_metrics"},
                                           {"best-metric=ebf1_threshold", "loss|acc|ha|ebf1|mif1|maf1,"}};
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        assert_int_equal(try_training(&recipe, scratch_path(), cases[i][0]).status, LS_BAD_INPUT);
        assert_error_mentions(cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_validation_tunes_and_the_test_follows),
        cmocka_unit_test(weights_that_were_never_validated),
        cmocka_unit_test(a_fixed_threshold_need_not_be_one_of_the_27),
        cmocka_unit_test(a_mean_over_nothing_is_zero),
        cmocka_unit_test(no_row_counts_twice_when_memory_runs_out),
        cmocka_unit_test(mistakes_are_found_before_any_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
