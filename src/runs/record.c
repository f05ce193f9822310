#include "runs/record.h"

#include <stdlib.h>
#include <string.h>

#include "lockstep/run.h"
#include "runs/run_folder.h"

json_t *ls_record_new(const ls_settings *settings, json_t *resolved, uint64_t data_fingerprint)
{
    json_t *experiment = json_object();
    int failed = 0;
    for (const ls_entry *entry = settings->entries; entry < settings->entries + settings->count; entry++) {
        json_t *value = ls_entry_value(settings, entry);
        if (entry->row.kind == LS_EXPERIMENT && entry->row.type != LS_PATH)
            failed |= json_object_set(experiment, entry->row.name, value ? value : json_null());
    }
    /* These two only choose the values of others. */
    json_object_del(experiment, "epochs");
    json_object_del(experiment, "preset");
    failed |= json_object_update_new(experiment, resolved);
    json_t *record =
        json_pack("{si si ss so so}", "format_version", LS_FORMAT_VERSION, "numerics_version", LS_NUMERICS_VERSION,
                  "recipe", settings->recipe->name, "data", ls_json_hash(data_fingerprint), "experiment", experiment);
    if (!failed)
        return record;
    json_decref(record);
    return NULL;
}

ls_status ls_record_read(json_t **out, const char *run)
{
    const ls_path path = ls_path_join(run, LS_RECORD_FILE);
    if (!ls_exists(path.text))
        return LS_FAIL(LS_BAD_INPUT, "%s is not a run: %s", run,
                       ls_is_folder(run) ? "it has no " LS_RECORD_FILE : "there is no such folder");
    LS_TRY(ls_run_check_files(run));
    ls_status status = ls_json_read(out, path.text);
    if (status == LS_BAD_INPUT)
        return LS_FAIL(status, "%s. Restore it from a copy; or remove it, and train again with --overwrite",
                       ls_error());
    LS_TRY(status);
    int format, numerics;
    const char *text;
    json_t *experiment;
    if (json_unpack(*out, "{si}", "format_version", &format) == 0 && format > LS_FORMAT_VERSION)
        status = LS_FAIL(LS_BAD_INPUT, "%s has format %d, from a newer lockstep than this one; upgrade", run, format);
    else if (json_unpack(*out, "{si si ss ss so}", "format_version", &format, "numerics_version", &numerics, "recipe",
                         &text, "data", &text, "experiment", &experiment) != 0 ||
             !json_is_object(experiment))
        status = LS_FAIL(LS_BAD_INPUT, "%s is damaged, or lockstep did not write it", path.text);
    if (status != LS_OK) {
        json_decref(*out);
        *out = NULL;
    }
    return status;
}

json_t *ls_record_setting(const json_t *record, const char *name)
{
    return json_object_get(json_object_get(record, "experiment"), name);
}

static void print_value(const json_t *value, FILE *out)
{
    if (!value || json_is_null(value))
        fputs("unset", out);
    else if (json_is_string(value))
        fputs(json_string_value(value), out);
    else
        json_dumpf(value, out, JSON_ENCODE_ANY | JSON_SORT_KEYS | LS_JSON_DIGITS);
}

static int compare(const json_t *a, const json_t *b, const char *prefix, const char *key, FILE *out)
{
    const json_t *x = json_object_get(a, key), *y = json_object_get(b, key);
    if (json_equal(x ? x : json_null(), y ? y : json_null()))
        return 0;
    fprintf(out, "  %s%s: ", prefix, key);
    print_value(x, out);
    fputs(" and ", out);
    print_value(y, out);
    fputc('\n', out);
    return 1;
}

static int compare_all(json_t *first, json_t *second, const char *prefix, const char *ignored, FILE *out)
{
    int count = 0;
    const char *key;
    json_t *value;
    json_object_foreach (first, key, value) {
        count += strcmp(key, ignored) != 0 && compare(first, second, prefix, key, out);
    }
    json_object_foreach (second, key, value) {
        count += !json_object_get(first, key) && compare(first, second, prefix, key, out);
    }
    return count;
}

int ls_record_differences(const json_t *a, const json_t *b, const char *ignored, FILE *out)
{
    int count = compare(a, b, "", "recipe", out);
    count += compare(a, b, "fingerprint of the ", "data", out);
    const bool flags = strcmp(json_string_value(json_object_get(a, "recipe")), "torch") != 0;
    return count + compare_all(json_object_get(a, "experiment"), json_object_get(b, "experiment"), flags ? "--" : "",
                               ignored, out);
}

void ls_record_environments(const json_t *a, const json_t *b, FILE *out)
{
    json_t *first = json_object_get(a, "environment"), *second = json_object_get(b, "environment");
    if (!first || !second || json_equal(first, second))
        return;
    fputs("PyTorch's bits may depend on these:\n", out);
    compare_all(first, second, "", "", out);
}

/* Stored values go through the same checks as typed ones, since the file may have been edited. */
static ls_status adopt_experiment(ls_settings *settings, json_t *experiment, const char *run)
{
    const char *name;
    json_t *value;
    json_object_foreach (experiment, name, value) {
        ls_entry *entry;
        char origin[256];
        snprintf(origin, sizeof origin, "%s in %s/" LS_RECORD_FILE, name, run);
        LS_TRY(ls_settings_find(&entry, settings, ~0U, name, origin));
        if (entry->row.kind != LS_EXPERIMENT && strcmp(entry->row.name, "model") != 0) /* such as a path to write */
            return LS_FAIL(LS_BAD_INPUT, "%s is no setting of an experiment; remove it", origin);
        if (json_is_null(value))
            continue;
        char *text = ls_value_text(&entry->row, value);
        const ls_status status = text ? ls_entry_assign(entry, text, LS_FROM_RUN, origin) : LS_OUT_OF_MEMORY();
        free(text);
        LS_TRY(status);
    }
    return LS_OK;
}

ls_status ls_settings_of_run(ls_settings **out, const char *run, const ls_recipe *const *recipes)
{
    json_t *record;
    LS_TRY(ls_record_read(&record, run));
    const char *name = json_string_value(json_object_get(record, "recipe"));
    while (*recipes && strcmp((*recipes)->name, name) != 0)
        recipes++;
    ls_settings *settings = NULL;
    ls_status status = *recipes
                           ? ls_settings_new(&settings, *recipes)
                           : LS_FAIL(LS_BAD_INPUT, "%s is a run of %s, a recipe that this program lacks", run, name);
    if (status == LS_OK)
        status = adopt_experiment(settings, json_object_get(record, "experiment"), run);
    json_decref(record);
    if (status == LS_OK)
        *out = settings;
    else
        ls_settings_free(settings);
    return status;
}
