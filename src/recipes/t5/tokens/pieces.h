/* What the module liblockstep-pieces.so offers of SentencePiece, which has no C interface of its own. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Each result is the caller's to free, and NULL when out of memory. */
typedef struct t5_pieces_calls {
    /* NULL if the file is not a SentencePiece model. */
    void *(*open)(const char *path);
    void (*close)(void *model);
    int32_t (*count)(const void *model);
    /* -1 if there is no such piece. */
    int32_t (*id)(const void *model, const char *piece);
    int32_t *(*encode)(const void *model, const char *text, size_t size, int64_t *count);
    char *(*decode)(const void *model, const int32_t *ids, int64_t count);
    /* The normalised text of the first `*count` pieces, where unknown ones keep theirs. Takes them from `*count`. */
    char *(*spell)(const void *model, const char *text, size_t size, int64_t *count);
} t5_pieces_calls;

typedef const t5_pieces_calls *t5_pieces_entry(void);
