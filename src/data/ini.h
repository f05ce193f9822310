/* INI files, as Python's configparser reads them. */
#pragma once

#include <jansson.h>

#include "base/common.h"

enum { LS_MAX_INI_LINES = 4096, LS_MAX_INI_VALUE_BYTES = 4096 };

/* Adds "section.key", in lower case, to the object for each entry: {"text": its value, "line": where it starts}. */
ls_status ls_ini_read(json_t *entries, const char *path);
