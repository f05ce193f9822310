/* The files of a model on the hub. */
#pragma once

#include "data/http.h"
#include "lockstep/recipe.h"

typedef struct t5_remote {
    const char *model, *file;
    bool exists;
    char commit[64], etag[128]; /* hexadecimal; a file that does not exist may have no commit */
    int64_t size;
    char url[LS_URL_SIZE];
} t5_remote;

/* `revision` is main or a commit. */
ls_status t5_remote_find(t5_remote *out, const char *model, const char *revision, const char *file);
/* Goes on from what the open file holds. Leaves it whole and checked, or else fit for the next attempt. */
ls_status t5_remote_fetch(const t5_remote *remote, int descriptor, const ls_settings *settings);

bool t5_is_hash(const char *text);
