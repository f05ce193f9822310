/* Rows become examples, on all the cores. */
#include <stdlib.h>

#include "base/error.h"
#include "recipes/t5/loading/loading.h"

enum { MOST_THREADS = 32 };

/* A thread takes its tasks in order, so the first failure of all is the first of some thread. */
typedef struct progress {
    ls_first_error error;
    int64_t failed_task;
    t5_losses losses;
} progress;

typedef struct work {
    t5_loading *l;
    ls_status (*task)(const struct work *w, int64_t index, int thread);
    progress *threads;
    ls_split split;
    int64_t input_limit, target_limit;
    t5_question question;
} work;

static void run_task(void *context, int64_t index, int thread)
{
    const work *w = context;
    progress *own = &w->threads[thread];
    if (own->error.status != LS_OK)
        return;
    own->failed_task = index;
    ls_first_error_keep(&own->error, w->task(w, index, thread));
}

static ls_status run_all(work w, int64_t count, t5_losses *losses)
{
    const int size = ls_team_size(w.l->team);
    if (!(w.threads = calloc((size_t)size, sizeof *w.threads)))
        return LS_OUT_OF_MEMORY();
    ls_team_run(w.l->team, count, run_task, &w);
    const progress *first = w.threads;
    for (const progress *p = w.threads; p < w.threads + size; p++) {
        if (p->error.status != LS_OK && (first->error.status == LS_OK || p->failed_task < first->failed_task))
            first = p;
        for (int kind = 0; kind < T5_LOSS_KINDS; kind++)
            losses->of[kind] += p->losses.of[kind];
    }
    const ls_status status = ls_first_error_raise(&first->error);
    free(w.threads);
    return status;
}

static ls_status read_table(const work *w, int64_t index, int thread)
{
    return t5_read_table(&w->l->tables[index + 1], ls_name(w->l->table_paths, (int32_t)index + 1));
}

ls_status t5_read_tables(t5_loading *l, int cores)
{
    const int size = (int)ls_max(ls_min(cores, MOST_THREADS), 1);
    LS_TRY(ls_team_new(&l->team, size, false));
    l->encoders = calloc((size_t)size, sizeof *l->encoders);
    l->tables = calloc((size_t)l->table_paths->count, sizeof *l->tables);
    if (!l->encoders || !l->tables || !(l->out->stores = calloc((size_t)size, sizeof *l->out->stores)))
        return LS_OUT_OF_MEMORY();
    l->out->store_count = size;
    return run_all((work){l, read_table}, l->table_paths->count - 1, &(t5_losses){0});
}

static ls_status shorten_table(const work *w, int64_t index, int thread)
{
    t5_table *table = &w->l->tables[index];
    return table->is_used ? t5_shorten_cells(table, &w->l->encoders[thread]) : LS_OK;
}

static ls_status keep_ids(t5_ids *out, const work *w, int thread, const char *text, int64_t limit)
{
    LS_TRY(t5_encode_with(out, &w->l->encoders[thread], text, limit));
    const int64_t bytes = out->count * (int64_t)sizeof *out->ids;
    int32_t *kept = ls_arena_take(&w->l->out->stores[thread], bytes);
    if (!kept)
        return LS_OUT_OF_MEMORY();
    out->ids = memcpy(kept, out->ids, (size_t)bytes);
    return LS_OK;
}

static ls_status encode_example(const work *w, t5_example *example, int thread, const char *input, const char *target)
{
    t5_ids in, out;
    LS_TRY(keep_ids(&in, w, thread, input, w->input_limit));
    LS_TRY(keep_ids(&out, w, thread, target ? target : "", w->target_limit));
    *example = (t5_example){in.ids, out.ids, (int32_t)in.count, (int32_t)out.count};
    bool unknown = false;
    for (int64_t i = 0; i < out.count; i++)
        unknown |= out.ids[i] == T5_UNKNOWN;
    int64_t *losses = w->threads[thread].losses.of;
    losses[T5_CUT_INPUTS] += in.was_cut;
    losses[T5_CUT_TARGETS] += out.was_cut;
    losses[T5_UNKNOWN_TARGETS] += unknown;
    losses[T5_EMPTY_TEXTS] += !*input || (target && !*target);
    if (target && w->split != LS_TRAIN &&
        !(example->answer = t5_keep_text(&w->l->out->stores[thread], ls_span_of(target))))
        return LS_OUT_OF_MEMORY();
    return LS_OK;
}

static ls_status make_example(const work *w, int64_t index, int thread)
{
    const t5_row *row = &w->l->rows[w->split].at[index];
    t5_example *example = &w->l->out->of[w->split][index];
    t5_question question = w->question;
    question.row = row;
    question.table = &w->l->tables[row->table];
    t5_texts texts = {0};
    ls_status status = row->table ? t5_linearise(&texts, &question, &w->l->encoders[thread]) : LS_OK;
    if (status == LS_OK)
        status = row->table ? encode_example(w, example, thread, texts.input.text, texts.target.text)
                            : encode_example(w, example, thread, row->input, row->target);
    w->threads[thread].losses.of[T5_CUT_TABLES] += texts.lost_rows;
    example->id = row->id;
    example->prompt = row->input;
    example->table = row->context;
    free(texts.input.text);
    free(texts.target.text);
    return status;
}

ls_status t5_make_examples(t5_loading *l, const t5_tokenizer *tokenizer, t5_losses *losses)
{
    for (int thread = 0; thread < l->out->store_count; thread++)
        l->encoders[thread].tokenizer = tokenizer;
    for (const t5_rows *rows = l->rows; rows < l->rows + LS_COUNT(l->rows); rows++)
        for (int64_t i = 0; i < rows->count; i++)
            l->tables[rows->at[i].table].is_used = rows->at[i].table;
    LS_TRY(run_all((work){l, shorten_table}, l->table_paths->count, losses));
    work w = {l, make_example, .input_limit = ls_integer(l->settings, "input-max-length"),
              .target_limit = ls_integer(l->settings, "generation-max-length"),
              .question = {.seed = (uint64_t)ls_integer(l->settings, "seed"),
                           .limit = ls_integer(l->settings, "table-max-length")}};
    for (w.split = LS_TRAIN; w.split <= LS_TEST; w.split++) {
        const int64_t count = l->out->count[w.split] = l->rows[w.split].count;
        w.question.training = w.split == LS_TRAIN;
        if (!(l->out->of[w.split] = ls_arena_zeroed(&l->out->arena, (count + 1) * (int64_t)sizeof(t5_example))))
            return LS_OUT_OF_MEMORY();
        LS_TRY(run_all(w, count, losses));
    }
    return LS_OK;
}
