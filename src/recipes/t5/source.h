/* Where a model comes from: a Hugging Face folder, a hub name, a run, or --preset tiny. */
#pragma once

#include "lockstep/recipe.h"
#include "recipes/t5/shape.h"
#include "recipes/t5/tokens.h"

typedef struct t5_source {
    t5_shape shape;
    t5_tokenizer *tokenizer;
    char summary[160]; /* for the opening lines */
    struct t5_origin *origin;
} t5_source;

/* From the assets if they hold a model, and otherwise from the settings; the assets then get it, unless `keep` is NULL.
 * Checks every tensor's name and shape. Close it even if this fails; a zeroed one may be closed too. */
ls_status t5_source_open(t5_source *out, const ls_settings *settings, const ls_assets *assets, ls_assets *keep);
void t5_source_close(t5_source *source);

/* The recipe's `pretrained` and `publish`, for a `self` that begins with its t5_source. */
ls_status t5_source_weight(void *self, const char *name, float *values, int64_t count, int64_t *given);
const ls_file *t5_source_files(const void *self);
