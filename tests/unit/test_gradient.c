/* Equal runs can be equally wrong, so each op's value and gradient are checked against plain code in double. */
#include <math.h>

#include "gradient_check.h"
#include "two_stage.h"

enum { SAMPLES = 7, WIDTH = 5 };

static double dot(const double *a, const double *b)
{
    double sum = 0;
    for (int i = 0; i < WIDTH; i++)
        sum += a[i] * b[i];
    return sum;
}

static void dense(double *y, const double *x, const double *weight, const double *bias)
{
    for (int64_t i = 0; i < WIDTH; i++)
        y[i] = dot(weight + i * WIDTH, x) + (bias ? bias[i] : 0);
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double gelu(double x)
{
    return x * (1 + erf(x / sqrt(2))) / 2;
}

static double cross_entropy(const double *x, double classes[][WIDTH], int count, int target)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += exp(dot(x, classes[i]));
    return log(sum) - dot(x, classes[target]);
}

/* The batch is the whole split, so its order does not matter. */
static double two_stage_loss(const weights *w)
{
    enum { ITEMS = SAMPLES * TWO_STAGE_VIEWS };
    double codes[ITEMS][WIDTH], mean[WIDTH] = {0}, loss = 0;
    for (int item = 0; item < ITEMS; item++) {
        int32_t words[TWO_STAGE_LONGEST];
        double pooled[WIDTH] = {0}, hidden[WIDTH];
        const ls_sample sample = {LS_TRAIN, item / TWO_STAGE_VIEWS, item % TWO_STAGE_VIEWS};
        for (int64_t left = two_stage_words(&sample, words); left; left--)
            for (int i = 0; i < WIDTH; i++)
                pooled[i] += weight_named(w, "table")[words[left - 1] * WIDTH + i];
        dense(hidden, pooled, weight_named(w, "hidden.weight"), weight_named(w, "hidden.bias"));
        for (int i = 0; i < WIDTH; i++)
            hidden[i] = gelu(hidden[i]);
        dense(codes[item], hidden, weight_named(w, "out.weight"), weight_named(w, "out.bias"));
        for (int i = 0; i < WIDTH; i++)
            mean[i] += codes[item][i] / ITEMS;
    }
    for (int item = 0; item < ITEMS; item++)
        for (int i = 0; i < WIDTH; i++)
            codes[item][i] -= mean[i];
    for (int item = 0; item < ITEMS; item++)
        loss += cross_entropy(codes[item], codes, ITEMS, item ^ 1) / ITEMS;
    return loss;
}

static void gradient_through_two_stages(void **state)
{
    char experiment[128];
    snprintf(experiment, sizeof experiment, "samples=%d batch=%d width=%d dropout=0 deviation=1", SAMPLES, SAMPLES,
             WIDTH);
    check_gradient(&two_stage, experiment, two_stage_loss);
}

/* A model of no use but to have the other ops: a stage over a fixed set of nodes, and then one over sequences. */

enum { NODES = 9, STEPS = 3, TERMS = SAMPLES * STEPS, DROPOUT_SITE = 4 };
#define DROPOUT 0.25F

typedef struct medley {
    ls_dense node, tied, tied_back, probe;
    const ls_lstm_layer *lstm;
    const ls_shared *nodes;
    int reading;
} medley;

static float feature(int64_t index, int64_t element)
{
    return (float)((index * 37 + element * element * 11) % 29 - 14) / 8;
}

static int32_t node_at(int64_t index, int64_t step)
{
    return (int32_t)((index * 2 + step * 4) % NODES);
}

static void fill_node(const void *self, const ls_sample *sample, float *row)
{
    for (int i = 0; i < WIDTH; i++)
        row[i] = feature(sample->index, i);
}

static void fill_sequence(const void *self, const ls_sample *sample, float *rows)
{
    for (int i = 0; i < STEPS * WIDTH; i++)
        rows[i] = feature(NODES + sample->index, i);
}

static void fill_visits(const void *self, const ls_sample *sample, int32_t *ids)
{
    for (int step = 0; step < STEPS; step++)
        ids[step] = node_at(sample->index, step);
}

static void over_nodes(ls_tape *tape, const void *self)
{
    const medley *m = self;
    ls_tensor *x = ls_input(tape, (ls_lengths){.each = 1}, WIDTH, fill_node);
    ls_emit(tape, ls_activate(tape, ls_linear(tape, x, m->node), LS_SIGMOID), m->nodes);
}

static void over_sequences(ls_tape *tape, const void *self)
{
    const medley *m = self;
    const ls_lengths steps = {.each = STEPS};
    ls_tensor *ids = ls_ids(tape, steps, fill_visits), *visited = ls_embedding(tape, ids, m->nodes);
    ls_tensor *h = ls_lstm(tape, ls_add(tape, ls_input(tape, steps, WIDTH, fill_sequence), visited), m->lstm);
    ls_tensor *a = ls_activate(tape, ls_linear(tape, ls_dropout(tape, h, DROPOUT, DROPOUT_SITE), m->tied), LS_RELU);
    ls_tensor *b = ls_activate(tape, ls_linear(tape, h, m->tied_back), LS_TANH);
    ls_tensor *y = ls_add(tape, a, ls_scale(tape, b, -1.5F));
    ls_squared_loss(tape, y, visited);
    ls_softmax_loss(tape, y, (ls_dense){.weight = m->nodes}, ids, 0);
    ls_measure(tape, ls_linear(tape, y, m->probe), m->reading);
}

static int64_t terms(const void *self, const ls_sample *sample)
{
    return STEPS;
}

static ls_status load(void *self, const ls_settings *settings, ls_assets *assets, ls_dataset *data)
{
    *data = (ls_dataset){.samples = {SAMPLES, SAMPLES}, .grain = 2, .in_order = true, .terms = terms};
    return LS_OK;
}

static ls_status build(void *self, const ls_settings *settings, const ls_assets *assets, ls_model *model)
{
    medley *m = self;
    m->node = ls_dense_layer(model, "node", WIDTH, WIDTH);
    m->lstm = ls_lstm_new(model, (ls_lstm_spec){"lstm", .inputs = WIDTH, .hidden = WIDTH});
    m->tied.weight = ls_weight(model, "tied", WIDTH, WIDTH, (ls_init){LS_UNIFORM, 1});
    m->tied_back.weight = ls_shared_transpose(model, m->tied.weight);
    m->probe.weight = ls_weight(model, "probe", 1, WIDTH, (ls_init){LS_NORMAL, 1});
    ls_vector(model, "unused", 1, (ls_init){LS_CONSTANT, 3});
    m->reading = ls_metric(model, "reading", true);
    ls_stage(model, (ls_stage_spec){over_nodes, .items = NODES, .grain = 4});
    m->nodes = ls_gathered(model, WIDTH);
    ls_stage(model, (ls_stage_spec){over_sequences});
    return LS_OK;
}

static const ls_recipe medley_recipe = {"medley", "", (const ls_setting[]){{0}}, sizeof(medley), load, build};

static void lstm_step(const weights *w, const double *x, double *h, double *c)
{
    double gates[4][WIDTH], recurrent[WIDTH];
    for (int64_t g = 0, row = 0; g < 4; g++, row += WIDTH) {
        dense(gates[g], x, weight_named(w, "lstm.weight_ih_l0") + row * WIDTH,
              weight_named(w, "lstm.bias_ih_l0") + row);
        dense(recurrent, h, weight_named(w, "lstm.weight_hh_l0") + row * WIDTH,
              weight_named(w, "lstm.bias_hh_l0") + row);
        for (int i = 0; i < WIDTH; i++)
            gates[g][i] += recurrent[i];
    }
    for (int i = 0; i < WIDTH; i++) {
        c[i] = sigmoid(gates[1][i]) * c[i] + sigmoid(gates[0][i]) * tanh(gates[2][i]);
        h[i] = sigmoid(gates[3][i]) * tanh(c[i]);
    }
}

/* In the first training step. */
static double dropout_factor(int sample, int step, int col)
{
    const ls_address address = {0, 1, ls_site(LS_FOR_DROPOUT, 1, DROPOUT_SITE), (uint32_t)sample};
    return philox_word(address, (uint32_t)(16 * step + col), 0) * 0x1p-32 < DROPOUT ? 0 : 1 / (1.0 - DROPOUT);
}

typedef struct scores {
    double loss, reading;
} scores;

static scores medley_scores(const weights *w, bool training)
{
    const double *tied = weight_named(w, "tied");
    double nodes[NODES][WIDTH], x[WIDTH], y[WIDTH];
    for (int n = 0; n < NODES; n++) {
        for (int i = 0; i < WIDTH; i++)
            x[i] = feature(n, i);
        dense(y, x, weight_named(w, "node.weight"), weight_named(w, "node.bias"));
        for (int i = 0; i < WIDTH; i++)
            nodes[n][i] = sigmoid(y[i]);
    }
    scores total = {0};
    for (int s = 0; s < SAMPLES; s++) {
        double h[WIDTH] = {0}, c[WIDTH] = {0};
        for (int step = 0; step < STEPS; step++) {
            const double *visited = nodes[node_at(s, step)];
            for (int i = 0; i < WIDTH; i++)
                x[i] = feature(NODES + s, step * WIDTH + i) + visited[i];
            lstm_step(w, x, h, c);
            for (int i = 0; i < WIDTH; i++)
                x[i] = training ? h[i] * dropout_factor(s, step, i) : h[i];
            dense(y, x, tied, NULL);
            for (int i = 0; i < WIDTH; i++) {
                double back = 0;
                for (int j = 0; j < WIDTH; j++)
                    back += tied[j * WIDTH + i] * h[j];
                y[i] = fmax(y[i], 0) - 1.5 * tanh(back);
                total.loss += (y[i] - visited[i]) * (y[i] - visited[i]);
            }
            total.loss += cross_entropy(y, nodes, NODES, node_at(s, step));
            total.reading += dot(y, weight_named(w, "probe"));
        }
    }
    return (scores){total.loss / TERMS, total.reading / TERMS};
}

static double medley_loss(const weights *w)
{
    return medley_scores(w, true).loss;
}

static void gradient_of_the_other_ops(void **state)
{
    check_gradient(&medley_recipe, "", medley_loss);
}

static void evaluation_measures_without_dropout(void **state)
{
    static weights w;
    const finished_run run = train(&medley_recipe, "steps=1 lr=0.1 workers=3");
    read_weights(&w, &run);
    assert_near(logged(&run, 1, "valid_loss"), medley_scores(&w, false).loss, 1e-5);
    assert_near(logged(&run, 1, "valid_reading"), medley_scores(&w, false).reading, 1e-5);
}

/* As in PyTorch, not even weight decay touches it. */
static void the_optimiser_skips_a_weight_without_a_gradient(void **state)
{
    static weights w;
    const finished_run run = train(&medley_recipe, "steps=2 lr=0.1 optimizer=adamw weight-decay=1");
    read_weights(&w, &run);
    assert_near(*weight_named(&w, "unused"), 3, 0);
}

static void a_stage_of_fixed_items_keeps_the_promise(void **state)
{
    const finished_run one = train(&medley_recipe, "steps=6 batch=5 workers=1");
    const finished_run four = train(&medley_recipe, "steps=6 batch=5 workers=4");
    assert_true(same_bytes(&one, &four));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradient_through_two_stages),
        cmocka_unit_test(gradient_of_the_other_ops),
        cmocka_unit_test(evaluation_measures_without_dropout),
        cmocka_unit_test(the_optimiser_skips_a_weight_without_a_gradient),
        cmocka_unit_test(a_stage_of_fixed_items_keeps_the_promise),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
