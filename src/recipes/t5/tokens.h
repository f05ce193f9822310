/* Text to ids and back, as transformers does it. All but opening and closing may be called from many threads at once.
 */
#pragma once

#include "base/names.h"

enum { T5_PAD, T5_END, T5_UNKNOWN };

typedef struct t5_tokenizer t5_tokenizer;

typedef struct t5_tokenizer_spec {
    const char *pieces_path; /* spiece.model; NULL for byte tokens: 0 pads, 1 ends, 2 is unknown, and byte b is b + 3 */
    int64_t sentinels; /* <extra_id_k>, which count down from the last id before the added tokens; after bytes, up */
    const char *const *added;
    int64_t added_count;
} t5_tokenizer_spec;

/* Keeps nothing of `spec`. */
ls_status t5_tokenizer_open(t5_tokenizer **out, t5_tokenizer_spec spec);
void t5_tokenizer_close(t5_tokenizer *tokenizer);
/* With the sentinels and the added tokens. */
int64_t t5_token_count(const t5_tokenizer *tokenizer);

typedef struct t5_ids {
    int32_t *ids; /* the caller frees them */
    int64_t count;
    bool was_cut;
} t5_ids;

/* The first limit - 1 ids, and then the end token. */
ls_status t5_encode(t5_ids *out, const t5_tokenizer *tokenizer, const char *text, int64_t limit);
/* UTF-8 that the caller frees; NULL when out of memory. Ids that are no text are left out. */
char *t5_decode(const t5_tokenizer *tokenizer, const int32_t *ids, int64_t count);

typedef struct t5_id_list {
    int32_t *ids;
    int64_t count, room;
} t5_id_list;

/* One thread's way to encode many texts: it cuts each word into pieces only once. All but `tokenizer` starts as zero.
 */
typedef struct t5_encoder {
    const t5_tokenizer *tokenizer;
    t5_id_list text, known;
    ls_names *words;
    int64_t *word_ends, word_room; /* in `known`, by the word's id */
    ls_names *spellings;           /* words that are not ASCII, and what they become when normalised */
    int32_t *normal_ids;           /* by the id of the first, that of the second; or 0 */
    int64_t spelling_room;
} t5_encoder;

/* As t5_encode, but the ids are the encoder's, until it is used again. */
ls_status t5_encode_with(t5_ids *out, t5_encoder *encoder, const char *text, int64_t limit);
/* Without the added tokens or the end token. */
ls_status t5_count_pieces(int64_t *out, t5_encoder *encoder, const char *text);
/* The text of the first `count` pieces, where unknown ones keep theirs. The caller frees it; NULL when out of memory.
 */
char *t5_first_pieces(const t5_tokenizer *tokenizer, const char *text, int64_t count);
void t5_encoder_free(t5_encoder *encoder);
