/* The data of a recommender, as both recipes see it: filtered, numbered, ordered and split (docs/recommenders.md). */
#pragma once

#include "base/memory.h"
#include "base/names.h"
#include "lockstep/recipe.h"

typedef enum rec_kind {
    REC_SEQUENTIAL, /* each row but a user's first is a sample; that first row counts as training */
    REC_KNOWLEDGE,  /* each row is a sample, and there is a graph */
} rec_kind;

/* Id 0 is padding in every id space, and every count includes it. */
typedef struct rec_sizes {
    int64_t users, items;
    int64_t entities, relations; /* items are the first entities; the last relation joins users and items */
} rec_sizes;

typedef struct rec_triple {
    int32_t head, relation, tail;
} rec_triple;

typedef struct rec_catalogue {
    rec_sizes sizes;
    /* User u's rows of a split are item[bounds[3 u + split]] up to item[bounds[3 u + split + 1]]: so training, then
     * validation, then test, each in the configured order. */
    int64_t *bounds;
    int32_t *item;
    rec_triple *triples;
    int64_t triple_count;
    ls_names *user_tokens, *item_tokens;
    ls_arena arena;
} rec_catalogue;

static inline ls_range rec_rows(const rec_catalogue *c, int64_t user, ls_split first, ls_split last)
{
    return (ls_range){c->bounds[3 * user + first], c->bounds[3 * user + last + 1]};
}

/* Reads what the settings name. Fills in the dataset's fingerprint, bytes, summary, eval_epochs and next, and keeps the
 * sizes as an asset. If that asset is there already, the data must number everything in the same way. */
ls_status rec_load(rec_catalogue *c, rec_kind kind, const ls_settings *settings, ls_assets *assets, ls_dataset *data);
ls_status rec_read_sizes(rec_sizes *sizes, const ls_assets *assets);
/* A zeroed catalogue may be freed. */
void rec_free(rec_catalogue *c);

/* The whole catalogue, as the run's attachment: `predict` then needs no data. */
void rec_write(FILE *file, const rec_catalogue *c);
ls_status rec_read(rec_catalogue *c, const ls_assets *assets);
