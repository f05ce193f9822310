/* The vocabulary, and ids to text. */
#include "recipes/t5/tokens/tokenizer.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "data/utf8.h"

enum { MOST_WHOLE_TOKENS = 1 << 20 };

static const char *const marks[] = {[T5_PAD] = "<pad>", [T5_END] = "</s>", [T5_UNKNOWN] = "<unk>"};

static ls_status open_model(t5_tokenizer *t, const char *path)
{
    if (access(path, R_OK) != 0)
        return LS_FAIL(LS_BAD_INPUT, "cannot read %s: %s", path, strerror(errno));
    void *module = dlopen("liblockstep-pieces.so", RTLD_NOW);
    t5_pieces_entry *entry = module ? (t5_pieces_entry *)dlsym(module, "t5_pieces") : NULL;
    if (!entry)
        return LS_FAIL(LS_BAD_INPUT,
                       "this model's tokens need SentencePiece: install libsentencepiece-dev and g++, and run make "
                       "again (%s)",
                       dlerror());
    t->calls = entry();
    if (!(t->model = t->calls->open(path)))
        return LS_FAIL(LS_BAD_INPUT, "%s is damaged, or is not a SentencePiece model; fetch it again", path);
    t->pieces = t->calls->count(t->model);
    for (int32_t id = T5_PAD; id <= T5_UNKNOWN; id++)
        if (t->calls->id(t->model, marks[id]) != id)
            return LS_FAIL(LS_BAD_INPUT, "%s is not a T5's vocabulary, in which piece %d is %s", path, id, marks[id]);
    return LS_OK;
}

static ls_status add_whole(t5_whole_tokens *tokens, const char *text, int32_t id)
{
    const int32_t place = ls_names_add(tokens->names, text);
    int32_t *ids = place ? ls_grow(tokens->ids, &tokens->room, place + 1, sizeof *ids) : NULL;
    if (!ids)
        return LS_OUT_OF_MEMORY();
    (tokens->ids = ids)[place] = id;
    tokens->starts[(uint8_t)*text] = true;
    return LS_OK;
}

static ls_status add_token(t5_tokenizer *t, const char *text)
{
    if (!ls_span_size(ls_trimmed(ls_span_of(text))) || !ls_is_utf8(text))
        return LS_FAIL(LS_BAD_INPUT, "an added token must be UTF-8, and more than white space");
    if (ls_name_id(t->added.names, text) || ls_name_id(t->special.names, text) ||
        (t->model ? t->calls->id(t->model, text) >= 0 : !text[1]))
        return LS_FAIL(LS_BAD_INPUT, "\"%.200s\" is a token already, so it cannot be added; leave it out", text);
    return add_whole(&t->added, text, t->count++);
}

static ls_status fill(t5_tokenizer *t, t5_tokenizer_spec spec)
{
    if (spec.sentinels < 0 || spec.sentinels > MOST_WHOLE_TOKENS || spec.added_count > MOST_WHOLE_TOKENS)
        return LS_FAIL(LS_BAD_INPUT, "a tokenizer may have %d sentinels and as many added tokens", MOST_WHOLE_TOKENS);
    if (!(t->special.names = ls_names_new()) || !(t->added.names = ls_names_new()))
        return LS_OUT_OF_MEMORY();
    t->pieces = T5_FIRST_BYTE + 256;
    if (spec.pieces_path)
        LS_TRY(open_model(t, spec.pieces_path));
    t->count = t->first_added = t->pieces + (int32_t)spec.sentinels;
    for (int32_t id = T5_PAD; id <= T5_UNKNOWN; id++)
        LS_TRY(add_whole(&t->special, marks[id], id));
    for (int32_t k = 0; k < spec.sentinels; k++) {
        char text[32];
        snprintf(text, sizeof text, "<extra_id_%d>", k);
        LS_TRY(add_whole(&t->special, text, t->model ? t->first_added - 1 - k : t->pieces + k));
    }
    for (int64_t i = 0; i < spec.added_count; i++)
        LS_TRY(add_token(t, spec.added[i]));
    return LS_OK;
}

ls_status t5_tokenizer_open(t5_tokenizer **out, t5_tokenizer_spec spec)
{
    t5_tokenizer *t = calloc(1, sizeof *t);
    const ls_status status = t ? fill(t, spec) : LS_OUT_OF_MEMORY();
    if (status == LS_OK)
        *out = t;
    else
        t5_tokenizer_close(t);
    return status;
}

void t5_tokenizer_close(t5_tokenizer *t)
{
    if (!t)
        return;
    if (t->model)
        t->calls->close(t->model);
    ls_names_free(t->special.names);
    ls_names_free(t->added.names);
    free(t->special.ids);
    free(t->added.ids);
    free(t);
}

int64_t t5_token_count(const t5_tokenizer *t)
{
    return t->count;
}

/* SentencePiece's encoding keeps no spaces beside an added token, so one is put on each side of it. */
static void append_part(ls_string *out, const t5_tokenizer *t, const char *text)
{
    const ls_span part = t->model ? ls_trimmed(ls_span_of(text)) : ls_span_of(text);
    if (t->model && out->size && ls_span_size(part))
        ls_append_text(out, " ");
    ls_append(out, part);
}

static void append_run(ls_string *out, const t5_tokenizer *t, const int32_t *ids, int64_t count)
{
    char *text = t->model ? t->calls->decode(t->model, ids, count) : calloc((size_t)count + 1, 1);
    ls_string valid = {0};
    for (int64_t i = 0; text && !t->model && i < count; i++)
        text[i] = (char)(ids[i] - T5_FIRST_BYTE);
    if (text)
        ls_append_valid(&valid, ls_span_of(text));
    if (!(out->failed |= !text || valid.failed))
        append_part(out, t, valid.text);
    free(valid.text);
    free(text);
}

char *t5_decode(const t5_tokenizer *t, const int32_t *ids, int64_t count)
{
    int32_t *run = calloc((size_t)count + 1, sizeof *run);
    if (!run)
        return NULL;
    const int32_t first_text = T5_FIRST_BYTE + !t->model; /* a NUL would end it */
    ls_string out = {0};
    int64_t length = 0;
    for (int64_t i = 0; i < count; i++)
        if (ids[i] >= first_text && ids[i] < t->pieces) {
            run[length++] = ids[i];
        } else if (ids[i] >= t->first_added && ids[i] < t->count) {
            append_run(&out, t, run, length);
            append_part(&out, t, ls_name(t->added.names, ids[i] - t->first_added + 1));
            length = 0;
        }
    append_run(&out, t, run, length);
    free(run);
    return ls_string_take(&out);
}
