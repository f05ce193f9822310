#include "recipes/recommend/tokens.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "recipes/recommend/catalogue.h"

void *rec_grow(void *array, int64_t *room, int64_t needed, size_t size)
{
    if (needed <= *room)
        return array;
    const int64_t wanted = needed + needed / 2 + 16;
    void *grown = realloc(array, (size_t)wanted * size);
    *room = grown ? wanted : *room;
    return grown;
}

const char *rec_token(const rec_tokens *tokens, int32_t id)
{
    return id ? tokens->text + tokens->starts[id] : "";
}

/* A large table is out of the cache, so a slot holds all of a short token and a look-up reads nothing else. */
typedef struct rec_slot {
    char start[12];
    int32_t id;
} rec_slot;

static uint64_t place_of(const rec_tokens *tokens, const char *token)
{
    return XXH3_64bits(token, strlen(token)) & (uint64_t)(tokens->slot_count - 1);
}

static rec_slot *slot_of(const rec_tokens *tokens, const char *token)
{
    for (uint64_t place = place_of(tokens, token);; place = (place + 1) & (uint64_t)(tokens->slot_count - 1)) {
        rec_slot *slot = &tokens->slots[place];
        size_t same = 0;
        while (same < sizeof slot->start && token[same] && token[same] == slot->start[same])
            same++;
        if (!slot->id || (same < sizeof slot->start ? token[same] == slot->start[same]
                                                    : strcmp(rec_token(tokens, slot->id), token) == 0))
            return slot;
    }
}

static int32_t fill(rec_slot *slot, const char *token, int32_t id)
{
    memcpy(slot->start, token, strnlen(token, sizeof slot->start));
    return slot->id = id;
}

int32_t rec_id(const rec_tokens *tokens, const char *token)
{
    return slot_of(tokens, token)->id;
}

void rec_tokens_expect(const rec_tokens *tokens, const char *token)
{
    __builtin_prefetch(&tokens->slots[place_of(tokens, token)]);
}

static bool rehash(rec_tokens *tokens, int64_t slot_count)
{
    rec_slot *slots = ls_pages_new(slot_count * (int64_t)sizeof *slots);
    if (!slots)
        return false;
    ls_pages_free(tokens->slots, tokens->slot_count * (int64_t)sizeof *slots);
    tokens->slots = slots;
    tokens->slot_count = slot_count;
    for (int32_t id = 1; id < tokens->count; id++)
        fill(slot_of(tokens, rec_token(tokens, id)), rec_token(tokens, id), id);
    return true;
}

rec_tokens *rec_tokens_new(void)
{
    rec_tokens *tokens = calloc(1, sizeof *tokens);
    if (!tokens || !rehash(tokens, 64)) {
        free(tokens);
        return NULL;
    }
    tokens->count = 1;
    return tokens;
}

int32_t rec_tokens_add(rec_tokens *tokens, const char *token)
{
    if (2 * (int64_t)tokens->count > tokens->slot_count && !rehash(tokens, 2 * tokens->slot_count))
        return 0;
    rec_slot *slot = slot_of(tokens, token);
    if (slot->id)
        return slot->id;
    const int64_t size = (int64_t)strlen(token) + 1;
    char *text = rec_grow(tokens->text, &tokens->text_room, tokens->bytes + size, 1);
    tokens->text = text ? text : tokens->text;
    int64_t *starts = rec_grow(tokens->starts, &tokens->starts_room, (int64_t)tokens->count + 1, sizeof *starts);
    tokens->starts = starts ? starts : tokens->starts;
    if (!text || !starts || tokens->count == INT32_MAX)
        return 0;
    starts[tokens->count] = tokens->bytes;
    memcpy(text + tokens->bytes, token, (size_t)size);
    tokens->bytes += size;
    return fill(slot, token, tokens->count++);
}

int64_t rec_tokens_memory(const rec_tokens *tokens)
{
    return tokens->bytes + tokens->count * (int64_t)sizeof *tokens->starts +
           tokens->slot_count * (int64_t)sizeof *tokens->slots;
}

void rec_tokens_free(rec_tokens *tokens)
{
    if (!tokens)
        return;
    free(tokens->text);
    free(tokens->starts);
    ls_pages_free(tokens->slots, tokens->slot_count * (int64_t)sizeof *tokens->slots);
    free(tokens);
}
