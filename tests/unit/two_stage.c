#include "two_stage.h"

#include <string.h>

enum { HELD_OUT = 31, GRAIN = 2 };

typedef struct contrast {
    const ls_shared *table, *codes, *code_sum, *centred;
    ls_dense hidden, out;
    float dropout;
    int accuracy;
} contrast;

static const ls_setting table[] = {
    {"samples", LS_INTEGER, .fallback = "101", .min = 1, .max = 1e6, .help = "in the training split"},
    {"width", LS_INTEGER, .fallback = "40", .min = 1, .max = 4096, .help = "of a code"},
    {"dropout", LS_REAL, .fallback = "0.1", .min = 0, .max = 0.9, .help = "after the hidden layer"},
    {"deviation", LS_REAL, .fallback = "0.5", .min = 0, .max = 10, .help = "of the words' first embeddings"},
    {"batch", .fallback = "24"},
    {"lr", .fallback = "0.01"},
    {0},
};

/* The two views are overlapping parts of one text. */
int64_t two_stage_words(const ls_sample *sample, int32_t words[TWO_STAGE_LONGEST])
{
    const ls_sample text = {.split = sample->split, .index = sample->index};
    const int64_t length = (sample->index * 3 + sample->view) % (TWO_STAGE_LONGEST + 1);
    for (int64_t i = 0; i < length; i++)
        words[i] = (int32_t)(ls_sample_random(&text, 0, (uint32_t)(i + sample->view)) % TWO_STAGE_WORDS);
    return length;
}

static int64_t count_words(const void *self, const ls_sample *sample)
{
    int32_t words[TWO_STAGE_LONGEST];
    return two_stage_words(sample, words);
}

static void fill_words(const void *self, const ls_sample *sample, int32_t *ids)
{
    int32_t words[TWO_STAGE_LONGEST];
    memcpy(ids, words, (size_t)two_stage_words(sample, words) * sizeof *ids);
}

static void encode(ls_tape *tape, const void *self)
{
    const contrast *c = self;
    ls_tensor *x =
        ls_pool(tape, ls_embedding(tape, ls_ids(tape, (ls_lengths){.of = count_words}, fill_words), c->table));
    x = ls_dropout(tape, ls_activate(tape, ls_linear(tape, x, c->hidden), LS_GELU), c->dropout, 0);
    x = ls_linear(tape, x, c->out);
    ls_emit(tape, x, c->codes);
    ls_emit(tape, x, c->code_sum);
}

static void own_row(const void *self, const ls_sample *sample, int32_t *id)
{
    *id = (int32_t)sample->position;
}

static void twin_row(const void *self, const ls_sample *sample, int32_t *id)
{
    *id = (int32_t)sample->position ^ 1;
}

static void compare(ls_tape *tape, const void *self)
{
    const contrast *c = self;
    const ls_lengths one_row = {.each = 1};
    ls_tensor *own = ls_embedding(tape, ls_ids(tape, one_row, own_row), c->centred);
    ls_softmax_loss(tape, own, (ls_dense){.weight = c->centred}, ls_ids(tape, one_row, twin_row), c->accuracy);
}

static int64_t terms(const void *self, const ls_sample *sample)
{
    return TWO_STAGE_VIEWS;
}

static ls_status load(void *self, const ls_settings *settings, ls_assets *assets, ls_dataset *data)
{
    data->samples[LS_TRAIN] = ls_integer(settings, "samples");
    data->samples[LS_VALID] = HELD_OUT;
    data->grain = GRAIN;
    data->terms = terms;
    return LS_OK;
}

static ls_status build(void *self, const ls_settings *settings, const ls_assets *assets, ls_model *model)
{
    contrast *c = self;
    const int64_t width = ls_integer(settings, "width"), items = TWO_STAGE_VIEWS * ls_integer(settings, "batch");
    const ls_init normal = {LS_NORMAL, (float)ls_real(settings, "deviation")};
    c->dropout = (float)ls_real(settings, "dropout");
    c->table = ls_weight(model, "table", TWO_STAGE_WORDS, width, normal);
    c->hidden = ls_dense_layer(model, "hidden", width, width);
    c->out = ls_dense_layer(model, "out", width, width);
    c->accuracy = ls_metric(model, "accuracy", true);

    ls_stage(model, (ls_stage_spec){.forward = encode, .views = TWO_STAGE_VIEWS});
    c->codes = ls_gathered(model, width);
    c->code_sum = ls_summed(model, width);
    c->centred = ls_shared_add(model, c->codes, ls_shared_scale(model, c->code_sum, -1 / (float)items));
    ls_stage(model, (ls_stage_spec){.forward = compare, .views = TWO_STAGE_VIEWS});
    return LS_OK;
}

const ls_recipe two_stage = {"two-stage", "a contrastive model for the tests", table, sizeof(contrast), load, build};
