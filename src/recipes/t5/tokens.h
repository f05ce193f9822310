/* Text to ids and back. All but opening and closing may be called from many threads at once. */
#pragma once

#include "base/common.h"

typedef struct t5_tokenizer t5_tokenizer;

typedef struct t5_tokenizer_spec {
    const char *pieces_path; /* spiece.model; NULL for byte tokens: 0 pads, 1 ends, 2 is unknown, and byte b is b + 3 */
    int64_t sentinels;       /* <extra_id_k>, which count down from the last id before the added tokens */
    const char *const *added;
    int64_t added_count;
} t5_tokenizer_spec;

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
