#include "recipes/t5/hub/vocabulary.h"

#include <stdlib.h>
#include <string.h>

enum { BYTE_TOKENS = 259, BYTE_SENTINELS = 125, PIECE_SENTINELS = 100, MAX_ADDED = 1 << 16, MAX_ID = 1 << 24 };

static bool is_sentinel(const char *text)
{
    return strncmp(text, "<extra_id_", strlen("<extra_id_")) == 0;
}

/* Three kinds of file list the tokens that are not pieces. `ids` maps each one's text to its id. */
static ls_status note_token(json_t *ids, const char *text, double id, const char *path)
{
    const json_t *known = text ? json_object_get(ids, text) : NULL;
    if (!text || !*text || !(id >= 0 && id < MAX_ID))
        return LS_FAIL(LS_BAD_INPUT, "%s lists an added token without a text or an id", path);
    if (known && json_integer_value(known) != (json_int_t)id)
        return LS_FAIL(LS_BAD_INPUT, "%s gives the token \"%.80s\" the id %.0f, and elsewhere the model gives it %lld",
                       path, text, id, json_integer_value(known));
    return json_object_set_new(ids, text, json_integer((json_int_t)id)) ? LS_OUT_OF_MEMORY() : LS_OK;
}

static double id_in(const json_t *number)
{
    return json_is_number(number) ? json_number_value(number) : -1;
}

static const char *content_of(const json_t *token)
{
    return json_string_value(json_object_get(token, "content"));
}

static ls_status note_decoder(json_t *ids, const json_t *config, const char *path)
{
    const char *id;
    json_t *token;
    json_object_foreach (json_object_get(config, "added_tokens_decoder"), id, token) {
        char *end;
        const long number = strtol(id, &end, 10);
        LS_TRY(note_token(ids, content_of(token), *end || !*id ? -1 : (double)number, path));
    }
    return LS_OK;
}

static ls_status note_encoder(json_t *ids, json_t *file, const char *path)
{
    const char *text;
    json_t *id;
    json_object_foreach (file, text, id) {
        LS_TRY(note_token(ids, text, id_in(id), path));
    }
    return LS_OK;
}

static ls_status note_fast(json_t *ids, json_t *file, const char *path)
{
    size_t i;
    json_t *token;
    json_array_foreach(json_object_get(file, "added_tokens"), i, token)
    {
        LS_TRY(note_token(ids, content_of(token), id_in(json_object_get(token, "id")), path));
    }
    return LS_OK;
}

static ls_status note_file(json_t *ids, t5_place *place, const char *name,
                           ls_status (*note)(json_t *ids, json_t *file, const char *path))
{
    json_t *file;
    ls_path path;
    LS_TRY(t5_place_json(&file, &path, place, name, T5_IF_HANDY));
    const ls_status status = note(ids, file, path.text);
    json_decref(file);
    return status;
}

/* Leaves in `ids` only those that are neither sentinels nor pad, end and unknown. Gives the number of sentinels. */
static int64_t drop_usual(json_t *ids)
{
    int64_t sentinels = 0;
    const char *text;
    json_t *id;
    void *next;
    json_object_foreach_safe (ids, next, text, id) {
        sentinels += is_sentinel(text);
        if (is_sentinel(text) || json_integer_value(id) < 3)
            json_object_del(ids, text);
    }
    return sentinels;
}

static ls_status order_added(t5_vocabulary *out, json_t *ids, const char *path)
{
    const char *text;
    json_t *id;
    const int64_t count = (int64_t)json_object_size(ids);
    if (count > MAX_ADDED)
        return LS_FAIL(LS_BAD_INPUT, "%s: the tokenizer has %ld added tokens, and %d is the most", path, count,
                       MAX_ADDED);
    out->added = json_array();
    out->first_added = MAX_ID;
    json_object_foreach (ids, text, id) {
        out->first_added = ls_min(out->first_added, json_integer_value(id));
        if (json_array_append_new(out->added, json_null()))
            return LS_OUT_OF_MEMORY();
    }
    json_object_foreach (ids, text, id) {
        const size_t place = (size_t)(json_integer_value(id) - out->first_added);
        if (!json_is_null(json_array_get(out->added, place)))
            return LS_FAIL(LS_BAD_INPUT, "%s: the added tokens' ids must follow one another, and \"%.80s\" has %lld",
                           path, text, json_integer_value(id));
        if (json_array_set_new(out->added, place, json_string(text)))
            return LS_OUT_OF_MEMORY();
    }
    return LS_OK;
}

static ls_status describe(t5_vocabulary *out, const json_t *config, json_t *ids, const char *path, int64_t rows)
{
    const char *class = json_string_value(json_object_get(config, "tokenizer_class"));
    out->bytes = class && strcmp(class, "ByT5Tokenizer") == 0;
    if (class && !out->bytes && strcmp(class, "T5Tokenizer") != 0 && strcmp(class, "T5TokenizerFast") != 0)
        return LS_FAIL(LS_BAD_INPUT, "%s names the tokenizer %.80s, and this recipe has T5Tokenizer and ByT5Tokenizer",
                       path, class);
    const json_t *extra = json_object_get(config, "extra_ids");
    if (extra && !(id_in(extra) >= 0 && id_in(extra) <= MAX_ADDED))
        return LS_FAIL(LS_BAD_INPUT, "%s: extra_ids must be a number from 0 to %d", path, MAX_ADDED);
    const int64_t usual = out->bytes ? ls_min(BYTE_SENTINELS, rows - BYTE_TOKENS) : PIECE_SENTINELS;
    const int64_t listed = drop_usual(ids);
    const int64_t stated = extra ? (int64_t)id_in(extra) : usual;
    if (listed > stated && !out->bytes) /* ByT5Tokenizer saves extra_ids as 0 */
        return LS_FAIL(LS_BAD_INPUT, "%s: extra_ids is %ld, but the tokenizer lists %ld sentinels", path, stated,
                       listed);
    out->sentinels = ls_max(stated, listed);
    return order_added(out, ids, path);
}

/* Only with a place are the other two files read. */
static ls_status gather(t5_vocabulary *out, const json_t *config, const char *path, t5_place *place, int64_t rows)
{
    json_t *ids = json_object();
    ls_status status = ids ? note_decoder(ids, config, path) : LS_OUT_OF_MEMORY();
    if (status == LS_OK && place)
        status = note_file(ids, place, "added_tokens.json", note_encoder);
    if (status == LS_OK && place)
        status = note_file(ids, place, T5_FAST_TOKENIZER_FILE, note_fast);
    if (status == LS_OK)
        status = describe(out, config, ids, path, rows);
    json_decref(ids);
    return status;
}

ls_status t5_vocabulary_parse(t5_vocabulary *out, const json_t *config, const char *path, int64_t rows)
{
    return gather(out, config, path, NULL, rows);
}

ls_status t5_vocabulary_read(t5_vocabulary *out, t5_place *place, int64_t rows)
{
    json_t *config;
    ls_path path;
    LS_TRY(t5_place_json(&config, &path, place, T5_TOKENIZER_FILE, T5_IF_HANDY));
    const ls_status status = gather(out, config, config ? path.text : place->name, place, rows);
    json_decref(config);
    return status;
}

/* `known` gets the tokens as its keys. */
static ls_status add_tokens(json_t *added, json_t *known, const json_t *more)
{
    if (json_array_size(more) > MAX_ADDED)
        return LS_FAIL(LS_BAD_INPUT, "--added-tokens takes %d tokens at most; keep the common ones", MAX_ADDED);
    int failed = 0;
    for (size_t i = 0; i < json_array_size(added); i++)
        failed |= json_object_set_nocheck(known, json_string_value(json_array_get(added, i)), json_null());
    for (size_t i = 0; i < json_array_size(more); i++) {
        const char *token = json_string_value(json_array_get(more, i));
        if (is_sentinel(token))
            return LS_FAIL(LS_BAD_INPUT, "--added-tokens: %s would be taken for a sentinel; spell it otherwise", token);
        if (!json_object_get(known, token))
            failed |=
                json_object_set_nocheck(known, token, json_null()) | json_array_append(added, json_array_get(more, i));
    }
    return failed ? LS_OUT_OF_MEMORY() : LS_OK;
}

static ls_status open_tokenizer(t5_tokenizer **out, const t5_vocabulary *vocabulary, const char *pieces_path)
{
    const size_t count = json_array_size(vocabulary->added);
    const char **texts = calloc(count + 1, sizeof *texts);
    if (!texts)
        return LS_OUT_OF_MEMORY();
    for (size_t i = 0; i < count; i++)
        texts[i] = json_string_value(json_array_get(vocabulary->added, i));
    const ls_status status =
        t5_tokenizer_open(out, (t5_tokenizer_spec){pieces_path, vocabulary->sentinels, texts, (int64_t)count});
    free(texts);
    return status;
}

ls_status t5_vocabulary_open(t5_tokenizer **out, t5_vocabulary *vocabulary, const char *pieces_path, const json_t *more,
                             const char *model)
{
    const size_t own = json_array_size(vocabulary->added);
    if (!vocabulary->added)
        vocabulary->added = json_array();
    json_t *known = json_object();
    const ls_status status = add_tokens(vocabulary->added, known, more);
    json_decref(known);
    LS_TRY(status);
    LS_TRY(open_tokenizer(out, vocabulary, pieces_path));
    const int64_t first = t5_token_count(*out) - (int64_t)json_array_size(vocabulary->added);
    if (own && vocabulary->first_added != first)
        return LS_FAIL(LS_BAD_INPUT,
                       "the added tokens of %s start at the id %ld, but its pieces and sentinels end at %ld; its "
                       "tokenizer's files do not belong together",
                       model, vocabulary->first_added, first - 1);
    vocabulary->first_added = first;
    return LS_OK;
}

json_t *t5_vocabulary_json(const t5_vocabulary *vocabulary)
{
    json_t *decoder = json_object();
    int failed = 0;
    for (size_t i = 0; i < json_array_size(vocabulary->added); i++) {
        char id[24];
        snprintf(id, sizeof id, "%ld", vocabulary->first_added + (int64_t)i);
        failed |= json_object_set_new(decoder, id,
                                      json_pack("{sO sb sb sb sb sb}", "content", json_array_get(vocabulary->added, i),
                                                "lstrip", false, "rstrip", false, "normalized", true, "single_word",
                                                false, "special", false));
    }
    json_t *config =
        json_pack("{ss sI ss ss ss sb so}", "tokenizer_class", vocabulary->bytes ? "ByT5Tokenizer" : "T5Tokenizer",
                  "extra_ids", (json_int_t)vocabulary->sentinels, "pad_token", "<pad>", "eos_token", "</s>",
                  "unk_token", "<unk>", "clean_up_tokenization_spaces", true, "added_tokens_decoder", decoder);
    if (!failed)
        return config;
    json_decref(config);
    return NULL;
}
