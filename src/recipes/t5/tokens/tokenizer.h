#pragma once

#include "data/unicode.h"
#include "recipes/t5/tokens.h"
#include "recipes/t5/tokens/pieces.h"

enum { T5_FIRST_BYTE = T5_UNKNOWN + 1 };

/* Tokens that are found in a text before the rest of it is cut into pieces. */
typedef struct t5_whole_tokens {
    ls_names *names;
    int32_t *ids;
    int64_t room;
    bool starts[256]; /* by a text's first byte */
} t5_whole_tokens;

struct t5_tokenizer {
    const t5_pieces_calls *calls;
    void *model; /* NULL for byte tokens */
    int32_t pieces, first_added, count;
    t5_whole_tokens special, added;
};
