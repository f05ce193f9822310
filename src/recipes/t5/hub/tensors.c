#include "recipes/t5/hub/tensors.h"

#include <stdlib.h>
#include <string.h>

#include "base/shell.h"
#include "data/lines.h"

enum { MAX_SHARDS = 512, BLOCK = 1 << 14 };

#define PICKLE_FILE "pytorch_model.bin"
#define EMBEDDING "shared.weight"
#define HEAD "lm_head.weight"

/* A file may keep the embedding under any of its names. */
static const char *const embedding_names[] = {EMBEDDING, "encoder.embed_tokens.weight", "decoder.embed_tokens.weight"};

/* In the cache, it is the link's target that has to go. */
static ls_status advise_on_damage(const char *path)
{
    char start[8] = "";
    FILE *file = fopen(path, "re");
    const bool is_pointer = file && fread(start, 7, 1, file) && strcmp(start, "version") == 0;
    if (file)
        fclose(file);
    if (is_pointer)
        return LS_FAIL(LS_BAD_INPUT, "%s is a Git LFS pointer; run `git lfs pull` in its folder", path);
    ls_path real;
    return LS_FAIL(LS_BAD_INPUT, "%s; remove %s, and copy or download it again", ls_error(),
                   realpath(path, real.text) && strcmp(real.text, path) != 0 ? real.text : "it");
}

static ls_status add_shard(t5_tensors *t, const char *path)
{
    LS_TRY(ls_check_file(path));
    ls_safetensors *shard = &t->shards[t->count++];
    if (ls_safetensors_open(shard, path) != LS_OK)
        return advise_on_damage(path);
    const char *name;
    json_t *tensor;
    json_object_foreach (shard->tensors, name, tensor) {
        const json_t *home = json_object_get(t->homes, name);
        if (home)
            return LS_FAIL(LS_BAD_INPUT, "both %s and %s hold the tensor %s, so they are not shards of one model",
                           t->shards[json_integer_value(home)].path.text, path, name);
        if (json_object_set_new(t->homes, name, json_integer(t->count - 1)))
            return LS_OUT_OF_MEMORY();
    }
    return LS_OK;
}

/* Gives the names of the shards, as the keys of `files`, once all of them are at hand. */
static ls_status find_shards(json_t *files, t5_place *place, const json_t *index, const char *index_path)
{
    const char *name;
    json_t *file;
    json_object_foreach (json_object_get(index, "weight_map"), name, file) {
        if (!ls_is_plain_name(json_string_value(file)))
            return LS_FAIL(LS_BAD_INPUT, "%s must name a file in its own folder for the tensor %s", index_path, name);
        if (json_object_set(files, json_string_value(file), file))
            return LS_OUT_OF_MEMORY();
    }
    if (!json_object_size(files) || json_object_size(files) > MAX_SHARDS)
        return LS_FAIL(LS_BAD_INPUT, "%s must have a weight_map that names from 1 to %d shards", index_path,
                       MAX_SHARDS);
    json_object_foreach (files, name, file) {
        ls_path path;
        LS_TRY(t5_place_find(&path, place, name, T5_NEEDED));
        if (!*path.text)
            return LS_FAIL(LS_BAD_INPUT, "the shard %s is missing, which %s lists; copy it into that folder", name,
                           index_path);
    }
    return LS_OK;
}

/* `files` gets the name of the one file, or those of its shards, or none. */
static ls_status find_files(json_t *files, t5_place *place, const char *single, t5_need need)
{
    char listing[64];
    snprintf(listing, sizeof listing, "%s.index.json", single);
    ls_path path;
    LS_TRY(t5_place_find(&path, place, listing, T5_IF_LOCAL));
    LS_TRY(t5_place_find(&path, place, single, *path.text ? T5_IF_LOCAL : need));
    if (*path.text)
        return json_object_set_new(files, single, json_null()) ? LS_OUT_OF_MEMORY() : LS_OK;
    json_t *index;
    LS_TRY(t5_place_json(&index, &path, place, listing, need));
    const ls_status status = index ? find_shards(files, place, index, path.text) : LS_OK;
    json_decref(index);
    return status;
}

/* The cache is not ours to add to, so a model from the hub is converted into a new folder. */
static ls_status refuse_pickle(const t5_place *place)
{
    const ls_path converter = ls_shell_word(ls_script_path("lockstep-convert-bin").text);
    const char *slash = strrchr(place->name, '/');
    ls_path folder, out;
    if (!realpath(place->folder.text, folder.text))
        folder = place->folder;
    snprintf(out.text, sizeof out.text, "%s-safetensors", slash ? slash + 1 : place->name);
    return LS_FAIL(LS_BAD_INPUT,
                   "%s has its weights only as " PICKLE_FILE ", a Python pickle. This command converts them, with no "
                   "need for PyTorch; after it, repeat yours%s%s:\n    python3 %s %s%s%s",
                   place->name, place->on_hub ? " with --model " : "", place->on_hub ? out.text : "", converter.text,
                   ls_shell_word(folder.text).text, place->on_hub ? " " : "", place->on_hub ? out.text : "");
}

static ls_status find_weights(json_t *files, t5_place *place)
{
    const ls_status status = find_files(files, place, T5_WEIGHTS_FILE, T5_NEEDED);
    if (json_object_size(files) || (status != LS_OK && !place->lacking))
        return status;
    LS_TRY(find_files(files, place, PICKLE_FILE, place->stays_local ? T5_IF_LOCAL : T5_NEEDED));
    if (json_object_size(files))
        return refuse_pickle(place);
    LS_TRY(status);
    if (ls_exists(ls_path_join(place->folder.text, LS_RUN_MARKER).text))
        return LS_FAIL(LS_BAD_INPUT, "the run %s has no " T5_WEIGHTS_FILE " yet; let it train, or pause it with Ctrl-C",
                       place->name);
    return LS_FAIL(LS_BAD_INPUT, "%s has no weights: neither " T5_WEIGHTS_FILE " nor " T5_INDEX_FILE, place->name);
}

static ls_status open_files(t5_tensors *t, t5_place *place)
{
    json_t *files = json_object(), *file;
    const char *name;
    ls_status status = find_weights(files, place);
    if (status == LS_OK && !(t->shards = calloc(json_object_size(files), sizeof *t->shards)))
        status = LS_OUT_OF_MEMORY();
    json_object_foreach (files, name, file) {
        status = status == LS_OK ? add_shard(t, ls_path_join(place->folder.text, name).text) : status;
    }
    json_decref(files);
    return status;
}

typedef struct stored {
    const ls_safetensors *file; /* NULL if there is none */
    const char *name;
} stored;

static stored find(const t5_tensors *t, const char *name)
{
    const size_t spellings = strcmp(name, EMBEDDING) == 0 ? LS_COUNT(embedding_names) : 1;
    const json_t *home = json_object_get(t->homes, name);
    for (size_t i = 1; !home && i < spellings; i++) {
        name = embedding_names[i];
        home = json_object_get(t->homes, name);
    }
    return (stored){home ? &t->shards[json_integer_value(home)] : NULL, name};
}

/* Goes through the tensors that the shape calls for, and keeps the first failure. */
typedef struct survey {
    const t5_tensors *tensors;
    const t5_shape *shape;
    const char *model;
    json_t *unused;
    uint64_t fingerprint;
    ls_status status;
} survey;

static ls_status hash_tensor(const survey *s, const char *name, int64_t rows, int64_t cols, uint64_t *hash)
{
    const stored found = find(s->tensors, name);
    if (!found.file)
        return LS_FAIL(LS_BAD_INPUT,
                       "%s has no tensor %s, which its config.json calls for; the two must come from one whole model, "
                       "as T5ForConditionalGeneration saves it",
                       s->model, name);
    const ls_array wanted = {.rank = cols ? 2 : 1, .shape = {rows, cols}};
    if (ls_safetensors_check_floats(found.file, found.name, &wanted) != LS_OK)
        return LS_FAIL(LS_BAD_INPUT, "%s; the weights and config.json must come from one model", ls_error());
    json_object_del(s->unused, found.name);
    *hash = 0;
    for (int64_t at = 0, size = rows * ls_max(cols, 1); at < size; at += BLOCK) {
        float block[BLOCK];
        const int64_t count = ls_min(BLOCK, size - at);
        LS_TRY(ls_safetensors_floats(found.file, found.name, at, block, count));
        *hash = ls_fingerprint(block, (size_t)count * sizeof(float), *hash);
    }
    return LS_OK;
}

/* A vector has no `cols`. Gives the hash of its values. */
static uint64_t expect(survey *s, const char *layer, const char *part, int64_t rows, int64_t cols)
{
    char name[128];
    uint64_t hash = 0;
    snprintf(name, sizeof name, "%s%s.weight", layer, part);
    if (s->status == LS_OK)
        s->status = hash_tensor(s, name, rows, cols, &hash);
    return hash;
}

static void take(survey *s, const char *layer, const char *part, int64_t rows, int64_t cols)
{
    const uint64_t hash = expect(s, layer, part, rows, cols);
    s->fingerprint = ls_fingerprint(&hash, sizeof hash, s->fingerprint);
}

static void take_sublayer(survey *s, const char *stack, int64_t block, int sublayer, const char *kind)
{
    const t5_shape *shape = s->shape;
    const int64_t width = shape->width, inner = shape->heads * shape->head_width;
    char layer[96];
    const int length = snprintf(layer, sizeof layer, "%s.block.%ld.layer.%d.", stack, block, sublayer);
    take(s, layer, "layer_norm", width, 0);
    snprintf(layer + length, sizeof layer - (size_t)length, "%s.", kind ? kind : "DenseReluDense");
    if (!kind) {
        take(s, layer, shape->gated ? "wi_0" : "wi", shape->hidden, width);
        if (shape->gated)
            take(s, layer, "wi_1", shape->hidden, width);
        take(s, layer, "wo", width, shape->hidden);
        return;
    }
    take(s, layer, "q", inner, width);
    take(s, layer, "k", inner, width);
    take(s, layer, "v", inner, width);
    take(s, layer, "o", width, inner);
    if (!block && !sublayer)
        take(s, layer, "relative_attention_bias", shape->buckets, shape->heads);
}

static void take_stack(survey *s, const char *stack, int64_t blocks, bool decodes)
{
    for (int64_t i = 0; i < blocks; i++) {
        take_sublayer(s, stack, i, 0, "SelfAttention");
        if (decodes)
            take_sublayer(s, stack, i, 1, "EncDecAttention");
        take_sublayer(s, stack, i, 1 + decodes, NULL);
    }
    take(s, stack, ".final_layer_norm", s->shape->width, 0);
}

static ls_status check_all(survey *s, t5_shape *shape)
{
    /* transformers 5 calls every head tied, so one that differs from the embedding is separate all the same. */
    uint64_t tables[2] = {expect(s, "", "shared", shape->vocabulary, shape->width)};
    const bool has_head = shape->own_head || find(s->tensors, HEAD).file;
    tables[1] = has_head ? expect(s, "", "lm_head", shape->vocabulary, shape->width) : tables[0];
    shape->own_head = shape->own_head || tables[1] != tables[0];
    s->fingerprint = ls_fingerprint(tables, sizeof tables, s->fingerprint);
    take_stack(s, "encoder", shape->encoder_blocks, false);
    take_stack(s, "decoder", shape->decoder_blocks, true);
    LS_TRY(s->status);
    for (size_t i = 0; i < LS_COUNT(embedding_names); i++)
        json_object_del(s->unused, embedding_names[i]);
    json_object_del(s->unused, "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight");
    if (json_object_size(s->unused))
        return LS_FAIL(
            LS_BAD_INPUT,
            "%s has a tensor %s, for which its config.json leaves no place; the two must come from one model", s->model,
            json_object_iter_key(json_object_iter(s->unused)));
    return LS_OK;
}

ls_status t5_tensors_open(t5_tensors *out, t5_place *place, t5_shape *shape, uint64_t *fingerprint)
{
    *out = (t5_tensors){.homes = json_object()};
    LS_TRY(open_files(out, place));
    survey s = {out, shape, place->name, json_copy(out->homes), *fingerprint};
    const ls_status status = s.unused ? check_all(&s, shape) : LS_OUT_OF_MEMORY();
    json_decref(s.unused);
    *fingerprint = s.fingerprint;
    return status;
}

ls_status t5_tensors_read(const t5_tensors *tensors, const char *name, float *values, int64_t count, int64_t *given)
{
    const stored found = find(tensors, name);
    if (!found.file)
        return LS_FAIL(LS_BAD_INPUT, "the pretrained model has no tensor %s", name);
    *given = ls_min(count, ls_safetensors_float_count(found.file, found.name));
    return ls_safetensors_floats(found.file, found.name, 0, values, *given);
}

void t5_tensors_close(t5_tensors *tensors)
{
    for (int i = 0; i < tensors->count; i++)
        ls_safetensors_close(&tensors->shards[i]);
    free(tensors->shards);
    json_decref(tensors->homes);
    *tensors = (t5_tensors){0};
}
