/* What a model's files say about its tokenizer, and the tokenizer_config.json that says it again. */
#pragma once

#include "recipes/t5/hub/place.h"
#include "recipes/t5/tokens.h"

typedef struct t5_vocabulary {
    bool bytes;
    int64_t sentinels;
    json_t *added;       /* their texts, in the order of their ids; or NULL */
    int64_t first_added; /* the id that the files give it */
} t5_vocabulary;

/* `rows` is the embedding's. */
ls_status t5_vocabulary_read(t5_vocabulary *out, t5_place *place, int64_t rows);
ls_status t5_vocabulary_parse(t5_vocabulary *out, const json_t *config, const char *path, int64_t rows);
/* Opens the tokenizer, with those of the list `more` (or NULL) that it lacks. `model` is for messages. */
ls_status t5_vocabulary_open(t5_tokenizer **out, t5_vocabulary *vocabulary, const char *pieces_path, const json_t *more,
                             const char *model);
/* NULL when out of memory. */
json_t *t5_vocabulary_json(const t5_vocabulary *vocabulary);
