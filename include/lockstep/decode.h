/* Answering a token at a time, by beam search. A recipe gives one step of its decoder; lockstep divides the samples
 * among the workers, and hands the answers back in the samples' order. docs/decoding.md has the rules. */
#ifndef LOCKSTEP_DECODE_H
#define LOCKSTEP_DECODE_H

#include "lockstep/recipe.h"
#include "lockstep/tiled.h"

enum { LS_MOST_BEAMS = 32, LS_LONGEST_ANSWER = 1 << 14 };

typedef struct ls_answer {
    const int32_t *tokens; /* without the start token; the last is the end token, unless the limit came first */
    int64_t count;
    float score; /* its log-probability over count ^ length_penalty */
} ls_answer;

typedef struct ls_answers_spec {
    int64_t beams; /* 1 is greedy search */
    int64_t limit; /* of an answer's tokens, counting the start token */
    double length_penalty;
    int32_t start, end;
    /* Says whether a held-out sample's answer is right, and writes one JSON value about it to `record` unless that is
     * NULL. Without this, evaluation does not search; with it, there is the metric "accuracy". `verify`
     * compares the value's member "prediction", or all of it if it has none. */
    ls_status (*judge)(const void *self, const ls_sample *sample, ls_answer answer, bool *right, FILE *record);
    const char *records; /* the file in which `eval` lists those values; may be NULL */
    /* These two take the place of the recipe's `predict`. The first reads the questions as the test split, and the
     * second gets up to `shown` answers to each, best first. */
    ls_status (*ask)(void *self, const ls_settings *settings, const ls_assets *assets, int64_t *questions);
    ls_status (*print)(const void *self, const ls_settings *settings, const ls_sample *sample, const ls_answer *answers,
                       int64_t count, FILE *out);
    int64_t shown; /* up to `beams`; 0 means 1 */
} ls_answers_spec;

/* For a model whose last stage evaluates, and calls ls_beam_search. */
LS_API void ls_answers(ls_model *model, ls_answers_spec spec);
/* Whether the tape's samples are `predict`'s questions, which have no targets. */
LS_API bool ls_is_asked(const ls_tape *tape);

typedef struct ls_beams ls_beams;

/* From the latest token of each open beam to the rows that the head takes. Its tensors last for this step only. It
 * calls the two ops below in the same order each time, and no op that takes an ls_lengths. */
typedef ls_tensor *ls_decoder_step(ls_tape *tape, const void *context, ls_beams *beams, ls_tensor *tokens);

/* Answers the tape's samples. */
LS_API void ls_beam_search(ls_tape *tape, ls_decoder_step *step, const void *context, ls_dense head);

/* Each beam attends to the keys and values of this step and of its earlier ones. Of `spec`, only the heads, the scale
 * and the bias count. */
LS_API ls_tensor *ls_attend_to_past(ls_tape *tape, ls_beams *beams, ls_tensor *queries, ls_tensor *keys,
                                    ls_tensor *values, ls_tiled_spec spec);

/* An encoder's result, and the layers that make keys and values of it. */
typedef struct ls_attended {
    ls_tensor *rows;
    ls_dense keys, values;
} ls_attended;

/* Each beam attends to its sample's rows of the source, which the layers see once. It has no bias. */
LS_API ls_tensor *ls_attend_to_source(ls_tape *tape, ls_beams *beams, ls_tensor *queries, ls_attended source,
                                      ls_tiled_spec spec);

#endif
