/* --config and --config-files: YAML maps from settings to values, or files of flags. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/structure.h"
#include "cli/cli.h"

enum { MAX_CONFIG_BYTES = 1 << 20 };

/* A file is kept as an array of pairs. A pair's `text` is a single value as typed; a list, a map and ~ have none. */
typedef struct reader {
    const char *path;
    yaml_parser_t parser;
    bool in_map;
    json_t *pairs, *open_pair;
} reader;

static const char *scalar_text(const yaml_event_t *event)
{
    if (event->type != YAML_SCALAR_EVENT)
        return NULL;
    size_t length;
    const char *text = (const char *)event->data.scalar.value;
    const bool plain = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    return plain && (!*text || ls_find_in_list("~|null", text, &length)) ? NULL : text;
}

static ls_status take_event(reader *r, const yaml_event_t *event)
{
    const char *text = scalar_text(event);
    json_t *pair = r->open_pair, *value;
    r->open_pair = NULL;
    if (pair) {
        LS_TRY(ls_read_yaml_value(&value, &r->parser, event));
        return json_object_update_new(pair, json_pack("{so ss*}", "value", value, "text", text)) ? LS_OUT_OF_MEMORY()
                                                                                                 : LS_OK;
    }
    if (r->in_map && text) {
        r->open_pair = json_pack("{ss si}", "key", text, "line", (int)event->start_mark.line + 1);
        return json_array_append_new(r->pairs, r->open_pair) ? LS_OUT_OF_MEMORY() : LS_OK;
    }
    if (text || event->type == YAML_SEQUENCE_START_EVENT || (r->in_map && event->type != YAML_MAPPING_END_EVENT))
        return LS_FAIL(LS_BAD_INPUT, "expected `name: value`, with a space after the colon");
    r->in_map = event->type == YAML_MAPPING_START_EVENT;
    return LS_OK;
}

static ls_status refuse_syntax(const reader *r)
{
    const yaml_parser_t *parser = &r->parser;
    if (!parser->problem)
        return LS_OUT_OF_MEMORY();
    if (parser->error == YAML_READER_ERROR)
        return LS_FAIL(LS_BAD_INPUT, "%s, byte %zu: %s; save it as UTF-8", r->path, parser->problem_offset + 1,
                       parser->problem);
    if (parser->context && strstr(parser->context, "flow"))
        return LS_FAIL(LS_BAD_INPUT, "%s, line %zu: not YAML: %s. An interval needs quotes, as in \"[5,inf)\"", r->path,
                       parser->context_mark.line + 1, parser->problem);
    return LS_FAIL(LS_BAD_INPUT, "%s, line %zu: not YAML: %s", r->path, parser->problem_mark.line + 1, parser->problem);
}

static ls_status read_events(reader *r)
{
    for (bool ended = false; !ended;) {
        yaml_event_t event;
        const ls_status status = yaml_parser_parse(&r->parser, &event) ? take_event(r, &event) : LS_BAD_INPUT;
        const size_t line = event.start_mark.line + 1;
        ended = event.type == YAML_STREAM_END_EVENT;
        yaml_event_delete(&event);
        if (status != LS_OK)
            return r->parser.error ? refuse_syntax(r) : LS_FAIL(status, "%s, line %zu: %s", r->path, line, ls_error());
    }
    return LS_OK;
}

static ls_status read_yaml(json_t *pairs, const char *path, const char *text, size_t size)
{
    reader r = {path, .pairs = pairs};
    if (!yaml_parser_initialize(&r.parser))
        return LS_OUT_OF_MEMORY();
    yaml_parser_set_input_string(&r.parser, (const unsigned char *)text, size);
    const ls_status status = read_events(&r);
    yaml_parser_delete(&r.parser);
    return status;
}

static ls_status read_pairs(json_t *pairs, const char *path, FILE *file, char *text)
{
    const size_t size = fread(text, 1, MAX_CONFIG_BYTES + 1, file);
    if (ferror(file) || size > MAX_CONFIG_BYTES)
        return LS_FAIL(LS_BAD_INPUT, "cannot read %s: %s", path,
                       ferror(file) ? strerror(errno) : "it is over 1 MiB; is it the file that you meant?");
    text[size] = '\0';
    return strlen(text) == size && ls_is_flag_file(path, text) ? ls_read_flag_file(pairs, path, text)
                                                               : read_yaml(pairs, path, text, size);
}

static ls_status read_file(json_t **pairs, json_t *configs, const char *path, int index)
{
    if (index == LS_MAX_CONFIG_FILES)
        return LS_FAIL(LS_BAD_INPUT, "there may be %d configuration files at most; join some", LS_MAX_CONFIG_FILES);
    if ((*pairs = json_object_get(configs, path)))
        return LS_OK;
    if (json_object_set_new_nocheck(configs, path, *pairs = json_array()) != 0)
        return LS_OUT_OF_MEMORY();
    FILE *file = fopen(path, "re");
    if (!file)
        return LS_FAIL(LS_BAD_INPUT, "cannot read %s: %s", path, strerror(errno));
    char *text = malloc(MAX_CONFIG_BYTES + 1);
    const ls_status status = text ? read_pairs(*pairs, path, file, text) : LS_OUT_OF_MEMORY();
    free(text);
    fclose(file);
    return status;
}

/* Path `index` among those of --config-files and then --config; empty past the last. */
static ls_path nth_path(const char *several, const char *one, int index)
{
    ls_path path = {""};
    const char *gaps = several && ls_exists(several) ? "" : " ";
    for (several = several ? several : ""; *(several += strspn(several, gaps)); several += strcspn(several, gaps))
        if (index-- == 0)
            snprintf(path.text, sizeof path.text, "%.*s", (int)strcspn(several, gaps), several);
    if (one && index == 0)
        snprintf(path.text, sizeof path.text, "%s", one);
    if (strncmp(path.text, "~/", 2) == 0 && getenv("HOME"))
        return ls_path_join(getenv("HOME"), path.text + 2);
    return path;
}

static const char *member(const json_t *pair, const char *name)
{
    return json_string_value(json_object_get(pair, name));
}

static ls_status apply(ls_settings *settings, unsigned command, const json_t *pair, const char *path, ls_source source)
{
    const char *key = member(pair, "key"), *text = member(pair, "text");
    const json_t *value = json_object_get(pair, "value");
    char origin[PATH_MAX];
    snprintf(origin, sizeof origin, "%.100s (%s, line %d)", key, path,
             (int)json_integer_value(json_object_get(pair, "line")));
    ls_entry *entry;
    LS_TRY(ls_settings_find(&entry, settings, command, key + strspn(key, "-"), origin));
    if (strcmp(entry->row.name, "config") == 0 || strcmp(entry->row.name, "config-files") == 0)
        return LS_FAIL(LS_BAD_INPUT, "%s: one file cannot name another", origin);
    if (entry->row.type == LS_STRUCTURE || (entry->row.type == LS_WORDS && json_is_array(value))) {
        char *literal = ls_value_text(&entry->row, value);
        const ls_status status = literal ? ls_entry_assign(entry, literal, source, origin) : LS_OUT_OF_MEMORY();
        free(literal);
        return status;
    }
    if (text)
        return ls_entry_assign(entry, text, source, origin);
    if (!json_is_null(value))
        return LS_FAIL(LS_BAD_INPUT, "%s takes one value, with no list, nested map or alias", origin);
    ls_entry_forget(entry, source);
    return LS_OK;
}

ls_status ls_read_configs(ls_settings *settings, unsigned command, json_t *configs)
{
    const char *several = ls_text(settings, "config-files"), *one = ls_text(settings, "config");
    ls_path path;
    for (int i = 0; path = nth_path(several, one, i), *path.text; i++) {
        json_t *pairs;
        LS_TRY(read_file(&pairs, configs, path.text, i));
        for (size_t j = 0; j < json_array_size(pairs); j++)
            LS_TRY(apply(settings, command, json_array_get(pairs, j), path.text, (ls_source)(LS_FROM_FILE + i)));
    }
    return LS_OK;
}

ls_status ls_peek_config_model(const char **model, int count, char *const *words, json_t *configs)
{
    const char *several = ls_peek_flag("config-files", count, words), *one = ls_peek_flag("config", count, words);
    ls_path path;
    for (int i = 0; path = nth_path(several, one, i), *path.text; i++) {
        json_t *pairs;
        LS_TRY(read_file(&pairs, configs, path.text, i));
        for (size_t j = 0; j < json_array_size(pairs); j++)
            if (ls_same_spelling(member(json_array_get(pairs, j), "key"), "model", strlen("model")))
                *model = member(json_array_get(pairs, j), "text");
    }
    return LS_OK;
}
