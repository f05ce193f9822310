/* T5, v1.1 and Flan-T5. */
#pragma once

#include "lockstep/transformer.h"
#include "recipes/t5/examples.h"
#include "recipes/t5/source.h"

typedef struct t5_attention {
    const ls_shared *norm, *q, *k, *v, *o;
} t5_attention;

typedef struct t5_block {
    t5_attention self, cross;                 /* only the decoder has the second */
    const ls_shared *norm, *up, *gate, *down; /* wi or wi_0; wi_1 or NULL; wo */
} t5_block;

typedef struct t5_stack {
    t5_block *blocks;
    int64_t count;
    ls_position_bias bias;
    const ls_shared *norm;
} t5_stack;

typedef struct t5 {
    t5_source source; /* first, for its hooks */
    t5_examples examples;
    const ls_shared *embedding, *head;
    t5_stack encoder, decoder;
    float dropout;
} t5;

static inline const t5_example *t5_example_of(const t5 *model, const ls_sample *sample)
{
    return &model->examples.of[sample->split][sample->index];
}

/* weights.c */
ls_status t5_declare(t5 *self, ls_model *model);

/* model.c. The encoder's output for the tape's examples. */
ls_tensor *t5_read(ls_tape *tape, const t5 *self);
/* x plus the block's feed-forward sublayer. */
ls_tensor *t5_feed_forward(ls_tape *tape, const t5 *self, const t5_block *block, ls_tensor *x, uint32_t site);
/* From the last decoder block's result to the rows that the head takes. */
ls_tensor *t5_conclude(ls_tape *tape, const t5 *self, ls_tensor *x);
/* The loss of the examples' targets. */
void t5_score(ls_tape *tape, const t5 *self, ls_tensor *encoded);

/* answer.c: declares the search and its accuracy; answers the tape's examples. */
ls_status t5_answering_open(t5 *self, const ls_settings *settings, ls_model *model);
void t5_answer(ls_tape *tape, const t5 *self, ls_tensor *encoded);
/* predict.c: for ls_answers. */
ls_status t5_ask(void *self, const ls_settings *settings, const ls_assets *assets, int64_t *questions);
ls_status t5_print(const void *self, const ls_settings *settings, const ls_sample *sample, const ls_answer *answers,
                   int64_t count, FILE *out);

/* settings/ */
extern const ls_setting t5_settings[], t5_trainer_flags[];
ls_status t5_translate(ls_settings *settings);
/* The flags that need the data: intervals in epochs or in parts of the run, and the splits that a command asks for. */
ls_status t5_fit_to_data(const ls_settings *given, ls_dataset *data);
