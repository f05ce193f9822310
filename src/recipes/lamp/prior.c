/* The prior graph: a label sees itself, and those that share a training row with it. Its asset is the words of an
 * ls_attention_mask, each as eight hexadecimal digits. */
#include <stdlib.h>
#include <string.h>

#include "recipes/lamp/lamp.h"

#define ASSET "label-graph"

enum { DIGITS = 8 };

static void set_bit(uint32_t *row, int64_t label)
{
    row[label / 32] |= 1U << label % 32;
}

static bool has_bit(const uint32_t *row, int64_t label)
{
    return row[label / 32] >> label % 32 & 1;
}

/* `own` is room for one row, and is zero. */
static void join_labels(uint32_t *graph, uint32_t *own, int64_t words, const int32_t *first, const int32_t *end)
{
    for (const int32_t *label = first; label < end; label++)
        set_bit(own, *label);
    for (const int32_t *label = first; label < end; label++)
        for (int64_t w = 0; w < words; w++)
            graph[*label * words + w] |= own[w];
    memset(own, 0, (size_t)words * sizeof *own);
}

ls_status lamp_find_prior(const lamp_data *data, ls_assets *assets)
{
    if (ls_asset(assets, ASSET))
        return LS_OK;
    const int64_t labels = data->schema.labels, words = ls_ceil_div(labels, 32);
    const lamp_examples *rows = &data->splits[LS_TRAIN];
    uint32_t *graph = calloc((size_t)((labels + 1) * words), sizeof *graph);
    char *text = graph ? malloc((size_t)(labels * words * DIGITS + 1)) : NULL;
    for (int64_t i = 0; text && i < labels; i++)
        set_bit(graph + i * words, i);
    for (int64_t i = 0; text && i < rows->count; i++)
        join_labels(graph, graph + labels * words, words, rows->labels.at + rows->labels.starts[i],
                    rows->labels.at + rows->labels.starts[i + 1]);
    for (int64_t i = 0; text && i < labels * words; i++)
        snprintf(text + i * DIGITS, DIGITS + 1, "%08x", graph[i]);
    const ls_status status = text ? ls_asset_put(assets, ASSET, text) : LS_OUT_OF_MEMORY();
    free(text);
    free(graph);
    return status;
}

ls_status lamp_read_prior(lamp *l, const ls_assets *assets)
{
    const int64_t labels = l->data.schema.labels, words = ls_ceil_div(labels, 32);
    const char *text = ls_asset(assets, ASSET);
    const size_t length = (size_t)(labels * words * DIGITS);
    bool whole = text && strspn(text, "0123456789abcdef") == length && !text[length];
    l->prior = calloc((size_t)(labels * words), sizeof *l->prior);
    if (!l->prior)
        return LS_OUT_OF_MEMORY();
    for (int64_t i = 0; whole && i < labels * words; i++) {
        char word[DIGITS + 1] = "";
        memcpy(word, text + i * DIGITS, DIGITS);
        l->prior[i] = (uint32_t)strtoul(word, NULL, 16);
    }
    for (int64_t i = 0; whole && i < labels; i++)
        whole = has_bit(l->prior + i * words, i);
    return whole ? LS_OK
                 : LS_FAIL(LS_BAD_INPUT, "the run's assets are damaged: they lack a graph of its %ld labels", labels);
}
