/* Beam search. The device runs the decoder and finds each beam's best tokens; the host ranks those few. */
#include <math.h>

#include "backends/decode.h"
#include "numerics/scalars.h"
#include "ops/answers.h"
#include "ops/beams.h"
#include "ops/linear.h"

enum { STEPS_OF_A_TRIAL = 2 }; /* the second has all the beams */

/* A run of tokens: the last one, and the slot of the run before it, or -1. */
typedef struct path {
    int32_t token, before;
    float score; /* its log-probability, which the pool divides by the penalty */
} path;

/* A sample's best finished answers, best first. */
typedef struct pool {
    path of[LS_MOST_BEAMS];
    int64_t count;
} pool;

typedef struct search {
    ls_tape *tape;
    const ls_answers_spec *spec;
    ls_beams beams;
    path *slots;
    int64_t slot_count, samples;
    int64_t *open; /* where each sample's open beams begin, from the step's first slot */
    pool *pools;
} search;

/* Each row's best next tokens. At most one of them is the end token, so one more than the beams is enough. */
typedef struct choices {
    const float *scores;
    const int32_t *tokens;
    int64_t each;
} choices;

void ls_answers(ls_model *model, ls_answers_spec spec)
{
    spec.shown = ls_max(spec.shown, 1);
    if (spec.beams < spec.shown || spec.beams > LS_MOST_BEAMS || spec.limit < 2 || spec.limit > LS_LONGEST_ANSWER ||
        !(fabs(spec.length_penalty) <= 16) || !spec.ask != !spec.print || model->answers.beams) {
        LS_MODEL_FAIL(model,
                      "ls_answers is called once, with 1 to %d beams and no more shown, a limit of 2 to %d, a length "
                      "penalty within 16 of 0, and both or neither of `ask` and `print`",
                      LS_MOST_BEAMS, LS_LONGEST_ANSWER);
        return;
    }
    model->answers = spec;
    model->accuracy = spec.judge ? ls_metric(model, "accuracy", true) : 0;
}

bool ls_is_asked(const ls_tape *tape)
{
    return tape->pass->replica->model->asked;
}

/* Among equals, the earlier stays ahead. */
static void offer(pool *p, path finished, int64_t room)
{
    int64_t place = p->count;
    p->count = ls_min(p->count + 1, room);
    for (; place > 0 && finished.score > p->of[place - 1].score; place--)
        if (place < room)
            p->of[place] = p->of[place - 1];
    if (place < room)
        p->of[place] = finished;
}

/* The best candidate that `taken` does not count yet; ties go to the lower beam. Its token is -1 if none is left. */
static path take_best(const search *s, ls_range rows, choices c, int64_t *taken)
{
    path best = {-1, 0, -INFINITY};
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const int64_t slot = s->beams.first_slot + row, at = row * c.each + taken[row - rows.begin];
        if (taken[row - rows.begin] < c.each && s->slots[slot].score + c.scores[at] > best.score)
            best = (path){c.tokens[at], (int32_t)slot, s->slots[slot].score + c.scores[at]};
    }
    if (best.token >= 0)
        taken[best.before - s->beams.first_slot - rows.begin]++;
    return best;
}

/* Appends the sample's next beams to the slots, unless it is done. */
static void extend(search *s, pool *finished, ls_range rows, choices c, double penalty)
{
    const int64_t beams = s->spec->beams;
    const bool last = s->beams.length == s->spec->limit - 1;
    path *next = s->slots + s->slot_count;
    int64_t taken[LS_MOST_BEAMS] = {0}, count = 0;
    for (int64_t rank = 0; count < beams && !(last && rank == beams); rank++) {
        const path p = take_best(s, rows, c, taken);
        if (p.token < 0)
            break;
        if (p.token != s->spec->end && !last)
            next[count++] = p;
        else if (rank < beams)
            offer(finished, (path){p.token, p.before, (float)((double)p.score / penalty)}, beams);
    }
    if (count && (finished->count < beams || (float)((double)next->score / penalty) > finished->of[beams - 1].score))
        s->slot_count += count;
}

static void advance(search *s, choices c)
{
    const int64_t first_slot = s->slot_count;
    const double alpha = s->spec->length_penalty, length = (double)s->beams.length;
    const double penalty = alpha == 1 ? length : ls_real_power(length, alpha);
    ls_range rows = {0};
    for (int64_t sample = 0; sample < s->samples; sample++) {
        rows = (ls_range){rows.end, s->open[sample + 1]};
        extend(s, &s->pools[sample], rows, c, penalty);
        s->open[sample + 1] = s->slot_count - first_slot;
    }
    s->beams.first_slot = first_slot;
    s->beams.length++;
}

/* Shows the open beams to the decoder, and gives their latest tokens. No gradient is summed, so they are one grain. */
static ls_tensor *begin_step(search *s)
{
    ls_tape *tape = s->tape;
    ls_beams *beams = &s->beams;
    const int64_t count = s->open[s->samples];
    int32_t *tokens = ls_tape_take(tape, count, sizeof *tokens);
    int32_t *places = ls_tape_take(tape, count * beams->length, sizeof *places);
    int64_t *whole = ls_tape_take(tape, 2, sizeof *whole);
    ls_rows *rows = ls_tape_take(tape, 1, sizeof *rows);
    ls_tensor *x = ls_tape_take(tape, 1, sizeof *x);
    if (!x)
        return NULL;
    whole[0] = 0;
    whole[1] = count;
    *rows = (ls_rows){count, {s->open, s->samples}, {whole, 1}};
    *x = (ls_tensor){rows, 1, .host_ids = tokens};
    for (int64_t row = 0; row < count; row++) {
        int32_t slot = (int32_t)(beams->first_slot + row);
        tokens[row] = s->slots[slot].token;
        x->lowest_id = (int32_t)ls_min(x->lowest_id, tokens[row]);
        x->highest_id = (int32_t)ls_max(x->highest_id, tokens[row]);
        for (int64_t j = beams->length - 1; j >= 0; j--, slot = s->slots[slot].before)
            places[row * beams->length + j] = slot;
    }
    x->ids = ls_tape_upload(tape, tokens, count, sizeof *tokens);
    beams->rows = rows;
    beams->offsets = ls_tape_offsets(tape, rows->samples);
    beams->places = ls_tape_upload(tape, places, count * beams->length, sizeof *places);
    beams->next_cache = &beams->caches;
    return beams->places ? x : NULL;
}

static void *fetch(ls_tape *tape, void *words, int64_t count)
{
    void *host = tape->device->runtime ? ls_tape_take(tape, count, sizeof(float)) : words;
    if (host)
        ls_download(tape->device, host, words, count * (int64_t)sizeof(float));
    return host;
}

static bool choose(search *s, ls_tensor *x, ls_dense head, choices *out)
{
    ls_tape *tape = s->tape;
    if (!LS_REQUIRE(tape, x && x->value && x->rows == s->beams.rows, "a decoder's step must give a row for each beam"))
        return false;
    const ls_tensor *logits = ls_project(tape, "ls_beam_search", x, head);
    const int64_t rows = x->rows->count, each = s->spec->beams + 1;
    float *scores = ls_tape_floats(tape, rows * each);
    int32_t *tokens = ls_tape_memory(tape, rows * each, sizeof *tokens);
    if (!tokens)
        return false;
    LS_LAUNCH(tape->device, best_tokens,
              &(ls_best_tokens_args){scores, tokens, logits->value, rows, logits->cols, each});
    out->each = each;
    out->scores = fetch(tape, scores, rows * each);
    out->tokens = fetch(tape, tokens, rows * each);
    ls_first_error_keep(&tape->error, ls_wait(tape->device));
    return out->scores && out->tokens && tape->error.status == LS_OK;
}

static void store_answers(const search *s)
{
    for (int64_t sample = 0; sample < s->samples; sample++)
        for (int64_t rank = 0; rank < ls_min(s->pools[sample].count, s->spec->shown); rank++) {
            ls_stored_answer *answer = ls_answer_at(s->spec, s->tape->pass->batch, s->tape->items.begin + sample, rank);
            const path *end = &s->pools[sample].of[rank];
            int32_t count = 0;
            for (const path *p = end; p->before >= 0; p = &s->slots[p->before])
                count++;
            answer->count = count;
            answer->score = end->score;
            for (const path *p = end; p->before >= 0; p = &s->slots[p->before])
                answer->tokens[--count] = p->token;
        }
}

static bool open_search(search *s)
{
    ls_tape *tape = s->tape;
    const int64_t slots = s->samples * (1 + (s->spec->limit - 2) * s->spec->beams);
    s->beams = (ls_beams){.length = 1, .most_slots = slots};
    s->slots = ls_tape_take(tape, slots, sizeof *s->slots);
    s->open = ls_tape_take(tape, s->samples + 1, sizeof *s->open);
    s->pools = ls_tape_take(tape, s->samples, sizeof *s->pools);
    if (!s->pools)
        return false;
    for (s->open[0] = 0; s->slot_count < s->samples; s->slot_count++) {
        s->slots[s->slot_count] = (path){s->spec->start, -1, 0};
        s->pools[s->slot_count].count = 0;
        s->open[s->slot_count + 1] = s->slot_count + 1;
    }
    return true;
}

void ls_beam_search(ls_tape *tape, ls_decoder_step *step, const void *context, ls_dense head)
{
    const ls_model *model = tape->pass->replica->model;
    const ls_batch *batch = tape->pass->batch;
    search s = {tape, &model->answers, .samples = tape->items.end - tape->items.begin};
    const ls_stage_spec *stage = &model->stages[tape->pass->stage];
    if (!LS_REQUIRE(tape, step && model->answers.beams, "ls_beam_search needs a decoder's step, and ls_answers") ||
        !LS_REQUIRE(
            tape, !batch->step && tape->pass->stage == model->stage_count - 1 && stage->views == 1 && !stage->items,
            "ls_beam_search belongs in the last stage of a phase that evaluates, whose items are the samples") ||
        !ls_model_searches(model) || !open_search(&s))
        return;
    while (s.open[s.samples] && (batch->answers || s.beams.length <= STEPS_OF_A_TRIAL)) {
        if (s.beams.length > 1) { /* the first step's memory, which has the caches, stays; the others use the same */
            ls_arena *const arenas[] = {&tape->arena, &tape->memory};
            for (size_t i = 0; i < LS_COUNT(arenas); i++)
                (s.beams.length == 2 ? ls_arena_pin : ls_arena_reset)(arenas[i]);
        }
        ls_tensor *tokens = begin_step(&s);
        choices next;
        if (!tokens || !choose(&s, step(tape, context, &s.beams, tokens), head, &next))
            break;
        advance(&s, next);
    }
    ls_tape_let_go(tape);
    if (batch->answers && tape->error.status == LS_OK)
        store_answers(&s);
}
