#include "recipes/recommend/loading/values.h"

#include <math.h>
#include <string.h>
#include <strings.h>

int rec_list_value_filters(rec_value_filter *filters, const ls_settings *settings)
{
    int count = 0;
    const char *name;
    json_t *given = ls_structure(settings, "val-interval"), *allowed;
    json_object_foreach (given, name, allowed) {
        filters[count++] = (rec_value_filter){name, allowed};
    }
    return count;
}

ls_status rec_prepare_value_filter(rec_value_filter *f, const ls_table *table)
{
    if (f->column->index < 0)
        return LS_OK;
    f->found = true;
    const bool listed = json_is_array(f->allowed);
    const bool may_be_list = listed && strcasecmp(f->column->type, "float") != 0;
    if (!rec_parse_intervals(&f->intervals, f->allowed))
        f->intervals.count = 0;
    if (may_be_list && f->intervals.count && !*f->column->type && json_is_number(json_array_get(f->allowed, 0)))
        return LS_FAIL(
            LS_BAD_INPUT,
            "val_interval: %s does not say whether %s holds numbers or names. Put quotes around an interval, "
            "as in \"[3,5]\", or around each of two values",
            table->path, f->name);
    f->intervals.count = may_be_list ? 0 : f->intervals.count;
    return LS_OK;
}

ls_status rec_apply_value_filter(const rec_value_filter *f, const ls_table *table, bool *wanted)
{
    const char *cell = f->column->cell, *rest;
    if (!cell)
        return LS_OK;
    double number = ls_leading_number(cell, &rest);
    /* Where commas are decimal points, spreadsheets put semicolons between cells. 1,234 stays in doubt. */
    char pointed[32];
    if (*rest == ',' && *table->separator == ';' && strlen(rest + 1) != 3 && strlen(cell) < sizeof pointed) {
        snprintf(pointed, sizeof pointed, "%.*s.%s", (int)(rest - cell), cell, rest + 1);
        number = ls_leading_number(pointed, &rest);
    }
    number = *rest ? NAN : number;
    if (f->intervals.count && isnan(number) && !ls_cell_is_missing(cell))
        return LS_LINE_FAIL(table, "val_interval needs %s to be a number like 3.5, not \"%.60s\"", f->name, cell);
    bool passes = rec_within(&f->intervals, number);
    for (size_t i = 0; !f->intervals.count && !passes && i < json_array_size(f->allowed); i++) {
        const json_t *value = json_array_get(f->allowed, i);
        passes = json_is_string(value) ? strcmp(json_string_value(value), cell) == 0
                                       : json_is_number(value) && json_number_value(value) == number;
    }
    *wanted &= passes;
    return LS_OK;
}
