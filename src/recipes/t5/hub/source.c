/* A run's assets hold the two JSON files that its folder gets, and the fingerprints of its model and its pieces. */
#include "recipes/t5/source.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/settings.h"
#include "recipes/t5/hub/config.h"
#include "recipes/t5/hub/tensors.h"
#include "recipes/t5/hub/vocabulary.h"

enum { CONFIG, TOKENIZER, PIECES, FAST_TOKENIZER, FILES, MAX_FILE = 64 << 20 };

static const char *const file_names[FILES] = {T5_CONFIG_FILE, T5_TOKENIZER_FILE, T5_PIECES_FILE,
                                              T5_FAST_TOKENIZER_FILE};

typedef struct t5_origin {
    const ls_settings *settings;
    t5_vocabulary vocabulary;
    t5_tensors tensors;
    ls_path pieces_path;
    ls_file files[FILES + 1]; /* they own their bytes, and only the last ones may be absent */
    uint64_t fingerprint;
    bool recalled; /* from the run that is being resumed, so the tensors are not open */
} t5_origin;

typedef struct digits {
    char text[17];
} digits;

static digits digits_of(uint64_t hash)
{
    digits out;
    snprintf(out.text, sizeof out.text, "%016" PRIx64, hash);
    return out;
}

static uint64_t hash_of(const t5_origin *origin, int file)
{
    return origin->files[file].name ? ls_fingerprint(origin->files[file].bytes, origin->files[file].size, 0) : 0;
}

static ls_status hold_file(t5_origin *origin, int file, const char *path)
{
    char *bytes;
    size_t size;
    LS_TRY(ls_read_whole(&bytes, &size, path, MAX_FILE));
    origin->files[file] = (ls_file){file_names[file], bytes, size};
    return LS_OK;
}

/* Releases `json`. */
static ls_status hold_json(t5_origin *origin, int file, json_t *json)
{
    char *text = json_dumps(json, JSON_INDENT(2) | JSON_SORT_KEYS | LS_JSON_DIGITS), *line = NULL;
    json_decref(json);
    const int size = text ? asprintf(&line, "%s\n", text) : -1;
    free(text);
    if (size < 0)
        return LS_OUT_OF_MEMORY();
    origin->files[file] = (ls_file){file_names[file], line, (size_t)size};
    return LS_OK;
}

static ls_status hold_pieces(t5_origin *origin, const ls_path *pieces, const ls_path *fast)
{
    origin->pieces_path = *pieces;
    LS_TRY(hold_file(origin, PIECES, pieces->text));
    return ls_exists(fast->text) ? hold_file(origin, FAST_TOKENIZER, fast->text) : LS_OK;
}

static ls_status read_pieces(t5_origin *origin, t5_place *place)
{
    ls_path pieces, fast;
    LS_TRY(t5_place_find(&pieces, place, T5_PIECES_FILE, T5_NEEDED));
    LS_TRY(t5_place_find(&fast, place, T5_FAST_TOKENIZER_FILE, T5_IF_LOCAL));
    if (!*pieces.text)
        return LS_FAIL(LS_BAD_INPUT,
                       "%s has no " T5_PIECES_FILE ", the tokenizer's pieces%s. Copy that file from the model that it "
                       "was trained from; T5, v1.1 and Flan-T5 all have that of google-t5/t5-small",
                       place->name, *fast.text ? ", and its " T5_FAST_TOKENIZER_FILE " cannot stand in for it" : "");
    return hold_pieces(origin, &pieces, &fast);
}

static ls_status open_tokenizer(t5_source *source, const json_t *more, const char *model)
{
    t5_origin *origin = source->origin;
    const size_t own = json_array_size(origin->vocabulary.added);
    LS_TRY(t5_vocabulary_open(&source->tokenizer, &origin->vocabulary,
                              origin->vocabulary.bytes ? NULL : origin->pieces_path.text, more, model));
    const int64_t tokens = origin->vocabulary.first_added + (int64_t)own;
    if (tokens > source->shape.vocabulary)
        return LS_FAIL(LS_BAD_INPUT,
                       "the tokenizer of %s has %ld tokens, and its vocab_size is only %ld; the two must come from one "
                       "model",
                       model, tokens, source->shape.vocabulary);
    return LS_OK;
}

static ls_status read_config(t5_shape *shape, t5_place *place)
{
    json_t *config;
    ls_path path;
    LS_TRY(t5_place_json(&config, &path, place, T5_CONFIG_FILE, T5_NEEDED));
    if (!config)
        return LS_FAIL(LS_BAD_INPUT,
                       "--model %s has no " T5_CONFIG_FILE "; name a folder that save_pretrained wrote, or a run of t5",
                       place->name);
    const ls_status status = t5_config_read(shape, config, path.text);
    json_decref(config);
    return status;
}

static uint64_t hash_json(json_t *json, uint64_t so_far)
{
    const uint64_t hash = ls_json_fingerprint(json, so_far);
    json_decref(json);
    return hash;
}

/* The weights come last, since they take longest to download. */
static ls_status read_model(t5_source *source, t5_place *place)
{
    t5_origin *origin = source->origin;
    LS_TRY(read_config(&source->shape, place));
    LS_TRY(t5_vocabulary_read(&origin->vocabulary, place, source->shape.vocabulary));
    if (!origin->vocabulary.bytes)
        LS_TRY(read_pieces(origin, place));
    origin->fingerprint = hash_json(t5_vocabulary_json(&origin->vocabulary), hash_of(origin, PIECES));
    LS_TRY(open_tokenizer(source, ls_structure(origin->settings, "added-tokens"), place->name));
    if (!ls_switch(origin->settings, "from-scratch"))
        LS_TRY(t5_tensors_open(&origin->tensors, place, &source->shape, &origin->fingerprint));
    origin->fingerprint = hash_json(t5_config_json(&source->shape), origin->fingerprint);
    return LS_OK;
}

static ls_status start(t5_source *source, const ls_settings *settings)
{
    *source = (t5_source){.origin = calloc(1, sizeof *source->origin)};
    if (!source->origin)
        return LS_OUT_OF_MEMORY();
    source->origin->settings = settings;
    return LS_OK;
}

static ls_status from_model(t5_source *source, bool stays_local, bool *lacking)
{
    const ls_settings *settings = source->origin->settings;
    t5_place place;
    ls_status status = t5_place_open(&place, settings, ls_text(settings, "model"), stays_local);
    if (status == LS_OK)
        status = read_model(source, &place);
    *lacking = status != LS_OK && place.lacking;
    if (place.on_hub)
        snprintf(source->summary, sizeof source->summary, "%s, at the commit %.7s", place.cache.model,
                 place.cache.commit);
    else
        snprintf(source->summary, sizeof source->summary, "%s", place.name);
    return status;
}

static ls_status from_preset(t5_source *source)
{
    const ls_settings *settings = source->origin->settings;
    if (!ls_text_is(settings, "preset", "tiny"))
        return LS_FAIL(LS_BAD_INPUT,
                       "t5 needs a --model: a name on the Hugging Face hub, such as google-t5/t5-small, a "
                       "folder or a run. --preset tiny starts a small one from random weights");
    source->shape = t5_tiny_shape;
    strcpy(source->summary, "tiny, with random weights");
    source->origin->vocabulary.bytes = true;
    return open_tokenizer(source, ls_structure(settings, "added-tokens"), "--preset tiny");
}

static ls_status parse_asset(json_t **out, const ls_assets *assets, const char *name)
{
    const char *text = ls_asset(assets, name);
    return text ? t5_json_parse(out, text, strlen(text), name)
                : LS_FAIL(LS_BAD_INPUT, "the run's assets.json is damaged: it has no %s", name);
}

static ls_status pieces_of_run(t5_origin *origin, const ls_assets *assets)
{
    const char *folder = ls_assets_folder(assets), *hash = ls_asset(assets, T5_PIECES_FILE);
    const ls_path pieces = ls_path_join(folder, T5_PIECES_FILE), fast = ls_path_join(folder, T5_FAST_TOKENIZER_FILE);
    if (ls_exists(pieces.text))
        LS_TRY(hold_pieces(origin, &pieces, &fast));
    if (!hash || strcmp(hash, digits_of(hash_of(origin, PIECES)).text) != 0)
        return LS_FAIL(LS_BAD_INPUT, "%s is %s; copy it there from the run's pretrained model", pieces.text,
                       ls_exists(pieces.text) ? "not the one that these weights were trained with" : "missing");
    return LS_OK;
}

static ls_status from_assets(t5_source *source, const ls_assets *assets, const json_t *more)
{
    t5_origin *origin = source->origin;
    snprintf(source->summary, sizeof source->summary, "that of %s", ls_assets_folder(assets));
    json_t *config = NULL, *tokenizer = NULL;
    ls_status status = parse_asset(&config, assets, T5_CONFIG_FILE);
    if (status == LS_OK)
        status = parse_asset(&tokenizer, assets, T5_TOKENIZER_FILE);
    if (status == LS_OK)
        status = t5_config_read(&source->shape, config, "the run's assets.json");
    if (status == LS_OK)
        status = t5_vocabulary_parse(&origin->vocabulary, tokenizer, "the run's assets.json", source->shape.vocabulary);
    json_decref(config);
    json_decref(tokenizer);
    LS_TRY(status);
    if (!origin->vocabulary.bytes)
        LS_TRY(pieces_of_run(origin, assets));
    const size_t own = json_array_size(origin->vocabulary.added);
    LS_TRY(open_tokenizer(source, more, "the run"));
    if (json_array_size(origin->vocabulary.added) > own)
        return LS_FAIL(LS_BAD_INPUT,
                       "--init-from keeps a run's tokens as they are; to add some, name the run as --model");
    const char *fingerprint = ls_asset(assets, LS_MODEL_ASSET);
    origin->fingerprint = fingerprint ? strtoull(fingerprint, NULL, 16) : 0;
    return LS_OK;
}

/* A run that is being resumed stands in for a model that is no longer on this machine. */
static ls_status from_settings(t5_source *source, const ls_assets *resumed)
{
    const ls_settings *settings = source->origin->settings;
    if (!ls_is_set(settings, "model") || ls_text_is(settings, "model", "t5"))
        return from_preset(source);
    bool lacking;
    const ls_status status = from_model(source, resumed, &lacking);
    if (!resumed || !lacking)
        return status;
    ls_say(settings, "Notice: --model %s is no longer on this machine; the run has all that it needs to go on.",
           ls_text(settings, "model"));
    t5_source_close(source);
    LS_TRY(start(source, settings));
    source->origin->recalled = true;
    return from_assets(source, resumed, NULL);
}

static ls_status describe(t5_source *source, ls_assets *keep)
{
    t5_origin *origin = source->origin;
    LS_TRY(hold_json(origin, CONFIG, t5_config_json(&source->shape)));
    LS_TRY(hold_json(origin, TOKENIZER, t5_vocabulary_json(&origin->vocabulary)));
    LS_TRY(ls_asset_put(keep, T5_CONFIG_FILE, origin->files[CONFIG].bytes));
    LS_TRY(ls_asset_put(keep, T5_TOKENIZER_FILE, origin->files[TOKENIZER].bytes));
    if (!origin->vocabulary.bytes)
        LS_TRY(ls_asset_put(keep, T5_PIECES_FILE, digits_of(hash_of(origin, PIECES)).text));
    return origin->fingerprint ? ls_asset_put(keep, LS_MODEL_ASSET, digits_of(origin->fingerprint).text) : LS_OK;
}

ls_status t5_source_open(t5_source *out, const ls_settings *settings, const ls_assets *assets, ls_assets *keep)
{
    const json_t *more = ls_structure(settings, "added-tokens");
    const bool is_fresh = !ls_asset(assets, T5_CONFIG_FILE);
    LS_TRY(start(out, settings));
    LS_TRY(is_fresh ? from_settings(out, ls_resumed_assets(assets)) : from_assets(out, assets, more));
    if (is_fresh && json_array_size(more)) /* as UnifiedSKG does, which cuts a stock model's spare rows off */
        out->shape.vocabulary = t5_token_count(out->tokenizer);
    return keep ? describe(out, keep) : LS_OK;
}

void t5_source_close(t5_source *source)
{
    t5_origin *origin = source->origin;
    if (source->tokenizer)
        t5_tokenizer_close(source->tokenizer);
    if (origin) {
        t5_tensors_close(&origin->tensors);
        json_decref(origin->vocabulary.added);
        for (int i = 0; i < FILES; i++)
            free((void *)origin->files[i].bytes);
    }
    free(origin);
    *source = (t5_source){0};
}

/* The run has to start afresh after all. */
static ls_status fetch_tensors(t5_source *source)
{
    t5_origin *origin = source->origin;
    t5_source model;
    bool lacking;
    ls_status status = start(&model, origin->settings);
    if (status == LS_OK)
        status = from_model(&model, false, &lacking);
    if (status == LS_OK && json_array_size(ls_structure(origin->settings, "added-tokens")))
        model.shape.vocabulary = t5_token_count(model.tokenizer);
    if (status == LS_OK &&
        (model.origin->fingerprint != origin->fingerprint || model.shape.vocabulary != source->shape.vocabulary ||
         !json_equal(model.origin->vocabulary.added, origin->vocabulary.added)))
        status = LS_FAIL(LS_BAD_INPUT, "%s or its added tokens have changed since the run began; repeat the command",
                         ls_text(origin->settings, "model"));
    if (status == LS_OK) {
        origin->tensors = model.origin->tensors;
        model.origin->tensors = (t5_tensors){0};
        origin->recalled = false;
    }
    t5_source_close(&model);
    return status;
}

ls_status t5_source_weight(void *self, const char *name, float *values, int64_t count, int64_t *given)
{
    t5_source *source = self;
    if (source->origin->recalled)
        LS_TRY(fetch_tensors(source));
    const t5_tensors *tensors = &source->origin->tensors;
    return tensors->count ? t5_tensors_read(tensors, name, values, count, given) : LS_OK;
}

const ls_file *t5_source_files(const void *self)
{
    return ((const t5_source *)self)->origin->files;
}
