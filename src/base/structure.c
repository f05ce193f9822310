#include "base/structure.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/files.h"
#include "base/settings.h"

enum { MAX_DEPTH = 8 };

static json_t *plain_scalar(const char *text)
{
    size_t length;
    if (!*text || ls_find_in_list("~|null|none", text, &length))
        return json_null();
    if (ls_find_in_list("true|false", text, &length))
        return json_boolean(ls_parse_truth(text));
    const char *rest;
    const double number = ls_leading_number(text, &rest);
    const bool is_id = (text[0] == '0' && isalnum((unsigned char)text[1])) || fabs(number) >= 0x1p53;
    if (isnan(number) || *rest || is_id)
        return json_string_nocheck(text);
    return number == floor(number) ? json_integer((json_int_t)number) : json_real(ls_json_rounded(number));
}

static ls_status add_member(json_t *parent, json_t **key, json_t *value)
{
    if (json_is_array(parent))
        return json_array_append_new(parent, value) == 0 ? LS_OK : LS_OUT_OF_MEMORY();
    if (!*key) {
        *key = value;
        return json_is_string(value) ? LS_OK : LS_FAIL(LS_BAD_INPUT, "a key of a map must be a name");
    }
    const char *name = json_string_value(*key);
    const ls_status status = json_object_get(parent, name)          ? LS_FAIL(LS_BAD_INPUT, "%s is there twice", name)
                             : json_object_set(parent, name, value) ? LS_OUT_OF_MEMORY()
                                                                    : LS_OK;
    json_decref(value);
    json_decref(*key);
    *key = NULL;
    return status;
}

// NOLINTNEXTLINE(misc-no-recursion): MAX_DEPTH bounds it
static ls_status read_value(json_t **out, yaml_parser_t *parser, const yaml_event_t *first, int depth)
{
    *out = NULL;
    if (first->type == YAML_SCALAR_EVENT) {
        const char *text = (const char *)first->data.scalar.value;
        *out = first->data.scalar.style == YAML_PLAIN_SCALAR_STYLE ? plain_scalar(text) : json_string(text);
        return *out ? LS_OK : LS_OUT_OF_MEMORY();
    }
    if (first->type == YAML_ALIAS_EVENT)
        return LS_FAIL(LS_BAD_INPUT, "an alias (*name) is not read; write the value out");
    if (depth == MAX_DEPTH)
        return LS_FAIL(LS_BAD_INPUT, "lists and maps may be %d deep at most; look for a lost bracket", MAX_DEPTH);
    json_t *parent = first->type == YAML_MAPPING_START_EVENT ? json_object() : json_array(), *key = NULL;
    ls_status status = parent ? LS_OK : LS_OUT_OF_MEMORY();
    for (bool ended = false; status == LS_OK && !ended;) {
        yaml_event_t event;
        json_t *member;
        if (!yaml_parser_parse(parser, &event))
            status = parser->problem ? LS_FAIL(LS_BAD_INPUT, "not YAML: %s", parser->problem) : LS_OUT_OF_MEMORY();
        ended = event.type == YAML_MAPPING_END_EVENT || event.type == YAML_SEQUENCE_END_EVENT;
        if (status == LS_OK && !ended && (status = read_value(&member, parser, &event, depth + 1)) == LS_OK)
            status = add_member(parent, &key, member);
        yaml_event_delete(&event);
    }
    json_decref(key);
    if (status == LS_OK)
        *out = parent;
    else
        json_decref(parent);
    return status;
}

ls_status ls_read_yaml_value(json_t **out, yaml_parser_t *parser, const yaml_event_t *first)
{
    return read_value(out, parser, first, 0);
}

json_t *ls_parse_literal(const char *text)
{
    yaml_parser_t parser;
    if (!*text || !strchr("[{'\"", *text))
        return plain_scalar(text);
    if (!yaml_parser_initialize(&parser))
        return NULL;
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, strlen(text));
    /* One value is five events: it, between the starts and ends of a stream and of a document. */
    json_t *value = NULL;
    bool whole = true;
    for (int i = 0; i < 5 && whole; i++) {
        yaml_event_t event;
        whole = yaml_parser_parse(&parser, &event) && (i != 2 || read_value(&value, &parser, &event, 0) == LS_OK) &&
                (i != 4 || event.type == YAML_STREAM_END_EVENT);
        yaml_event_delete(&event);
    }
    const bool starved = parser.error == YAML_MEMORY_ERROR;
    yaml_parser_delete(&parser);
    if (whole)
        return value;
    json_decref(value);
    return starved ? NULL : json_string_nocheck(text);
}
