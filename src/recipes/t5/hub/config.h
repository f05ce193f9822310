/* config.json, in both directions. */
#pragma once

#include <jansson.h>

#include "recipes/t5/shape.h"

extern const t5_shape t5_tiny_shape;

/* `own_head` is what the file says; the weights may overrule it. */
ls_status t5_config_read(t5_shape *out, const json_t *config, const char *path);
/* NULL when out of memory. */
json_t *t5_config_json(const t5_shape *shape);
