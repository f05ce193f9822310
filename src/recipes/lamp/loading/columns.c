/* Reads an ARFF or CSV file under a schema, matching its columns by name. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "data/numbers.h"
#include "recipes/lamp/loading/loading.h"

typedef enum use { UNUSED, NUMBER, CATEGORY, LABEL } use;

typedef struct target {
    use use;
    int32_t id; /* in the schema's names of features, categories or labels */
} target;

typedef struct tally {
    int64_t count, first_line;
} tally;

typedef struct reading {
    const lamp_loading *l;
    lamp_sheet sheet;
    target *targets;
    int32_t *loud, loud_count; /* the columns that add something to a sparse row that leaves them out */
    tally missing, strangers, weights, commas, points;
    int64_t empty_rows, other_lines; /* of those that the file passed over, the ones above some row */
    int64_t first_empty;
    bool surely_decimal; /* some comma cannot be one that marks thousands */
} reading;

static bool is_value_name(const lamp_schema *schema, const char *feature)
{
    for (const char *sign = feature; schema->categories->count > 1 && (sign = strchr(sign, '=')); sign++) {
        lamp_name category;
        snprintf(category.text, sizeof category.text, "%.*s", (int)(sign - feature), feature);
        if (ls_name_id(schema->categories, category.text))
            return true;
    }
    return false;
}

static void match(reading *r, const ls_names *names, use u, lamp_listing *absent)
{
    for (int32_t id = 1; id < names->count; id++) {
        const char *name = ls_name(names, id);
        const int32_t column = lamp_column_named(&r->sheet, name);
        if (column >= 0 && r->targets[column].use == UNUSED)
            r->targets[column] = (target){u, id};
        else if (u != NUMBER || !is_value_name(r->l->schema, name))
            lamp_list(absent, name);
    }
}

static ls_status match_columns(reading *r, ls_split split)
{
    const lamp_loading *l = r->l;
    const ls_sheet *file = &r->sheet.file;
    lamp_listing features = {0}, labels = {0}, spare = {0};
    if (!l->schema->feature_ids)
        return LS_FAIL(LS_BAD_INPUT,
                       "the model knows its %ld features by their place, so it cannot match the named columns of %s. "
                       "Give the rows as vectors, one to a line, or in the Extreme Classification format",
                       l->schema->features, file->path);
    match(r, l->schema->feature_ids, NUMBER, &features);
    match(r, l->schema->categories, CATEGORY, &features);
    match(r, l->schema->label_ids, LABEL, &labels);
    for (int32_t column = 0; column < file->width; column++) {
        const ls_attribute_type type = file->attributes[column].type;
        target *t = &r->targets[column];
        if (t->use == UNUSED && type != LS_STRING && type != LS_DATE)
            lamp_list(&spare, ls_title(file, column));
        if (t->use == LABEL && l->purpose == LAMP_PREDICTING)
            t->use = UNUSED;
        if (t->use == CATEGORY || (t->use != UNUSED && ls_parse_bit(ls_omitted_text(file, column)) != 0))
            r->loud[r->loud_count++] = column;
    }
    const lamp_listing *absent = features.count || l->purpose == LAMP_PREDICTING ? &features : &labels;
    if (absent->count)
        return LS_FAIL(LS_BAD_INPUT, "%s lacks the %s%s %s, which %s has. Columns are matched by name%s%s", file->path,
                       absent == &labels ? "label" : "feature", ls_plural(absent->count), absent->text,
                       l->schema_origin, spare.count ? ", and these are left over: " : "", spare.text);
    if (spare.count && split == LS_TRAIN && l->schema_origin != l->files[LS_TRAIN].text)
        ls_say(l->settings, "Notice: the model does not use %s of %s.", spare.text, file->path);
    return LS_OK;
}

static void note(tally *t, const ls_sheet *file)
{
    t->first_line = t->count++ ? t->first_line : file->line;
}

/* A spreadsheet may write 0,5. */
static float parse_undeclared(reading *r, const char *text)
{
    const char *mark = strpbrk(text, ".,");
    if (mark)
        note(*mark == '.' ? &r->points : &r->commas, &r->sheet.file);
    char copy[64];
    if (!mark || *mark == '.' || strlen(text) >= sizeof copy)
        return ls_parse_float(text);
    const char *digits = text + (*text == '-');
    r->surely_decimal |= *digits == '0' || mark - digits > 3 || strlen(mark + 1) != 3;
    memcpy(copy, text, strlen(text) + 1);
    copy[mark - text] = '.';
    return ls_parse_float(copy);
}

/* It may also write 1,0. */
static int parse_label(const char *text)
{
    const bool padded = (*text == '0' || *text == '1') && text[1] == ',' && strspn(text + 2, "0") < 3 &&
                        !text[2 + strspn(text + 2, "0")];
    return padded ? *text - '0' : ls_parse_bit(text);
}

static ls_status take_number(reading *r, int32_t column, const char *text)
{
    const ls_sheet *file = &r->sheet.file;
    const ls_attribute_type type = file->attributes[column].type;
    float value = type == LS_UNDECLARED ? parse_undeclared(r, text) : ls_parse_float(text);
    if (isnan(value) && type != LS_NUMERIC && ls_parse_bit(text) >= 0)
        value = (float)ls_parse_bit(text);
    if (!isfinite(value))
        return LS_LINE_FAIL(file, "\"%.60s\" in the column \"%.200s\" is %s", text, ls_title(file, column),
                            isnan(value) ? "not a number; a missing value is written ?" : "too large for float32");
    lamp_put_feature(r->l->rows, r->targets[column].id - 1, value);
    return LS_OK;
}

static ls_status take_cell(reading *r, int32_t column, const char *text)
{
    const lamp_schema *schema = r->l->schema;
    const ls_sheet *file = &r->sheet.file;
    const target t = r->targets[column];
    if (t.use == LABEL) {
        const int bit = text ? parse_label(text) : -1;
        if (bit < 0)
            return LS_LINE_FAIL(file, "the label \"%.200s\" is %.60s, and must be 0 or 1. Mend the row or remove it",
                                ls_title(file, column), text ? text : "missing");
        if (bit)
            lamp_put_label(r->l->rows, t.id - 1);
    } else if (t.use != UNUSED && !text) {
        note(&r->missing, file);
    } else if (t.use == NUMBER) {
        return take_number(r, column, text);
    } else if (t.use == CATEGORY) {
        const int32_t id =
            ls_name_id(schema->feature_ids, lamp_value_name(ls_name(schema->categories, t.id), text).text);
        if (id)
            lamp_put_feature(r->l->rows, id - 1, 1);
        else
            note(&r->strangers, file);
    }
    return LS_OK;
}

static ls_status take_row(reading *r)
{
    const ls_sheet *file = &r->sheet.file;
    for (const ls_cell *cell = file->cells; cell < file->cells + file->cell_count; cell++)
        LS_TRY(take_cell(r, cell->column, cell->text));
    for (const int32_t *column = r->loud; file->sparse && column < r->loud + r->loud_count; column++)
        if (file->attributes[*column].given_on != file->line)
            LS_TRY(take_cell(r, *column, ls_omitted_text(file, *column)));
    if (file->weighted)
        note(&r->weights, file);
    return lamp_end_row(r->l->rows, r->l->schema, file->path, file->line);
}

static void say_tally(const reading *r, tally t, const char *thing, const char *what_happens)
{
    if (t.count)
        ls_say(r->l->settings, "Notice: %s has %ld %s%s, the first on line %ld; %s.", r->sheet.file.path, t.count,
               thing, ls_plural(t.count), t.first_line, what_happens);
}

/* An empty row gets a prediction too, so that the rows below it keep their numbers. */
static ls_status keep_numbering(reading *r)
{
    const ls_sheet *file = &r->sheet.file;
    r->other_lines = file->other_lines;
    for (; r->empty_rows < file->empty_rows; r->empty_rows++) {
        LS_TRY(lamp_end_row(r->l->rows, r->l->schema, file->path, file->line));
        r->first_empty = r->empty_rows ? r->first_empty : lamp_row_count(r->l->rows);
    }
    return LS_OK;
}

static void say_numbering(const reading *r)
{
    const ls_sheet *file = &r->sheet.file;
    const int64_t trailing = file->empty_rows - r->empty_rows;
    if (r->empty_rows)
        ls_say(r->l->settings,
               "Notice: %s has %ld empty row%s, the first being row %ld; such a row keeps its number, "
               "and all its values count as missing.",
               file->path, r->empty_rows, ls_plural(r->empty_rows), r->first_empty);
    if (trailing)
        ls_say(r->l->settings, "Notice: leaving out %ld empty row%s at the end of %s.", trailing, ls_plural(trailing),
               file->path);
    if (r->other_lines)
        ls_say(r->l->settings, "Notice: the row numbers pass over %ld line%s of %s, blank or repeating the header.",
               r->other_lines, ls_plural(r->other_lines), file->path);
}

static ls_status read_rows(reading *r, ls_split split)
{
    ls_sheet *file = &r->sheet.file;
    LS_TRY(match_columns(r, split));
    for (bool found = true; found;) {
        LS_TRY(file->next(file, &found));
        if (found && r->l->purpose == LAMP_PREDICTING)
            LS_TRY(keep_numbering(r));
        if (found)
            LS_TRY(take_row(r));
    }
    if (r->commas.count && (r->points.count || !r->surely_decimal))
        return LS_FAIL(LS_BAD_INPUT,
                       "%s, line %ld: a number has a comma, which may mark thousands or decimals. Write numbers as in "
                       "1234.5",
                       file->path, r->commas.first_line);
    say_tally(r, r->missing, "missing value", "such a number counts as 0, and such a category as none of its values");
    say_tally(r, r->strangers, "unknown category value", "these count as none of the known ones");
    if (r->l->purpose == LAMP_PREDICTING)
        say_numbering(r);
    else
        say_tally(r, r->weights, "weighted row", "weights are not used, and every row counts once");
    return LS_OK;
}

ls_status lamp_read_columns(lamp_loading *l, ls_split split)
{
    reading r = {l};
    ls_status status = lamp_sheet_open(&r.sheet, l, split);
    r.targets = calloc((size_t)r.sheet.file.width + 1, sizeof *r.targets);
    r.loud = calloc((size_t)r.sheet.file.width + 1, sizeof *r.loud);
    if (status == LS_OK)
        status = r.targets && r.loud ? read_rows(&r, split) : LS_OUT_OF_MEMORY();
    free(r.targets);
    free(r.loud);
    lamp_sheet_close(&r.sheet);
    return status;
}
