/* --config: a YAML map from settings to single values. */
#include <errno.h>
#include <string.h>
#include <yaml.h>

#include "base/files.h"
#include "cli/cli.h"

enum { MAX_CONFIG_BYTES = 1 << 20 };

typedef struct config {
    ls_settings *settings;
    unsigned command;
    const char *path;
    FILE *file;
    size_t bytes;
    bool in_map;
    ls_entry *entry; /* whose value comes next */
    char origin[PATH_MAX];
    ls_path *model; /* when only that is sought */
    bool at_value, at_model;
} config;

static int read_some(void *context, unsigned char *buffer, size_t size, size_t *got)
{
    config *c = context;
    *got = fread(buffer, 1, size, c->file);
    c->bytes += *got;
    return !ferror(c->file) && c->bytes <= MAX_CONFIG_BYTES;
}

static ls_status take_scalar(config *c, const yaml_event_t *event)
{
    const char *text = (const char *)event->data.scalar.value;
    size_t length;
    const bool null =
        event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE && (!*text || ls_find_in_list("~|null", text, &length));
    ls_entry *entry = c->entry;
    c->entry = NULL;
    if (entry)
        return null ? LS_OK : ls_entry_assign(entry, text, LS_FROM_FILE, c->origin);
    if (!c->in_map)
        return null ? LS_OK
                    : LS_FAIL(LS_BAD_INPUT, "%s, line %zu: expected `name: value`, with a space after the colon",
                              c->path, event->start_mark.line + 1);
    snprintf(c->origin, sizeof c->origin, "%.100s (%s, line %zu)", text, c->path, event->start_mark.line + 1);
    LS_TRY(ls_settings_find(&c->entry, c->settings, c->command, text + strspn(text, "-"), c->origin));
    return strcmp(c->entry->row.name, "config") != 0
               ? LS_OK
               : LS_FAIL(LS_BAD_INPUT, "%s: one file cannot name another", c->origin);
}

static ls_status peek_scalar(config *c, const char *text)
{
    if (c->at_value && c->at_model)
        snprintf(c->model->text, sizeof c->model->text, "%s", text);
    c->at_model = ls_same_spelling(text, "model", strlen("model"));
    c->at_value = !c->at_value;
    return LS_OK;
}

static ls_status take_event(config *c, const yaml_event_t *event)
{
    if (event->type == YAML_SCALAR_EVENT)
        return c->model ? peek_scalar(c, (const char *)event->data.scalar.value) : take_scalar(c, event);
    if (event->type == YAML_SEQUENCE_START_EVENT || event->type == YAML_ALIAS_EVENT ||
        (event->type == YAML_MAPPING_START_EVENT && c->in_map))
        return LS_FAIL(LS_BAD_INPUT, "%s, line %zu: each setting is `name: value`, with no list, nested map or alias",
                       c->path, event->start_mark.line + 1);
    c->in_map = event->type == YAML_MAPPING_START_EVENT;
    return LS_OK;
}

static ls_status read_events(config *c, yaml_parser_t *parser)
{
    for (bool ended = false; !ended;) {
        yaml_event_t event;
        if (!yaml_parser_parse(parser, &event)) {
            if (ferror(c->file) || c->bytes > MAX_CONFIG_BYTES)
                return LS_FAIL(LS_BAD_INPUT, "cannot read %s: %s", c->path,
                               ferror(c->file) ? strerror(errno) : "it is over 1 MiB");
            if (parser->error == YAML_READER_ERROR)
                return LS_FAIL(LS_BAD_INPUT, "%s, byte %zu: %s; save it as UTF-8", c->path, parser->problem_offset + 1,
                               parser->problem);
            return LS_FAIL(LS_BAD_INPUT, "%s, line %zu: not YAML: %s", c->path, parser->problem_mark.line + 1,
                           parser->problem);
        }
        const ls_status status = take_event(c, &event);
        ended = event.type == YAML_STREAM_END_EVENT;
        yaml_event_delete(&event);
        LS_TRY(status);
    }
    return LS_OK;
}

static ls_status read_file(config *c)
{
    c->file = fopen(c->path, "re");
    if (!c->file)
        return LS_FAIL(LS_BAD_INPUT, "cannot read %s: %s", c->path, strerror(errno));
    yaml_parser_t parser;
    ls_status status = yaml_parser_initialize(&parser) ? LS_OK : LS_OUT_OF_MEMORY();
    if (status == LS_OK) {
        yaml_parser_set_input(&parser, read_some, c);
        status = read_events(c, &parser);
        yaml_parser_delete(&parser);
    }
    fclose(c->file);
    return status;
}

ls_status ls_read_config(ls_settings *settings, unsigned command, const char *path)
{
    return read_file(&(config){settings, command, path});
}

ls_status ls_peek_config_model(ls_path *model, const char *path)
{
    return read_file(&(config){.path = path, .model = model});
}
