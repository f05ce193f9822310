/* What bounds a walk through folders that follows links. */
#pragma once

#include <jansson.h>
#include <sys/stat.h>

#include "base/common.h"

enum { LS_MAX_FOLDER_DEPTH = 64, LS_MAX_FOLDER_VISITS = 1000 };

/* Call it on entering each folder. `visits` is an object that starts empty. */
ls_status ls_enter_folder(json_t *visits, const char *path, const struct stat *info, int depth);
