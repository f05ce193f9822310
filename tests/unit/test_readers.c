/* From multi-label files to the exact values of their rows. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "data/lines.h"
#include "data/numbers.h"
#include "job/job.h"
#include "recipes/lamp/examples.h"
#include "support.h"

static const ls_recipe recipe = {"test", .more_settings = lamp_data_settings};

static ls_path folder;
static lamp_data data;
static ls_dataset dataset;

static int new_folder(void **state)
{
    folder = scratch_path();
    return (int)ls_make_folders(folder.text);
}

static int release(void **state)
{
    lamp_free_data(&data);
    return 0;
}

static void put(const char *name, const char *text)
{
    put_file(ls_path_join(folder.text, name).text, text);
}

static void load(const char *pairs)
{
    lamp_free_data(&data);
    ls_settings *settings = settings_from(&recipe, pairs);
    ls_assets assets = {json_object()};
    assert_ok(ls_set(settings, "data", folder.text));
    assert_ok(ls_set(settings, "quiet", "true"));
    assert_ok(lamp_load_data(&data, settings, &assets, &dataset));
    json_decref(assets.texts);
    ls_settings_free(settings);
}

static void print_inputs(FILE *out, const lamp_examples *examples, int64_t row)
{
    const ls_names *names = data.schema.feature_ids;
    float values[16];
    int32_t tokens[16];
    if (data.schema.kind == LAMP_WORDS) {
        const int64_t count = lamp_token_count(examples, row);
        lamp_tokens(examples, row, tokens);
        assert_true(tokens[0] == LAMP_OPENING && tokens[count - 1] == LAMP_CLOSING);
        for (int64_t i = 1; i < count - 1; i++)
            fprintf(out, "%s ", tokens[i] == LAMP_UNKNOWN ? "?" : ls_name(names, tokens[i] - LAMP_FIRST_WORD + 1));
        return;
    }
    lamp_vector(&data.schema, examples, row, values);
    for (int64_t i = 0; i < data.schema.features; i++)
        fprintf(out, "%g ", (double)values[i]);
}

/* Like "0.5 0 > cat dog; 1 2 >;". */
static void expect_rows(ls_split split, const char *expected)
{
    char text[1024] = "";
    FILE *out = fmemopen(text, sizeof text, "w");
    const lamp_examples *examples = &data.splits[split];
    for (int64_t row = 0; row < examples->count; row++) {
        fputs(row ? " " : "", out);
        print_inputs(out, examples, row);
        fputc('>', out);
        for (int64_t i = examples->labels.starts[row]; i < examples->labels.starts[row + 1]; i++)
            fprintf(out, " %s", data.schema.label_names[examples->labels.at[i]]);
        fputc(';', out);
    }
    fclose(out);
    assert_string_equal(text, expected);
}

static void expect_features(const char *expected)
{
    char text[1024] = "";
    for (int32_t id = 1; id <= data.schema.features; id++)
        snprintf(text + strlen(text), sizeof text - strlen(text), "%s|", ls_name(data.schema.feature_ids, id));
    assert_string_equal(text, expected);
}

static void an_omitted_entry_is_zero_or_the_first_value(void **state)
{
    put("a.arff",
        "@relation 'a: -C -2'\n@attribute x numeric\n@attribute sky {sunny,rainy}\n@attribute lit {1,0}\n"
        "@attribute wet {NO,YES}\n@attribute cat {0,1}\n@attribute dog {1,0}\n@data\n"
        "{}\n{0 2.5,1 rainy,2 0,3 YES,4 1,5 0}\n{0 ?,1 ?,2 ?,3 ?}\n{4 1, 0 -1},{2}\n0,sunny,1,NO,0,1 {0.5}\n");
    load("val-frac=0");
    expect_features("x|sky=rainy|sky=sunny|lit|wet|");
    expect_rows(LS_TRAIN,
                "0 0 1 1 0 > dog; 2.5 1 0 0 1 > cat; 0 0 0 0 0 > dog; -1 0 1 1 0 > cat dog; 0 0 1 1 0 > dog;");
}

static void arff_has_quotes_escapes_comments_and_any_case(void **state)
{
    put("a.xml", "<?xml version='1.0'?>\n<labels xmlns='http://mulan.sourceforge.net/labels'><!-- <label name='x'/> -->"
                 "<label name='R&amp;B'><label name=\"it's \xC3\xA9\"/></label></labels>");
    put("a.arff",
        "\xEF\xBB\xBF% about\r\n@RELATION \"stale: -C 1\"\r\n\r\n@Attribute\t'a\\'b\\\\c' REAL % note\r\n"
        "@ATTRIBUTE \"it's \xC3\xA9\"{ '0' , \"1\" }\r\n@attribute when DATE \"yyyy-MM-dd HH:mm\"\r\n"
        "@attribute \"50\\% \\\"x\\\"\\t\\101\" {'?', 'a,b}'}\r\n@attribute R&B Integer\r\n@attribute s String\r\n"
        "@DATA\r\n% rows\r\n 1.5E-1, '1', '2020-01-02 03:04', '?', 0, 'a \\' % , b' % note\r\n\r\n"
        "'-2'\t0\t?\t\"a,b}\"\t1\tit's");
    load("val-frac=0");
    expect_features("a'b\\c|50% \"x\"\tA=?|50% \"x\"\tA=a,b}|");
    expect_rows(LS_TRAIN, "0.15 1 0 > it's \xC3\xA9; -2 0 1 > R&B;");
}

static void a_spreadsheet_has_a_title_decimal_commas_and_words(void **state)
{
    put("a.csv",
        "Export of May, 2020;;;;;\r\n\r\n;Tag A;size;sex;\"kind; main\";tag b\r\n0;TRUE;0,5;f;b10;0\r\n;;;;;\r\n"
        "1;no;1234,25;m;b9;1,0\r\n2;1;NA;f;;yes\r\n");
    load("val-frac=0 labels=tag*");
    expect_features("size|sex=f|sex=m|kind; main=b9|kind; main=b10|");
    expect_rows(LS_TRAIN, "0.5 1 0 0 1 > Tag A; 1234.25 0 1 1 0 > tag b; 0 1 0 0 0 > Tag A tag b;");
}

static void extreme_rows_may_lack_labels_features_or_both(void **state)
{
    put("Set_data.txt", "5 6 3\n2,0 5:2 0:1.5\n 1:1\n1\n\n0, 1 0:1 1:2 2:3 3:0\n\n");
    load("val-frac=0");
    expect_rows(LS_TRAIN, "1.5 0 0 0 0 2 > 0 2; 0 1 0 0 0 0 >; 0 0 0 0 0 0 > 1; 0 0 0 0 0 0 >; 1 2 3 0 0 0 > 0 1;");
    put("set_trSplit.txt", "1 3\n2 1\n");
    put("set_tstSplit.txt", "3 2\n");
    load("val-frac=0 fold=2");
    expect_rows(LS_TRAIN, "0 0 0 0 0 0 > 1; 1.5 0 0 0 0 2 > 0 2;");
    expect_rows(LS_TEST, "0 1 0 0 0 0 >;");
}

static void words_are_folded_counted_cut_and_sorted(void **state)
{
    put("train_inputs.txt", "w10 W9 \xC3\x89t\xC3\xA9\xC2\xA0w9 late\n\nno labels\n\xC3\xA9t\xC3\xA9 <unk> w10 once\n");
    put("train_labels.txt", "B a b\n\n\nb rare A\n");
    put("test_inputs.txt", "new w9\n\nlate\n");
    put("test_labels.txt", "a unseen\nb\n\n\n");
    load("val-frac=0 max-seq-len=4 min-word-count=1");
    expect_features("w9|w10|\xC3\xA9t\xC3\xA9|");
    expect_rows(LS_TRAIN, "w10 w9 \xC3\xA9t\xC3\xA9 w9 > a b; \xC3\xA9t\xC3\xA9 ? w10 ? > a b;");
    expect_rows(LS_TEST, "? w9 > a; > b; ? >;");
    load("val-frac=0 keep-case=true");
    expect_rows(LS_TRAIN, "w10 W9 \xC3\x89t\xC3\xA9 w9 late > B a b; \xC3\xA9t\xC3\xA9 ? w10 once > A b rare;");
}

static void whole_numbers_are_words_unless_the_lines_are_equally_long(void **state)
{
    put("train_labels.txt", "a\n\nb\n");
    put("train_inputs.txt", "7 8\n0 1\n1 1\n");
    load("val-frac=0");
    expect_rows(LS_TRAIN, "7 8 > a; 0 1 >; 1 1 > b;");
    load("val-frac=0 inputs=words");
    expect_features("1|7|8|");
    put("train_inputs.txt", "7 8 9\n0\n1 1\n");
    load("val-frac=0");
    assert_int_equal(data.schema.kind, LAMP_WORDS);
}

static void put_numbered_rows(int rows, int features)
{
    FILE *file = fopen(ls_path_join(folder.text, "rows.txt").text, "we");
    fprintf(file, "%d %d 1\n", rows, features);
    for (int row = 0; row < rows; row++)
        fprintf(file, "0 0:%d\n", row);
    fclose(file);
}

static uint64_t validation_rows(const char *pairs)
{
    uint64_t rows[2] = {0};
    load(pairs);
    for (ls_split split = LS_TRAIN; split <= LS_VALID; split++)
        for (int64_t i = 0; i < data.splits[split].count; i++) {
            float row;
            lamp_vector(&data.schema, &data.splits[split], i, &row);
            assert_true(rows[split] < (uint64_t)1 << (int)row); /* in the file's order */
            rows[split] |= (uint64_t)1 << (int)row;
        }
    assert_true(rows[LS_TRAIN] == ~rows[LS_VALID]);
    assert_int_equal(dataset.samples[LS_VALID], 16);
    return rows[LS_VALID];
}

static void the_seed_cuts_the_validation_rows_and_leaves_the_fingerprint(void **state)
{
    put_numbered_rows(64, 1);
    const uint64_t first = validation_rows("val-frac=0.25 seed=1"), fingerprint = dataset.fingerprint;
    assert_true(validation_rows("val-frac=0.25 seed=1") == first);
    assert_true(validation_rows("val-frac=0.25 seed=2") != first);
    assert_true(dataset.fingerprint == fingerprint);
}

static void sparse_rows_stay_sparse(void **state)
{
    put_numbered_rows(1000, 1000000);
    load("");
    assert_in_range(dataset.bytes, 8000, 100000);
}

static void numbers_round_as_doubles_and_then_as_floats(void **state)
{
    static const char *const forms[] = {"%.6f", "%.9g", "%.17g", "%.18e", "%.40f", "%+.3E"};
    static const char *const others[] = {"",    "-",    ".",   "e5",  "1e", "1e+", "1.2.3",
                                         "1,5", "0x10", "nan", "inf", "1 ", "1f"};
    seed_draws(5);
    for (int i = 0; i < 20000; i++) {
        const float low = ldexpf(draw_between(-2, 2), (int)(draw_bits() % 200) - 140);
        const double tie = ((double)low + (double)nextafterf(low, INFINITY)) / 2;
        FOR_EACH (form, forms) {
            char text[128];
            snprintf(text, sizeof text, *form, i % 2 ? (double)low : tie * (1 + (i % 7 - 3) * 0x1p-52));
            if (ls_parse_float(text) != (float)strtod(text, NULL))
                fail_msg("%s is read as %a", text, (double)ls_parse_float(text));
        }
    }
    FOR_EACH (text, others)
        assert_true(isnan(ls_parse_float(*text)));
    assert_true(ls_parse_float(".5") == 0.5f && ls_parse_float("5.") == 5 && isinf(ls_parse_float("1e39")));
}

static void lines_end_in_any_way_at_any_place(void **state)
{
    static const char *const endings[] = {"\n", "\r\n", "\r"};
    static char text[(1 << 16) + 32];
    FOR_EACH (ending, endings)
        for (int length = (1 << 16) - 3; length <= (1 << 16) + 1; length++) {
            memset(text, 'x', (size_t)length);
            snprintf(text + length, 16, "%s%slast", *ending, *ending);
            put("lines", text);
            const ls_path path = ls_path_join(folder.text, "lines");
            const int lengths[] = {length, 0, 4, -1};
            ls_lines lines;
            assert_ok(ls_lines_open(&lines, path.text));
            FOR_EACH (expected, lengths) {
                assert_ok(ls_lines_next(&lines));
                assert_int_equal(lines.text ? lines.length : -1, *expected);
            }
            ls_lines_close(&lines);
        }
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, new_folder, release)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(an_omitted_entry_is_zero_or_the_first_value),
        IN_FOLDER(arff_has_quotes_escapes_comments_and_any_case),
        IN_FOLDER(a_spreadsheet_has_a_title_decimal_commas_and_words),
        IN_FOLDER(extreme_rows_may_lack_labels_features_or_both),
        IN_FOLDER(words_are_folded_counted_cut_and_sorted),
        IN_FOLDER(whole_numbers_are_words_unless_the_lines_are_equally_long),
        IN_FOLDER(the_seed_cuts_the_validation_rows_and_leaves_the_fingerprint),
        IN_FOLDER(sparse_rows_stay_sparse),
        cmocka_unit_test(numbers_round_as_doubles_and_then_as_floats),
        IN_FOLDER(lines_end_in_any_way_at_any_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
