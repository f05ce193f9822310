/* The rows of a file: pairs of texts as JSON, CSV or TSV, or WikiTableQuestions' questions. */

#include "base/machine.h"
#include "base/settings.h"
#include "data/cell.h"
#include "data/table.h"
#include "data/utf8.h"
#include "recipes/t5/loading/loading.h"

#define AS_LINES "save it as JSON Lines, with an object on each line"

enum { INPUT, TARGET, ID, CONTEXT };

char *t5_keep_text(ls_arena *arena, ls_span text)
{
    char *copy = ls_arena_take(arena, text.end - text.at + 1), *out = copy;
    if (!copy)
        return NULL;
    for (; text.at < text.end; text.at++)
        if (*text.at != '\r' || text.at + 1 == text.end || text.at[1] != '\n')
            *out++ = *text.at;
    *out = '\0';
    return copy;
}

ls_status t5_add_row(t5_loading *l, t5_rows *rows, t5_row row, const char *table)
{
    char number[24];
    snprintf(number, sizeof number, "%ld", rows->count + 1);
    row.id = row.id && *row.id ? row.id : number;
    const char **texts[] = {&row.id, &row.input, &row.target, &row.context};
    for (size_t i = 0; i < LS_COUNT(texts); i++)
        if (*texts[i] && !(*texts[i] = t5_keep_text(&l->out->arena, ls_trimmed(ls_span_of(*texts[i])))))
            return LS_OUT_OF_MEMORY();
    if (table && !(row.table = ls_names_add(l->table_paths, table)))
        return LS_OUT_OF_MEMORY();
    t5_row *grown = ls_grow(rows->at, &rows->room, rows->count + 1, sizeof row);
    if (!grown)
        return LS_OUT_OF_MEMORY();
    (rows->at = grown)[rows->count++] = row;
    return LS_OK;
}

static json_t *member(json_t *object, const char *name)
{
    const char *key;
    json_t *value = json_object_get(object, name);
    if (!value)
        json_object_foreach (object, key, value)
            if (ls_same_spelling(key, name, strlen(name)))
                return value;
    return json_object_get(object, name);
}

static ls_status refuse_key(json_t *object, const char *name, const char *setting)
{
    char found[1024] = "";
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        snprintf(found + strlen(found), sizeof found - strlen(found), "%s\"%.60s\"", *found ? ", " : "",
                 json_object_iter_key(at));
    return LS_FAIL(LS_BAD_INPUT, "there is no key %s. The keys are %s. Name it with --%s", name,
                   *found ? found : "none", setting);
}

typedef struct scalar {
    char digits[32];
    const char *text; /* NULL unless it is a string, a number, true or false */
} scalar;

static void read_scalar(scalar *out, const json_t *value)
{
    *out = (scalar){.text = json_string_value(value)};
    if (json_is_number(value) || json_is_boolean(value)) {
        json_dumpb(value, out->digits, sizeof out->digits - 1, JSON_ENCODE_ANY | LS_JSON_DIGITS);
        out->text = out->digits;
    }
}

static ls_status add_object(t5_loading *l, t5_rows *rows, json_t *object)
{
    static const char *const settings[] = {[INPUT] = "input-column", [TARGET] = "target-column"};
    scalar values[ID + 1];
    if (!json_is_object(object))
        return LS_FAIL(LS_BAD_INPUT, "an example is an object, as in {\"input\": \"...\", \"target\": \"...\"}");
    read_scalar(&values[ID], member(object, "id"));
    for (int i = INPUT; i <= TARGET; i++) {
        const char *name = ls_text(l->settings, settings[i]);
        const json_t *value = member(object, name);
        read_scalar(&values[i], value);
        if (values[i].text || (i == TARGET && l->predicting && (!value || json_is_null(value))))
            continue;
        if (!value)
            return refuse_key(object, name, settings[i]);
        return LS_FAIL(LS_BAD_INPUT, "%s is %s, and must be text", name,
                       json_is_null(value)    ? "null"
                       : json_is_array(value) ? "a list"
                                              : "an object");
    }
    return t5_add_row(l, rows, (t5_row){values[ID].text, values[INPUT].text, values[TARGET].text}, NULL);
}

static ls_status refuse_json(const ls_lines *lines, int64_t line, const json_error_t *error)
{
    if (json_error_code(error) == json_error_invalid_utf8)
        return LS_FAIL(LS_BAD_INPUT, "%s, line %ld: the text " LS_NOT_UTF8, lines->path, line);
    return LS_FAIL(LS_BAD_INPUT, "%s, line %ld, column %d: %s. JSON Lines has one whole object on each line",
                   lines->path, line, error->column,
                   json_error_code(error) == json_error_null_character ? "a text may not hold \\u0000" : error->text);
}

static ls_status read_json_lines(t5_loading *l, t5_rows *rows, ls_lines *lines)
{
    while (lines->text) {
        json_error_t error;
        if (ls_json_check_room(lines->text, (size_t)lines->length, "it") != LS_OK)
            return LS_LINE_FAIL(lines, "%s", ls_error());
        json_t *object = json_loads(lines->text, JSON_REJECT_DUPLICATES, &error);
        if (!object)
            return refuse_json(lines, lines->line, &error);
        const ls_status status = add_object(l, rows, object);
        json_decref(object);
        if (status != LS_OK)
            return LS_FAIL(status, "%s, line %ld: %s", lines->path, lines->line, ls_error());
        LS_TRY(ls_lines_next_filled(lines));
    }
    return LS_OK;
}

static ls_status read_json_list(t5_loading *l, t5_rows *rows, ls_lines *lines)
{
    LS_TRY(ls_check_size(lines->path, ls_machine_limits().memory / 2 / LS_MIB, AS_LINES));
    const int64_t lines_above = lines->line - 1;
    ls_string whole = {0};
    ls_status status = LS_OK;
    for (; status == LS_OK && lines->text; status = ls_lines_next(lines)) {
        ls_append_text(&whole, lines->text);
        ls_append_text(&whole, "\n");
    }
    json_error_t error;
    json_t *list = NULL;
    if (status == LS_OK && whole.failed)
        status = LS_OUT_OF_MEMORY();
    if (status == LS_OK && ls_json_check_room(whole.text, (size_t)whole.size, lines->path) != LS_OK)
        status = LS_FAIL(LS_BAD_INPUT, "%s If so, " AS_LINES, ls_error());
    if (status == LS_OK && !(list = json_loads(whole.text, JSON_REJECT_DUPLICATES, &error)))
        status = refuse_json(lines, lines_above + error.line, &error);
    for (size_t i = 0; status == LS_OK && i < json_array_size(list); i++)
        if ((status = add_object(l, rows, json_array_get(list, i))) != LS_OK)
            ls_set_error("%s, example %zu: %s", lines->path, i + 1, ls_error());
    json_decref(list);
    free(whole.text);
    return status;
}

/* Without a "..", where that is the same folder, since messages show it. */
static ls_path folder_above(const char *folder)
{
    const ls_path by_dots = ls_path_join(folder, ".."), by_name = ls_path_parent(folder);
    return ls_same_file(by_dots.text, by_name.text) ? by_name : by_dots;
}

/* The .tsv form if it is there. The path starts at the folder above the questions, or else at their own. */
static ls_status find_table(ls_path *out, const ls_table *questions, const char *context)
{
    const ls_path own = ls_path_parent(questions->path);
    const ls_path roots[] = {folder_above(own.text), own};
    for (size_t i = 0; *context && i < LS_COUNT(roots); i++) {
        ls_path twin = *out = *context == '/' ? ls_path_join("", context + 1) : ls_path_join(roots[i].text, context);
        char *ending = strrchr(twin.text, '.');
        if (ending && strcmp(ending, ".csv") == 0)
            ending[1] = 't';
        if (ls_exists(twin.text))
            *out = twin;
        if (ls_exists(out->text))
            return LS_OK;
    }
    return LS_LINE_FAIL(questions,
                        "the table \"%.200s\" is missing from %s and from the folder above it. " T5_WIKITQ_SOURCE,
                        context, own.text);
}

static ls_status read_cells(t5_loading *l, t5_rows *rows, ls_table *t)
{
    LS_TRY(ls_table_open(t));
    const ls_column *c = t->columns;
    for (bool found;;) {
        LS_TRY(ls_table_next(t, &found));
        if (!found)
            return LS_OK;
        for (int i = 0; i < t->column_count; i++)
            if (c[i].cell && !ls_is_utf8(c[i].cell))
                return LS_LINE_FAIL(t, "%s " LS_NOT_UTF8, c[i].title);
        ls_path table;
        const char *context = t->column_count > CONTEXT ? c[CONTEXT].cell : NULL;
        const char *target = l->predicting && c[TARGET].cell && !*c[TARGET].cell ? NULL : c[TARGET].cell;
        if (context)
            LS_TRY(find_table(&table, t, context));
        LS_TRY(t5_add_row(l, rows, (t5_row){c[ID].cell, c[INPUT].cell, target, context}, context ? table.text : NULL));
    }
}

bool t5_has_questions(const t5_loading *l, const char *path)
{
    ls_column columns[] = {{"utterance", .setting = "input-column"},
                           {ls_text(l->settings, "input-column"), .optional = true}};
    ls_table t = {path, columns, LS_COUNT(columns), .style = LS_VERBATIM};
    const bool has =
        ls_text_is(l->settings, "input-column", "input") && ls_table_open(&t) == LS_OK && columns[1].index < 0;
    ls_table_close(&t);
    return has;
}

static ls_status read_columns(t5_loading *l, t5_rows *rows, const char *path)
{
    const bool questions = t5_has_questions(l, path);
    const char *target = ls_text(l->settings, "target-column");
    ls_column columns[] = {
        [INPUT] = {questions ? "utterance" : ls_text(l->settings, "input-column"), .setting = "input-column"},
        [TARGET] = {target, questions ? "targetValue" : NULL, "target-column", l->predicting},
        [ID] = {"id", .optional = true},
        [CONTEXT] = {"context"},
    };
    if (questions && strcmp(target, "target") == 0)
        columns[TARGET] = (ls_column){"targetValue", target, "target-column", l->predicting};
    ls_table t = {path, columns, CONTEXT + questions, .style = questions ? LS_VERBATIM : LS_SENTENCES};
    const ls_status status = read_cells(l, rows, &t);
    ls_table_close(&t);
    return status;
}

static ls_status read_any(t5_loading *l, t5_rows *rows, ls_lines *lines, const char *path)
{
    LS_TRY(ls_lines_open(lines, path));
    LS_TRY(ls_lines_next_filled(lines));
    if (!lines->text)
        return LS_FAIL(LS_BAD_INPUT, "%s is empty", path);
    const char first = *ls_trimmed(ls_span_of(lines->text)).at;
    if (first == '[' && ls_is_named_json(path))
        return read_json_list(l, rows, lines);
    return first == '{' || ls_is_named_json(path) ? read_json_lines(l, rows, lines) : read_columns(l, rows, path);
}

ls_status t5_read_rows(t5_loading *l, ls_split split)
{
    const char *path = l->files[split].text;
    t5_rows *rows = &l->rows[split];
    ls_lines lines;
    const ls_status status = read_any(l, rows, &lines, path);
    ls_lines_close(&lines);
    if (status == LS_OK && !rows->count)
        return LS_FAIL(LS_BAD_INPUT, "%s has no examples", path);
    if (status == LS_OK && !rows->at->table != !l->rows[LS_TRAIN].at->table)
        return LS_FAIL(LS_BAD_INPUT, "of %s and %s, only one has questions about tables; give files of the same kind",
                       l->files[LS_TRAIN].text, path);
    return status;
}
