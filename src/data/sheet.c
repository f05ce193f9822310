#include "data/sheet.h"

#include <stdlib.h>

#include "base/memory.h"
#include "data/utf8.h"

ls_status ls_sheet_add_column(ls_sheet *s, const char *title, ls_attribute attribute)
{
    if (s->width == LS_MAX_ATTRIBUTES)
        return LS_LINE_FAIL(s, LS_TOO_WIDE, LS_MAX_ATTRIBUTES);
    if (!ls_is_utf8(title))
        return LS_LINE_FAIL(s, "the name of column %d " LS_NOT_UTF8, s->width + 1);
    ls_attribute *attributes = ls_grow(s->attributes, &s->attribute_room, s->width + 1, sizeof *attributes);
    s->attributes = attributes ? attributes : s->attributes;
    s->titles = s->titles ? s->titles : ls_names_new();
    const int32_t id = attributes && s->titles ? ls_names_add(s->titles, title) : 0;
    if (!id)
        return LS_OUT_OF_MEMORY();
    if (id <= s->width)
        return LS_LINE_FAIL(s, "columns %d and %d are both named \"%.200s\"; rename one", id, s->width + 1, title);
    attributes[s->width++] = attribute;
    return LS_OK;
}

void ls_sheet_close(ls_sheet *s)
{
    for (int32_t id = 1; s->declarations && id < s->declarations->count; id++)
        ls_names_free(s->domains[id]);
    ls_names_free(s->declarations);
    ls_names_free(s->titles);
    free(s->domains);
    free(s->attributes);
    free(s->cells);
    free(s->tokens);
    ls_lines_close(&s->lines);
    ls_table_close(&s->table);
    *s = (ls_sheet){0};
}
