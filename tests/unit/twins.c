#include "twins.h"

#include <string.h>

twins_record twins_log;

typedef struct encoder {
    ls_dense hidden, out;
    const ls_batch_norm_layer *norm;
} encoder;

typedef struct recipe {
    encoder trained, trailing;
    const ls_nt_xent_layer *nt_xent;
    const ls_shared *keys, *queue;
    int64_t rows;
    bool alike;
} recipe;

static const ls_setting table[] = {
    {"method", LS_CHOICE, .fallback = "simclr", .choices = "simclr|moco|symmetric", .help = "the loss"},
    {"samples", LS_INTEGER, .fallback = "50", .min = 1, .max = 1e6, .help = "in the training split"},
    {"rows", LS_INTEGER, .fallback = "1", .min = 1, .max = 1e6, .help = "of a view, to take up memory"},
    {"queue", LS_INTEGER, .fallback = "37", .min = 1, .max = 1e6, .help = "MoCo's negatives"},
    {"alike", LS_SWITCH, .help = "all views are the same"},
    {"batch", .fallback = "21"},
    {"lr", .fallback = "0.02"},
    {0},
};

void twins_row(int64_t index, int64_t view, float row[TWINS_INPUTS])
{
    for (uint32_t i = 0; i < TWINS_INPUTS; i++) {
        const uint32_t common = ls_sample_random(&(ls_sample){.index = index}, 0, i);
        const uint32_t own = ls_sample_random(&(ls_sample){.index = index, .view = view}, 1, i);
        row[i] = (float)((int)(common % 200 + own % 50) - 125) / 64;
    }
}

static void fill(const void *self, const ls_sample *sample, float *rows)
{
    const recipe *r = self;
    twins_log.views[sample->stage]++;
    if (sample->position < TWINS_MOST_VIEWS)
        twins_log.seen[sample->stage][sample->position] = *sample;
    twins_row(r->alike ? 0 : sample->index, r->alike ? 0 : sample->view, rows);
    for (int64_t i = TWINS_INPUTS; i < r->rows * TWINS_INPUTS; i++)
        rows[i] = rows[i - TWINS_INPUTS];
}

static ls_tensor *encode(ls_tape *tape, const recipe *r, const encoder *e)
{
    ls_tensor *x = ls_input(tape, (ls_lengths){.each = r->rows}, TWINS_INPUTS, fill);
    x = ls_pool(tape, ls_activate(tape, ls_linear(tape, x, e->hidden), LS_TANH));
    return ls_unit_rows(tape, ls_linear(tape, ls_batch_norm(tape, x, e->norm), e->out));
}

static void both_views(ls_tape *tape, const void *self)
{
    const recipe *r = self;
    ls_nt_xent(tape, encode(tape, r, &r->trained), r->nt_xent);
}

static void keys(ls_tape *tape, const void *self)
{
    const recipe *r = self;
    ls_emit(tape, encode(tape, r, &r->trailing), r->keys);
}

static void queries(ls_tape *tape, const void *self)
{
    const recipe *r = self;
    ls_info_nce(tape, encode(tape, r, &r->trained), r->keys, r->queue, TWINS_TEMPERATURE);
}

static ls_status load(void *self, const ls_settings *settings, ls_assets *assets, ls_dataset *data)
{
    *data = (ls_dataset){.samples = {ls_integer(settings, "samples")}, .grain = 4};
    return LS_OK;
}

static encoder declare(ls_model *model)
{
    encoder e = {ls_dense_layer(model, "hidden", TWINS_INPUTS, TWINS_HIDDEN)};
    e.norm = ls_batch_norm_new(model, "norm", TWINS_HIDDEN);
    e.out = ls_dense_layer(model, "out", TWINS_HIDDEN, TWINS_CODE);
    return e;
}

static ls_status build(void *self, const ls_settings *settings, const ls_assets *assets, ls_model *model)
{
    recipe *r = self;
    *r = (recipe){declare(model), .rows = ls_integer(settings, "rows"), .alike = ls_switch(settings, "alike")};
    const char *method = ls_text(settings, "method");
    const int64_t views = strcmp(method, "moco") == 0 ? 1 : 2;
    if (strcmp(method, "simclr") == 0) {
        ls_stage(model, (ls_stage_spec){both_views, views, .by_view = true, .whole_grains = true});
        r->nt_xent = ls_nt_xent_new(model, TWINS_CODE, TWINS_TEMPERATURE);
        return LS_OK;
    }
    ls_momentum_begin(model, "key.", TWINS_MOMENTUM);
    r->trailing = declare(model);
    ls_momentum_end(model);
    ls_stage(model, (ls_stage_spec){keys, views, .by_view = true, .first_view = 2 - views, .whole_grains = true,
                                    .no_gradient = true});
    r->keys = ls_gathered(model, TWINS_CODE);
    r->queue = ls_key_queue(model, "queue", r->keys, ls_integer(settings, "queue"));
    ls_stage(model, (ls_stage_spec){queries, views, .by_view = views == 2, .whole_grains = true});
    return LS_OK;
}

const ls_recipe twins = {"twins", "SimCLR and MoCo for the tests", table, sizeof(recipe), load, build};
