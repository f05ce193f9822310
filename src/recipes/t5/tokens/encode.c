/* Text to ids. For SentencePiece, special tokens are found first, then added ones in the normalised text, and the rest
 * goes word by word. For bytes, added tokens come first. */
#include <stdlib.h>

#include "base/memory.h"
#include "recipes/t5/tokens/tokenizer.h"

enum { LONGEST_KNOWN_WORD = 64, MOST_KNOWN_WORDS = 1 << 18 };

static ls_status push(t5_id_list *list, const int32_t *ids, int64_t count)
{
    int32_t *grown = ls_grow(list->ids, &list->room, list->count + count + 1, sizeof *ids);
    if (!grown)
        return LS_OUT_OF_MEMORY();
    memcpy((list->ids = grown) + list->count, ids, (size_t)count * sizeof *ids);
    list->count += count;
    return LS_OK;
}

static ls_status remember(t5_encoder *e, const char *word, const int32_t *ids, int64_t count)
{
    LS_TRY(push(&e->known, ids, count));
    int64_t *ends = ls_grow(e->word_ends, &e->word_room, e->words->count + 1, sizeof *ends);
    if (!ends)
        return LS_OUT_OF_MEMORY();
    e->word_ends = ends;
    ends[0] = 0;
    ends[e->words->count] = e->known.count;
    return ls_names_add(e->words, word) ? LS_OK : LS_OUT_OF_MEMORY();
}

static ls_status encode_word(t5_encoder *e, ls_span word)
{
    char key[LONGEST_KNOWN_WORD + 1] = "";
    if (ls_span_size(word) <= LONGEST_KNOWN_WORD)
        memcpy(key, word.at, ls_span_size(word));
    if (!e->words && !(e->words = ls_names_new()))
        return LS_OUT_OF_MEMORY();
    const int32_t id = *key ? ls_name_id(e->words, key) : 0;
    if (id)
        return push(&e->text, e->known.ids + e->word_ends[id - 1], e->word_ends[id] - e->word_ends[id - 1]);
    int64_t count;
    int32_t *ids = e->tokenizer->calls->encode(e->tokenizer->model, word.at, ls_span_size(word), &count);
    ls_status status = ids ? push(&e->text, ids, count) : LS_OUT_OF_MEMORY();
    if (status == LS_OK && *key && e->words->count < MOST_KNOWN_WORDS)
        status = remember(e, key, ids, count);
    free(ids);
    return status;
}

/* SentencePiece deletes a vertical tab, which therefore parts no words. */
static ls_span take_word(ls_span *rest)
{
    ls_span word = ls_take_word(rest);
    while (rest->at < rest->end && *rest->at == '\v') {
        ls_span after = {++rest->at, rest->end};
        const ls_span more = ls_take_word(&after);
        word.end = rest->at = more.at == rest->at ? more.end : rest->at;
    }
    return word;
}

static ls_status encode_plain(t5_encoder *e, ls_span text)
{
    if (e->tokenizer->model)
        for (ls_span word; ls_span_size(word = take_word(&text));)
            LS_TRY(encode_word(e, word));
    for (; text.at < text.end; text.at++)
        LS_TRY(push(&e->text, &(int32_t){(uint8_t)*text.at + T5_FIRST_BYTE}, 1));
    return LS_OK;
}

/* The first of the tokens in the text, and the longest of those that start there; or an empty span at its end. */
static ls_span find_whole(const t5_whole_tokens *tokens, ls_span text, int32_t *id)
{
    for (; text.at < text.end; text.at++) {
        size_t longest = 0;
        for (int32_t place = 1; tokens->starts[(uint8_t)*text.at] && place < tokens->names->count; place++) {
            const char *name = ls_name(tokens->names, place);
            const size_t size = name[0] == text.at[0] && (!name[1] || name[1] == text.at[1]) ? strlen(name) : 0;
            if (size > longest && size <= ls_span_size(text) && memcmp(name, text.at, size) == 0) {
                longest = size;
                *id = tokens->ids[place];
            }
        }
        if (longest)
            return (ls_span){text.at, text.at + longest};
    }
    return text;
}

typedef ls_status stretch_encoder(t5_encoder *e, ls_span text);

static ls_status encode_around(t5_encoder *e, const t5_whole_tokens *tokens, ls_span text, stretch_encoder *between)
{
    for (;;) {
        int32_t id = 0;
        const ls_span found = find_whole(tokens, text, &id);
        ls_span before = {text.at, found.at};
        if (!ls_span_size(found))
            return between(e, before);
        text.at = found.end;
        if (id <= T5_UNKNOWN && !e->tokenizer->model) { /* ByT5's take the spaces beside them */
            const ls_span kept = ls_trimmed(before);
            before.end = ls_span_size(kept) ? kept.end : before.at;
            text.at = ls_trimmed(text).at;
        }
        LS_TRY(between(e, before));
        LS_TRY(push(&e->text, &id, 1));
    }
}

static void append_spelt(ls_string *out, const t5_tokenizer *t, ls_span word, int64_t *pieces)
{
    char *text = t->calls->spell(t->model, word.at, ls_span_size(word), pieces);
    if (!(out->failed |= !text))
        ls_append_text(out, text);
    free(text);
}

static bool is_printable_ascii(ls_span text)
{
    while (text.at < text.end && *text.at >= ' ' && *text.at <= '~')
        text.at++;
    return text.at == text.end;
}

static void remember_normal(t5_encoder *e, const char *barred, const char *normal)
{
    const int32_t count = e->spellings->count;
    int32_t *ids = count < MOST_KNOWN_WORDS ? ls_grow(e->normal_ids, &e->spelling_room, count + 2, sizeof *ids) : NULL;
    if (!ids)
        return;
    e->normal_ids = ids;
    ids[count] = ids[count + 1] = 0;
    const int32_t normal_id = ls_names_add(e->spellings, normal);
    ids[ls_names_add(e->spellings, barred)] = normal_id;
}

/* Bars around the word keep what becomes a space at either end. */
static void append_normalised(ls_string *out, t5_encoder *e, ls_span word)
{
    ls_string barred = {0}, spelt = {0};
    ls_append_text(&barred, "|");
    ls_append(&barred, word);
    ls_append_text(&barred, "|");
    e->spellings = e->spellings ? e->spellings : ls_names_new();
    out->failed |= barred.failed || !e->spellings;
    const int32_t id = out->failed ? 0 : ls_name_id(e->spellings, barred.text);
    if (id && e->normal_ids && e->normal_ids[id]) {
        ls_append_text(&spelt, ls_name(e->spellings, e->normal_ids[id]));
    } else if (!out->failed) {
        append_spelt(&spelt, e->tokenizer, ls_span_of(barred.text), &(int64_t){INT64_MAX});
        if (!spelt.failed)
            remember_normal(e, barred.text, spelt.text);
    }
    out->failed |= spelt.failed;
    if (spelt.size > 2)
        ls_append(out, (ls_span){spelt.text + 1, spelt.text + spelt.size - 1});
    free(barred.text);
    free(spelt.text);
}

static ls_status encode_with_added(t5_encoder *e, ls_span text)
{
    const t5_tokenizer *t = e->tokenizer;
    if (t->count == t->first_added)
        return encode_plain(e, text);
    ls_string normal = {0};
    while (text.at) {
        const ls_span word = ls_take_until(&text, ' ');
        if (is_printable_ascii(word))
            ls_append(&normal, word);
        else
            append_normalised(&normal, e, word);
        ls_append_text(&normal, text.at ? " " : "");
    }
    char *whole = ls_string_take(&normal);
    const ls_status status = whole ? encode_around(e, &t->added, ls_span_of(whole), encode_plain) : LS_OUT_OF_MEMORY();
    free(whole);
    return status;
}

static ls_status encode_with_special(t5_encoder *e, ls_span text)
{
    return encode_around(e, &e->tokenizer->special, text, encode_plain);
}

ls_status t5_encode_with(t5_ids *out, t5_encoder *e, const char *text, int64_t limit)
{
    const t5_tokenizer *t = e->tokenizer;
    t5_id_list *list = &e->text;
    list->count = 0;
    LS_TRY(t->model ? encode_around(e, &t->special, ls_span_of(text), encode_with_added)
                    : encode_around(e, &t->added, ls_span_of(text), encode_with_special));
    const bool is_long = list->count >= limit;
    if (is_long)
        list->count = ls_max(limit - 1, 0);
    if (t->model || !list->count || list->ids[list->count - 1] != T5_END) /* ByT5 adds no second */
        LS_TRY(push(list, &(int32_t){T5_END}, 1));
    *out = (t5_ids){list->ids, list->count, is_long};
    return LS_OK;
}

ls_status t5_encode(t5_ids *out, const t5_tokenizer *tokenizer, const char *text, int64_t limit)
{
    t5_encoder encoder = {tokenizer};
    const ls_status status = t5_encode_with(out, &encoder, text, limit);
    if (status == LS_OK)
        encoder.text.ids = NULL;
    t5_encoder_free(&encoder);
    return status;
}

ls_status t5_count_pieces(int64_t *out, t5_encoder *e, const char *text)
{
    e->text.count = 0;
    LS_TRY(encode_with_special(e, ls_span_of(text)));
    *out = e->text.count;
    return LS_OK;
}

char *t5_first_pieces(const t5_tokenizer *t, const char *text, int64_t count)
{
    ls_string out = {0};
    ls_span rest = ls_span_of(text);
    if (!t->model)
        ls_append_valid(&out, (ls_span){text, text + strnlen(text, (size_t)count)});
    for (ls_span word; t->model && count > 0 && ls_span_size(word = take_word(&rest));) {
        ls_append_text(&out, out.size ? " " : "");
        append_spelt(&out, t, word, &count);
    }
    return ls_string_take(&out);
}

void t5_encoder_free(t5_encoder *e)
{
    free(e->text.ids);
    free(e->known.ids);
    free(e->word_ends);
    free(e->normal_ids);
    ls_names_free(e->words);
    ls_names_free(e->spellings);
}
