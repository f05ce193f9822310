/* `predict`: questions in, answers out. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "data/cell.h"
#include "recipes/t5/t5.h"

ls_status t5_ask(void *context, const ls_settings *settings, const ls_assets *assets, int64_t *questions)
{
    t5 *self = context;
    LS_TRY(t5_examples_ask(&self->examples, self->source.tokenizer, settings, assets));
    *questions = self->examples.count[LS_TEST];
    return LS_OK;
}

static void print_rows(FILE *out, const ls_settings *settings, const ls_sample *sample, const char *id, json_t *answers)
{
    const char separator = ls_separator_for(ls_text(settings, "out"));
    if (sample->index == 0)
        fprintf(out, "id%crank%canswer%cscore\n", separator, separator, separator);
    for (size_t rank = 0; rank < json_array_size(answers); rank++) {
        const json_t *answer = json_array_get(answers, rank);
        ls_write_cell(out, id, separator, true);
        fprintf(out, "%zu%c", rank + 1, separator);
        ls_write_cell(out, json_string_value(json_object_get(answer, "text")), separator, true);
        fprintf(out, "%.6g\n", json_real_value(json_object_get(answer, "score")));
    }
}

static ls_status print(FILE *out, const t5 *self, const ls_settings *settings, const ls_sample *sample, json_t *answers)
{
    const t5_example *example = t5_example_of(self, sample);
    if (ls_switch(settings, "json"))
        return ls_json_append(
            out, "the answers",
            json_pack("{ss ss sO}", "id", example->id, "prompt", example->prompt, "answers", answers));
    if (!ls_is_set(settings, "prompt"))
        print_rows(out, settings, sample, example->id, answers);
    for (size_t rank = 0; ls_is_set(settings, "prompt") && rank < json_array_size(answers); rank++) {
        ls_write_visibly(out, json_string_value(json_object_get(json_array_get(answers, rank), "text")), false);
        fputc('\n', out);
    }
    return fflush(out) == 0 ? LS_OK : LS_FAIL(LS_FAILED, "cannot write the answers: %s", strerror(errno));
}

ls_status t5_print(const void *context, const ls_settings *settings, const ls_sample *sample, const ls_answer *answers,
                   int64_t count, FILE *out)
{
    const t5 *self = context;
    json_t *list = json_array();
    int failed = 0;
    for (const ls_answer *answer = answers; answer < answers + count; answer++) {
        char *text = t5_decode(self->source.tokenizer, answer->tokens, answer->count);
        failed |= json_array_append_new(list, json_pack("{ss sf}", "text", text, "score", (double)answer->score));
        free(text);
    }
    const ls_status status = failed ? LS_OUT_OF_MEMORY() : print(out, self, settings, sample, list);
    json_decref(list);
    return status;
}
