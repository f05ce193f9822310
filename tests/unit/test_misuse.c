/* A recipe's mistakes are refused in words, and where possible before the run's folder exists. */
#include "support.h"

enum { WIDTH = 4, SAMPLES = 8 };

typedef enum mistake {
    NO_MISTAKE,
    TWIN_WEIGHTS,
    TWIN_METRICS,
    EMPTY_WEIGHT,
    UNEVEN_SHARED_SUM,
    RESULT_WITHOUT_STAGE,
    NO_STAGE,
    UNFINISHED_RESULT,
    NO_EMIT,
    SECOND_EMIT,
    GATHERING_MANY_ROWS,
    ID_TOO_HIGH,
    NEGATIVE_ID,
    IDS_FOR_VALUES,
    WRONG_COLUMNS,
    WRONG_ROWS,
    CERTAIN_DROPOUT,
    UNDECLARED_METRIC,
    MISTAKES,
    ID_TOO_HIGH_LATER,
} mistake;

static const char *const messages[MISTAKES] = {
    [TWIN_WEIGHTS] = "two weights are named table",
    [TWIN_METRICS] = "two metrics are named loss",
    [EMPTY_WEIGHT] = "empty would be 0 x 4",
    [UNEVEN_SHARED_SUM] = "the shapes of table and narrow.weight do not match",
    [RESULT_WITHOUT_STAGE] = "comes after its ls_stage",
    [NO_STAGE] = "one ls_stage",
    [UNFINISHED_RESULT] = "stage 0 cannot read stage 0's gathered rows",
    [NO_EMIT] = "stage 0 must call ls_emit",
    [SECOND_EMIT] = "ls_emit was called twice",
    [GATHERING_MANY_ROWS] = "one row for each item",
    [ID_TOO_HIGH] = "the id 4 is outside 0 to 3",
    [NEGATIVE_ID] = "the id -1 is outside 0 to 3",
    [IDS_FOR_VALUES] = "ls_pool needs a tensor of values",
    [WRONG_COLUMNS] = "the input has 4 columns, but narrow.weight takes 3",
    [WRONG_ROWS] = "ls_add: its tensors differ in the rows",
    [CERTAIN_DROPOUT] = "a probability in [0, 1)",
    [UNDECLARED_METRIC] = "1 is not a number from ls_metric",
};

typedef struct clumsy {
    mistake mistake;
    const ls_shared *table, *rows;
    ls_dense narrow;
} clumsy;

static void fill_ids(const void *self, const ls_sample *sample, int32_t *ids)
{
    const mistake m = ((const clumsy *)self)->mistake;
    const bool too_high = m == ID_TOO_HIGH || (m == ID_TOO_HIGH_LATER && sample->step == 2 && sample->position == 5);
    ids[0] = m == NEGATIVE_ID ? -1 : 0;
    ids[1] = too_high ? WIDTH : WIDTH - 1;
}

static void forward(ls_tape *tape, const void *self)
{
    const clumsy *c = self;
    const mistake m = c->mistake;
    ls_tensor *ids = ls_ids(tape, (ls_lengths){.each = 2}, fill_ids);
    ls_tensor *x = ls_embedding(tape, ids, m == UNFINISHED_RESULT ? c->rows : c->table);
    ls_tensor *pooled = ls_pool(tape, m == IDS_FOR_VALUES ? ids : x);
    x = ls_dropout(tape, ls_add(tape, x, m == WRONG_ROWS ? pooled : x), m == CERTAIN_DROPOUT ? 1 : 0.5F, 0);
    ls_softmax_loss(tape, x, m == WRONG_COLUMNS ? c->narrow : (ls_dense){c->table}, ids, m == UNDECLARED_METRIC);
    if (m != NO_EMIT)
        ls_emit(tape, m == GATHERING_MANY_ROWS ? x : pooled, c->rows);
    if (m == SECOND_EMIT)
        ls_emit(tape, pooled, c->rows);
}

static ls_status load(void *self, const ls_settings *settings, ls_assets *assets, ls_dataset *data)
{
    *data = (ls_dataset){.samples = {SAMPLES}, .grain = 2};
    return LS_OK;
}

static ls_status build(void *self, const ls_settings *settings, const ls_assets *assets, ls_model *model)
{
    clumsy *c = self;
    const mistake m = c->mistake = (mistake)ls_integer(settings, "mistake");
    const ls_init init = {LS_UNIFORM, 1};
    c->table = ls_weight(model, "table", WIDTH, WIDTH, init);
    c->narrow = ls_dense_layer(model, "narrow", WIDTH - 1, WIDTH);
    if (m == TWIN_WEIGHTS)
        ls_vector(model, "table", WIDTH, init);
    if (m == TWIN_METRICS)
        ls_metric(model, "loss", false);
    if (m == EMPTY_WEIGHT) /* a later call gets NULL, and the first error is the one reported */
        ls_shared_transpose(model, ls_weight(model, "empty", 0, WIDTH, init));
    if (m == UNEVEN_SHARED_SUM)
        ls_shared_add(model, c->table, c->narrow.weight);
    if (m == RESULT_WITHOUT_STAGE)
        ls_summed(model, WIDTH);
    if (m != NO_STAGE) {
        ls_stage(model, (ls_stage_spec){forward});
        c->rows = ls_gathered(model, WIDTH);
    }
    return LS_OK;
}

static finished_run train_with(mistake m)
{
    static const ls_setting table[] = {{"mistake", LS_INTEGER, .fallback = "0", .help = "which to make"}, {0}};
    static const ls_recipe recipe = {"clumsy", "", table, sizeof(clumsy), load, build};
    char pairs[64];
    snprintf(pairs, sizeof pairs, "steps=3 workers=3 mistake=%d", m);
    return try_training(&recipe, scratch_path(), pairs);
}

static void the_recipe_is_otherwise_sound(void **state)
{
    assert_ok(train_with(NO_MISTAKE).status);
}

static void mistakes_are_refused_before_any_work(void **state)
{
    for (mistake m = NO_MISTAKE + 1; m < MISTAKES; m++) {
        const finished_run run = train_with(m);
        assert_error_mentions(messages[m]);
        assert_int_equal(run.status, LS_BAD_INPUT);
        assert_false(ls_exists(run.folder.text));
    }
}

static void a_workers_later_error_reaches_the_caller(void **state)
{
    ls_set_error("no error");
    assert_int_equal(train_with(ID_TOO_HIGH_LATER).status, LS_FAILED);
    assert_error_mentions(messages[ID_TOO_HIGH]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_recipe_is_otherwise_sound),
        cmocka_unit_test(mistakes_are_refused_before_any_work),
        cmocka_unit_test(a_workers_later_error_reaches_the_caller),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
