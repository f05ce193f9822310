/* Rows in the Extreme Classification format, which knows features and labels by their numbers. */
#include <stdlib.h>

#include "data/extreme.h"
#include "data/numbers.h"
#include "recipes/lamp/loading/loading.h"

static ls_status describe(lamp_schema *schema, const ls_extreme *file)
{
    if (file->labels > LAMP_MAX_LABELS || file->rows > LAMP_MAX_ROWS)
        return LS_LINE_FAIL(&file->lines, "%ld rows and %ld labels; there may be %d and %d at most", file->rows,
                            file->labels, LAMP_MAX_ROWS, LAMP_MAX_LABELS);
    LS_TRY(lamp_schema_open(schema, false));
    schema->features = file->features;
    for (int64_t label = 0; label < file->labels; label++) {
        char name[24];
        snprintf(name, sizeof name, "%ld", label);
        if (!ls_names_add(schema->label_ids, name))
            return LS_OUT_OF_MEMORY();
    }
    return lamp_schema_close(schema, file->lines.path);
}

ls_status lamp_describe_extreme(lamp_loading *l)
{
    ls_extreme file;
    ls_status status = ls_extreme_open(&file, l->files[LS_TRAIN].text);
    if (status == LS_OK)
        status = describe(l->schema, &file);
    ls_lines_close(&file.lines);
    return status;
}

static ls_status take_row(const lamp_loading *l, ls_extreme *file)
{
    for (int32_t label = 0; label >= 0 && l->purpose != LAMP_PREDICTING;) {
        LS_TRY(ls_extreme_label(file, &label));
        if (label >= 0)
            lamp_put_label(l->rows, label);
    }
    for (int32_t feature = 0; feature >= 0;) {
        float value;
        LS_TRY(ls_extreme_feature(file, &feature, &value));
        if (feature >= 0)
            lamp_put_feature(l->rows, feature, value);
    }
    return lamp_end_row(l->rows, l->schema, file->lines.path, file->lines.line);
}

static ls_status read_rows(const lamp_loading *l, ls_extreme *file)
{
    const lamp_schema *schema = l->schema;
    if (file->features != schema->features || (file->labels != schema->labels && l->purpose != LAMP_PREDICTING))
        return LS_LINE_FAIL(&file->lines, "%ld features and %ld labels, but %s has %ld and %ld", file->features,
                            file->labels, l->schema_origin, schema->features, schema->labels);
    for (bool found = true; found;) {
        LS_TRY(ls_extreme_next(file, &found));
        if (found)
            LS_TRY(take_row(l, file));
    }
    return LS_OK;
}

ls_status lamp_read_extreme(lamp_loading *l, ls_split split)
{
    ls_extreme file;
    ls_status status = ls_extreme_open(&file, l->files[split].text);
    if (status == LS_OK)
        status = read_rows(l, &file);
    ls_lines_close(&file.lines);
    return status;
}

static ls_status take_row_numbers(const lamp_loading *l, ls_lines *lines, bool *taken, lamp_examples *examples)
{
    const int64_t rows = lamp_row_count(l->rows), fold = ls_integer(l->settings, "fold");
    for (int64_t room = 0;;) {
        LS_TRY(ls_lines_next_filled(lines));
        if (!lines->text)
            return examples->count ? LS_OK : LS_FAIL(LS_BAD_INPUT, "%s lists no rows", lines->path);
        const char *word = NULL;
        for (int64_t column = 0; column < fold; column++)
            if (!(word = ls_next_word(&lines->text)))
                return LS_LINE_FAIL(lines, "%ld column%s, too few for --fold %ld", column, ls_plural(column), fold);
        const int64_t row = ls_parse_count(word) - 1;
        if (row < 0 || row >= rows)
            return LS_LINE_FAIL(lines, "\"%.60s\" is not a row of %s, which count from 1 to %ld", word,
                                l->files[LS_TRAIN].text, rows);
        if (taken[row])
            return LS_LINE_FAIL(lines, "row %ld is listed twice, here or in another split", row + 1);
        int32_t *places = ls_grow(examples->places, &room, examples->count + 1, sizeof *places);
        if (!places)
            return LS_OUT_OF_MEMORY();
        (examples->places = places)[examples->count++] = (int32_t)row;
        taken[row] = true;
    }
}

ls_status lamp_read_row_numbers(const lamp_loading *l, lamp_examples *splits)
{
    bool *taken = calloc((size_t)lamp_row_count(l->rows), sizeof *taken);
    ls_status status = taken ? LS_OK : LS_OUT_OF_MEMORY();
    splits[LS_TRAIN].count = 0;
    for (ls_split split = LS_TRAIN; split <= LS_TEST && status == LS_OK; split++) {
        ls_lines lines = {0};
        if (*l->companions[split].text && (status = ls_lines_open(&lines, l->companions[split].text)) == LS_OK)
            status = take_row_numbers(l, &lines, taken, &splits[split]);
        ls_lines_close(&lines);
    }
    free(taken);
    return status;
}
