/* Finding a sheet's columns by name, and which of them are labels. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/shell.h"
#include "data/mulan.h"
#include "data/numbers.h"
#include "recipes/lamp/loading/loading.h"

ls_status lamp_sheet_open(lamp_sheet *sheet, const lamp_loading *l, ls_split split)
{
    *sheet = (lamp_sheet){0};
    return (l->format == LAMP_ARFF ? ls_arff_open : ls_csv_open)(&sheet->file, l->files[split].text);
}

void lamp_sheet_close(lamp_sheet *sheet)
{
    ls_sheet_close(&sheet->file);
    ls_names_free(sheet->folded);
    free(sheet->folded_columns);
    *sheet = (lamp_sheet){0};
}

static void fold_titles(lamp_sheet *sheet)
{
    sheet->folded = ls_names_new();
    sheet->folded_columns = calloc((size_t)sheet->file.width + 1, sizeof *sheet->folded_columns);
    for (int32_t column = 0; sheet->folded && sheet->folded_columns && column < sheet->file.width; column++) {
        const int32_t known = sheet->folded->count;
        const int32_t id = ls_names_add(sheet->folded, lamp_folded(ls_title(&sheet->file, column)).text);
        sheet->folded_columns[id] = id == known ? column : -1;
    }
}

int32_t lamp_column_named(lamp_sheet *sheet, const char *name)
{
    int32_t id = ls_name_id(sheet->file.titles, name);
    if (id)
        return id - 1;
    if (!sheet->folded && !sheet->folded_columns)
        fold_titles(sheet);
    id = sheet->folded && sheet->folded_columns ? ls_name_id(sheet->folded, lamp_folded(name).text) : 0;
    return id ? sheet->folded_columns[id] : -1;
}

static char *trimmed(char *text)
{
    text += strspn(text, " ");
    for (size_t length = strlen(text); length && text[length - 1] == ' ';)
        text[--length] = '\0';
    return text;
}

/* A name, FIRST..LAST, or a pattern with one *. */
static bool mark_item(lamp_sheet *sheet, char *item, bool *marks)
{
    int32_t first = lamp_column_named(sheet, item), last = first;
    char *dots = strstr(item, ".."), *star = strchr(item, '*');
    if (first < 0 && dots) {
        *dots = '\0';
        first = lamp_column_named(sheet, item);
        last = lamp_column_named(sheet, dots + 2);
        *dots = '.';
    }
    bool any = first >= 0 && last >= 0;
    if (any) {
        memset(marks + ls_min(first, last), true, (size_t)abs(last - first) + 1);
        return true;
    }
    for (int32_t column = 0; star && column < sheet->file.width; column++) {
        const char *title = ls_title(&sheet->file, column);
        const size_t start = (size_t)(star - item), ending = strlen(star + 1), length = strlen(title);
        if (length >= start + ending && strncasecmp(title, item, start) == 0 &&
            strcasecmp(title + length - ending, star + 1) == 0)
            any = marks[column] = true;
    }
    return any;
}

static lamp_listing last_titles(const ls_sheet *file)
{
    lamp_listing titles = {0};
    for (int32_t column = file->width; column-- > 0;)
        lamp_list(&titles, ls_title(file, column));
    return titles;
}

ls_status lamp_mark_listed(lamp_sheet *sheet, const ls_settings *settings, const char *setting, bool *marks)
{
    if (!ls_is_set(settings, setting))
        return LS_OK;
    char *list = strdup(ls_text(settings, setting));
    ls_status status = list ? LS_OK : LS_OUT_OF_MEMORY();
    for (char *rest = list; rest && status == LS_OK;) {
        char *item = trimmed(strsep(&rest, ","));
        if (*item && !mark_item(sheet, item, marks))
            status = LS_FAIL(LS_BAD_INPUT, "--%s: %s has no column \"%.200s\". From the last, its columns are %s",
                             setting, sheet->file.path, item, last_titles(&sheet->file).text);
    }
    free(list);
    return status;
}

static ls_status mark_from_xml(lamp_sheet *sheet, const char *xml, bool *marks)
{
    ls_names *labels = ls_names_new();
    ls_status status = labels ? ls_mulan_read(labels, xml) : LS_OUT_OF_MEMORY();
    lamp_listing absent = {0};
    for (int32_t id = 1; status == LS_OK && id < labels->count; id++) {
        const int32_t column = lamp_column_named(sheet, ls_name(labels, id));
        if (column < 0 || marks[column])
            lamp_list(&absent, ls_name(labels, id));
        else
            marks[column] = true;
    }
    if (absent.count)
        status = LS_FAIL(LS_BAD_INPUT, "%s names the label%s %s, which %s lacks", xml, ls_plural(absent.count),
                         absent.text, sheet->file.path);
    ls_names_free(labels);
    return status;
}

static ls_status mark_from_relation(const ls_sheet *file, bool *marks)
{
    const int64_t count = file->meka_labels;
    if (count >= file->width || count <= -file->width)
        return LS_FAIL(LS_BAD_INPUT, "%s has -C %ld in its @relation, which leaves no feature among its %d attributes",
                       file->path, count, file->width);
    for (int32_t column = 0; column < file->width; column++)
        marks[column] = count > 0 ? column < count : column >= file->width + count;
    return LS_OK;
}

/* Suggests the last columns, as far as they hold only 0 and 1. */
static ls_status ask_for_labels(const lamp_loading *l, ls_sheet *file)
{
    int32_t first = 1;
    bool found = true;
    for (int row = 0; row < LAMP_SURVEYED_ROWS && found; row++) {
        LS_TRY(file->next(file, &found));
        for (const ls_cell *cell = file->cells; found && cell < file->cells + file->cell_count; cell++)
            if (cell->text && cell->column >= first && ls_parse_bit(cell->text) < 0)
                first = cell->column + 1;
    }
    char range[512] = "a,b,c";
    const bool has_guess = first < file->width;
    if (has_guess)
        snprintf(range, sizeof range, "%.200s..%.200s", ls_title(file, first), ls_title(file, file->width - 1));
    return LS_FAIL(LS_BAD_INPUT, "nothing says which columns of %s are labels. %s with --labels %s%s", file->path,
                   l->format == LAMP_ARFF
                       ? "Put Mulan's XML file beside it, or MEKA's -C in its @relation, or name them, as"
                       : "Name them, as",
                   ls_shell_word(range).text,
                   has_guess ? " (the last columns that hold only 0 and 1)" : "; each label needs a column of 0 and 1");
}

ls_status lamp_mark_labels(const lamp_loading *l, lamp_sheet *sheet, bool *marks)
{
    const char *given = ls_text(l->settings, "labels"), *ending = given ? strrchr(given, '.') : NULL;
    if (ending && strcasecmp(ending, ".xml") == 0 && lamp_column_named(sheet, given) < 0)
        return mark_from_xml(sheet, given, marks);
    if (given)
        return lamp_mark_listed(sheet, l->settings, "labels", marks);
    bool own;
    const ls_path xml = lamp_find_xml(l, &own);
    if (*xml.text) {
        const ls_status status = mark_from_xml(sheet, xml.text, marks);
        /* One that has another name, and none of these columns, is some other file's. */
        if (status == LS_OK || own || !sheet->file.meka_labels || memchr(marks, true, (size_t)sheet->file.width))
            return status;
        ls_say(l->settings, "Notice: the labels are those of -C in the @relation, since %s.", ls_error());
    }
    return sheet->file.meka_labels ? mark_from_relation(&sheet->file, marks) : ask_for_labels(l, &sheet->file);
}
