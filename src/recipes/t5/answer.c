/* One step of the decoder, and what becomes of a held-out example's answer. */
#include <stdlib.h>

#include "base/files.h"
#include "recipes/t5/t5.h"

typedef struct decoding {
    const t5 *model;
    ls_tensor *encoded;
} decoding;

static ls_tensor *apply(ls_tape *tape, ls_tensor *x, const ls_shared *weight)
{
    return ls_linear(tape, x, (ls_dense){weight});
}

static ls_tensor *decoder_step(ls_tape *tape, const void *context, ls_beams *beams, ls_tensor *tokens)
{
    const t5 *self = ((const decoding *)context)->model;
    ls_tensor *encoded = ((const decoding *)context)->encoded;
    const float epsilon = (float)self->source.shape.epsilon;
    const ls_tiled_spec spec = {.heads = self->source.shape.heads, .scale = 1, .bias = self->decoder.bias};
    ls_tensor *x = ls_embedding(tape, tokens, self->embedding);
    for (const t5_block *block = self->decoder.blocks; block < self->decoder.blocks + self->decoder.count; block++) {
        ls_tensor *h = ls_rms_norm(tape, x, block->self.norm, epsilon);
        ls_tensor *q = apply(tape, h, block->self.q), *k = apply(tape, h, block->self.k);
        h = ls_attend_to_past(tape, beams, q, k, apply(tape, h, block->self.v), spec);
        x = ls_add(tape, x, apply(tape, h, block->self.o));

        q = apply(tape, ls_rms_norm(tape, x, block->cross.norm, epsilon), block->cross.q);
        h = ls_attend_to_source(tape, beams, q, (ls_attended){encoded, {block->cross.k}, {block->cross.v}}, spec);
        x = ls_add(tape, x, apply(tape, h, block->cross.o));

        x = t5_feed_forward(tape, self, block, x, 0);
    }
    return t5_conclude(tape, self, x);
}

void t5_answer(ls_tape *tape, const t5 *self, ls_tensor *encoded)
{
    ls_beam_search(tape, decoder_step, &(decoding){self, encoded}, (ls_dense){self->head});
}

static ls_status judge(const void *context, const ls_sample *sample, ls_answer answer, bool *right, FILE *record)
{
    const t5 *self = context;
    const t5_example *example = t5_example_of(self, sample);
    char *text = t5_decode(self->source.tokenizer, answer.tokens, answer.count);
    if (!text)
        return LS_OUT_OF_MEMORY();
    *right = t5_is_right(&self->examples, example, text);
    json_t *fields = !record
                         ? NULL
                         : json_pack("{ss ss ss* ss ss sb}", "id", example->id,
                                     self->examples.about_tables ? "question" : "input", example->prompt, "table",
                                     example->table, "target", example->answer, "prediction", text, "right", *right);
    const bool failed = record && json_dumpf(fields, record, 0) != 0;
    json_decref(fields);
    free(text);
    return failed ? LS_OUT_OF_MEMORY() : LS_OK;
}

ls_status t5_answering_open(t5 *self, const ls_settings *settings, ls_model *model)
{
    const int64_t shown = ls_integer(settings, "top-k");
    const bool generates = ls_switch(settings, "generate");
    if (!generates && ls_is_set(settings, "predictions"))
        return LS_FAIL(LS_BAD_INPUT, "--predictions needs answers to write; add --generate");
    ls_answers(model, (ls_answers_spec){.beams = ls_max(ls_integer(settings, "beams"), shown),
                                        .limit = ls_integer(settings, "generation-max-length"),
                                        .length_penalty = ls_real(settings, "length-penalty"),
                                        .start = self->source.shape.start,
                                        .end = self->source.shape.end,
                                        .judge = generates ? judge : NULL,
                                        .records = ls_text(settings, "predictions"),
                                        .ask = t5_ask,
                                        .print = t5_print,
                                        .shown = shown});
    return LS_OK;
}
