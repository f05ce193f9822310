/* The schema, and the asset that keeps it. */
#include <stdlib.h>
#include <string.h>

#include "recipes/lamp/loading/loading.h"

#define ASSET "schema"

/* Assets also go into the header of model.safetensors, which holds 100 MB, and where quotes are escaped twice. */
enum { MOST_NAME_MIB = 64, QUOTE_BYTES = 8 };

static const char *const kinds[] = {[LAMP_NUMBERS] = "numbers", [LAMP_BAG] = "bag", [LAMP_WORDS] = "words"};

ls_status lamp_schema_open(lamp_schema *schema, bool names_features)
{
    schema->feature_ids = names_features ? ls_names_new() : NULL;
    schema->label_ids = ls_names_new();
    schema->categories = ls_names_new();
    return (schema->feature_ids || !names_features) && schema->label_ids && schema->categories ? LS_OK
                                                                                               : LS_OUT_OF_MEMORY();
}

static int64_t stored_bytes(const ls_names *names)
{
    return names ? names->bytes + (int64_t)QUOTE_BYTES * names->count : 0;
}

ls_status lamp_schema_close(lamp_schema *schema, const char *path)
{
    schema->features = schema->feature_ids ? schema->feature_ids->count - 1 : schema->features;
    schema->labels = schema->label_ids->count - 1;
    if (schema->features < 1 || schema->features > LAMP_MAX_FEATURES)
        return LS_FAIL(LS_BAD_INPUT, "%s has %ld features, and a model takes 1 to %d", path, schema->features,
                       LAMP_MAX_FEATURES);
    if (schema->labels < 1 || schema->labels > LAMP_MAX_LABELS)
        return LS_FAIL(LS_BAD_INPUT, "%s has %ld labels, and a model takes 1 to %d", path, schema->labels,
                       LAMP_MAX_LABELS);
    if (stored_bytes(schema->feature_ids) + stored_bytes(schema->label_ids) > MOST_NAME_MIB * LS_MIB)
        return LS_FAIL(
            LS_BAD_INPUT,
            "the names of the features and labels in %s take more than the %d MiB that a model's file has for them",
            path, MOST_NAME_MIB);
    return (schema->label_names = lamp_name_array(schema->label_ids)) ? LS_OK : LS_OUT_OF_MEMORY();
}

static json_t *names_json(const ls_names *names)
{
    json_t *list = json_array();
    for (int32_t id = 1; list && id < names->count; id++)
        if (json_array_append_new(list, json_string(ls_name(names, id))) != 0) {
            json_decref(list);
            return NULL;
        }
    return list;
}

ls_status lamp_schema_store(const lamp_schema *schema, ls_assets *assets)
{
    json_t *json = json_pack("{ss sI sb so so so}", "kind", kinds[schema->kind], "most_words",
                             (json_int_t)schema->most_words, "keep_case", schema->keep_case, "labels",
                             names_json(schema->label_ids), "categories", names_json(schema->categories), "features",
                             schema->feature_ids ? names_json(schema->feature_ids) : json_integer(schema->features));
    char *text = json ? json_dumps(json, JSON_COMPACT) : NULL;
    const ls_status status = text ? ls_asset_put(assets, ASSET, text) : LS_OUT_OF_MEMORY();
    free(text);
    json_decref(json);
    return status;
}

static bool take_names(ls_names *names, const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name = json_string_value(json_array_get(list, i));
        if (!name || ls_names_add(names, name) != (int32_t)i + 1)
            return false;
    }
    return json_is_array(list);
}

static bool take_schema(lamp_schema *schema, json_t *json)
{
    const char *kind;
    json_int_t most_words;
    int keep_case;
    json_t *labels, *categories, *features;
    if (json_unpack(json, "{ss sI sb so so so}", "kind", &kind, "most_words", &most_words, "keep_case", &keep_case,
                    "labels", &labels, "categories", &categories, "features", &features) != 0)
        return false;
    *schema = (lamp_schema){.features = json_integer_value(features), .most_words = most_words, .keep_case = keep_case};
    while (schema->kind < LAMP_WORDS && strcmp(kind, kinds[schema->kind]) != 0)
        schema->kind++;
    const bool named = schema->kind == LAMP_WORDS || !json_is_integer(features);
    return strcmp(kind, kinds[schema->kind]) == 0 && most_words >= 0 && most_words <= LAMP_MAX_FEATURES &&
           lamp_schema_open(schema, named) == LS_OK && (!named || take_names(schema->feature_ids, features)) &&
           take_names(schema->label_ids, labels) && take_names(schema->categories, categories) &&
           lamp_schema_close(schema, ASSET) == LS_OK;
}

bool lamp_has_schema(const ls_assets *assets)
{
    return ls_asset(assets, ASSET) != NULL;
}

ls_status lamp_read_schema(lamp_data *data, const ls_assets *assets)
{
    if (data->schema.label_names)
        return LS_OK;
    const char *text = lamp_has_schema(assets) ? ls_asset(assets, ASSET) : "";
    LS_TRY(ls_json_check_room(text, strlen(text), "the run's assets.json"));
    json_t *json = json_loads(text, 0, NULL);
    const bool whole = json && take_schema(&data->schema, json);
    json_decref(json);
    return whole ? LS_OK
                 : LS_FAIL(LS_BAD_INPUT, "the run's list of features and labels, in its assets, is missing or damaged");
}

static uint64_t names_fingerprint(const ls_names *names, uint64_t so_far)
{
    for (int32_t id = 1; names && id < names->count; id++) {
        const lamp_name name = lamp_folded(ls_name(names, id));
        so_far = ls_fingerprint(name.text, strlen(name.text), so_far);
    }
    return so_far;
}

uint64_t lamp_schema_fingerprint(const lamp_schema *schema)
{
    const int64_t sizes[] = {schema->kind, schema->features, schema->labels};
    return names_fingerprint(schema->label_ids,
                             names_fingerprint(schema->feature_ids, ls_fingerprint(sizes, sizeof sizes, 0)));
}

void lamp_schema_free(lamp_schema *schema)
{
    ls_names_free(schema->feature_ids);
    ls_names_free(schema->label_ids);
    ls_names_free(schema->categories);
    free(schema->label_names);
}
