/* Rankings and their metrics, on scores simple enough to work out on paper. */
#include <math.h>

#include "support.h"

/* More items than any back end scores at once, and more users than a CPU does. */
enum { ITEMS = 8200, KINDS = 4, USERS = 49 * KINDS, K = 4, METRICS = LS_PRECISION + 1 };

/* Item i scores taste * (i / 2), so items tie in pairs. */
static const struct kind_of_user {
    float taste;
    int32_t seen_count, seen[3], relevant_count, relevant[6], ranking[K], ranking_of_seen[K];
} kinds[KINDS] = {
    {1, 0, {0}, 1, {8198}, {8198, 8199, 8196, 8197}, {-1, -1, -1, -1}},
    {1, 3, {8199, 5, 8196}, 4, {8195, 7, 8197, 8195}, {8198, 8197, 8194, 8195}, {8199, 8196, 5, -1}},
    {-1, 2, {1, 1}, 6, {9, 8, 7, 6, 5, 3}, {0, 2, 3, 4}, {1, -1, -1, -1}},
    {0, 1, {0}, 0, {0}, {1, 2, 3, 4}, {0, -1, -1, -1}},
};

typedef struct ranker {
    const ls_shared *idle, *items;
    int at_k[METRICS], at_two;
    bool only_seen;
} ranker;

static void fill_item(const void *self, const ls_sample *sample, float *row)
{
    *row = floorf((float)sample->index / 2);
}

static void fill_taste(const void *self, const ls_sample *sample, float *row)
{
    *row = kinds[sample->index % KINDS].taste;
}

static int64_t count_seen(const void *self, const ls_sample *sample)
{
    return kinds[sample->index % KINDS].seen_count;
}

static void fill_seen(const void *self, const ls_sample *sample, int32_t *ids)
{
    for (int64_t i = 0; i < count_seen(self, sample); i++)
        ids[i] = kinds[sample->index % KINDS].seen[i];
}

static int64_t count_relevant(const void *self, const ls_sample *sample)
{
    return kinds[sample->index % KINDS].relevant_count;
}

static void fill_relevant(const void *self, const ls_sample *sample, int32_t *ids)
{
    for (int64_t i = 0; i < count_relevant(self, sample); i++)
        ids[i] = kinds[sample->index % KINDS].relevant[i];
}

static ls_tensor *taste(ls_tape *tape)
{
    return ls_input(tape, (ls_lengths){.each = 1}, 1, fill_taste);
}

static void train_idly(ls_tape *tape, const void *self)
{
    ls_loss(tape, ls_linear(tape, taste(tape), (ls_dense){((const ranker *)self)->idle}));
}

static void prepare(ls_tape *tape, const void *self)
{
    ls_emit(tape, ls_input(tape, (ls_lengths){.each = 1}, 1, fill_item), ((const ranker *)self)->items);
}

static ls_tensor *rank(ls_tape *tape, const void *self)
{
    const ranker *r = self;
    ls_tensor *seen = ls_ids(tape, (ls_lengths){.of = count_seen}, fill_seen);
    return ls_rank(tape, taste(tape), (ls_rank_spec){{r->items}, K, seen, r->only_seen});
}

static ls_tensor *rank_by_bias(ls_tape *tape, const void *self)
{
    const ranker *r = self;
    return ls_rank(tape, ls_scale(tape, taste(tape), 0), (ls_rank_spec){{r->items, r->items}, K});
}

static void evaluate(ls_tape *tape, const void *self)
{
    const ranker *r = self;
    ls_tensor *ranking = rank(tape, r), *relevant = ls_ids(tape, (ls_lengths){.of = count_relevant}, fill_relevant);
    for (int kind = 0; kind < METRICS; kind++)
        ls_measure_ranking(tape, ranking, relevant, (ls_ranking_metric)kind, K, r->at_k[kind]);
    ls_measure_ranking(tape, ranking, relevant, LS_RECALL, 2, r->at_two);
}

static ls_status load(void *self, const ls_settings *settings, ls_assets *assets, ls_dataset *data)
{
    *data = (ls_dataset){.samples = {USERS, 2 * KINDS}, .grain = 3};
    return LS_OK;
}

static ls_status build(void *self, const ls_settings *settings, const ls_assets *assets, ls_model *model)
{
    static const char *const names[METRICS] = {"recall", "mrr", "ndcg", "hit", "precision"};
    ranker *r = self;
    r->idle = ls_weight(model, "idle", 1, 1, (ls_init){LS_CONSTANT, 1});
    for (int kind = 0; kind < METRICS; kind++)
        r->at_k[kind] = ls_metric(model, names[kind], true);
    r->at_two = ls_metric(model, "early", true);
    ls_stage(model, (ls_stage_spec){train_idly});
    ls_phase(model, (ls_phase_spec){LS_PREPARING});
    ls_stage(model, (ls_stage_spec){prepare, .items = ITEMS, .grain = 1000});
    r->items = ls_gathered(model, 1);
    ls_phase(model, (ls_phase_spec){LS_EVALUATING});
    ls_stage(model, (ls_stage_spec){evaluate});
    return LS_OK;
}

static int32_t plain_ids[USERS][K], seen_ids[KINDS][K], bias_ids[K];
static float plain_scores[USERS][K];

static ls_tensor *no_ranking(ls_tape *tape, const void *self)
{
    return taste(tape);
}

/* It ends with a mistake. */
static ls_status predict(void *self, const ls_settings *settings, ls_session *session, FILE *out)
{
    ranker r = *(ranker *)self;
    float scores[KINDS * K];
    LS_TRY(ls_session_rank(session, USERS, rank, &r, K, *plain_ids, *plain_scores));
    LS_TRY(ls_session_rank(session, 1, rank_by_bias, &r, K, bias_ids, scores));
    r.only_seen = true;
    LS_TRY(ls_session_rank(session, KINDS, rank, &r, K, *seen_ids, scores));
    return ls_session_rank(session, 1, no_ranking, &r, 1, bias_ids, scores);
}

static const ls_recipe recipe = {"ranker", "", (const ls_setting[]){{0}}, sizeof(ranker), load, build, predict};

/* The kinds have hits at the ranks {1} of 1 relevant item, {2, 4} of 3, {3} of 6, and none of none. */
static void metrics_match_those_worked_out(void **state)
{
    const double second = 1 / log2(3), third = 0.5, fourth = 1 / log2(5);
    const double ndcg = 1 + (second + fourth) / (1 + second + third) + third / (1 + second + third + fourth);
    const finished_run run = train(&recipe, "steps=1 eval-every=1 batch=7 best-metric=hit workers=3");
    assert_near(logged(&run, 1, "valid_recall"), (1 + 2 / 3.0 + 1 / 6.0) / KINDS, 1e-6);
    assert_near(logged(&run, 1, "valid_mrr"), (1 + 1 / 2.0 + 1 / 3.0) / KINDS, 1e-6);
    assert_near(logged(&run, 1, "valid_ndcg"), ndcg / KINDS, 1e-6);
    assert_near(logged(&run, 1, "valid_hit"), 3.0 / KINDS, 1e-6);
    assert_near(logged(&run, 1, "valid_precision"), (1 + 2 + 1.0) / K / KINDS, 1e-6);
    assert_near(logged(&run, 1, "valid_early"), (1 + 1 / 3.0) / KINDS, 1e-6);
}

static void a_prediction_gets_the_ids_and_scores(void **state)
{
    const finished_run run = train(&recipe, "steps=1 eval-every=0 best-metric=hit workers=1");
    ls_settings *settings;
    assert_ok(ls_settings_of_run(&settings, run.folder.text, (const ls_recipe *[]){&recipe, NULL}));
    assert_int_equal(ls_predict(run.folder.text, settings, stdout), LS_BAD_INPUT);
    assert_error_mentions("must return ls_rank's result");
    ls_settings_free(settings);
    for (int user = 0; user < USERS; user++) {
        const struct kind_of_user *kind = &kinds[user % KINDS];
        assert_memory_equal(plain_ids[user], kind->ranking, sizeof kind->ranking);
        assert_memory_equal(seen_ids[user % KINDS], kind->ranking_of_seen, sizeof kind->ranking);
        for (int i = 0; i < K; i++)
            assert_near(plain_scores[user][i], kind->taste * floor(kind->ranking[i] / 2.0), 0);
    }
    assert_memory_equal(bias_ids, kinds[0].ranking, sizeof bias_ids);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(metrics_match_those_worked_out),
        cmocka_unit_test(a_prediction_gets_the_ids_and_scores),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
