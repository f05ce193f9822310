/* A small residual network with batch norm and pooling, beside the same network in double. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "data/safetensors.h"
#include "gradient_check.h"

enum { SAMPLES = 11, GRAIN = 4, HEIGHT = 3, WIDTH = 4, PIXELS = HEIGHT * WIDTH, CHANNELS = 3, NORMS = 3 };
enum { EXTRA_ITEMS = 4, EXTRA_GRAIN = 2, STAGE_GRAINS = 5 };

#define EXPERIMENT "batch=11 grain=4"

static const char *const norm_names[NORMS] = {"first", "second", "head"};

/* With `twice`, an earlier stage also puts some images through the first norm. */
static struct {
    bool twice;
    float offset, factor; /* of the images, and of the loss */
} variant;

typedef struct network {
    ls_dense mix[2], probe;
    const ls_batch_norm_layer *norms[NORMS];
} network;

static float pixel(int64_t sample, int64_t i)
{
    return (float)((sample * 3701 + i * i * 1103 + sample * i * 517) % 6151) / 3072 + variant.offset;
}

static void fill_image(const void *self, const ls_sample *sample, float *values)
{
    for (int64_t i = 0; i < (int64_t)PIXELS * CHANNELS; i++)
        values[i] = pixel(sample->index, i);
}

static ls_tensor *images(ls_tape *tape)
{
    return ls_input(tape, (ls_lengths){.each = PIXELS}, CHANNELS, fill_image);
}

static void only_normalise(ls_tape *tape, const void *self)
{
    ls_batch_norm(tape, images(tape), ((const network *)self)->norms[0]);
}

static void forward(ls_tape *tape, const void *self)
{
    const network *n = self;
    ls_tensor *x = ls_linear(tape, ls_batch_norm_relu(tape, images(tape), n->norms[0], NULL), n->mix[0]);
    x = ls_batch_norm_relu(tape, ls_linear(tape, x, n->mix[1]), n->norms[1], x);
    x = ls_batch_norm(tape, ls_pool(tape, ls_max_pool(tape, x, HEIGHT, WIDTH)), n->norms[2]);
    ls_loss(tape, ls_scale(tape, ls_activate(tape, ls_linear(tape, x, n->probe), LS_TANH), variant.factor));
}

static ls_status load(void *self, const ls_settings *settings, ls_assets *assets, ls_dataset *data)
{
    *data = (ls_dataset){.samples = {SAMPLES, SAMPLES, SAMPLES}, .in_order = true};
    return LS_OK;
}

static ls_status build(void *self, const ls_settings *settings, const ls_assets *assets, ls_model *model)
{
    network *n = self;
    const ls_init random = {LS_UNIFORM, 1};
    n->norms[0] = ls_batch_norm_new(model, norm_names[0], CHANNELS);
    for (int i = 1; i < NORMS; i++) {
        char name[32];
        snprintf(name, sizeof name, "%s.weight", norm_names[i]);
        const ls_shared *weight = ls_vector(model, name, CHANNELS, random);
        snprintf(name, sizeof name, "%s.bias", norm_names[i]);
        n->norms[i] =
            ls_batch_norm_with(model, norm_names[i], (ls_dense){weight, ls_vector(model, name, CHANNELS, random)});
    }
    n->mix[0].weight = ls_weight(model, "mix0", CHANNELS, CHANNELS, random);
    n->mix[1].weight = ls_weight(model, "mix1", CHANNELS, CHANNELS, random);
    n->probe.weight = ls_weight(model, "probe", 1, CHANNELS, random);
    if (variant.twice)
        ls_stage(model, (ls_stage_spec){only_normalise, .items = EXTRA_ITEMS, .grain = EXTRA_GRAIN});
    ls_stage(model, (ls_stage_spec){forward});
    return LS_OK;
}

static const ls_recipe recipe = {"residual", "", (const ls_setting[]){{0}}, sizeof(network), load, build};

typedef double rows[GRAIN * PIXELS][CHANNELS];

/* What the network in double has seen, or with `running` that it is to use the running statistics. */
static struct {
    bool running;
    double means[NORMS][CHANNELS], variances[NORMS][CHANNELS];
} seen;

static const double *part_of(const weights *w, int norm, const char *part)
{
    char name[64];
    snprintf(name, sizeof name, "%s.%s", norm_names[norm], part);
    return weight_named(w, name);
}

static void normalise(const weights *w, int norm, rows x, int count)
{
    for (int c = 0; c < CHANNELS; c++) {
        double mean = 0, variance = 0;
        for (int r = 0; r < count; r++)
            mean += x[r][c] / count;
        for (int r = 0; r < count; r++)
            variance += pow(x[r][c] - mean, 2) / count;
        seen.means[norm][c] += mean;
        seen.variances[norm][c] += variance * count / (count - 1);
        mean = seen.running ? part_of(w, norm, "running_mean")[c] : mean;
        variance = seen.running ? part_of(w, norm, "running_var")[c] : variance;
        const double scale = part_of(w, norm, "weight")[c] / sqrt(variance + 1e-5), bias = part_of(w, norm, "bias")[c];
        for (int r = 0; r < count; r++)
            x[r][c] = (x[r][c] - mean) * scale + bias;
    }
}

static void mix(const double *matrix, rows out, rows x, int count, bool relu_first)
{
    for (int r = 0; r < count; r++)
        for (int c = 0; c < CHANNELS; c++) {
            out[r][c] = 0;
            for (int i = 0; i < CHANNELS; i++)
                out[r][c] += matrix[c * CHANNELS + i] * (relu_first ? fmax(x[r][i], 0) : x[r][i]);
        }
}

static void normalise_images(const weights *w, rows x, int first, int samples)
{
    for (int r = 0; r < samples * PIXELS; r++)
        for (int c = 0; c < CHANNELS; c++)
            x[r][c] = pixel(first + r / PIXELS, r % PIXELS * CHANNELS + c);
    normalise(w, 0, x, samples * PIXELS);
}

static double grain_loss(const weights *w, int first, int samples)
{
    rows x, shortcut, pooled = {{0}};
    normalise_images(w, x, first, samples);
    mix(weight_named(w, "mix0"), shortcut, x, samples * PIXELS, true);
    mix(weight_named(w, "mix1"), x, shortcut, samples * PIXELS, false);
    normalise(w, 1, x, samples * PIXELS);
    for (int s = 0; s < samples; s++)
        for (int c = 0; c < CHANNELS; c++)
            for (int centre = 0; centre < PIXELS; centre += 2) {
                double best = 0; /* which is the ReLU */
                for (int p = 0; p < PIXELS && centre / WIDTH % 2 == 0; p++)
                    if (abs(p / WIDTH - centre / WIDTH) < 2 && abs(p % WIDTH - centre % WIDTH) < 2)
                        best = fmax(best, x[s * PIXELS + p][c] + shortcut[s * PIXELS + p][c]);
                pooled[s][c] += best;
            }
    normalise(w, 2, pooled, samples);
    const double *probe = weight_named(w, "probe");
    double total = 0;
    for (int s = 0; s < samples; s++)
        total += tanh(probe[0] * pooled[s][0] + probe[1] * pooled[s][1] + probe[2] * pooled[s][2]);
    return total;
}

static double loss(const weights *w)
{
    double total = 0;
    for (int first = 0; first < SAMPLES; first += GRAIN)
        total += grain_loss(w, first, (int)ls_min(GRAIN, SAMPLES - first));
    return variant.factor * total / SAMPLES;
}

static int reset(void **state)
{
    memset(&variant, 0, sizeof variant);
    memset(&seen, 0, sizeof seen);
    variant.factor = 1;
    return 0;
}

static void gradient_through_norms_shortcut_and_pooling(void **state)
{
    check_gradient(&recipe, EXPERIMENT, loss);
}

static int64_t batches_tracked(const finished_run *run)
{
    ls_safetensors file;
    int64_t count = -1;
    assert_ok(ls_safetensors_open(&file, ls_path_join(run->folder.text, "model.safetensors").text));
    assert_ok(ls_safetensors_read(&file, &(ls_array){"first.num_batches_tracked", LS_I64, 0, {1}, &count}));
    ls_safetensors_close(&file);
    return count;
}

/* The first step is redone for its units, and the extra stage runs again for its backward pass. */
static void statistics_move_once_a_step_over_all_stages(void **state)
{
    static weights w;
    variant.twice = true;
    variant.factor = 1000;
    const finished_run run = train(&recipe, EXPERIMENT " steps=2 lr=0 workers=3 micro-batch=1 eval-every=0");
    assert_true(logged(&run, 1, "redone") > 0);
    assert_int_equal(batches_tracked(&run), 2);
    read_weights(&w, &run);
    loss(&w);
    rows x;
    for (int first = 0; first < EXTRA_ITEMS; first += EXTRA_GRAIN)
        normalise_images(&w, x, first, EXTRA_GRAIN);
    for (int norm = 0; norm < NORMS; norm++)
        for (int c = 0; c < CHANNELS; c++) {
            const double share = 0.19 / (norm ? STAGE_GRAINS - EXTRA_ITEMS / EXTRA_GRAIN : STAGE_GRAINS);
            assert_near(part_of(&w, norm, "running_mean")[c], share * seen.means[norm][c], 1e-5);
            assert_near(part_of(&w, norm, "running_var")[c], 0.81 + share * seen.variances[norm][c], 1e-5);
        }
}

/* The mean of the squares, less the square of the mean, would keep no digit here. */
static void variance_is_accurate_far_from_zero(void **state)
{
    static weights w;
    variant.offset = 10000;
    const finished_run run = train(&recipe, EXPERIMENT " steps=1 lr=0 eval-every=0");
    read_weights(&w, &run);
    loss(&w);
    for (int c = 0; c < CHANNELS; c++)
        assert_near(part_of(&w, 0, "running_var")[c], 0.9 + 0.1 * seen.variances[0][c] / 3, 2e-7);
}

/* The best validation is not the last, so the model's statistics must be those that were kept with its weights. */
static void validation_uses_the_statistics_that_the_model_keeps(void **state)
{
    static weights w;
    variant.factor = -1;
    const finished_run run = train(&recipe, EXPERIMENT " steps=6 eval-every=1 optimizer=sgd lr=0");
    const int64_t best = batches_tracked(&run);
    assert_in_range(best, 1, 5);
    read_weights(&w, &run);
    seen.running = true;
    assert_near(logged(&run, best, "valid_loss"), loss(&w), 1e-5);
    for (int step = 1; step <= 6; step++)
        assert_true(step == best || logged(&run, step, "valid_loss") > logged(&run, best, "valid_loss"));
}

static void same_bytes_over_workers_and_a_pause(void **state)
{
#define LONGER EXPERIMENT " steps=5 eval-every=2 optimizer=lars momentum=0.9 lr=10 weight-decay=0.01 clip=0.1"
    variant.twice = true;
    const finished_run plain = train(&recipe, LONGER " workers=1 device=cpu isa=portable");
    const finished_run paused = train(&recipe, LONGER " workers=2 stop-after=3");
    const finished_run resumed = try_training(&recipe, paused.folder, LONGER " workers=3 micro-batch=1");
    assert_ok(resumed.status);
    assert_true(same_bytes(&plain, &resumed));
}

static void a_run_goes_on_from_the_statistics_of_its_start(void **state)
{
    static weights two, one_and_one;
    const char *still = EXPERIMENT " lr=0 eval-every=0";
    const finished_run whole = train(&recipe, "%s steps=2", still), first = train(&recipe, "%s steps=1", still);
    const finished_run second = train(&recipe, "%s steps=1 init-from=%s", still, first.folder.text);
    read_weights(&two, &whole);
    read_weights(&one_and_one, &second);
    assert_memory_equal(&two, &one_and_one, sizeof two);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(gradient_through_norms_shortcut_and_pooling, reset),
        cmocka_unit_test_setup(statistics_move_once_a_step_over_all_stages, reset),
        cmocka_unit_test_setup(variance_is_accurate_far_from_zero, reset),
        cmocka_unit_test_setup(validation_uses_the_statistics_that_the_model_keeps, reset),
        cmocka_unit_test_setup(same_bytes_over_workers_and_a_pause, reset),
        cmocka_unit_test_setup(a_run_goes_on_from_the_statistics_of_its_start, reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
