/* The data as pairs of an input and a target. */
#pragma once

#include "base/memory.h"
#include "lockstep/recipe.h"
#include "recipes/t5/source.h"

typedef struct t5_example {
    const int32_t *input, *target; /* each has the end token */
    int32_t input_count, target_count;
    const char *id;     /* the file's own, or else the row's number */
    const char *prompt; /* the question, or the input */
    const char *answer; /* the target as text; NULL in training, and if `predict` was given none */
    const char *table;  /* a question's, as its file names it; or NULL */
} t5_example;

typedef struct t5_examples {
    t5_example *of[3]; /* by ls_split, in the file's order */
    int64_t count[3];
    bool about_tables; /* WikiTableQuestions, and not plain pairs of texts */
    ls_arena arena;
    ls_arena *stores; /* of the ids: one for each thread that made them */
    int store_count;
} t5_examples;

/* Fills the data set's fingerprint, samples, bytes, summary and remarks too. A source without a tokenizer is opened
 * only once the files have proved sound, since its download may take long. */
ls_status t5_examples_load(t5_examples *out, t5_source *source, const ls_settings *settings, ls_assets *assets,
                           ls_dataset *data);
/* What `predict` is asked, as the test split: --prompt, with --table or without, or each row of --data. */
ls_status t5_examples_ask(t5_examples *out, const t5_tokenizer *tokenizer, const ls_settings *settings,
                          const ls_assets *assets);
/* Also after a failure. */
void t5_examples_free(t5_examples *examples);

/* UnifiedSKG's match for questions about tables, and otherwise the exact one. */
bool t5_is_right(const t5_examples *examples, const t5_example *example, const char *prediction);
