/* The fused ops of a Transformer against the plain ones that they stand for, and blocks that run twice. */
#include <stdatomic.h>
#include <stdlib.h>

#include "gradient_check.h"

enum { SAMPLES = 9, IDS = 11, WIDTH = 5, HIDDEN = 7, LAYERS = 2, MANY_CLASSES = 55001 };

#define DROPOUT 0.25F

static struct {
    bool fused, gated, staged;
    int64_t classes, stretch;
} variant;

static atomic_int runs_of_blocks;

typedef struct net {
    const ls_shared *table, *norm, *up, *gate, *down, *head, *pooled;
} net;

static int64_t length(const void *self, const ls_sample *sample)
{
    static const int64_t lengths[SAMPLES] = {3, 1, 0, 0, 9, 2, 2, 4, 1};
    return lengths[sample->index] * variant.stretch;
}

static int64_t size(const void *self, const ls_sample *sample)
{
    return length(self, sample) + 1;
}

static void fill_ids(const void *self, const ls_sample *sample, int32_t *ids)
{
    for (int64_t row = 0; row < length(self, sample); row++)
        ids[row] = (int32_t)((sample->index + row * row) % IDS);
}

static void fill_targets(const void *self, const ls_sample *sample, int32_t *ids)
{
    for (int64_t row = 0; row < length(self, sample); row++)
        ids[row] = (int32_t)((7 * sample->index + 1009 * row) % variant.classes);
}

typedef struct layer {
    const net *net;
    ls_tensor *outer;
    uint32_t site;
} layer;

static ls_tensor *plain_layer(ls_tape *tape, ls_tensor *x, ls_tensor *in, const layer *l)
{
    ls_tensor *hidden = ls_linear(tape, in, (ls_dense){l->net->up});
    hidden = ls_activate(tape, hidden, variant.gated ? LS_GELU_TANH : LS_RELU);
    if (variant.gated)
        hidden = ls_multiply(tape, hidden, ls_linear(tape, in, (ls_dense){l->net->gate}));
    ls_tensor *change = ls_linear(tape, ls_dropout(tape, hidden, DROPOUT, l->site), (ls_dense){l->net->down});
    return ls_add(tape, x, ls_dropout(tape, change, DROPOUT, l->site + 1));
}

/* It reads a tensor from outside, as cross-attention does. */
static ls_tensor *run_layer(ls_tape *tape, ls_tensor *x, const void *context)
{
    const layer *l = context;
    runs_of_blocks++;
    ls_tensor *in = ls_add(tape, ls_rms_norm(tape, x, l->net->norm, 1e-6F), l->outer);
    if (!variant.fused)
        return plain_layer(tape, x, in, l);
    const ls_dropped_layer up = {l->net->up, DROPOUT, l->site};
    ls_tensor *hidden =
        variant.gated ? ls_gated_hidden(tape, in, up, l->net->gate, LS_GELU_TANH) : ls_relu_hidden(tape, in, up);
    return ls_residual(tape, x, hidden, (ls_dropped_layer){l->net->down, DROPOUT, l->site + 1});
}

static ls_tensor *run_layers(ls_tape *tape, ls_tensor *first, const void *self)
{
    ls_tensor *x = first;
    for (layer l = {self, first, 0}; l.site < 2 * LAYERS; l.site += 2)
        x = variant.fused ? ls_block(tape, x, run_layer, &l, sizeof l) : run_layer(tape, x, &l);
    return x;
}

static void forward(ls_tape *tape, const void *self)
{
    const net *n = self;
    const ls_lengths rows = {.of = length};
    ls_tensor *x = ls_embedding(tape, ls_ids(tape, rows, fill_ids), n->table);
    x = variant.fused ? ls_block(tape, x, run_layers, n, sizeof *n) : run_layers(tape, x, n);
    if (variant.fused)
        ls_vocabulary_loss(tape, x, n->head, ls_ids(tape, rows, fill_targets));
    else
        ls_softmax_loss(tape, x, (ls_dense){n->head}, ls_ids(tape, rows, fill_targets), 0);
    if (variant.staged)
        ls_emit(tape, ls_pool(tape, x), n->pooled);
}

static void fill_zero(const void *self, const ls_sample *sample, int32_t *ids)
{
    ids[0] = 0;
}

static void later_stage(ls_tape *tape, const void *self)
{
    ls_tensor *x = ls_embedding(tape, ls_ids(tape, (ls_lengths){.each = 1}, fill_zero), ((const net *)self)->pooled);
    ls_loss(tape, ls_activate(tape, ls_scale(tape, ls_dot(tape, x, x), 0.01F), LS_TANH));
}

static ls_status load(void *self, const ls_settings *settings, ls_assets *assets, ls_dataset *data)
{
    *data = (ls_dataset){.samples = {SAMPLES, SAMPLES}, .grain = 2, .terms = length};
    return LS_OK;
}

static ls_status build(void *self, const ls_settings *settings, const ls_assets *assets, ls_model *model)
{
    net *n = self;
    const ls_init init = {LS_UNIFORM, 0.7F};
    n->table = ls_weight(model, "table", IDS, WIDTH, init);
    n->norm = ls_vector(model, "norm", WIDTH, init);
    n->up = ls_weight(model, "up", HIDDEN, WIDTH, init);
    n->gate = variant.gated ? ls_weight(model, "gate", HIDDEN, WIDTH, init) : NULL;
    n->down = ls_weight(model, "down", WIDTH, HIDDEN, init);
    n->head = ls_weight(model, "head", variant.classes, WIDTH, init);
    ls_stage(model, (ls_stage_spec){forward, .keeps = variant.staged, .size = variant.fused ? size : NULL});
    if (variant.staged) {
        n->pooled = ls_summed(model, WIDTH);
        ls_stage(model, (ls_stage_spec){later_stage});
    }
    return LS_OK;
}

static const ls_recipe recipe = {"blocks", "", (const ls_setting[]){{0}}, sizeof(net), load, build};

static finished_run run(bool fused, const char *placement)
{
    variant.fused = fused;
    return train(&recipe, "optimizer=sgd lr=0.3 %s %s", variant.stretch > 1 ? "steps=1 eval-every=0" : "steps=3",
                 placement);
}

static int start_small(void **state)
{
    variant.gated = variant.staged = false;
    variant.classes = 13;
    variant.stretch = 1;
    return 0;
}

static void expect_the_plain_bits(const char *placement)
{
    const finished_run plain = run(false, placement), fused = run(true, placement);
    assert_true(same_bytes(&plain, &fused));
}

static void with_relu_they_give_the_plain_bits(void **state)
{
    expect_the_plain_bits("");
}

static void so_they_do_in_an_earlier_stage(void **state)
{
    variant.staged = true;
    expect_the_plain_bits("gradient-caching=on");
    expect_the_plain_bits("gradient-caching=off");
    expect_the_plain_bits("gradient-caching=off recompute=on");
}

/* 308 rows make two chunks. */
static void so_they_do_when_the_logits_come_in_chunks(void **state)
{
    if (getenv("STAND_IN_ORDER"))
        skip(); /* it would take a simulated card minutes */
    variant.classes = MANY_CLASSES;
    variant.stretch = 14;
    expect_the_plain_bits("workers=1 micro-batch=10");
}

/* Its backward pass multiplies in another order. */
static void with_a_gate_they_differ_only_by_rounding(void **state)
{
    static weights w[2];
    variant.gated = true;
    for (int fused = 0; fused < 2; fused++) {
        const finished_run done = run(fused, "");
        read_weights(&w[fused], &done);
    }
    assert_int_equal(w[0].count, 6);
    for (int t = 0; t < w[0].count; t++)
        for (int64_t i = 0; i < w[0].tensors[t].size; i++)
            assert_near(w[1].tensors[t].values[i], w[0].tensors[t].values[i], 1e-6);
}

static void recomputing_changes_no_bit(void **state)
{
    variant.gated = true;
    runs_of_blocks = 0;
    const finished_run kept = run(true, "recompute=off workers=1");
    const int once = runs_of_blocks;
    const finished_run again = run(true, "recompute=on workers=1");
    assert_true(runs_of_blocks >= 2 * once + 3 * LAYERS);
    assert_true(same_bytes(&kept, &again));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(with_relu_they_give_the_plain_bits, start_small),
        cmocka_unit_test_setup(so_they_do_in_an_earlier_stage, start_small),
        cmocka_unit_test_setup(so_they_do_when_the_logits_come_in_chunks, start_small),
        cmocka_unit_test_setup(with_a_gate_they_differ_only_by_rounding, start_small),
        cmocka_unit_test_setup(recomputing_changes_no_bit, start_small),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
