/* T5's byte tokens, Unicode's rules, and whether an answer is right. */
#include <stdlib.h>

#include "data/unicode.h"
#include "recipes/t5/examples.h"
#include "support.h"

#define BYTE(c) ((uint8_t)(c) + 3)

typedef struct verdict {
    const char *prediction, *answer;
    bool right;
} verdict;

static void expect_verdict(bool about_tables, verdict v)
{
    const t5_examples examples = {.about_tables = about_tables};
    if (t5_is_right(&examples, &(t5_example){.answer = v.answer}, v.prediction) != v.right ||
        t5_is_right(&examples, &(t5_example){.answer = v.prediction}, v.answer) != v.right)
        fail_msg("\"%s\" against \"%s\"", v.prediction, v.answer);
}

static void answers_about_tables_are_multisets(void **state)
{
    static const verdict verdicts[] = {
        {"oslo", "oslo", true},
        {"Oslo", "oslo", false},
        {" oslo\u00A0", "oslo", true},
        {"a, b", "b, a", true},
        {"a,  b , c", "c, b, a", true},
        {"a,b", "b,a", false},
        {"a, a, b", "a, b, b", false},
        {"a, a", "a", false},
        {"a, ", "a", false},
        {"", "", true},
        {"", "0", false},
        {"2, 2.0, x", "x, +2, 02", true},
    };
    FOR_EACH (v, verdicts)
        expect_verdict(true, *v);
}

static void numbers_compare_as_doubles(void **state)
{
    static const verdict verdicts[] = {
        {"2", "2.0", true},
        {"2", "+2.", true},
        {".5", "0.50", true},
        {"-3", "-3.00", true},
        {"-0", "0", false},
        {"-0", "-0.0", true},
        {"1,000", "1000", false},
        {"-.5", "-0.5", false},
        {"-.5", "-.5", true},
        {"+.5", "0.5", false},
        {"1e3", "1000", false},
        {"0x10", "16", false},
        {"1.2.0", "1.2", false},
        {".", "0", false},
        {"-", "-0", false},
        {"2 ", "2.0", true},
        {"2 km", "2.0 km", false},
        {"2", "3", false},
        {"9007199254740993", "9007199254740992", true},
    };
    FOR_EACH (v, verdicts)
        expect_verdict(true, *v);
}

static void other_answers_match_exactly(void **state)
{
    static const verdict verdicts[] = {
        {"a b", "a b", true}, {" a b\n", "a b", true}, {"a  b", "a b", false},
        {"A", "a", false},    {"2", "2.0", false},     {"a, b", "b, a", false},
    };
    FOR_EACH (v, verdicts)
        expect_verdict(false, *v);
    assert_false(t5_is_right(&(t5_examples){0}, &(t5_example){0}, ""));
}

static void lower_case_follows_the_full_rules(void **state)
{
    static const char *const cases[][2] = {
        {"İI", "i\u0307i"}, {"ΟΔΟΣ ΣΑΣ. Σ", "οδος σας. σ"}, {"ẞÉǅ", "ßéǆ"}, {"", ""}};
    FOR_EACH (c, cases) {
        ls_string small = {0};
        ls_append_lowered(&small, ls_span_of((*c)[0]));
        assert_string_equal(small.text, (*c)[1]);
        free(small.text);
    }
}

static void expect_ids(const t5_tokenizer *tokenizer, const char *text, int64_t limit, bool cut, const int32_t *wanted)
{
    t5_ids got;
    assert_ok(t5_encode(&got, tokenizer, text, limit));
    int64_t count = 1;
    while (wanted[count - 1] != T5_END)
        count++;
    assert_int_equal(got.count, count);
    assert_memory_equal(got.ids, wanted, (size_t)count * sizeof *wanted);
    assert_int_equal(got.was_cut, cut);
    free(got.ids);
}

static void bytes_become_ids_and_text_again(void **state)
{
    t5_tokenizer *tokenizer;
    assert_ok(t5_tokenizer_open(&tokenizer, (t5_tokenizer_spec){NULL, 2, (const char *[]){" <", " <="}, 2}));
    assert_int_equal(t5_token_count(tokenizer), 263);
    expect_ids(tokenizer, "", 8, false, (int32_t[]){T5_END});
    expect_ids(tokenizer, "aé", 4, false, (int32_t[]){BYTE('a'), 0xC3 + 3, 0xA9 + 3, T5_END});
    expect_ids(tokenizer, "aé", 3, true, (int32_t[]){BYTE('a'), 0xC3 + 3, T5_END});
    expect_ids(tokenizer, "<extra_id_1> <= <<", 8, false, (int32_t[]){260, 262, 261, BYTE('<'), T5_END});
    /* Marks, a sentinel, half a character, a NUL and ids out of range leave no text. */
    const int32_t ids[] = {0, BYTE('a'), 2, 259, 0xC3 + 3, 262, 3, 0xC3 + 3, 0xA9 + 3, 263, -1, 1};
    char *text = t5_decode(tokenizer, ids, LS_COUNT(ids));
    assert_string_equal(text, "a <=é");
    free(text);
    t5_tokenizer_close(tokenizer);
}

static void needless_added_tokens_are_refused(void **state)
{
    static const char *const lists[][2] = {{"ab", "ab"}, {"ab", "c"}, {"ab", "</s>"}, {"ab", "  "}, {"ab", "\xFF\xFE"}};
    t5_tokenizer *tokenizer;
    FOR_EACH (list, lists)
        assert_int_equal(t5_tokenizer_open(&tokenizer, (t5_tokenizer_spec){NULL, 0, *list, 2}), LS_BAD_INPUT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_about_tables_are_multisets), cmocka_unit_test(numbers_compare_as_doubles),
        cmocka_unit_test(other_answers_match_exactly),        cmocka_unit_test(lower_case_follows_the_full_rules),
        cmocka_unit_test(bytes_become_ids_and_text_again),    cmocka_unit_test(needless_added_tokens_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
