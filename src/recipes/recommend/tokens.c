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

static int32_t *slot_of(const rec_tokens *tokens, const char *token)
{
    for (uint64_t place = XXH3_64bits(token, strlen(token));; place++) {
        int32_t *slot = &tokens->slots[place & (uint64_t)(tokens->slot_count - 1)];
        if (!*slot || strcmp(rec_token(tokens, *slot), token) == 0)
            return slot;
    }
}

int32_t rec_id(const rec_tokens *tokens, const char *token)
{
    return *slot_of(tokens, token);
}

static bool rehash(rec_tokens *tokens, int64_t slot_count)
{
    int32_t *slots = calloc((size_t)slot_count, sizeof *slots);
    if (!slots)
        return false;
    free(tokens->slots);
    tokens->slots = slots;
    tokens->slot_count = slot_count;
    for (int32_t id = 1; id < tokens->count; id++)
        *slot_of(tokens, rec_token(tokens, id)) = id;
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
    int32_t *slot = slot_of(tokens, token);
    if (*slot)
        return *slot;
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
    return *slot = tokens->count++;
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
    free(tokens->slots);
    free(tokens);
}
