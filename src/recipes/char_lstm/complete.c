/* Completing a prompt. The candidates advance together, as one batch. */
#include <stdlib.h>
#include <string.h>

#include "numerics/elementary.h"
#include "numerics/philox.h"
#include "recipes/char_lstm/char_lstm.h"

enum { ROUNDS = 4 }; /* of fresh samples, while some repeat each other */

typedef struct choice {
    float logit;
    int32_t id;
} choice;

typedef struct decoder {
    const char_lstm *lstm;
    const lstm_request *request;
    ls_session *session;
    int32_t *last; /* each candidate's latest id */
    float *logits;
    choice *choices;
} decoder;

static void latest_id(const void *self, const ls_sample *sample, int32_t *ids)
{
    *ids = ((const decoder *)self)->last[sample->index];
}

static ls_tensor *next_logits(ls_tape *tape, const void *self)
{
    const char_lstm *lstm = ((const decoder *)self)->lstm;
    return ls_linear(tape, lstm_features(tape, lstm, ls_ids(tape, (ls_lengths){.each = 1}, latest_id)), lstm->head);
}

static ls_status advance(decoder *d, bool restart)
{
    const int64_t count = d->request->count;
    return ls_session_run(d->session, count, restart, next_logits, d, d->logits, count * d->lstm->vocabulary_size);
}

static int likeliest_first(const void *a, const void *b)
{
    const choice *x = a, *y = b;
    return x->logit != y->logit ? (x->logit < y->logit) - (x->logit > y->logit) : x->id - y->id;
}

static double weight(const choice *choices, int64_t i, float temperature)
{
    return (double)vf_exp((choices[i].logit - choices[0].logit) / temperature);
}

static double total_weight(const choice *choices, int64_t count, float temperature)
{
    double total = 0;
    for (int64_t i = 0; i < count; i++)
        total += weight(choices, i, temperature);
    return total;
}

static int32_t draw(const decoder *d, int64_t row, int64_t candidate, lstm_completion *completion)
{
    const lstm_request *request = d->request;
    const int64_t size = d->lstm->vocabulary_size;
    choice *choices = d->choices;
    for (int32_t id = 0; id < size; id++)
        choices[id] = (choice){d->logits[row * size + id], id};
    qsort(choices, (size_t)size, sizeof *choices, likeliest_first);
    int64_t picked = 0;
    if (request->temperature > 0 && (candidate > 0 || !request->greedy_first)) {
        const int64_t allowed = request->sample_top_k ? ls_min(request->sample_top_k, size) : size;
        const ls_sample address = {.split = LS_TEST, .index = candidate, .seed = request->seed};
        double left = (double)vf_unit_interval(ls_sample_random(&address, 0, (uint32_t)completion->length)) *
                      total_weight(choices, allowed, request->temperature);
        while (picked + 1 < allowed && (left -= weight(choices, picked, request->temperature)) >= 0)
            picked++;
    }
    completion->log_probability +=
        (double)(choices[picked].logit - choices[0].logit - vf_log((float)total_weight(choices, size, 1)));
    return choices[picked].id;
}

/* The newline that ends the last line is left out. One that comes first ends the prompt's line, and does not count. */
static void extend(const lstm_request *request, lstm_completion *completion, uint32_t code_point)
{
    completion->lines += code_point == '\n' && completion->length > 0;
    completion->done = request->lines && completion->lines == request->lines;
    if (!completion->done)
        completion->text[completion->length++] = code_point;
    completion->done = completion->done || completion->length == request->max_length;
}

static ls_status run_round(decoder *d, int64_t round, lstm_completion *candidates)
{
    const lstm_request *request = d->request;
    for (int64_t t = 0; t < request->prompt_length; t++) {
        for (int64_t i = 0; i < request->count; i++)
            d->last[i] = request->prompt[t];
        LS_TRY(advance(d, t == 0));
    }
    for (;;) {
        bool all_done = true;
        for (int64_t i = 0; i < request->count; i++) {
            if (candidates[i].done)
                continue;
            d->last[i] = draw(d, i, round * request->count + i, &candidates[i]);
            extend(request, &candidates[i], d->lstm->vocabulary[d->last[i]]);
            all_done = all_done && candidates[i].done;
        }
        if (all_done)
            return LS_OK;
        LS_TRY(advance(d, false));
    }
}

static bool is_among(const lstm_completion *candidate, const lstm_completion *kept, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        if (kept[i].length == candidate->length &&
            memcmp(kept[i].text, candidate->text, (size_t)candidate->length * sizeof *candidate->text) == 0)
            return true;
    return false;
}

ls_status lstm_complete(const char_lstm *lstm, ls_session *session, const lstm_request *request, ls_arena *arena,
                        lstm_completion **completions, int64_t *found)
{
    const int64_t count = request->count, size = lstm->vocabulary_size;
    decoder d = {lstm,
                 request,
                 session,
                 ls_arena_take(arena, count * (int64_t)sizeof *d.last),
                 ls_arena_take(arena, count * size * (int64_t)sizeof *d.logits),
                 ls_arena_take(arena, size * (int64_t)sizeof *d.choices)};
    lstm_completion *kept = ls_arena_take(arena, 2 * count * (int64_t)sizeof *kept);
    if (!d.last || !d.logits || !d.choices || !kept)
        return LS_OUT_OF_MEMORY();
    lstm_completion *candidates = kept + count;
    *completions = kept;
    *found = 0;
    for (int64_t round = 0; round < ROUNDS && *found < count; round++) {
        for (int64_t i = 0; i < count; i++) {
            candidates[i] =
                (lstm_completion){.text = ls_arena_take(arena, request->max_length * (int64_t)sizeof(uint32_t))};
            if (!candidates[i].text)
                return LS_OUT_OF_MEMORY();
        }
        LS_TRY(run_round(&d, round, candidates));
        for (int64_t i = 0; i < count && *found < count; i++)
            if (!is_among(&candidates[i], kept, *found))
                kept[(*found)++] = candidates[i];
    }
    return LS_OK;
}
