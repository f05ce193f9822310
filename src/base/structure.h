/* Lists and maps as people type them. Spellings of one value, such as 1e2 and 100 or None and ~, give equal JSON. */
#pragma once

#include <jansson.h>
#include <yaml.h>

#include "base/common.h"

/* Reads the rest of the value that starts with `first`. The message says neither file nor line. */
ls_status ls_read_yaml_value(json_t **out, yaml_parser_t *parser, const yaml_event_t *first);

/* A Python literal, or YAML on one line; any other text is a string. NULL when out of memory. */
json_t *ls_parse_literal(const char *text);
