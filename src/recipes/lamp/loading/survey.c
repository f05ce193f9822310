/* What each column of the training file is: a label, a number, a category, or of no use. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "data/numbers.h"
#include "data/utf8.h"
#include "recipes/lamp/loading/loading.h"

enum { FEWEST_IDS = 20 };

typedef enum use { NUMBER, CATEGORY, LABEL, IGNORED, TEXT, IDENTIFIER } use;

typedef struct column {
    use use;
    int32_t numbers, truths, others; /* cells of each sort in the first rows */
    ls_names *seen;                  /* its values so far, if they matter */
} column;

typedef struct survey {
    const lamp_loading *l;
    lamp_sheet sheet;
    int32_t width;
    bool *labels, *ignored;
    column *columns;
} survey;

static bool is_named_as_id(const char *title)
{
    size_t length = strlen(title);
    const bool ends_so =
        length > 2 && strchr("_- .", title[length - 3]) && ls_find_in_list("id", title + length - 2, &length);
    return ends_so || strncmp(title, "Unnamed: ", 9) == 0 ||
           ls_find_in_list("id|idx|index|row|rowid|key", title, &length);
}

static bool is_switch(const ls_names *values)
{
    const int first = ls_parse_bit(ls_name(values, 1));
    return first >= 0 && (values->count == 2 || (values->count == 3 && ls_parse_bit(ls_name(values, 2)) == 1 - first));
}

/* With a decimal comma or thousands marked, too: reading then explains what it cannot take. */
static bool is_numeral(const char *text)
{
    const char *digits = text + (*text == '-');
    return !isnan(ls_parse_float(text)) ||
           (strchr(digits, ',') && strspn(digits, "0123456789") && !digits[strspn(digits, "0123456789,.eE+-")]);
}

static ls_status start_again(survey *s)
{
    lamp_sheet_close(&s->sheet);
    LS_TRY(lamp_sheet_open(&s->sheet, s->l, LS_TRAIN));
    return s->sheet.file.width == s->width ? LS_OK
                                           : LS_FAIL(LS_BAD_INPUT, "%s changed while it was read", s->sheet.file.path);
}

static ls_status count_sorts(survey *s)
{
    ls_sheet *file = &s->sheet.file;
    bool found = true;
    for (int row = 0; row < LAMP_SURVEYED_ROWS && found; row++) {
        LS_TRY(file->next(file, &found));
        for (const ls_cell *cell = file->cells; found && cell < file->cells + file->cell_count; cell++) {
            column *c = &s->columns[cell->column];
            if (cell->text)
                ++*(is_numeral(cell->text) ? &c->numbers : ls_parse_bit(cell->text) >= 0 ? &c->truths : &c->others);
        }
    }
    return start_again(s);
}

static use first_guess(const survey *s, int32_t i)
{
    const ls_attribute *attribute = &s->sheet.file.attributes[i];
    const column *c = &s->columns[i];
    if (s->ignored[i] || s->labels[i])
        return s->ignored[i] ? IGNORED : LABEL;
    if (attribute->type == LS_STRING || attribute->type == LS_DATE)
        return TEXT;
    if (attribute->type == LS_NOMINAL)
        return is_switch(attribute->values) ? NUMBER : CATEGORY;
    /* A few words among numbers are mistakes, which reading reports. */
    return attribute->type == LS_NUMERIC || !c->others || c->numbers >= c->others + c->truths ? NUMBER : CATEGORY;
}

/* Notes the values of the columns that are watched, in up to so many rows. */
static ls_status watch(survey *s, int64_t most_rows)
{
    ls_sheet *file = &s->sheet.file;
    bool found = false;
    for (int32_t i = 0; i < s->width; i++)
        found |= s->columns[i].seen != NULL;
    for (int64_t row = 0; row < most_rows && found; row++) {
        LS_TRY(file->next(file, &found));
        for (const ls_cell *cell = file->cells; found && cell < file->cells + file->cell_count; cell++) {
            ls_names *seen = s->columns[cell->column].seen;
            if (seen && cell->text && !ls_names_add(seen, cell->text))
                return LS_OUT_OF_MEMORY();
        }
    }
    return LS_OK;
}

static bool identifies_rows(const column *c, bool declared)
{
    const int32_t different = c->seen->count - 1, cells = c->numbers + c->truths + c->others;
    if (c->use == CATEGORY)
        return (different >= FEWEST_IDS && 2 * different > cells) || (!declared && different > 3 && different == cells);
    for (int32_t id = 1; id <= different; id++)
        if (ls_parse_float(ls_name(c->seen, id)) != floorf(ls_parse_float(ls_name(c->seen, id))))
            return false;
    return different > 2 && different == cells;
}

static ls_status find_uses(survey *s)
{
    const ls_sheet *file = &s->sheet.file;
    LS_TRY(lamp_mark_labels(s->l, &s->sheet, s->labels));
    LS_TRY(lamp_mark_listed(&s->sheet, s->l->settings, "ignore-columns", s->ignored));
    LS_TRY(count_sorts(s));
    for (int32_t i = 0; i < s->width; i++) {
        column *c = &s->columns[i];
        c->use = first_guess(s, i);
        const ls_names *declared = file->attributes[i].values;
        const bool watched = c->use == CATEGORY ? !declared || declared->count > FEWEST_IDS
                                                : c->use == NUMBER && is_named_as_id(ls_title(file, i));
        if (watched && !(c->seen = ls_names_new()))
            return LS_OUT_OF_MEMORY();
    }
    LS_TRY(watch(s, LAMP_SURVEYED_ROWS));
    for (int32_t i = 0; i < s->width; i++) {
        column *c = &s->columns[i];
        const bool declared = file->attributes[i].type != LS_UNDECLARED;
        if (c->seen && identifies_rows(c, declared))
            c->use = IDENTIFIER;
        if (c->use != CATEGORY || declared) {
            ls_names_free(c->seen);
            c->seen = NULL;
        }
    }
    return watch(s, INT64_MAX);
}

static ls_status add_feature(const survey *s, const char *name)
{
    ls_names *features = s->l->schema->feature_ids;
    const int32_t known = features->count;
    if (!ls_is_utf8(name))
        return LS_FAIL(LS_BAD_INPUT, "%s: the value in \"%.200s\" " LS_NOT_UTF8, s->sheet.file.path, name);
    const int32_t id = ls_names_add(features, name);
    if (id && id < known)
        return LS_FAIL(LS_BAD_INPUT, "%s: \"%.200s\" names both a column and another column's value; rename the column",
                       s->sheet.file.path, name);
    return id ? LS_OK : LS_OUT_OF_MEMORY();
}

static ls_status add_category(const survey *s, const char *title, const ls_names *values)
{
    const char **sorted = lamp_sorted_names(values);
    ls_status status = sorted && ls_names_add(s->l->schema->categories, title) ? LS_OK : LS_OUT_OF_MEMORY();
    for (int32_t i = 0; status == LS_OK && i < values->count - 1; i++)
        status = add_feature(s, lamp_value_name(title, sorted[i]).text);
    free(sorted);
    return status;
}

static ls_status name_columns(const survey *s)
{
    const ls_sheet *file = &s->sheet.file;
    lamp_schema *schema = s->l->schema;
    lamp_listing skipped = {0};
    LS_TRY(lamp_schema_open(schema, true));
    schema->keep_case = true;
    for (int32_t i = 0; i < s->width; i++) {
        const column *c = &s->columns[i];
        const char *title = ls_title(file, i);
        if (c->use == LABEL && !ls_names_add(schema->label_ids, title))
            return LS_OUT_OF_MEMORY();
        if (c->use == NUMBER)
            LS_TRY(add_feature(s, title));
        if (c->use == CATEGORY)
            LS_TRY(add_category(s, title, c->seen ? c->seen : file->attributes[i].values));
        if (c->use == CATEGORY && c->seen)
            ls_say(s->l->settings, "Notice: \"%.120s\" becomes a feature of 0 or 1 for each of its values: %s.", title,
                   lamp_list_all(c->seen).text);
        if (c->use == TEXT || c->use == IDENTIFIER)
            lamp_list(&skipped, title);
    }
    if (skipped.count && schema->feature_ids->count == 1)
        return LS_FAIL(LS_BAD_INPUT,
                       "%s has no features, only labels and ids or text (%s). To train on words, put each row's on a "
                       "line of train_inputs.txt, and its labels on that line of train_labels.txt",
                       file->path, skipped.text);
    if (skipped.count)
        ls_say(s->l->settings, "Notice: skipping the ids, text or dates in %s.", skipped.text);

    return lamp_schema_close(schema, file->path);
}

ls_status lamp_describe_columns(lamp_loading *l)
{
    survey s = {l};
    ls_status status = lamp_sheet_open(&s.sheet, l, LS_TRAIN);
    s.width = s.sheet.file.width;
    s.labels = calloc((size_t)s.width + 1, sizeof *s.labels);
    s.ignored = calloc((size_t)s.width + 1, sizeof *s.ignored);
    s.columns = calloc((size_t)s.width + 1, sizeof *s.columns);
    if (status == LS_OK)
        status = s.labels && s.ignored && s.columns ? find_uses(&s) : LS_OUT_OF_MEMORY();
    if (status == LS_OK)
        status = name_columns(&s);
    for (int32_t i = 0; s.columns && i < s.width; i++)
        ls_names_free(s.columns[i].seen);
    free(s.columns);
    free(s.labels);
    free(s.ignored);
    lamp_sheet_close(&s.sheet);
    return status;
}
