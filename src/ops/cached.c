/* Attention within a step of a search. It has no backward pass. */
#include "backends/decode.h"
#include "ops/beams.h"
#include "ops/buckets.h"
#include "ops/linear.h"

static bool require_queries(ls_tape *tape, const char *op, const ls_beams *beams, const ls_tensor *q, int64_t heads)
{
    return LS_REQUIRE(tape, beams && q && q->value && q->rows == beams->rows,
                      "%s needs a row of values for each beam of a search", op) &&
           LS_REQUIRE(tape, heads > 0 && q->cols % heads == 0, "%s: %ld heads do not divide %ld columns", op, heads,
                      q->cols);
}

/* The first step makes the caches, and later ones find them in the same order. */
static ls_cache *next_cache(ls_tape *tape, ls_beams *beams, const ls_tensor *source, int64_t cols)
{
    ls_cache *cache = beams->length == 1 ? ls_tape_take(tape, 1, sizeof *cache) : *beams->next_cache;
    if (cache && beams->length == 1)
        *cache = (ls_cache){.cols = cols, .source = source};
    if (!LS_REQUIRE(tape, cache && cache->source == source && cache->cols == cols,
                    "a decoder must attend in the same way at each step"))
        return NULL;
    *beams->next_cache = cache;
    beams->next_cache = &cache->next;
    return cache;
}

static ls_tensor *attend(ls_tape *tape, const ls_beams *beams, const ls_tensor *q, ls_tiled_spec spec, ls_cached_args a)
{
    const int64_t weights = q->rows->count * spec.heads * a.longest;
    a.weights = ls_tape_floats(tape, weights);
    ls_tensor *y = ls_tape_tensor(tape, q->rows, q->cols, false);
    if (!y)
        return NULL;
    a.out = y->value;
    a.q = q->value;
    a.queries = beams->offsets;
    a.samples = (int32_t)q->rows->samples.count;
    a.rows = (int32_t)q->rows->count;
    a.heads = (int32_t)spec.heads;
    a.width = (int32_t)(q->cols / spec.heads);
    a.scale = spec.scale;
    LS_LAUNCH(tape->device, cached_attention, &a);
    ls_tape_release(tape, a.weights, weights);
    return y;
}

static void add_bias(ls_tape *tape, ls_cached_args *a, ls_tiled_spec spec)
{
    const ls_slot *table = ls_tape_slot(tape, "ls_attend_to_past", spec.bias.table);
    int32_t *ids = ls_tape_take(tape, a->longest, sizeof *ids);
    const ls_buckets buckets = {table ? table->rows : 0, spec.bias.max_distance, true};
    if (!LS_REQUIRE(tape, table && table->cols == spec.heads && ls_buckets_valid(buckets),
                    "ls_attend_to_past: the bias needs a column for each head, and buckets that suit its distance"))
        return;
    ls_fill_buckets(ids, buckets, 1 - a->longest, a->longest);
    a->bias = table->value;
    a->buckets = ls_tape_upload(tape, ids, a->longest, sizeof *ids);
}

static void remember(ls_tape *tape, const ls_beams *beams, float **cache, const ls_tensor *x)
{
    if (!*cache)
        *cache = ls_tape_floats(tape, beams->most_slots * x->cols);
    if (*cache)
        LS_LAUNCH(tape->device, copy, &(ls_copy){*cache + beams->first_slot * x->cols, x->value, NULL, 1, ls_size(x)});
}

ls_tensor *ls_attend_to_past(ls_tape *tape, ls_beams *beams, ls_tensor *queries, ls_tensor *keys, ls_tensor *values,
                             ls_tiled_spec spec)
{
    if (!require_queries(tape, __func__, beams, queries, spec.heads) || !LS_REQUIRE_VALUES(tape, keys) ||
        !LS_REQUIRE_VALUES(tape, values) || !LS_REQUIRE_SAME_SHAPE(tape, queries, keys) ||
        !LS_REQUIRE_SAME_SHAPE(tape, queries, values))
        return NULL;
    ls_cache *cache = next_cache(tape, beams, NULL, queries->cols);
    if (!cache)
        return NULL;
    remember(tape, beams, &cache->keys, keys);
    remember(tape, beams, &cache->values, values);
    ls_cached_args a = {.k = cache->keys, .v = cache->values, .places = beams->places};
    a.longest = (int32_t)beams->length;
    if (spec.bias.table)
        add_bias(tape, &a, spec);
    return attend(tape, beams, queries, spec, a);
}

static float *project_source(ls_tape *tape, ls_tensor *source, ls_dense layer, int64_t cols)
{
    const ls_tensor *y = ls_project(tape, "ls_attend_to_source", source, layer);
    return y && LS_REQUIRE(tape, y->cols == cols, "ls_attend_to_source: %s gives %ld columns, and the queries have %ld",
                           layer.weight->name, y->cols, cols)
               ? y->value
               : NULL;
}

ls_tensor *ls_attend_to_source(ls_tape *tape, ls_beams *beams, ls_tensor *queries, ls_attended source,
                               ls_tiled_spec spec)
{
    if (!require_queries(tape, __func__, beams, queries, spec.heads) || !LS_REQUIRE_VALUES(tape, source.rows))
        return NULL;
    const ls_groups samples = source.rows->rows->samples;
    int64_t longest = 0;
    for (int64_t s = 0; s < samples.count; s++) {
        const int64_t keys = samples.offsets[s + 1] - samples.offsets[s];
        if (!LS_REQUIRE(tape, keys > 0, "ls_attend_to_source: each sample needs a row of the source"))
            return NULL;
        longest = ls_max(longest, keys);
    }
    ls_cache *cache = next_cache(tape, beams, source.rows, queries->cols);
    if (!cache)
        return NULL;
    if (!cache->keys) {
        cache->keys = project_source(tape, source.rows, source.keys, cache->cols);
        cache->values = project_source(tape, source.rows, source.values, cache->cols);
        cache->offsets = ls_tape_offsets(tape, samples);
    }
    const ls_cached_args a = {
        .k = cache->keys, .v = cache->values, .keys = cache->offsets, .longest = (int32_t)longest};
    return attend(tape, beams, queries, spec, a);
}
