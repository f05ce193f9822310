/* Bringing each feature to a mean of 0 and a deviation of 1 over the training rows. The asset is a JSON list with
 * [mean, deviation] for each feature; an empty asset stands for none. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/settings.h"
#include "recipes/lamp/lamp.h"

#define ASSET "feature-scales"
#define LARGEST_PLAIN_VALUE 10
#define LEAST_DEVIATION 1e-30

static bool has_large_values(const lamp_data *data, float *row)
{
    for (int64_t i = 0; i < data->splits[LS_TRAIN].count; i++) {
        const int64_t count = lamp_entries(&data->splits[LS_TRAIN], i, NULL, row);
        for (int64_t entry = 0; entry < count; entry++)
            if (fabsf(row[entry]) > LARGEST_PLAIN_VALUE)
                return true;
    }
    return false;
}

typedef struct moments {
    double mean, squares;
} moments;

static char *describe(const moments *all, int64_t features, int64_t rows)
{
    json_t *list = json_array();
    int failed = 0;
    for (const moments *m = all; m < all + features; m++) {
        const double deviation = sqrt(m->squares / (double)rows);
        failed |= json_array_append_new(list, json_pack("[ff]", m->mean, deviation > LEAST_DEVIATION ? deviation : 1));
    }
    char *text = failed ? NULL : json_dumps(list, JSON_COMPACT | JSON_REAL_PRECISION(9));
    json_decref(list);
    return text;
}

static ls_status measure(const lamp_data *data, float *row, ls_assets *assets)
{
    const int64_t features = data->schema.features, rows = data->splits[LS_TRAIN].count;
    moments *all = calloc((size_t)features, sizeof *all);
    for (int64_t i = 0; all && i < rows; i++) {
        lamp_vector(&data->schema, &data->splits[LS_TRAIN], i, row);
        for (int64_t f = 0; f < features; f++) {
            const double step = (double)row[f] - all[f].mean;
            all[f].mean += step / (double)(i + 1);
            all[f].squares += step * ((double)row[f] - all[f].mean);
        }
    }
    char *text = all ? describe(all, features, rows) : NULL;
    const ls_status status = text ? ls_asset_put(assets, ASSET, text) : LS_OUT_OF_MEMORY();
    free(text);
    free(all);
    return status;
}

/* Weights from elsewhere go on with the inputs that they know. */
static ls_status decide(const lamp *l, ls_settings *settings, bool inherited, float *row)
{
    const bool may =
        !l->graph_encoder && l->data.schema.features <= LAMP_MOST_DENSE_FEATURES && !ls_is_set(settings, "init-from");
    const bool needed = may && has_large_values(&l->data, row);
    if (needed)
        ls_say(settings,
               "Notice: some features pass %d, so each is scaled to a mean of 0 and a deviation of 1; "
               "--standardize false leaves them as they are, as upstream does.",
               LARGEST_PLAIN_VALUE);
    return ls_rewrite(settings, "standardize", json_boolean(inherited || needed));
}

enum { MOST_SCALED_FEATURES = 10000000 }; /* their scales must fit in the header of model.safetensors */

static ls_status find_scales(const lamp *l, ls_settings *settings, ls_assets *assets, float *row)
{
    const bool inherited = ls_asset(assets, ASSET) && *ls_asset(assets, ASSET);
    if (!ls_is_set(settings, "standardize"))
        LS_TRY(decide(l, settings, inherited, row));
    if (!ls_switch(settings, "standardize"))
        return inherited ? ls_asset_put(assets, ASSET, "") : LS_OK;
    if (l->graph_encoder)
        return LS_FAIL(LS_BAD_INPUT, "--standardize is for the features of --encoder mlp; this encoder reads words");
    if (l->data.schema.features > MOST_SCALED_FEATURES)
        return LS_FAIL(LS_BAD_INPUT, "--standardize takes %d features at most, and the data has %ld; leave it out",
                       MOST_SCALED_FEATURES, l->data.schema.features);
    return inherited ? LS_OK : measure(&l->data, row, assets);
}

ls_status lamp_find_scales(const lamp *l, const ls_settings *settings, ls_assets *assets)
{
    float *row = malloc((size_t)l->data.schema.features * sizeof *row);
    const ls_status status = row ? find_scales(l, (ls_settings *)settings, assets, row) : LS_OUT_OF_MEMORY();
    free(row);
    return status;
}

ls_status lamp_read_scales(lamp *l, const ls_assets *assets)
{
    const int64_t features = l->data.schema.features;
    if (!(l->scales = malloc((size_t)features * sizeof *l->scales)))
        return LS_OUT_OF_MEMORY();
    const char *text = ls_asset(assets, ASSET);
    LS_TRY(text ? ls_json_check_room(text, strlen(text), "the run's assets.json") : LS_OK);
    json_t *list = text ? json_loads(text, 0, NULL) : NULL;
    bool whole = json_array_size(list) == (size_t)features;
    for (int64_t f = 0; whole && f < features; f++) {
        double mean = 0, deviation = 0;
        whole = json_unpack(json_array_get(list, (size_t)f), "[FF]", &mean, &deviation) == 0 && deviation > 0;
        l->scales[f] = (lamp_scale){(float)mean, (float)deviation};
    }
    json_decref(list);
    return whole ? LS_OK : LS_FAIL(LS_BAD_INPUT, "the run's assets are damaged: they lack the scales of its features");
}
