/* RecBole's keys, turned into the recommenders' settings. */
#include <stdlib.h>
#include <string.h>

#include "base/structure.h"
#include "recipes/recommend/settings.h"
#include "runs/record.h"
#include "support.h"

static const ls_setting own[] = {{"layers", LS_STRUCTURE, .fallback = "[64]"}, {0}};
static const ls_recipe recipe = {"test", .settings = own, .more_settings = rec_settings};

static ls_settings *translated(rec_kind kind, const char *pairs)
{
    ls_settings *settings = settings_from(&recipe, pairs);
    assert_ok(ls_set(settings, "quiet", "true"));
    assert_ok(rec_translate(settings, kind));
    return settings;
}

static json_t *record_of(rec_kind kind, const char *pairs)
{
    ls_settings *settings = translated(kind, pairs);
    json_t *record = ls_record_new(settings, json_object(), 0);
    ls_settings_free(settings);
    return record;
}

static void literals(void **state)
{
    static const char *const cases[][2] = {{"[64, 32.0, 1e2]", "[64,32,100]"},
                                           {"{'b':None, a: [True, ~, '1']}", "{\"a\":[true,null,\"1\"],\"b\":null}"},
                                           {"[007, 1e-5]", "[\"007\",1e-5]"},
                                           {"[3,inf)", "\"[3,inf)\""},
                                           {"[1,2];[4,5]", "\"[1,2];[4,5]\""},
                                           {"{a: 1, a: 2}", "\"{a: 1, a: 2}\""},
                                           {"none", "null"}};
    FOR_EACH (each, cases) {
        json_t *value = ls_parse_literal((*each)[0]);
        char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT | JSON_SORT_KEYS | LS_JSON_DIGITS);
        assert_string_equal(text, (*each)[1]);
        free(text);
        json_decref(value);
    }
}

static void spellings_of_one_experiment(void **state)
{
    static const char *const cases[][2] = {
        {"", "eval_args={'split':{'RS':[8,1,1]},'order':'RO','group_by':'user','mode':{'test':'full'}} topk=[10] "
             "metrics=['Precision','Hit','NDCG','MRR','Recall'] stopping_step=10 clip_grad_norm=None repeatable=False"},
        {"", "field_separator=\\t USER_ID_FIELD=user_id user_inter_num_interval=None val_interval={} rm_dup_inter=None "
             "load_col={'inter':['user_id','item_id']} train_neg_sample_args={'sample_num':1,'dynamic':False}"},
        {"", "gpu_id=7 nproc_per_node=64 multi_gpus=True master_port=1 worker=4 eval_batch_size=1 hidden_size=8"},
        {"batch=8 optimizer=sgd patience=4 clip=5 load-items=true",
         "train_batch_size=8 learner=SGD stopping_step=3 clip_grad_norm={'max_norm':5} load_col={'item':'*'}"},
        {"layers=[64,32] topk=[5,10] item-inter-num-interval=[5,inf) val-interval={'rating':'[3,inf)'}",
         "layers=[64.0,32] topk=[10,5,5] item-inter-num-interval=[5.0,inf] val-interval={'rating':'[3e0,Inf)'}"}};
    FOR_EACH (each, cases) {
        json_t *a = record_of(REC_KNOWLEDGE, (*each)[0]), *b = record_of(REC_KNOWLEDGE, (*each)[1]);
        assert_int_equal(ls_record_differences(a, b, "", stderr), 0);
        json_decref(a);
        json_decref(b);
    }
}

static void a_run_gives_its_settings_back(void **state)
{
    const ls_path run = scratch_path();
    json_t *record = record_of(REC_KNOWLEDGE, "layers=[8,4] eval-args={'split':{'RS':[7,2,1]},'mode':'pop5'} "
                                              "val-interval={'year':['007','1990']} user-inter-num-interval=[3,5]");
    assert_ok(ls_make_folders(run.text));
    assert_ok(ls_json_write(ls_path_join(run.text, "run.json").text, record));
    ls_settings *settings;
    assert_ok(ls_settings_of_run(&settings, run.text, (const ls_recipe *[]){&recipe, NULL}));
    assert_ok(rec_translate(settings, REC_KNOWLEDGE));
    json_t *again = ls_record_new(settings, json_object(), 0);
    assert_int_equal(ls_record_differences(record, again, "", stderr), 0);
    json_decref(record);
    json_decref(again);
    ls_settings_free(settings);
}

static void scoring(void **state)
{
    ls_settings *settings = translated(
        REC_SEQUENTIAL, "topk=[20,5] metrics=['NDCG','Hit'] eval_args={'mode':{'valid':'pop9','test':'full'}}");
    rec_scoring s;
    assert_ok(rec_read_scoring(&s, settings, REC_SEQUENTIAL, LS_VALID));
    assert_true(s.k_count == 2 && s.ks[0] == 5 && s.ks[1] == 20 && s.negatives == 9 && s.by_popularity && s.repeatable);
    assert_memory_equal(s.metrics, ((bool[]){false, false, true, true, false}), sizeof s.metrics);
    assert_ok(rec_read_scoring(&s, settings, REC_SEQUENTIAL, LS_TEST));
    assert_int_equal(s.negatives, 0);
    assert_string_equal(ls_text(settings, "best-metric"), "ndcg@5");
    ls_settings_free(settings);
}

static void refusals_name_the_key(void **state)
{
    static const struct {
        rec_kind kind;
        const char *pair, *reason;
    } cases[] = {{REC_KNOWLEDGE, "train_neg_sample_args={'sample_num':4}", "sample_num must be 1"},
                 {REC_KNOWLEDGE, "train_neg_sample_args={'dynamic':True}", "dynamic must be False"},
                 {REC_KNOWLEDGE, "train_neg_sample_args={'distribution':'popularity'}", "must be uniform"},
                 {REC_KNOWLEDGE, "train_neg_sample_args=None", "needs negatives"},
                 {REC_KNOWLEDGE, "clip_grad_norm={'max_norm':5,'norm_type':1}", "norm_type must be 2"},
                 {REC_KNOWLEDGE, "benchmark_filename=['a','b']", "cannot be honoured"},
                 {REC_KNOWLEDGE, "enable_amp=True", "float32"},
                 {REC_KNOWLEDGE, "metrics=['MAP']", "and no other"},
                 {REC_KNOWLEDGE, "metrics=[]", "and no other"},
                 {REC_KNOWLEDGE, "topk=[1,2,3,4,5,6,7]", "up to six"},
                 {REC_KNOWLEDGE, "eval_args={'mode':'labeled'}", "mode takes"},
                 {REC_KNOWLEDGE, "eval_args={'split':{'TS':[8,1,1]}}", "split takes"},
                 {REC_KNOWLEDGE, "eval_args={'oder':'TO'}", "a map of split, order"},
                 {REC_KNOWLEDGE, "user_inter_num_interval=5", "an interval like"},
                 {REC_KNOWLEDGE, "val_interval={'rating':'[5,3]'}", "an interval like"},
                 {REC_SEQUENTIAL, "eval_args={'order':'RO'}", "must be TO"},
                 {REC_SEQUENTIAL, "repeatable=False", "must be True"},
                 {REC_SEQUENTIAL, "shuffle=False", "always shuffles"}};
    FOR_EACH (each, cases) {
        ls_settings *settings = settings_from(&recipe, each->pair);
        assert_int_equal(rec_translate(settings, each->kind), LS_BAD_INPUT);
        assert_memory_equal(ls_error(), each->pair, strcspn(each->pair, "="));
        assert_error_mentions(each->reason);
        ls_settings_free(settings);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(literals), cmocka_unit_test(spellings_of_one_experiment),
                                       cmocka_unit_test(a_run_gives_its_settings_back), cmocka_unit_test(scoring),
                                       cmocka_unit_test(refusals_name_the_key)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
