/* Names, numbered from 1 in the order in which they first came. */
#pragma once

#include "base/common.h"

typedef struct rec_tokens {
    int32_t count; /* with id 0, which has no name */
    char *text;    /* the names in order, each with its NUL */
    int64_t bytes, text_room;
    int64_t *starts, starts_room;
    struct rec_slot *slots; /* an open hash table */
    int64_t slot_count;
} rec_tokens;

/* NULL when out of memory. */
rec_tokens *rec_tokens_new(void);
void rec_tokens_free(rec_tokens *tokens);
/* The token's id, new or old; 0 when out of memory. */
int32_t rec_tokens_add(rec_tokens *tokens, const char *token);
/* Starts fetching what adding the token will read. */
void rec_tokens_expect(const rec_tokens *tokens, const char *token);
int64_t rec_tokens_memory(const rec_tokens *tokens);

/* Gives the array, moved if need be, with room for `needed` things; or NULL, and it stays as it was. */
void *rec_grow(void *array, int64_t *room, int64_t needed, size_t size);
