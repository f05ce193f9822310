/* Reads the files in turn, and makes the splits. */
#include <stdlib.h>
#include <string.h>

#include "data/roles.h"
#include "recipes/lamp/loading/loading.h"

static const struct {
    ls_status (*describe)(lamp_loading *l);
    ls_status (*read)(lamp_loading *l, ls_split split);
} formats[] = {
    [LAMP_PAIRED] = {lamp_describe_paired, lamp_read_paired},
    [LAMP_ARFF] = {lamp_describe_columns, lamp_read_columns},
    [LAMP_EXTREME] = {lamp_describe_extreme, lamp_read_extreme},
    [LAMP_CSV] = {lamp_describe_columns, lamp_read_columns},
};

static ls_status read_split(lamp_loading *l, ls_split split, lamp_examples *examples)
{
    const int64_t first = lamp_row_count(l->rows);
    LS_TRY(formats[l->format].read(l, split));
    examples->count = lamp_row_count(l->rows) - first;
    if (!examples->count)
        return LS_FAIL(LS_BAD_INPUT, "%s has no rows", l->files[split].text);
    if (!(examples->places = calloc((size_t)examples->count, sizeof *examples->places)))
        return LS_OUT_OF_MEMORY();
    for (int64_t i = 0; i < examples->count; i++)
        examples->places[i] = (int32_t)(first + i);
    return LS_OK;
}

static void note_idle_settings(const lamp_loading *l, bool is_new)
{
    const bool columns = l->format == LAMP_ARFF || l->format == LAMP_CSV, paired = l->format == LAMP_PAIRED;
    const struct {
        const char *name;
        bool used;
    } settings[] = {{"labels", is_new && columns},
                    {"ignore-columns", is_new && columns},
                    {"inputs", is_new && paired},
                    {"keep-case", is_new && paired},
                    {"min-word-count", is_new && paired},
                    {"max-seq-len", is_new && l->schema->kind == LAMP_WORDS},
                    {"fold", l->format == LAMP_EXTREME && *l->companions[LS_TRAIN].text},
                    {"val-frac", !*l->files[LS_VALID].text && !*l->companions[LS_VALID].text}};
    for (size_t i = 0; i < LS_COUNT(settings); i++)
        if (!settings[i].used && ls_is_given(l->settings, settings[i].name))
            ls_say(l->settings, "Notice: --%s has no effect on these files%s.", settings[i].name,
                   is_new ? "" : ", read as those of --init-from were");
}

static ls_status read_files(lamp_data *data, lamp_loading *l)
{
    const bool is_new = !data->schema.label_names;
    LS_TRY(lamp_locate(l));
    if (!(l->rows = data->rows = lamp_rows_new()))
        return LS_OUT_OF_MEMORY();
    l->schema_origin = is_new ? l->files[LS_TRAIN].text : "the model";
    if (is_new)
        LS_TRY(formats[l->format].describe(l));
    if (l->schema->kind == LAMP_WORDS && l->format != LAMP_PAIRED)
        return LS_FAIL(LS_BAD_INPUT,
                       "the model reads words in order, and %s has columns of features. Give a text file with a row's "
                       "words on each line, such as test_inputs.txt",
                       l->files[LS_TRAIN].text);
    if (l->schema->kind != LAMP_WORDS && l->schema->feature_ids &&
        (l->format == LAMP_PAIRED || l->format == LAMP_EXTREME))
        ls_say(l->settings, "Notice: %s does not name its columns, so they are taken in the model's order.",
               l->files[LS_TRAIN].text);
    for (ls_split split = LS_TRAIN; split <= LS_TEST; split++)
        if (*l->files[split].text)
            LS_TRY(read_split(l, split, &data->splits[split]));
    if (l->format == LAMP_EXTREME && *l->companions[LS_TRAIN].text)
        LS_TRY(lamp_read_row_numbers(l, data->splits));
    if (is_new && l->schema->kind == LAMP_NUMBERS && lamp_longest_bag(l->rows) >= 0) {
        l->schema->kind = LAMP_BAG;
        l->schema->most_words = lamp_longest_bag(l->rows);
    }
    return LS_OK;
}

/* Both parts keep the file's order. */
static ls_status cut_validation(lamp_examples *train, lamp_examples *valid, const ls_settings *settings)
{
    const int64_t rows = train->count;
    const ls_holdout holdout = ls_hold_out(rows, ls_real(settings, "val-frac"), (uint64_t)ls_integer(settings, "seed"));
    if (!(valid->places = calloc((size_t)holdout.held + 1, sizeof *valid->places)))
        return LS_OUT_OF_MEMORY();
    train->count = 0;
    for (int64_t i = 0; i < rows; i++) {
        lamp_examples *part = ls_is_held_out(holdout, i) ? valid : train;
        part->places[part->count++] = train->places[i];
    }
    return LS_OK;
}

static void hold_out_all(lamp_data *data)
{
    data->splits[LS_TEST] = data->splits[LS_TRAIN];
    data->splits[LS_TRAIN] = (lamp_examples){0};
}

static ls_status gather_labels(lamp_data *data)
{
    for (ls_split split = LS_TRAIN; split <= LS_TEST; split++)
        LS_TRY(lamp_gather_labels(&data->splits[split], data->rows));
    return LS_OK;
}

static void summarise(ls_dataset *dataset, const lamp_data *data, const lamp_loading *l, bool cut)
{
    static const char *const inputs[] = {
        [LAMP_NUMBERS] = "features", [LAMP_BAG] = "features of 0 or 1", [LAMP_WORDS] = "words"};
    const lamp_schema *schema = &data->schema;
    for (ls_split split = LS_TRAIN; split <= LS_TEST; split++)
        dataset->samples[split] = data->splits[split].count;
    dataset->bytes = lamp_rows_memory(data->rows) + ls_names_memory(schema->label_ids) +
                     (schema->feature_ids ? ls_names_memory(schema->feature_ids) : 0);
    snprintf(dataset->summary, sizeof dataset->summary,
             "%.80s: %ld %s, %ld label%s; %ld rows for training, %ld for validation%s, %ld for the test",
             basename(l->files[LS_TRAIN].text), schema->features, inputs[schema->kind], schema->labels,
             ls_plural(schema->labels), dataset->samples[LS_TRAIN], dataset->samples[LS_VALID],
             cut ? " (cut by the seed)" : "", dataset->samples[LS_TEST]);
}

ls_status lamp_load_data(lamp_data *data, const ls_settings *settings, ls_assets *assets, ls_dataset *dataset)
{
    lamp_loading l = {settings, dataset->trained_on ? LAMP_SCORING : LAMP_TRAINING, &data->schema};
    const bool is_new = !lamp_has_schema(assets) && l.purpose == LAMP_TRAINING;
    if (!is_new)
        LS_TRY(lamp_read_schema(data, assets));
    LS_TRY(read_files(data, &l));
    if (is_new)
        LS_TRY(lamp_schema_store(&data->schema, assets));
    /* Before the cut, which is the seed's doing and not the data's. */
    dataset->fingerprint = lamp_schema_fingerprint(&data->schema);
    for (ls_split split = LS_TRAIN; split <= LS_TEST; split++)
        dataset->fingerprint = lamp_examples_fingerprint(&data->splits[split], data->rows, dataset->fingerprint);
    const bool scored_whole = l.purpose == LAMP_SCORING && l.alone && dataset->fingerprint != dataset->trained_on;
    const bool cut = !scored_whole && !data->splits[LS_VALID].count;
    if (scored_whole)
        hold_out_all(data);
    if (cut)
        LS_TRY(cut_validation(&data->splits[LS_TRAIN], &data->splits[LS_VALID], settings));
    if (l.purpose == LAMP_TRAINING)
        note_idle_settings(&l, is_new);
    if (l.purpose == LAMP_TRAINING && !data->splits[LS_TEST].count)
        ls_say(settings,
               "Notice: there is no test file, so there will be no test scores. `eval RUN --data FILE` scores "
               "one later.");
    summarise(dataset, data, &l, cut);
    return gather_labels(data);
}

ls_status lamp_load_new_rows(lamp_data *data, const ls_settings *settings)
{
    lamp_loading l = {settings, LAMP_PREDICTING, &data->schema};
    LS_TRY(read_files(data, &l));
    hold_out_all(data);
    return gather_labels(data);
}

void lamp_free_data(lamp_data *data)
{
    for (lamp_examples *examples = data->splits; examples < data->splits + LS_COUNT(data->splits); examples++) {
        free(examples->places);
        free(examples->labels.starts);
        free(examples->labels.at);
    }
    lamp_rows_free(data->rows);
    lamp_schema_free(&data->schema);
    *data = (lamp_data){0};
}
