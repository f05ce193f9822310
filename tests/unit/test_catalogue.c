/* From files and settings to a recommender's catalogue. */
#include <stdlib.h>
#include <string.h>

#include "job/job.h"
#include "recipes/recommend/settings.h"
#include "support.h"

#define HEADER "user_id:token\titem_id:token\trating:float\ttimestamp:float\n"

static const ls_recipe recipe = {"test", .more_settings = rec_settings};

static ls_path folder;
static rec_catalogue c;
static ls_dataset data;

static void put(const char *name, const char *text)
{
    put_file(ls_path_join(folder.text, name).text, text);
}

static int new_folder(void **state)
{
    folder = scratch_path();
    return (int)ls_make_folders(folder.text);
}

static int release(void **state)
{
    rec_free(&c);
    return 0;
}

static ls_status load_with(ls_assets *assets, rec_kind kind, const char *pairs)
{
    rec_free(&c);
    ls_settings *settings = settings_from(&recipe, pairs);
    assert_ok(ls_set(settings, "data", folder.text));
    assert_ok(ls_set(settings, "quiet", "true"));
    ls_status status = rec_translate(settings, kind);
    if (status == LS_OK)
        status = rec_load(&c, kind, settings, assets, &data);
    ls_settings_free(settings);
    return status;
}

static ls_status load(rec_kind kind, const char *pairs)
{
    ls_assets assets = {json_object()};
    const ls_status status = load_with(&assets, kind, pairs);
    json_decref(assets.texts);
    return status;
}

/* Like "ann: a b | c | d; bob: a | |;", in the order of the users' ids. */
static void expect_rows(rec_kind kind, const char *pairs, const char *expected)
{
    assert_ok(load(kind, pairs));
    char text[1024];
    FILE *out = fmemopen(text, sizeof text, "w");
    for (int32_t user = 1; user < c.sizes.users; user++) {
        fprintf(out, "%s%s:", user > 1 ? " " : "", ls_name(c.user_tokens, user));
        for (ls_split split = LS_TRAIN; split <= LS_TEST; split++) {
            const ls_range rows = rec_rows(&c, user, split, split);
            for (int64_t i = rows.begin; i < rows.end; i++)
                fprintf(out, " %s", ls_name(c.item_tokens, c.item[i]));
            fputs(split == LS_TEST ? ";" : " |", out);
        }
    }
    fclose(out);
    assert_string_equal(text, expected);
}

/* Each character is an item's name. */
static void expect_items(const char *names)
{
    assert_int_equal(c.sizes.items, strlen(names) + 1);
    for (int32_t id = 1; id < c.sizes.items; id++)
        assert_int_equal(ls_name_id(c.item_tokens, (char[]){names[id - 1], 0}), id);
}

static void expect_refusal(rec_kind kind, const char *pairs, const char *words)
{
    assert_int_equal(load(kind, pairs), LS_BAD_INPUT);
    assert_error_mentions(words);
}

static void expect_counts(int64_t train, int64_t valid, int64_t test)
{
    int64_t counts[3] = {0};
    for (int64_t i = 0; i < 3 * c.sizes.users; i++)
        counts[i % 3] += c.bounds[i + 1] - c.bounds[i];
    assert_int_equal(counts[LS_TRAIN], train);
    assert_int_equal(counts[LS_VALID], valid);
    assert_int_equal(counts[LS_TEST], test);
}

static void movielens_has_the_known_counts(void **state)
{
    const ls_path beside = ls_path_join(ls_path_parent(__FILE__).text, "../../../shared");
    const char *shared = getenv("LOCKSTEP_SHARED");
    folder = ls_path_join(shared ? shared : beside.text, "data/ml-100k");
    if (!ls_exists(folder.text))
        skip();
    assert_ok(load(REC_SEQUENTIAL, ""));
    assert_memory_equal(&c.sizes, &((rec_sizes){944, 1683}), sizeof c.sizes);
    expect_counts(97171 + 943, 943, 943);
    assert_ok(load(REC_KNOWLEDGE, ""));
    assert_memory_equal(&c.sizes, &((rec_sizes){944, 1599, 34629, 26}), sizeof c.sizes);
    assert_int_equal(c.triple_count, 91631);
    expect_counts(78836, 9359, 9359);
}

static void times_compare_exactly(void **state)
{
    static const char *const ascending[][3] = {
        {"1700000000001", "1700000000002", "1700000000003"},
        {"1700000000000000001", "1700000000000000002", "1700000000000000003"},
        {"1700000000.000000001", "1700000000.00000001", "1.7000000001e9"},
        {"-1.5", "-1.25", "5e-1"},
        {"2024-01-31", "2024-01-31 00:00:00.001", "2024/02/01 0:01"},
        {"2024-01-31T12:00:00+02:00", "2024-01-31T11:00:00Z", "2024-01-31 07:00:00 -0500"},
        {"31.01.2024 12:30 AM", "31 Jan 2024 11:00 am", "\"Jan 31, 2024 1:00 PM\""}};
    FOR_EACH (times, ascending) {
        char text[256];
        snprintf(text, sizeof text, "user,item,time\nu,c,%s\nu,b,%s\nu,z,%s\nu,a,%s\n", (*times)[2], (*times)[1],
                 (*times)[1], (*times)[0]);
        put("log.csv", text);
        expect_rows(REC_SEQUENTIAL, "", "u: a b | z | c;");
    }
    put("log.csv", "user,item,date\nu,a,01/02/2024\nu,b,02/01/2024\n");
    expect_refusal(REC_SEQUENTIAL, "", "line 2: the time \"01/02/2024\"");
    expect_rows(REC_SEQUENTIAL, "date-format=%d/%m/%Y", "u: b a | |;");
    expect_rows(REC_SEQUENTIAL, "date-format=%m/%d/%Y", "u: a b | |;");
}

static void files_as_people_save_them(void **state)
{
    static const char *const texts[] = {
        "user_id:token\titem_id:token\trating:float\ttimestamp:float\n0\t007\t5\t900000002\n0\t7\t3\t900000001\n",
        "userId,movieId,rating,timestamp\r\n0,007,5.0,900000002\r\n0,7,3.0,900000001",
        "\xEF\xBB\xBF\"User ID\";\"Item ID\";\"Time\"\r\"0\";\"007\";\"2\"\r\"0\";\"7\";\"1\"\r",
        "sep=,\nRatings, 2024\n,,\nTIMESTAMP , ITEM_ID , USER_ID,\n2 , 007 , 0,\n,,,\n\n1,7,0,\n",
        "user   item  time\n0      007   2\n  0    7     1  \n",
        "user|note|item|time\n0|\"two\nlines, \"\"quoted\"\"\"|007|2\nuser|note|item|time\n0|caf\xE9|7|1\nNA||9|3\n",
        "0\t007\t5\t900000002\n0\t7\t3\t900000001\n",
        "0::007::5::900000002\n0::7::3::900000001\n"};
    uint64_t first = 0;
    FOR_EACH (text, texts) {
        put("x.inter", *text);
        expect_rows(REC_SEQUENTIAL, "field-separator=,", "0: 7 007 | |;");
        first = first ? first : data.fingerprint;
        assert_int_equal(data.fingerprint, first);
    }
    put("x.inter", "who@@what@@when\n0@@007@@2\n0@@7@@1\n");
    expect_rows(REC_SEQUENTIAL, "field-separator=@@ USER_ID_FIELD=who ITEM_ID_FIELD=what TIME_FIELD=when",
                "0: 7 007 | |;");
}

static void bad_files_name_the_cause(void **state)
{
    static const char *const cases[][2] = {
        {"", "x.inter is empty"},
        {HEADER, "a header but no rows"},
        {"\xFF\xFEu", "UTF-16"},
        {"user_id:token\titem_id:token\n1\t2\n", "no column timestamp. Split at \"\\t\", the columns are \"user_id:"},
        {"user#item#time\n1#2#3\n", "no columns in \"user#item#time\" when it is split at \"\\t\""},
        {"1,2,5,900000001\n", "add a header"},
        {"1,2,3\nuser,item,time\n1,3,4\n", "line 2: the header has rows of data above it"},
        {"user,item,date,time\n1,2,2024-01-01,10:00\n", "both \"date\" and \"time\""},
        {"user,item,rating,time\n1,2,3,4\n1,2,3,5,9\n", "line 3: 5 cells, but the header has 4"},
        {"user,item,time\n1,2,3\n1,2", "line 3: 2 cells"},
        {"user,item,time\n1,\"2,3\n1,3,4\n1,\"4\",5\n", "line 2: cell 2 opens a quote"},
        {"user,item,time\n1,2,\n", "line 2: there is no time"},
        {"user,item,time\n1,2,1.7E+12\n", "a spreadsheet has rounded"},
        {"user,item,time\n1,2,1e30\n", "not below 2^63"},
        {"user,item,time\n1,2,2024-02-30\n", "neither a number"},
        {"user,item,time\n1,2,5\n1,3,2024-01-01\n", "line 3: \"2024-01-01\" mixes dates and numbers"},
        {"user,item,time\n1,caf\xE9,5\n", "item_id is not UTF-8"},
        {"user,item,time\n1,2,5\n2,2,5\n", "has two interactions"}};
    expect_refusal(REC_SEQUENTIAL, "", "holds no interactions");
    FOR_EACH (each, cases) {
        put("x.inter", (*each)[0]);
        expect_refusal(REC_SEQUENTIAL, "", (*each)[1]);
    }
    expect_refusal(REC_KNOWLEDGE, "", "x.kg and no ");
    put("y.inter", HEADER);
    expect_refusal(REC_SEQUENTIAL, "", "holds x.inter, y.inter");
}

static void rows_may_span_the_readers_blocks(void **state)
{
    enum { ROWS = 400000 };
    FILE *file = fopen(ls_path_join(folder.text, "log.csv").text, "we");
    fputs("user,item,time\r\n", file);
    for (int i = 0; i < ROWS; i++)
        fprintf(file, "%d,\"the item %d\",%d\r\n", i % 1000, i % 1777, i);
    fclose(file);
    assert_ok(load(REC_SEQUENTIAL, ""));
    assert_int_equal(c.sizes.items, 1778);
    expect_counts(ROWS - 2000, 1000, 1000);
}

static void splits(void **state)
{
    put("x.csv", "user,item,time\np,a,1\nq,a,2\nq,b,3\nr,a,4\nr,b,5\nr,c,9\ns,a,1\ns,b,2\ns,c,6\ns,d,7\ns,e,8\n");
    expect_rows(REC_SEQUENTIAL, "", "p: a | |; q: a b | |; r: a b | | c; s: a b c | d | e;");
    expect_rows(REC_SEQUENTIAL, "eval-args={'split':{'LS':'valid_only'}}",
                "p: a | |; q: a b | |; r: a b | c |; s: a b c d | e |;");
    expect_rows(REC_SEQUENTIAL, "eval-args={'split':{'LS':'test_only'}}",
                "p: a | |; q: a b | |; r: a b | | c; s: a b c d | | e;");
    expect_rows(REC_SEQUENTIAL, "eval-args={'split':{'RS':[1,2,1]}}",
                "p: a | |; q: a b | |; r: a b | c |; s: a b | c d | e;");
    expect_rows(REC_SEQUENTIAL, "eval-args={'split':{'RS':[1,1,1]},'group_by':None}",
                "p: a | |; q: a b | |; r: a b | | c; s: a b | c d | e;");
    put("x.kg", "head_id,relation_id,tail_id\nA,r,B\nC,r,D\nE,r,A\n");
    put("x.link", "item_id,entity_id\na,A\nb,B\nc,C\nd,D\ne,E\n");
    expect_rows(REC_KNOWLEDGE, "eval-args={'order':'TO'}", "p: a | |; q: a | | b; r: a | b | c; s: a b c | d | e;");
    uint64_t hashes[3];
    for (int i = 0; i < 3; i++) {
        assert_ok(load(REC_KNOWLEDGE, (const char *[]){"seed=1", "seed=1 batch=7", "seed=2"}[i]));
        expect_counts(6, 2, 3);
        hashes[i] = data.fingerprint;
    }
    assert_true(hashes[0] == hashes[1] && hashes[0] != hashes[2]);
}

static void filters(void **state)
{
    put("x.inter", HEADER "p\ta\t1\t9\np\tb\t4\t2\np\ta\t5\t1\nq\tb\t3\t0\nq\ta\t\t4\nq\tc\t3\t5\nr\tc\t2\t6\n");
    put("x.item", "item_id:token\tyear:token\nz\t1990\nc\t1990\nb\t1995\nc\t1995\n");
    expect_rows(REC_SEQUENTIAL, "rm-dup-inter=first", "q: b a | | c; p: a b | |; r: c | |;");
    expect_rows(REC_SEQUENTIAL, "rm-dup-inter=last val-interval={'rating':'[3,inf)'}", "q: b c | |; p: b | |;");
    expect_rows(REC_SEQUENTIAL, "val-interval={'rating':'(0,1];(3,5)'}", "p: b a | |;");
    expect_rows(REC_SEQUENTIAL, "val-interval={'rating':[4,5]}", "p: a b | |;");
    expect_rows(REC_SEQUENTIAL, "user-inter-num-interval=[2,inf) item-inter-num-interval=[2,inf)",
                "p: a b | | a; q: b a | |;");
    expect_rows(REC_SEQUENTIAL, "load-col=None", "p: b | |; q: b c | |; r: c | |;");
    expect_items("bcz");
    assert_ok(load(REC_SEQUENTIAL, "load-items=1 filter-inter-by-user-or-item=0 val-interval={'year':['1990']}"));
    expect_items("abcz");
    assert_ok(load(REC_SEQUENTIAL, "load-col={'item':'*'} item-inter-num-interval=[1,inf)"));
    expect_items("bc");
    expect_refusal(REC_SEQUENTIAL, "val-interval={'rating':'[6,7]'}", "val-interval {'rating':'[6,7]'} leaves none");
    expect_refusal(REC_SEQUENTIAL, "val-interval={'year':['1990']}", "names year");
    expect_refusal(REC_SEQUENTIAL, "load-items=1 val-interval={'year':['2000']}", "filter_inter_by_user_or_item");
    expect_refusal(REC_SEQUENTIAL, "item-inter-num-interval=[9,inf)", "--item-inter-num-interval [9,inf) leaves none");
    put("x.inter", "user;item;rating;time\np;a;2,5;1\np;b;3,5;2\np;c;4;3\n");
    expect_rows(REC_SEQUENTIAL, "val-interval={'rating':'(3,inf)'}", "p: b c | |;");
}

static void graph_ids(void **state)
{
    put("x.inter", "user_id\titem_id\no\tn\np\tb\np\ta\np\tg\n");
    put("x.kg", "head_id\trelation_id\ttail_id\r\nA\tr\tX\r\nY\ts\tB\r\nA\ts\tY\r\n");
    put("x.link", "item_id\tentity_id\na\tX\na\tA\nb\tB\ng\tGONE\nunseen\tY\n");
    assert_ok(load(REC_KNOWLEDGE, "kg-reverse-r=true"));
    expect_items("ba");
    assert_memory_equal(&c.sizes, &((rec_sizes){2, 3, 5, 6}), sizeof c.sizes);
    static const rec_triple triples[] = {{2, 1, 4}, {3, 2, 1}, {2, 2, 3}, {4, 3, 2}, {1, 4, 3}, {3, 4, 2}};
    assert_int_equal(c.triple_count, LS_COUNT(triples));
    assert_memory_equal(c.triples, triples, sizeof triples);
    put("x.item", "item_id\na\nb\ng\nn\n");
    assert_ok(load(REC_KNOWLEDGE, "load-items=true"));
    expect_items("gnba");
    expect_rows(REC_KNOWLEDGE, "relation-kg-num-interval=[0,1]", "p: a | |;");
    expect_refusal(REC_KNOWLEDGE, "entity-kg-num-interval=[2,inf)", "[2,inf) leaves none of the 3 triples");
    put("x.link", "item_id\tentity_id\n1.0\tA\n");
    expect_refusal(REC_KNOWLEDGE, "", "x.link leaves no interactions");
}

static void a_run_keeps_its_catalogue(void **state)
{
    ls_assets assets = {json_object(), ls_path_join(folder.text, "attachment")};
    put("x.csv", "user,item,time\np,a,1\np,b,2\n");
    assert_ok(load_with(&assets, REC_SEQUENTIAL, ""));
    FILE *file = fopen(assets.attachment.text, "w+e");
    rec_write(file, &c);
    fflush(file);
    rec_free(&c);
    assert_ok(rec_read(&c, &assets));
    expect_items("ab");
    expect_counts(2, 0, 0);
    rec_sizes sizes;
    assert_ok(rec_read_sizes(&sizes, &assets));
    assert_memory_equal(&sizes, &c.sizes, sizeof sizes);

    fseek(file, -10, SEEK_END);
    fputc('x', file);
    fclose(file);
    rec_free(&c);
    assert_int_equal(rec_read(&c, &assets), LS_BAD_INPUT);
    put("x.csv", "user,item,time\np,b,1\np,a,2\n");
    assert_int_equal(load_with(&assets, REC_SEQUENTIAL, ""), LS_BAD_INPUT);
    assert_error_mentions("numbers its users and items otherwise");
    json_decref(assets.texts);
}

#define CASE(test) cmocka_unit_test_setup_teardown(test, new_folder, release)

int main(void)
{
    const struct CMUnitTest tests[] = {CASE(movielens_has_the_known_counts),
                                       CASE(times_compare_exactly),
                                       CASE(files_as_people_save_them),
                                       CASE(bad_files_name_the_cause),
                                       CASE(rows_may_span_the_readers_blocks),
                                       CASE(splits),
                                       CASE(filters),
                                       CASE(graph_ids),
                                       CASE(a_run_keeps_its_catalogue)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
