/* One model's part of huggingface_hub's cache:
 *
 *   models--OWNER--NAME/refs/main                 a commit
 *                       blobs/ETAG                the files
 *                       snapshots/COMMIT/FILE     links to them
 *                       .no_exist/COMMIT/FILE     empty, for a file that the model does not have
 *   .locks/models--OWNER--NAME/ETAG.lock          held for a download
 */
#pragma once

#include "base/files.h"
#include "lockstep/recipe.h"

typedef struct t5_cache {
    char model[200];
    ls_path folder, locks;
    char commit[64]; /* empty if there is none */
} t5_cache;

/* Only reads. */
void t5_cache_open(t5_cache *out, const char *root, const char *model);
ls_path t5_cache_path(const t5_cache *cache, const char *file);
bool t5_cache_knows_absent(const t5_cache *cache, const char *file);

/* Moves to the hub's newest commit. */
ls_status t5_cache_update(t5_cache *cache, const char *file);
/* Gets the file, or notes that there is none. */
ls_status t5_cache_fetch(const t5_cache *cache, const char *file, const ls_settings *settings);
