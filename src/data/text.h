/* A corpus: a UTF-8 file or a folder of them, held as one byte a character (two past 256 distinct ones). */
#pragma once

#include "base/common.h"

enum { LS_MAX_ALPHABET = 65535 };

typedef struct ls_corpus {
    void *symbols; /* indices into `alphabet` */
    int64_t length, capacity_bytes;
    int64_t files;
    int32_t alphabet_size;
    uint32_t alphabet[LS_MAX_ALPHABET]; /* code points, in the order of their first appearance */
} ls_corpus;

/* Line endings become LF and a leading byte order mark is dropped. A folder's files are read in the order of their
 * names, at any depth, each starting on a new line; hidden entries and run folders are passed over. */
ls_status ls_corpus_read(ls_corpus **out, const char *path);
void ls_corpus_free(ls_corpus *corpus);

/* Depends on the characters alone. */
uint64_t ls_corpus_fingerprint(const ls_corpus *corpus);
/* Removes the characters for which wanted[symbol] is negative. */
void ls_corpus_filter(ls_corpus *corpus, const int32_t *wanted);

static inline bool ls_corpus_is_wide(const ls_corpus *corpus)
{
    return corpus->alphabet_size > 256;
}

static inline int32_t ls_corpus_at(const ls_corpus *corpus, int64_t i)
{
    return ls_corpus_is_wide(corpus) ? ((const uint16_t *)corpus->symbols)[i] : ((const uint8_t *)corpus->symbols)[i];
}
