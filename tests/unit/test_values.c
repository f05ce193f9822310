/* Reading a setting's value from what a person typed. */
#include <math.h>

#include "base/settings.h"
#include "support.h"

#define REFUSED NAN

typedef struct reading {
    const char *text;
    double value;
} reading;

/* The list ends with {0}. */
static void expect_readings(ls_setting row, const reading *readings)
{
    for (const reading *r = readings; r->text; r++) {
        json_t *json;
        const ls_status status = ls_parse_value(&json, &row, r->text, "--it");
        const double value = json_is_boolean(json) ? json_is_true(json) : json_number_value(json);
        json_decref(json);
        if (isnan(r->value) ? status != LS_BAD_INPUT : status != LS_OK || value != r->value)
            fail_msg("\"%s\" gave status %d and %.15g", r->text, status, value);
        if (status != LS_OK) {
            assert_error_mentions("--it");
            assert_error_mentions(r->text);
        }
    }
}

static void sizes(void **state)
{
    static const reading readings[] = {
        {"100", 100},     {"100B", 100},      {"1k", 1024},     {"512MiB", 0x1p29}, {"512Mi", 0x1p29},
        {"2 GB", 0x1p31}, {"1.5g", 0x1.8p30}, {"1T", 0x1p40},   {"0.1K", 102},      {"", REFUSED},
        {"G", REFUSED},   {"2X", REFUSED},    {"2GG", REFUSED}, {"1e9T", REFUSED},  {0}};
    expect_readings((ls_setting){.type = LS_BYTES}, readings);
}

static void durations(void **state)
{
    static const reading readings[] = {{"90", 90},
                                       {"0.5s", 0.5},
                                       {"30m", 1800},
                                       {"2 hours", 7200},
                                       {"1d", 86400},
                                       {"1h30m", 5400},
                                       {"1h 30m 5s", 5405},
                                       {"1:30", 90},
                                       {"1:30:00", 5400},
                                       {"", REFUSED},
                                       {"m", REFUSED},
                                       {"5ms", REFUSED},
                                       {"1h30", REFUSED},
                                       {"1:", REFUSED},
                                       {"1:30m", REFUSED},
                                       {"1:2:3:4", REFUSED},
                                       {"1averyveryverylongunit", REFUSED},
                                       {0}};
    expect_readings((ls_setting){.type = LS_SECONDS}, readings);
}

static void whole_numbers(void **state)
{
    static const reading readings[] = {{"-3", -3},
                                       {"1e3", 1000},
                                       {"010", 10},
                                       {"9007199254740991", 0x1p53 - 1},
                                       {"9007199254740993", REFUSED},
                                       {"1.5", REFUSED},
                                       {"12x", REFUSED},
                                       {"auto", REFUSED},
                                       {0}};
    expect_readings((ls_setting){.type = LS_INTEGER}, readings);
}

static void reals_and_their_bounds(void **state)
{
    static const reading readings[] = {{"1e-3", 0.001},   {"0", 0},          {"1", 1},
                                       {"-0.1", REFUSED}, {"1.01", REFUSED}, {"0,5", REFUSED},
                                       {"nan", REFUSED},  {"inf", REFUSED},  {0}};
    expect_readings((ls_setting){.type = LS_REAL, .min = 0, .max = 1}, readings);
}

static void switches(void **state)
{
    static const reading readings[] = {{"True", 1},    {"yes", 1},    {"OFF", 0}, {"0", 0},
                                       {"2", REFUSED}, {"", REFUSED}, {0}};
    expect_readings((ls_setting){.type = LS_SWITCH}, readings);
}

static void choices_and_auto(void **state)
{
    const ls_setting row = {.type = LS_CHOICE, .fallback = "auto", .choices = "adamw|adam"};
    json_t *json;
    assert_ok(ls_parse_value(&json, &row, "Adam", "--it"));
    assert_string_equal(json_string_value(json), "adam");
    json_decref(json);
    assert_ok(ls_parse_value(&json, &row, "AUTO", "--it"));
    assert_null(json);
    expect_readings(row, (reading[]){{"ada", REFUSED}, {0}});
    assert_error_mentions(row.choices);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes),         cmocka_unit_test(durations),
        cmocka_unit_test(whole_numbers), cmocka_unit_test(reals_and_their_bounds),
        cmocka_unit_test(switches),      cmocka_unit_test(choices_and_auto),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
