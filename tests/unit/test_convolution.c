/* Convolutions as ops: against the textbook's sums and finite differences, and alike however the work is cut. */
#include <math.h>
#include <string.h>

#include "gradient_check.h"
#include "ops/tape.h"

enum { SAMPLES = 5, GRAIN = 2 };
#define SCALE 0x1p36F

typedef struct outcome {
    float *y, *dx;
    double *units;
} outcome;

static struct {
    ls_conv_spec spec;
    int64_t x_size, y_size, weights; /* the first two for each sample */
    float *x, *w, *dy, *earlier;
    ls_arena arena;
} now;

static float *drawn(int64_t count, uint32_t site)
{
    float *values = ls_arena_take(&now.arena, count * (int64_t)sizeof(float));
    ls_random_uniform(values, count, (ls_address){.site = site}, 1);
    return values;
}

static void draw(ls_conv_spec s)
{
    ls_arena_free(&now.arena);
    now.spec = s;
    now.x_size = s.height * s.width * s.inputs;
    now.y_size = ls_ceil_div(s.height, s.stride) * ls_ceil_div(s.width, s.stride) * s.outputs;
    now.weights = s.outputs * s.inputs * s.kernel * s.kernel;
    now.x = drawn(SAMPLES * now.x_size, 0);
    now.earlier = drawn(SAMPLES * now.x_size, 1);
    now.dy = drawn(SAMPLES * now.y_size, 2);
    now.w = drawn(now.weights, 3);
}

static void fill(const void *self, const ls_sample *sample, float *rows)
{
    memcpy(rows, now.x + sample->index * now.x_size, (size_t)now.x_size * sizeof *rows);
}

static float *copy_of(ls_tape *tape, const float *values, int64_t count)
{
    return memcpy(ls_tape_floats(tape, count), values, (size_t)count * sizeof *values);
}

static void nothing(ls_tape *tape, const void *self) {}

/* With `adding`, the input has a gradient already. */
static outcome run(const ls_kernels *kernels, int64_t micro_batch, bool adding)
{
    ls_model *model;
    ls_device device;
    ls_replica replica;
    ls_tape tape;
    assert_ok(ls_model_new(&model));
    const ls_conv *layer = ls_conv_layer(model, now.spec);
    ls_stage(model, (ls_stage_spec){nothing});
    assert_ok(ls_device_open(&device, kernels, 1, false));
    assert_ok(ls_replica_open(&replica, (ls_replica_spec){model, NULL, SAMPLES, GRAIN, true}));
    memcpy(replica.slots->value, now.w, (size_t)now.weights * sizeof(float));
    replica.slots->sum.scale = SCALE;
    const outcome out = {drawn(SAMPLES * now.y_size, 4), drawn(SAMPLES * now.x_size, 4),
                         ls_arena_take(&now.arena, now.weights * (int64_t)sizeof(double))};
    const ls_batch batch = {.step = 1, .samples = SAMPLES};
    const ls_pass pass = {&replica, .batch = &batch, .backward = true};
    ls_tape_open(&tape, &device, 256 * LS_MIB);
    for (int64_t first = 0; first < SAMPLES; first += micro_batch) {
        ls_tape_begin(&tape, &pass, (ls_range){first, ls_min(first + micro_batch, SAMPLES)});
        ls_tensor *x = ls_input(&tape, (ls_lengths){.each = now.spec.height * now.spec.width}, now.spec.inputs, fill);
        x->wants_gradient = true;
        ls_tensor *y = ls_convolve(&tape, x, layer);
        assert_ok(ls_first_error_raise(&tape.error));
        x->gradient = adding ? copy_of(&tape, now.earlier + first * now.x_size, ls_size(x)) : NULL;
        y->gradient = copy_of(&tape, now.dy + first * now.y_size, ls_size(y));
        tape.last->backward(&tape, tape.last);
        memcpy(out.y + first * now.y_size, y->value, (size_t)ls_size(y) * sizeof(float));
        for (int64_t i = 0; x->gradient && i < ls_size(x); i++)
            out.dx[first * now.x_size + i] = x->gradient[i];
    }
    assert_int_equal(replica.slots->sum.terms, ls_ceil_div(SAMPLES, GRAIN));
    memcpy(out.units, replica.slots->sum.units, (size_t)now.weights * sizeof(double));
    ls_tape_close(&tape);
    ls_replica_close(&replica);
    ls_device_close(&device);
    ls_model_free(model);
    return out;
}

/* Adds to y for one image, and with `dy` to the gradients. */
static void textbook(ls_conv_spec s, const double *x, const double *w, double *y, const double *dy, double *dx,
                     double *dw)
{
    const int64_t across = ls_ceil_div(s.width, s.stride), taps = s.kernel * s.kernel;
    for (int64_t at = 0; at < ls_ceil_div(s.height, s.stride) * across * s.outputs; at++)
        for (int64_t tap = 0; tap < taps; tap++) {
            const int64_t pixel = at / s.outputs;
            const int64_t row = pixel / across * s.stride + tap / s.kernel - s.kernel / 2;
            const int64_t col = pixel % across * s.stride + tap % s.kernel - s.kernel / 2;
            int64_t from = (row * s.width + col) * s.inputs;
            int64_t weight = at % s.outputs * s.inputs * taps + tap;
            if (row < 0 || row >= s.height || col < 0 || col >= s.width)
                continue;
            for (int64_t i = 0; i < s.inputs; i++, from++, weight += taps) {
                y[at] += x[from] * w[weight];
                if (dy) {
                    dx[from] += dy[at] * w[weight];
                    dw[weight] += dy[at] * x[from];
                }
            }
        }
}

static double *doubles(const float *values, int64_t count)
{
    double *out = ls_arena_take(&now.arena, count * (int64_t)sizeof *out);
    for (int64_t i = 0; i < count; i++)
        out[i] = values ? values[i] : 0;
    return out;
}

static double error_of(const double *wanted, const float *floats, const double *units, int64_t count)
{
    double error = 0, norm = 0;
    for (int64_t i = 0; i < count; i++) {
        error += pow((floats ? floats[i] : units[i] / SCALE) - wanted[i], 2);
        norm += pow(wanted[i], 2);
    }
    return sqrt(error / norm);
}

/* Winograd's come first: with several chains in a grain, ragged tiles, and several blocks of outputs. */
static const ls_conv_spec layers[] = {
    {"c", 8, 5, 3, 1, 33, 30}, {"c", 19, 51, 3, 1, 3, 6}, {"c", 64, 9, 3, 1, 4, 4},  {"c", 9, 4, 3, 1, 2, 2},
    {"c", 3, 16, 3, 1, 9, 8},  {"c", 17, 53, 3, 2, 5, 6}, {"c", 3, 7, 7, 2, 19, 16}, {"c", 2, 3, 5, 1, 1, 3},
    {"c", 18, 50, 1, 1, 9, 8}, {"c", 9, 17, 1, 2, 4, 5},  {"c", 1, 1, 3, 2, 1, 1},
};

static const ls_kernels *fastest(void)
{
    const ls_kernels *kernels;
    assert_ok(ls_kernels_named(&kernels, "auto"));
    return kernels;
}

static void all_three_passes_match_the_textbook(void **state)
{
    FOR_EACH (layer, layers) {
        draw(*layer);
        const int64_t x_size = SAMPLES * now.x_size, y_size = SAMPLES * now.y_size;
        const double *x = doubles(now.x, x_size), *dy = doubles(now.dy, y_size), *w = doubles(now.w, now.weights);
        double *y = doubles(NULL, y_size), *dx = doubles(NULL, x_size), *dw = doubles(NULL, now.weights);
        for (int64_t s = 0; s < SAMPLES; s++)
            textbook(*layer, x + s * now.x_size, w, y + s * now.y_size, dy + s * now.y_size, dx + s * now.x_size, dw);
        const outcome out = run(fastest(), SAMPLES, false);
        const double errors[] = {error_of(y, out.y, NULL, y_size), error_of(dx, out.dx, NULL, x_size),
                                 error_of(dw, NULL, out.units, now.weights)};
        print_message("Relative errors: %.1e, %.1e, %.1e\n", errors[0], errors[1], errors[2]);
        FOR_EACH (error, errors)
            assert_true(*error < 2e-6);
    }
}

static void the_cuts_change_no_bit(void **state)
{
    ls_kernels cramped = *fastest(), roomy = *fastest();
    cramped.patch_floats = 1;
    roomy.patch_floats = 1 << 24;
    FOR_EACH (layer, layers) {
        draw(*layer);
        const outcome whole = run(&roomy, SAMPLES, false), cut = run(&cramped, GRAIN, true);
        for (int64_t i = 0; i < SAMPLES * now.x_size; i++)
            whole.dx[i] += now.earlier[i];
        assert_memory_equal(whole.y, cut.y, SAMPLES * now.y_size * sizeof(float));
        assert_memory_equal(whole.dx, cut.dx, SAMPLES * now.x_size * sizeof(float));
        assert_memory_equal(whole.units, cut.units, now.weights * sizeof(double));
    }
}

/* A stem, and then a block whose two branches both add to its gradient. */
enum { STEM, WINOGRAD, SHORTCUT, LAYERS, PIXELS = 4 * 5, WIDE = 8, NARROW = 3 };
static const ls_conv_spec network[LAYERS] = {
    {"stem", 2, WIDE, 3, 2, 7, 10}, {"winograd", WIDE, NARROW, 3, 1, 4, 5}, {"shortcut", WIDE, NARROW, 1, 1, 4, 5}};

static void forward(ls_tape *tape, const void *self)
{
    const ls_conv *const *layer = self;
    ls_tensor *image = ls_input(tape, (ls_lengths){.each = network->height * network->width}, network->inputs, fill);
    ls_tensor *x = ls_convolve(tape, image, layer[STEM]), *shortcut = ls_convolve(tape, x, layer[SHORTCUT]);
    ls_tensor *y = ls_activate(tape, ls_add(tape, ls_convolve(tape, x, layer[WINOGRAD]), shortcut), LS_TANH);
    ls_loss(tape, ls_dot(tape, y, y));
}

static double loss(const weights *w)
{
    const double *images = doubles(now.x, SAMPLES * now.x_size);
    double total = 0;
    for (int64_t s = 0; s < SAMPLES; s++) {
        double x[PIXELS * WIDE] = {0}, y[PIXELS * NARROW] = {0};
        textbook(network[STEM], images + s * now.x_size, weight_named(w, "stem.weight"), x, NULL, NULL, NULL);
        textbook(network[WINOGRAD], x, weight_named(w, "winograd.weight"), y, NULL, NULL, NULL);
        textbook(network[SHORTCUT], x, weight_named(w, "shortcut.weight"), y, NULL, NULL, NULL);
        FOR_EACH (value, y)
            total += pow(tanh(*value), 2);
    }
    return total / SAMPLES;
}

static ls_status load(void *self, const ls_settings *settings, ls_assets *assets, ls_dataset *data)
{
    *data = (ls_dataset){.samples = {SAMPLES}, .grain = GRAIN};
    return LS_OK;
}

static ls_status build(void *self, const ls_settings *settings, const ls_assets *assets, ls_model *model)
{
    for (int i = 0; i < LAYERS; i++)
        ((const ls_conv **)self)[i] = ls_conv_layer(model, network[i]);
    ls_stage(model, (ls_stage_spec){forward});
    return LS_OK;
}

static void a_network_matches_finite_differences(void **state)
{
    static const ls_setting no_settings[] = {{0}};
    static const ls_recipe recipe = {"convolutions", "", no_settings, LAYERS * sizeof(void *), load, build};
    draw(network[STEM]);
    check_gradient(&recipe, "", loss);
    ls_arena_free(&now.arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_three_passes_match_the_textbook),
        cmocka_unit_test(the_cuts_change_no_bit),
        cmocka_unit_test(a_network_matches_finite_differences),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
