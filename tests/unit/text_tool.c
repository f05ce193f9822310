/* Shows what T5 is fed, as JSON Lines:
 *     text-tool load|ask PIECES [--SETTING VALUE]...    what was said of the data, and then each example
 *     text-tool encode PIECES [--SETTING VALUE]...      the ids of each JSON string on stdin, and their text
 * PIECES is a spiece.model, or `bytes`. */
#include <stdlib.h>
#include <string.h>

#include "base/settings.h"
#include "job/job.h"
#include "lockstep/run.h"
#include "recipes/t5/t5.h"

enum { SENTINELS = 100, MOST_ADDED = 16 };

static json_t *list_of(const int32_t *ids, int64_t count)
{
    json_t *list = json_array();
    for (int64_t i = 0; i < count; i++)
        json_array_append_new(list, json_integer(ids[i]));
    return list;
}

static ls_status print(json_t *line)
{
    return ls_json_append(stdout, "stdout", line);
}

static ls_status encode(const t5_tokenizer *tokenizer, int64_t limit)
{
    for (json_t *text; (text = json_loadf(stdin, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, NULL)); json_decref(text)) {
        t5_ids ids;
        LS_TRY(t5_encode(&ids, tokenizer, json_string_value(text), limit));
        char *back = t5_decode(tokenizer, ids.ids, ids.count);
        LS_TRY(print(json_pack("{so ss}", "ids", list_of(ids.ids, ids.count), "text", back)));
        free(back);
        free(ids.ids);
    }
    return LS_OK;
}

static ls_status show_examples(t5_tokenizer *tokenizer, const ls_settings *settings, bool asking)
{
    t5_examples examples;
    ls_assets assets = {json_object()};
    ls_dataset data = {.cores = (int)ls_integer(settings, "cores")};
    ls_status status =
        asking ? t5_examples_ask(&examples, tokenizer, settings, &assets)
               : t5_examples_load(&examples, &(t5_source){.tokenizer = tokenizer}, settings, &assets, &data);
    if (status == LS_OK)
        status = print(json_pack("{so ss ss}", "fingerprint", ls_json_hash(data.fingerprint), "summary", data.summary,
                                 "remarks", data.remarks));
    for (ls_split split = LS_TRAIN; split <= LS_TEST; split++)
        for (int64_t i = 0; status == LS_OK && i < examples.count[split]; i++) {
            const t5_example *e = &examples.of[split][i];
            status = print(json_pack("{si ss so so ss?}", "split", split, "id", e->id, "input",
                                     list_of(e->input, e->input_count), "target", list_of(e->target, e->target_count),
                                     "answer", e->answer));
        }
    t5_examples_free(&examples);
    json_decref(assets.texts);
    return status;
}

static ls_status run(ls_settings *settings, int count, char **words)
{
    for (int i = 3; i + 1 < count; i += 2)
        LS_TRY(ls_set(settings, words[i] + strlen("--"), words[i + 1]));
    const bool bytes = strcmp(words[2], "bytes") == 0;
    const json_t *wanted = ls_structure(settings, "added-tokens");
    const char *added[MOST_ADDED];
    t5_tokenizer_spec spec = {bytes ? NULL : words[2], bytes ? 0 : SENTINELS, added};
    for (; spec.added_count < ls_min((int64_t)json_array_size(wanted), MOST_ADDED); spec.added_count++)
        added[spec.added_count] = json_string_value(json_array_get(wanted, (size_t)spec.added_count));
    t5_tokenizer *tokenizer;
    LS_TRY(t5_tokenizer_open(&tokenizer, spec));
    const ls_status status = strcmp(words[1], "encode") == 0
                                 ? encode(tokenizer, ls_integer(settings, "input-max-length"))
                                 : show_examples(tokenizer, settings, strcmp(words[1], "ask") == 0);
    t5_tokenizer_close(tokenizer);
    return status;
}

int main(int count, char **words)
{
    static const ls_recipe recipe = {"t5", .settings = t5_settings};
    ls_settings *settings = NULL;
    ls_status status =
        count < 3 ? LS_FAIL(LS_BAD_INPUT, "see the top of text_tool.c") : ls_settings_new(&settings, &recipe);
    if (status == LS_OK)
        status = run(settings, count, words);
    if (status != LS_OK)
        fprintf(stderr, "%s\n", ls_error());
    ls_settings_free(settings);
    return (int)status;
}
