/* A model with two phases of training, one that prepares and one that evaluates. */
#include <math.h>
#include <string.h>

#include "data/safetensors.h"
#include "gradient_check.h"
#include "job/weights.h"
#include "runs/run_folder.h"

enum { USERS = 11, ITEMS = 13, TAGS = 7, WIDTH = 4 };
enum { PAIR_STEPS = 3, TAG_STEPS = 2, EPOCH = PAIR_STEPS + TAG_STEPS };
#define EXPERIMENT "epochs=3 batch=4 lr=0.1 optimizer=adamw weight-decay=0.1 best-metric=top "

typedef struct phased {
    const ls_shared *users, *items, *tags, *needed, *codes, *strengths, *held_strengths;
    int top;
} phased;

/* The distinct items of a batch, and each sample's place among them. */
typedef struct plan {
    int32_t items[USERS], places[USERS], count;
} plan;

static int32_t item_of(int64_t user)
{
    return (int32_t)(user * user % ITEMS);
}

static int64_t make_plan(const void *self, const ls_sample *first, const int64_t *indices, int64_t count, void *room)
{
    plan *p = room;
    p->count = 0;
    for (int64_t i = 0; i < count; i++) {
        p->items[p->count] = item_of(indices[i]);
        for (p->places[i] = 0; p->items[p->places[i]] != item_of(indices[i]);)
            p->places[i]++;
        p->count += p->places[i] == p->count;
    }
    return 2 * count;
}

static int64_t planned_count(const void *room, int stage)
{
    return ((const plan *)room)->count;
}

/* Past the count, the id is one that the op refuses. */
static void planned_item(const void *self, const ls_sample *sample, int32_t *id)
{
    const plan *p = sample->plan;
    *id = sample->index < p->count ? p->items[sample->index] : -1;
}

static void planned_place(const void *self, const ls_sample *sample, int32_t *id)
{
    *id = ((const plan *)sample->plan)->places[sample->position];
}

static void own_index(const void *self, const ls_sample *sample, int32_t *id)
{
    *id = (int32_t)sample->index;
}

static ls_tensor *row_of(ls_tape *tape, const ls_shared *table, void (*id)(const void *, const ls_sample *, int32_t *))
{
    return ls_embedding(tape, ls_ids(tape, (ls_lengths){.each = 1}, id), table);
}

static void encode_needed(ls_tape *tape, const void *self)
{
    const phased *p = self;
    ls_tensor *code = ls_activate(tape, row_of(tape, p->items, planned_item), LS_TANH);
    ls_emit(tape, ls_multiply(tape, code, row_of(tape, p->held_strengths, planned_item)), p->needed);
}

static void pull_together(ls_tape *tape, const void *self)
{
    const phased *p = self;
    ls_tensor *score = ls_dot(tape, row_of(tape, p->users, own_index), row_of(tape, p->needed, planned_place));
    ls_loss(tape, ls_activate(tape, ls_scale(tape, score, -1), LS_SOFTPLUS));
}

static void match_tags(ls_tape *tape, const void *self)
{
    const phased *p = self;
    ls_squared_loss(tape, ls_dropout(tape, row_of(tape, p->items, own_index), 0.2F, 0),
                    row_of(tape, p->tags, own_index));
}

static void encode_all(ls_tape *tape, const void *self)
{
    const phased *p = self;
    ls_tensor *code = ls_activate(tape, row_of(tape, p->items, own_index), LS_TANH);
    ls_emit(tape, code, p->codes);
    ls_emit(tape, ls_dot(tape, code, code), p->strengths);
}

static void score_top(ls_tape *tape, const void *self)
{
    const phased *p = self;
    ls_measure(tape, ls_rank(tape, row_of(tape, p->users, own_index), (ls_rank_spec){{p->codes}, 1}), p->top);
}

static void first_strengths(const void *self, float *values)
{
    for (int i = 0; i < ITEMS; i++)
        values[i] = (float)(i + 1) / 8;
}

static ls_status load(void *self, const ls_settings *settings, ls_assets *assets, ls_dataset *data)
{
    *data = (ls_dataset){.samples = {USERS, USERS, USERS}, .grain = 1};
    return LS_OK;
}

/* Training raises the top score, so calling lower better makes an early epoch the best. */
static ls_status build(void *self, const ls_settings *settings, const ls_assets *assets, ls_model *model)
{
    phased *p = self;
    const ls_init init = {LS_UNIFORM, 0.5F};
    p->users = ls_weight(model, "users", USERS, WIDTH, init);
    p->items = ls_weight(model, "items", ITEMS, WIDTH, init);
    p->tags = ls_weight(model, "tags", TAGS, WIDTH, init);
    p->top = ls_metric(model, "top", false);
    ls_phase(model, (ls_phase_spec){LS_TRAINING, "pairs", .plan = make_plan, .plan_bytes = sizeof(plan)});
    ls_stage(model, (ls_stage_spec){encode_needed, .items = USERS, .grain = 2, .count = planned_count});
    p->needed = ls_gathered(model, WIDTH);
    ls_stage(model, (ls_stage_spec){pull_together});
    ls_phase(model, (ls_phase_spec){LS_TRAINING, "tags", TAGS});
    ls_stage(model, (ls_stage_spec){match_tags});
    ls_phase(model, (ls_phase_spec){LS_PREPARING});
    ls_stage(model, (ls_stage_spec){encode_all, .items = ITEMS, .grain = 3});
    p->codes = ls_gathered(model, WIDTH);
    p->strengths = ls_gathered(model, 1);
    p->held_strengths = ls_epoch_state(model, "strengths", p->strengths, first_strengths);
    ls_phase(model, (ls_phase_spec){LS_EVALUATING});
    ls_stage(model, (ls_stage_spec){score_top});
    return LS_OK;
}

static const ls_recipe recipe = {"phased", "", (const ls_setting[]){{0}}, sizeof(phased), load, build};

static double score(const weights *w, int64_t user, int64_t item)
{
    double sum = 0;
    for (int i = 0; i < WIDTH; i++)
        sum += weight_named(w, "users")[user * WIDTH + i] * tanh(weight_named(w, "items")[item * WIDTH + i]);
    return sum;
}

static double first_loss(const weights *w)
{
    double total = 0;
    for (int user = 0; user < USERS; user++)
        total += log1p(exp(-score(w, user, item_of(user)) * (item_of(user) + 1) / 8));
    return total / (2 * USERS);
}

static double mean_top(const finished_run *run)
{
    static weights w;
    read_weights(&w, run);
    double total = 0;
    for (int user = 0; user < USERS; user++) {
        double top = -INFINITY;
        for (int item = 0; item < ITEMS; item++)
            top = fmax(top, score(&w, user, item));
        total += top;
    }
    return total / USERS;
}

static finished_run baseline;

static int train_baseline(void **state)
{
    baseline = train(&recipe, EXPERIMENT "workers=1 device=cpu isa=portable");
    return 0;
}

static void gradient_through_a_planned_stage(void **state)
{
    check_gradient(&recipe, "batch=11 best-metric=top", first_loss);
}

static void the_placement_does_not_change_the_result(void **state)
{
    static const char *const placements[] = {"workers=1", "workers=3", "workers=5", "workers=2 micro-batch=1"};
    FOR_EACH (placement, placements) {
        const finished_run run = train(&recipe, EXPERIMENT "%s", *placement);
        if (!same_bytes(&run, &baseline))
            fail_msg("%s changed the result", *placement);
    }
}

typedef struct snapshot {
    float users[USERS * WIDTH], items[ITEMS][WIDTH], tags[TAGS * WIDTH], strengths[ITEMS];
    int64_t updates[3];
} snapshot;

static void read_array(const ls_safetensors *file, const char *name, void *out, int64_t size)
{
    const ls_range bytes = ls_safetensors_extent(json_object_get(file->tensors, name));
    assert_int_equal(bytes.end - bytes.begin, size);
    assert_ok(ls_safetensors_bytes(file, bytes.begin, out, size));
}

/* Goes on to that step, on another number of workers each time. */
static snapshot pause_at(finished_run *run, int step)
{
    char pairs[256];
    snprintf(pairs, sizeof pairs, EXPERIMENT "stop-after=%d workers=%d", step, 1 + step % 3);
    *run = try_training(&recipe, run->folder, pairs);
    assert_ok(run->status);
    snapshot s;
    ls_safetensors file;
    assert_ok(ls_safetensors_open(&file, ls_checkpoint_path(run->folder.text, step).text));
    read_array(&file, LS_CURRENT_WEIGHTS "users", s.users, sizeof s.users);
    read_array(&file, LS_CURRENT_WEIGHTS "items", s.items, sizeof s.items);
    read_array(&file, LS_CURRENT_WEIGHTS "tags", s.tags, sizeof s.tags);
    read_array(&file, "state/strengths", s.strengths, sizeof s.strengths);
    read_array(&file, "updates", s.updates, sizeof s.updates);
    ls_safetensors_close(&file);
    return s;
}

static bool moved(const void *now, const void *before, size_t bytes)
{
    return memcmp(now, before, bytes) != 0;
}

/* Momentum and weight decay would move a weight even with a gradient of zero. */
static void a_phase_updates_only_its_own_weights(void **state)
{
    finished_run run = {.folder = scratch_path()};
    snapshot before = pause_at(&run, 1);
    for (int step = 2; step <= EPOCH + 2; step++) {
        const snapshot now = pause_at(&run, step);
        const bool pairs = (step - 1) % EPOCH < PAIR_STEPS;
        assert_int_equal(moved(now.users, before.users, sizeof now.users), pairs);
        assert_int_equal(moved(now.tags, before.tags, sizeof now.tags), !pairs);
        assert_true(moved(now.items, before.items, sizeof now.items));
        assert_int_equal(now.updates[0], before.updates[0] + pairs);
        assert_int_equal(now.updates[1], step);
        assert_int_equal(now.updates[2], before.updates[2] + !pairs);
        before = now;
    }
}

static void the_state_changes_at_an_epochs_end_and_outlasts_any_pause(void **state)
{
    finished_run run = {.folder = scratch_path()};
    float expected[ITEMS];
    first_strengths(NULL, expected);
    for (int step = 1; step <= 3 * EPOCH; step++) {
        const snapshot now = pause_at(&run, step);
        for (int item = 0; step % EPOCH == 0 && item < ITEMS; item++) {
            expected[item] = 0;
            for (int i = 0; i < WIDTH; i++)
                expected[item] += powf(tanhf(now.items[item][i]), 2);
        }
        for (int item = 0; item < ITEMS; item++)
            assert_near(now.strengths[item], expected[item], 1e-6);
    }
    assert_true(same_bytes(&run, &baseline));
}

static void validating_within_an_epoch_leaves_training_as_it_is(void **state)
{
    const finished_run run = train(&recipe, EXPERIMENT "eval-every=2 workers=3");
    for (int step = 1; step <= 3 * EPOCH; step++)
        assert_near(logged(&run, step, "loss"), logged(&baseline, step, "loss"), 0);
    assert_near(logged(&run, 2 * EPOCH, "valid_top"), logged(&baseline, 2 * EPOCH, "valid_top"), 0);
    assert_true(isnan(logged(&run, 2, "valid_loss")));
}

/* The two held-out splits are the same users. */
static void the_test_split_is_scored_with_the_best_weights(void **state)
{
    ls_settings *settings = settings_from(&recipe, EXPERIMENT "workers=3 quiet=true");
    const finished_run run = {.folder = scratch_path()};
    assert_ok(ls_set(settings, "out", run.folder.text));
    ls_result *result;
    assert_ok(ls_train(&result, settings));
    const int64_t best = (int64_t)ls_result_number(result, "best_step");
    assert_true(logged(&run, best, "valid_top") < logged(&run, 3 * EPOCH, "valid_top") - 0.01);
    assert_near(ls_result_number(result, "test_top"), logged(&run, best, "valid_top"), 0);
    assert_near(ls_result_number(result, "test_top"), mean_top(&run), 1e-6);
    ls_result_free(result);
    ls_settings_free(settings);
}

static void a_finished_run_evaluates_to_its_best_score(void **state)
{
    ls_settings *settings;
    assert_ok(ls_settings_of_run(&settings, baseline.folder.text, (const ls_recipe *[]){&recipe, NULL}));
    assert_ok(ls_set(settings, "workers", "3"));
    assert_ok(ls_set(settings, "quiet", "true"));
    ls_result *result;
    assert_ok(ls_evaluate(&result, baseline.folder.text, settings));
    assert_near(ls_result_number(result, "valid_top"), mean_top(&baseline), 1e-6);
    ls_result_free(result);
    ls_settings_free(settings);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradient_through_a_planned_stage),
        cmocka_unit_test(the_placement_does_not_change_the_result),
        cmocka_unit_test(a_phase_updates_only_its_own_weights),
        cmocka_unit_test(the_state_changes_at_an_epochs_end_and_outlasts_any_pause),
        cmocka_unit_test(validating_within_an_epoch_leaves_training_as_it_is),
        cmocka_unit_test(the_test_split_is_scored_with_the_best_weights),
        cmocka_unit_test(a_finished_run_evaluates_to_its_best_score),
    };
    return cmocka_run_group_tests(tests, train_baseline, NULL);
}
