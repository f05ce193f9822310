/* The search against a plain one, which has no cache and ranks every token of every beam. The decoder's logits are
 * small whole numbers, so that ties are common. */
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "backends/decode.h"
#include "backends/device.h"
#include "numerics/scalars.h"
#include "support.h"

enum { TOKENS = 6, START = 0, END = 1, SAMPLES = 300, MOST_TOKENS = 12, MOST_BEAMS = 8 };

typedef enum mistake { NONE, UNDECLARED, IN_TRAINING, ODD_HEADS, CHANGES_ITS_MIND, OTHER_ROWS, NO_SOURCE } mistake;

typedef struct parrot {
    const ls_shared *table, *identity;
    ls_answers_spec spec;
    float boredom; /* with the tokens so far */
    mistake mistake;
} parrot;

typedef struct decoding {
    const parrot *parrot;
    ls_tensor *source;
    int *steps;
} decoding;

static atomic_int ended, cut_short;

static float small_number(int64_t a, int64_t b)
{
    return (float)(ls_fingerprint(&a, sizeof a, (uint64_t)b) % 3);
}

static void fill_table(float *values, int64_t rows, int64_t cols)
{
    for (int64_t i = 0; i < rows * cols; i++)
        values[i] = small_number(-1, i);
}

static void fill_identity(float *values, int64_t rows, int64_t cols)
{
    for (int64_t i = 0; i < rows; i++)
        values[i * cols + i] = 1;
}

static void fill_likings(const void *self, const ls_sample *sample, float *values)
{
    for (int64_t token = 0; token < TOKENS && ((const parrot *)self)->mistake != NO_SOURCE; token++)
        values[token] = small_number(sample->index, token);
}

static int64_t source_rows(const void *self, const ls_sample *sample)
{
    return ((const parrot *)self)->mistake != NO_SOURCE;
}

static ls_tensor *step(ls_tape *tape, const void *context, ls_beams *beams, ls_tensor *tokens)
{
    const decoding *d = context;
    const parrot *p = d->parrot;
    const ls_tiled_spec evenly = {.heads = p->mistake == ODD_HEADS ? 4 : 2, .scale = 0};
    ls_tensor *hot = ls_embedding(tape, tokens, p->identity), *x = ls_embedding(tape, tokens, p->table);
    x = ls_add(tape, x,
               ls_attend_to_source(tape, beams, hot, (ls_attended){d->source, {p->identity}, {p->identity}}, evenly));
    if (p->mistake == CHANGES_ITS_MIND && (*d->steps)++ == 0)
        return x;
    x = ls_add(tape, x, ls_scale(tape, ls_attend_to_past(tape, beams, hot, hot, hot, evenly), -p->boredom));
    return p->mistake == OTHER_ROWS ? d->source : x;
}

static void forward(ls_tape *tape, const void *self)
{
    const parrot *p = self;
    ls_tensor *source = ls_input(tape, (ls_lengths){.of = source_rows}, TOKENS, fill_likings);
    ls_tensor *y = ls_linear(tape, source, (ls_dense){p->table});
    ls_loss(tape, ls_dot(tape, y, y));
    if (ls_split_of(tape) != LS_TRAIN || p->mistake == IN_TRAINING)
        ls_beam_search(tape, step, &(decoding){p, source, &(int){0}}, (ls_dense){p->identity});
}

typedef struct text {
    int32_t tokens[MOST_TOKENS];
    int count, order;
    float score;
} text;

static int better_first(const void *left, const void *right)
{
    const text *a = left, *b = right;
    return a->score > b->score ? -1 : a->score < b->score ? 1 : a->order - b->order;
}

static void continue_plainly(const parrot *p, int64_t sample, const text *beam, text *out, int order)
{
    float logits[TOKENS], scores[TOKENS];
    int32_t ids[TOKENS];
    for (int token = 0; token < TOKENS; token++) {
        float share = 0;
        for (int j = 0; j < beam->count; j++)
            share += beam->tokens[j] == token ? 1 / (float)beam->count : 0;
        logits[token] = small_number(-1, beam->tokens[beam->count - 1] * TOKENS + token) + small_number(sample, token);
        logits[token] += share * -p->boredom;
    }
    ls_device cpu;
    assert_ok(ls_device_open(&cpu, ls_kernels_at(0), 1, false));
    LS_LAUNCH(&cpu, best_tokens, &(ls_best_tokens_args){scores, ids, logits, 1, TOKENS, TOKENS});
    ls_device_close(&cpu);
    for (int i = 0; i < TOKENS; i++) {
        out[i] = *beam;
        out[i].tokens[out[i].count++] = ids[i];
        out[i].score += scores[i];
        out[i].order = order + i;
    }
}

static text search_plainly(const parrot *p, int64_t sample)
{
    const int k = (int)p->spec.beams;
    text beams[MOST_BEAMS] = {{{START}, 1}}, candidates[MOST_BEAMS * TOKENS], pool[MOST_BEAMS * MOST_TOKENS];
    int open = 1, finished = 0;
    for (int n = 1; open; n++) {
        const double penalty = p->spec.length_penalty == 1 ? n : ls_real_power(n, p->spec.length_penalty);
        const int count = open * TOKENS;
        for (int first = 0; first < count; first += TOKENS)
            continue_plainly(p, sample, &beams[first / TOKENS], candidates + first, first);
        qsort(candidates, (size_t)count, sizeof *candidates, better_first);
        open = 0;
        for (int rank = 0; rank < count && rank < 2 * k; rank++) {
            text c = candidates[rank];
            const bool ends = c.tokens[n] == END || n == p->spec.limit - 1;
            if (!ends && open < k)
                beams[open++] = c;
            c.score = (float)((double)c.score / penalty);
            c.order = finished;
            if (ends && rank < k)
                pool[finished++] = c;
        }
        qsort(pool, (size_t)finished, sizeof *pool, better_first);
        if (finished >= k && pool[k - 1].score >= (float)((double)beams[0].score / penalty))
            break;
    }
    return pool[0];
}

static ls_status judge(const void *self, const ls_sample *sample, ls_answer answer, bool *right, FILE *record)
{
    const text plain = search_plainly(self, sample->index);
    *right = answer.count == plain.count - 1 && answer.score == plain.score &&
             memcmp(answer.tokens, plain.tokens + 1, (size_t)answer.count * sizeof *answer.tokens) == 0;
    ++*(plain.tokens[plain.count - 1] == END ? &ended : &cut_short);
    if (record)
        fprintf(record, "%ld", sample->index);
    return LS_OK;
}

static ls_status load(void *self, const ls_settings *settings, ls_assets *assets, ls_dataset *data)
{
    *data = (ls_dataset){.samples = {8, SAMPLES}, .grain = 1};
    return LS_OK;
}

static ls_status build(void *self, const ls_settings *settings, const ls_assets *assets, ls_model *model)
{
    parrot *p = self;
    p->table = ls_weight(model, "table", TOKENS, TOKENS, (ls_init){LS_CONSTANT, 0, fill_table});
    p->identity = ls_weight(model, "identity", TOKENS, TOKENS, (ls_init){LS_CONSTANT, 0, fill_identity});
    p->spec = (ls_answers_spec){
        ls_integer(settings, "beams"), ls_integer(settings, "limit"), ls_real(settings, "penalty"), START, END, judge};
    p->boredom = (float)ls_real(settings, "boredom");
    p->mistake = (mistake)ls_integer(settings, "mistake");
    ls_stage(model, (ls_stage_spec){forward});
    ls_phase(model, (ls_phase_spec){LS_EVALUATING});
    ls_stage(model, (ls_stage_spec){forward});
    if (p->mistake == UNDECLARED)
        ls_metric(model, "accuracy", false);
    else
        ls_answers(model, p->spec);
    return LS_OK;
}

static const ls_setting settings[] = {{"lr", .fallback = "0"},
                                      {"steps", .fallback = "1"},
                                      {"best-metric", .fallback = "accuracy"},
                                      {"beams", LS_INTEGER, .fallback = "4"},
                                      {"limit", LS_INTEGER, .fallback = "8"},
                                      {"penalty", LS_REAL, .fallback = "1"},
                                      {"boredom", LS_REAL, .fallback = "0"},
                                      {"mistake", LS_INTEGER, .fallback = "0"},
                                      {0}};
static const ls_recipe recipe = {"parrot", "", settings, sizeof(parrot), load, build};

static void answers_are_those_of_a_plain_search(void **state)
{
    static const char *const variants[] = {"beams=1",
                                           "beams=2 limit=2 micro-batch=1",
                                           "beams=4 workers=3",
                                           "beams=8 limit=5 grain=7",
                                           "beams=1 boredom=4 limit=12",
                                           "beams=4 boredom=4 limit=12 workers=2 threads=2",
                                           "beams=3 boredom=2 penalty=0",
                                           "beams=3 boredom=2 penalty=2.5 micro-batch=200"};
    FOR_EACH (variant, variants) {
        const finished_run run = train(&recipe, "%s", *variant);
        assert_near(logged(&run, 1, "valid_accuracy"), 1, 0);

        json_t *records;
        assert_ok(ls_json_read(&records, ls_path_join(run.folder.text, "predictions_eval_1.0.json").text));
        assert_int_equal(json_array_size(records), SAMPLES);
        for (size_t i = 0; i < SAMPLES; i++)
            assert_int_equal(json_integer_value(json_array_get(records, i)), i);
        json_decref(records);
    }
    assert_int_equal(ended + cut_short, SAMPLES * LS_COUNT(variants));
    assert_true(ended > SAMPLES && cut_short > SAMPLES);
}

static void mistakes_are_named_before_any_work(void **state)
{
    static const char *const cases[][2] = {{"beams=33", "1 to 32 beams"},
                                           {"limit=1", "a limit of 2 to"},
                                           {"mistake=1", "and ls_answers"},
                                           {"mistake=2", "the last stage of a phase that evaluates"},
                                           {"mistake=3", "4 heads do not divide 6 columns"},
                                           {"mistake=4", "in the same way at each step"},
                                           {"mistake=5", "a row for each beam"},
                                           {"mistake=6", "each sample needs a row of the source"}};
    FOR_EACH (c, cases) {
        assert_int_equal(try_training(&recipe, scratch_path(), (*c)[0]).status, LS_BAD_INPUT);
        assert_error_mentions((*c)[1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(answers_are_those_of_a_plain_search),
                                       cmocka_unit_test(mistakes_are_named_before_any_work)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
