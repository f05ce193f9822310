#include "support.h"

#include <ftw.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

void check_near(double value, double expected, double tolerance, const char *file, int line)
{
    if (!(fabs(value - expected) <= tolerance)) {
        print_error("%.12g is not within %g of %.12g\n", value, tolerance, expected);
        _fail(file, line);
    }
}

void assert_error_mentions(const char *words)
{
    if (!strstr(ls_error(), words))
        fail_msg("\"%s\" does not mention \"%s\"", ls_error(), words);
}

static uint64_t draw_state;

void seed_draws(uint64_t seed)
{
    draw_state = seed;
}

uint32_t draw_bits(void)
{
    draw_state = draw_state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(draw_state >> 32);
}

float draw_between(float low, float high)
{
    return (float)(low + ((double)high - low) * draw_bits() * 0x1p-32);
}

uint32_t philox_word(ls_address address, uint32_t block, int word)
{
    return ls_random_word(address, 4 * block + (uint32_t)word);
}

static ls_path scratch_folder;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    return remove(path);
}

static void remove_scratch_folder(void)
{
    nftw(scratch_folder.text, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

ls_path scratch_path(void)
{
    static int count;
    if (!count) {
        scratch_folder = ls_path_join(getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp", "lockstep-unit-XXXXXX");
        assert_non_null(mkdtemp(scratch_folder.text));
        atexit(remove_scratch_folder);
    }
    char name[16];
    snprintf(name, sizeof name, "%d", count++);
    return ls_path_join(scratch_folder.text, name);
}

void put_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

ls_settings *settings_from(const ls_recipe *recipe, const char *pairs)
{
    ls_settings *settings;
    assert_ok(ls_settings_new(&settings, recipe));
    char name[64], value[256];
    for (int used; sscanf(pairs, " %63[^=]=%255s%n", name, value, &used) == 2; pairs += used)
        assert_ok(ls_set(settings, name, value));
    assert_int_equal(strspn(pairs, " "), strlen(pairs));
    return settings;
}

finished_run try_training(const ls_recipe *recipe, ls_path folder, const char *pairs)
{
    ls_settings *settings = settings_from(recipe, pairs);
    assert_ok(ls_set(settings, "out", folder.text));
    assert_ok(ls_set(settings, "quiet", "true"));
    ls_result *result = NULL;
    finished_run run = {ls_train(&result, settings), folder};
    if (run.status == LS_OK)
        run.fingerprint = ls_result_fingerprint(result);
    ls_result_free(result);
    ls_settings_free(settings);
    return run;
}

finished_run train(const ls_recipe *recipe, const char *pairs_format, ...)
{
    char pairs[512];
    va_list arguments;
    va_start(arguments, pairs_format);
    vsnprintf(pairs, sizeof pairs, pairs_format, arguments);
    va_end(arguments);
    const finished_run run = try_training(recipe, scratch_path(), pairs);
    assert_ok(run.status);
    return run;
}

static FILE *open_in_run(const finished_run *run, const char *name)
{
    FILE *file = fopen(ls_path_join(run->folder.text, name).text, "rb");
    assert_non_null(file);
    return file;
}

double logged(const finished_run *run, int64_t step, const char *key)
{
    FILE *file = open_in_run(run, "metrics.jsonl");
    double value = NAN;
    for (json_t *line; isnan(value) && (line = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL)); json_decref(line))
        if (json_integer_value(json_object_get(line, "step")) == step && json_object_get(line, key))
            value = json_number_value(json_object_get(line, key));
    fclose(file);
    return value;
}

static bool same_file(const finished_run *a, const finished_run *b, const char *name)
{
    FILE *first = open_in_run(a, name), *second = open_in_run(b, name);
    bool same = true;
    while (same && !feof(first))
        same = getc(first) == getc(second);
    fclose(first);
    fclose(second);
    return same;
}

bool same_bytes(const finished_run *a, const finished_run *b)
{
    return a->fingerprint == b->fingerprint && same_file(a, b, "model.safetensors") && same_file(a, b, "metrics.jsonl");
}
