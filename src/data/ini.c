#include "data/ini.h"

#include <ctype.h>
#include <string.h>

#include "data/lines.h"
#include "data/utf8.h"

#define SPACES " \t"

typedef struct reader {
    ls_lines lines;
    json_t *entries;
    char section[128];
    json_t *open;  /* the entry that a deeper line would continue */
    size_t indent; /* of its key */
} reader;

static char *trimmed(char *text)
{
    text += strspn(text, SPACES);
    for (size_t length = strlen(text); length && strchr(SPACES, text[length - 1]); length--)
        text[length - 1] = '\0';
    return text;
}

static ls_status add_text(reader *r, const char *text)
{
    const char *before = json_string_value(json_object_get(r->open, "text"));
    char value[LS_MAX_INI_VALUE_BYTES + 1];
    size_t length = before && *before ? (size_t)snprintf(value, sizeof value, "%s\n", before) : 0;
    if (length + strlen(text) >= sizeof value)
        return LS_LINE_FAIL(&r->lines, "a value may have %d bytes at most; look for an indented key",
                            LS_MAX_INI_VALUE_BYTES);
    for (; *text; text++) {
        if (*text == '%' && *++text != '%')
            return LS_LINE_FAIL(&r->lines, "%s", "write a percent sign as %%, and any other value in full");
        value[length++] = *text;
    }
    return json_object_set_new(r->open, "text", json_stringn(value, length)) ? LS_OUT_OF_MEMORY() : LS_OK;
}

static ls_status open_entry(reader *r, char *text)
{
    char *sign = text + strcspn(text, "=:"), name[256];
    if (!*sign || sign == text)
        return LS_LINE_FAIL(&r->lines, "expected `[section]` or `key = value`, not \"%.60s\"", text);
    *sign = '\0';
    if (!*r->section)
        return LS_LINE_FAIL(&r->lines, "%.60s needs a `[section]` above it", trimmed(text));
    snprintf(name, sizeof name, "%s.%s", r->section, trimmed(text));
    for (char *c = name; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    if (json_object_get(r->entries, name))
        return LS_LINE_FAIL(&r->lines, "%s is given twice", name);
    r->open = json_pack("{sI}", "line", (json_int_t)r->lines.line);
    if (json_object_set_new_nocheck(r->entries, name, r->open) != 0)
        return LS_OUT_OF_MEMORY();
    return add_text(r, trimmed(sign + 1));
}

static ls_status read_line(reader *r)
{
    const size_t indent = strspn(r->lines.text, SPACES);
    char *text = trimmed(r->lines.text), *close = strrchr(text, ']');
    if (r->lines.line > LS_MAX_INI_LINES)
        return LS_LINE_FAIL(&r->lines, "such a file may have %d lines at most; is it the one that you meant?",
                            LS_MAX_INI_LINES);
    if (!*text || strchr("#;", *text))
        return LS_OK;
    if (!ls_is_utf8(text))
        return LS_LINE_FAIL(&r->lines, "the text %s", LS_NOT_UTF8);
    if (r->open && indent > r->indent)
        return add_text(r, text);
    r->indent = indent;
    if (*text != '[' || !close)
        return open_entry(r, text);
    *close = '\0';
    r->open = NULL;
    snprintf(r->section, sizeof r->section, "%s", trimmed(text + 1));
    return LS_OK;
}

ls_status ls_ini_read(json_t *entries, const char *path)
{
    reader r = {.entries = entries};
    ls_status status = ls_lines_open_any(&r.lines, path);
    while (status == LS_OK && (status = ls_lines_next(&r.lines)) == LS_OK && r.lines.text)
        status = read_line(&r);
    ls_lines_close(&r.lines);
    return status;
}
