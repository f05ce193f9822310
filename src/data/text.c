#include "data/text.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/files.h"
#include "base/machine.h"
#include "base/memory.h"
#include "data/utf8.h"
#include "data/walk.h"

enum { BLOCK = 1 << 16, RUN = 64 };

typedef struct reader {
    ls_corpus *corpus;
    int64_t memory_limit;
    json_t *visits;
    const char *path;   /* of the file being read */
    int64_t file_start; /* its first character in the corpus */
    bool after_return;
    uint16_t symbol_after[LS_CODE_POINTS]; /* a code point's symbol plus one; 0 for a new one, and always for CR */
    char bytes[BLOCK];
    uint32_t code_points[BLOCK];
} reader;

static void put(ls_corpus *corpus, int64_t i, int32_t symbol)
{
    if (ls_corpus_is_wide(corpus))
        ((uint16_t *)corpus->symbols)[i] = (uint16_t)symbol;
    else
        ((uint8_t *)corpus->symbols)[i] = (uint8_t)symbol;
}

/* Reserves two bytes a character, of which a narrow corpus never touches the second half. */
static ls_status reserve(reader *r, int64_t more)
{
    ls_corpus *corpus = r->corpus;
    const int64_t needed = 2 * (corpus->length + more);
    if (corpus->length * (ls_corpus_is_wide(corpus) ? 2 : 1) > r->memory_limit || more / 4 > r->memory_limit)
        return LS_FAIL(LS_BAD_INPUT, "%s makes the text too large for the %ld MiB of memory here; take a part of it",
                       r->path, r->memory_limit / LS_MIB);
    if (needed <= corpus->capacity_bytes)
        return LS_OK;
    const int64_t size = ls_max(needed, corpus->capacity_bytes * 3 / 2);
    void *grown = corpus->symbols
                      ? mremap(corpus->symbols, (size_t)corpus->capacity_bytes, (size_t)size, MREMAP_MAYMOVE)
                      : ls_pages_new(size);
    if (!grown || grown == MAP_FAILED)
        return LS_FAIL(LS_BAD_INPUT, "there is not enough memory for %s; take a part of it", r->path);
    corpus->symbols = grown;
    corpus->capacity_bytes = size;
    return LS_OK;
}

static int64_t current_line(const reader *r)
{
    int64_t line = 1;
    for (int64_t i = r->file_start; i < r->corpus->length; i++)
        line += r->corpus->alphabet[ls_corpus_at(r->corpus, i)] == '\n';
    return line;
}

static ls_status admit(reader *r, uint32_t code_point)
{
    ls_corpus *corpus = r->corpus;
    if (code_point == 0)
        return LS_FAIL(LS_BAD_INPUT,
                       "%s, line %ld: a NUL byte, so this is a binary file or UTF-16, not UTF-8 text. If it is text "
                       "with stray NULs, remove them with `tr -d '\\000'`",
                       r->path, current_line(r));
    if (corpus->alphabet_size == LS_MAX_ALPHABET)
        return LS_FAIL(LS_BAD_INPUT,
                       "%s, line %ld: the text passes the limit of %d distinct characters; remove the rare ones",
                       r->path, current_line(r), LS_MAX_ALPHABET);
    if (corpus->alphabet_size == 256) /* widen in place, from the end */
        for (int64_t i = corpus->length - 1; i >= 0; i--)
            ((uint16_t *)corpus->symbols)[i] = ((uint8_t *)corpus->symbols)[i];
    corpus->alphabet[corpus->alphabet_size++] = code_point;
    r->symbol_after[code_point] = (uint16_t)corpus->alphabet_size;
    return LS_OK;
}

static inline ls_status append(reader *r, uint32_t code_point)
{
    const bool second_half = r->after_return && code_point == '\n';
    r->after_return = code_point == '\r';
    if (second_half)
        return LS_OK;
    if (r->after_return)
        code_point = '\n';
    if (!r->symbol_after[code_point])
        LS_TRY(admit(r, code_point));
    put(r->corpus, r->corpus->length++, r->symbol_after[code_point] - 1);
    return LS_OK;
}

/* The common case: one look-up a byte, with no branch. It keeps a run only if all of it was known already. */
static bool append_known_ascii(reader *r, const char *run)
{
    if (r->after_return || ls_corpus_is_wide(r->corpus))
        return false;
    uint8_t *out = (uint8_t *)r->corpus->symbols + r->corpus->length;
    int32_t signs = 0;
#pragma GCC unroll 8
    for (int i = 0; i < RUN; i++) {
        const int32_t symbol = r->symbol_after[(uint8_t)run[i]] - 1;
        signs |= symbol;
        out[i] = (uint8_t)symbol;
    }
    r->corpus->length += signs < 0 ? 0 : RUN;
    return signs >= 0;
}

static bool is_ascii(const char *bytes, int64_t size)
{
    uint64_t all = 0, word;
    for (int64_t i = 0; i + 8 <= size; i += 8) {
        memcpy(&word, bytes + i, sizeof word);
        all |= word;
    }
    return size % RUN == 0 && !(all & 0x8080808080808080U);
}

static ls_status append_block(reader *r, int64_t size, int64_t *used)
{
    LS_TRY(reserve(r, size));
    if (is_ascii(r->bytes, size)) {
        for (const char *run = r->bytes; run < r->bytes + size; run += RUN)
            if (!append_known_ascii(r, run))
                for (int i = 0; i < RUN; i++)
                    LS_TRY(append(r, (uint32_t)run[i]));
        *used = size;
        return LS_OK;
    }
    const int64_t count = ls_utf8_decode(r->code_points, r->bytes, size, used);
    const bool marked = count && r->corpus->length == r->file_start && r->code_points[0] == LS_BYTE_ORDER_MARK;
    for (int64_t i = marked; i < count; i++)
        LS_TRY(append(r, r->code_points[i]));
    return LS_OK;
}

static ls_status refuse_encoding(const reader *r, int64_t used, int64_t size)
{
    const uint8_t first = (uint8_t)r->bytes[used];
    if (r->corpus->length == r->file_start && size >= 2 && first + (uint8_t)r->bytes[1] == 0xFF + 0xFE)
        return LS_FAIL(LS_BAD_INPUT, "%s is UTF-16, not UTF-8; convert it with `iconv -f UTF-16 -t UTF-8`", r->path);
    if (memchr(r->bytes, 0, (size_t)size))
        return LS_FAIL(LS_BAD_INPUT, "%s is a binary file, not UTF-8 text; unpack it or extract its text first",
                       r->path);
    return LS_FAIL(LS_BAD_INPUT,
                   "%s, line %ld: the byte 0x%02X is not UTF-8. Convert the file, for example with "
                   "`iconv -f WINDOWS-1252 -t UTF-8`",
                   r->path, current_line(r), first);
}

static ls_status read_stream(reader *r, FILE *file)
{
    for (int64_t kept = 0;;) {
        const int64_t size = kept + (int64_t)fread(r->bytes + kept, 1, (size_t)(BLOCK - kept), file);
        if (ferror(file))
            return LS_FAIL(LS_BAD_INPUT, "cannot read %s: %s", r->path, strerror(errno));
        int64_t used;
        LS_TRY(append_block(r, size, &used));
        kept = size - used; /* up to three bytes may be the start of a character */
        if (kept > (size < BLOCK ? 0 : 3))
            return refuse_encoding(r, used, size);
        if (size < BLOCK)
            return LS_OK;
        memmove(r->bytes, r->bytes + used, (size_t)kept);
    }
}

static ls_status read_file(reader *r, const char *path, int64_t size)
{
    ls_corpus *corpus = r->corpus;
    r->path = path;
    r->after_return = false;
    LS_TRY(reserve(r, size + 1));
    const int64_t before = corpus->length;
    if (before && corpus->alphabet[ls_corpus_at(corpus, before - 1)] != '\n')
        LS_TRY(append(r, '\n'));
    r->file_start = corpus->length;
    FILE *file = fopen(path, "re");
    if (!file)
        return LS_FAIL(LS_BAD_INPUT, "cannot read %s: %s", path, strerror(errno));
    const ls_status status = read_stream(r, file);
    fclose(file);
    corpus->files++;
    return status;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static int by_name(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

// NOLINTNEXTLINE(misc-no-recursion): LS_MAX_FOLDER_DEPTH bounds it
static ls_status read_path(reader *r, const char *path, int depth)
{
    struct stat info;
    if (stat(path, &info) != 0)
        return LS_FAIL(LS_BAD_INPUT, "cannot read %s: %s", path, strerror(errno));
    if (!S_ISDIR(info.st_mode)) /* a pipe is read only when it is named */
        return S_ISREG(info.st_mode) || depth == 0 ? read_file(r, path, info.st_size) : LS_OK;
    if (depth > 0 && ls_exists(ls_path_join(path, LS_RUN_MARKER).text))
        return LS_OK;
    LS_TRY(ls_enter_folder(r->visits, path, &info, depth));
    struct dirent **entries;
    const int count = scandir(path, &entries, is_visible, by_name);
    if (count < 0)
        return LS_FAIL(LS_BAD_INPUT, "cannot read %s: %s", path, strerror(errno));
    ls_status status = LS_OK;
    for (int i = 0; i < count; i++) {
        if (status == LS_OK) {
            const ls_path child = ls_path_join(path, entries[i]->d_name);
            status = read_path(r, child.text, depth + 1);
        }
        free(entries[i]);
    }
    free(entries);
    return status;
}

ls_status ls_corpus_read(ls_corpus **out, const char *path)
{
    ls_corpus *corpus = calloc(1, sizeof *corpus);
    reader *r = calloc(1, sizeof *r);
    ls_status status = corpus && r ? LS_OK : LS_OUT_OF_MEMORY();
    if (status == LS_OK) {
        r->corpus = corpus;
        r->memory_limit = ls_machine_limits().memory;
        r->visits = json_object();
        status = read_path(r, path, 0);
        json_decref(r->visits);
    }
    if (status == LS_OK && corpus->length == 0)
        status = LS_FAIL(LS_BAD_INPUT, corpus->files ? "%s is empty" : "the folder %s is empty: it holds no text file",
                         path);
    free(r);
    if (status == LS_OK)
        *out = corpus;
    else
        ls_corpus_free(corpus);
    return status;
}

void ls_corpus_free(ls_corpus *corpus)
{
    if (corpus)
        ls_pages_free(corpus->symbols, corpus->capacity_bytes);
    free(corpus);
}

uint64_t ls_corpus_fingerprint(const ls_corpus *corpus)
{
    const uint64_t alphabet = XXH3_64bits(corpus->alphabet, (size_t)corpus->alphabet_size * sizeof *corpus->alphabet);
    return XXH3_64bits_withSeed(corpus->symbols, (size_t)corpus->length * (ls_corpus_is_wide(corpus) ? 2 : 1),
                                alphabet);
}

void ls_corpus_filter(ls_corpus *corpus, const int32_t *wanted)
{
    int64_t kept = 0;
    for (int64_t i = 0; i < corpus->length; i++)
        if (wanted[ls_corpus_at(corpus, i)] >= 0)
            put(corpus, kept++, ls_corpus_at(corpus, i));
    corpus->length = kept;
}
