/* Files in ConfigArgParse's format, such as config.conf: `--key=value`, `key = value`, `--key value` or a bare switch
 * on each line. # and ; begin comments. */
#include <string.h>
#include <strings.h>

#include "base/structure.h"
#include "cli/cli.h"

#define SPACES " \t"
#define LINE_ENDS "\r\n"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

static size_t mark_length(const char *text)
{
    return strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0 ? strlen(BYTE_ORDER_MARK) : 0;
}

/* The first line that says anything tells, since no YAML map begins so. */
bool ls_is_flag_file(const char *path, const char *text)
{
    text += mark_length(text);
    while (*(text += strspn(text, SPACES LINE_ENDS)) == '#')
        text += strcspn(text, LINE_ENDS);
    const char *ending = strrchr(path, '.'), *after_key = text + strcspn(text, ":=" SPACES LINE_ENDS);
    const bool named_so = ending && (strcasecmp(ending, ".conf") == 0 || strcasecmp(ending, ".ini") == 0);
    const bool may_be_yaml =
        after_key[strspn(after_key, SPACES)] == ':' || *text == '{' || strncmp(text, "---", 3) == 0;
    return *text == ';' || (!may_be_yaml && (named_so || ls_is_flag(text)));
}

static char *take_value(char *text)
{
    char *close = *text == '"' || *text == '\'' ? strchr(text + 1, *text) : NULL;
    if (close && strchr("#;", close[1 + strspn(close + 1, SPACES)])) { /* or the line's end */
        *close = '\0';
        return text + 1;
    }
    char *end = text;
    while (*end && !(strchr("#;", *end) && strchr(SPACES, end[-1])))
        end++;
    while (end > text && strchr(SPACES, end[-1]))
        end--;
    *end = '\0';
    return text;
}

static ls_status read_line(json_t *pairs, const char *path, int number, char *line)
{
    char *key = line + strspn(line, SPACES), *key_end = key + strcspn(key, ":=#;" SPACES);
    if (!*key || strchr("#;[", *key))
        return LS_OK;
    if (key_end == key || strchr("#;", *key_end ? *key_end : ' '))
        return LS_FAIL(LS_BAD_INPUT,
                       "%s, line %d: expected `--name=value` or `--switch`, with a space before a comment", path,
                       number);
    char *rest = key_end + strspn(key_end, SPACES);
    const bool has_sign = *rest == '=' || *rest == ':';
    const char *text = take_value(rest + has_sign + strspn(rest + has_sign, SPACES));
    text = has_sign || *text ? text : "true";
    json_t *pair = json_pack("{so si so so}", "key", json_stringn_nocheck(key, (size_t)(key_end - key)), "line", number,
                             "text", json_string_nocheck(text), "value", ls_parse_literal(text));
    return json_array_append_new(pairs, pair) ? LS_OUT_OF_MEMORY() : LS_OK;
}

ls_status ls_read_flag_file(json_t *pairs, const char *path, char *text)
{
    text += mark_length(text);
    for (int number = 1; *text; number++) {
        char *line = text, *end = text + strcspn(text, LINE_ENDS);
        text = end + (end[0] == '\r' && end[1] == '\n' ? 2 : *end != '\0');
        *end = '\0';
        LS_TRY(read_line(pairs, path, number, line));
    }
    return LS_OK;
}
