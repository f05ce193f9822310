/* What must be the same in every build, the draws' distributions, and streaming under a trainer's threads. The readers'
 * cases are in test_image_input.py, and tests/peer compares the pixels with Pillow's. */
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "job/job.h"
#include "jpeg_writer.h"
#include "recipes/contrastive/augment.h"
#include "support.h"

enum { FILES = 12, MOST_FLOATS = 40 * 40 * IMAGE_CHANNELS };

static ls_path folder;
static void (*after_loading)(void);
static atomic_int filling_threads, late_fills;
static _Thread_local bool in_forward;

static ls_path file_path(int number)
{
    char name[32];
    snprintf(name, sizeof name, "%c/%02d.jpg", 'a' + number % 2, number);
    return ls_path_join(folder.text, name);
}

/* Slopes with noise on them, in sizes that take every scale of the decoder. */
static void put_picture(int number, uint64_t seed)
{
    ls_picture picture = {NULL, 17 + 13 * number, 150 - 7 * number, number % 5 ? 3 : 1};
    assert_non_null(picture.bytes = malloc((size_t)ls_picture_bytes(picture)));
    seed_draws(seed + number);
    for (int64_t i = 0; i < ls_picture_bytes(picture); i++)
        picture.bytes[i] = (uint8_t)(i / 3 % picture.width * (1 + i % 3) + i / 400 + draw_bits() % 48);
    assert_ok(ls_make_folders(ls_path_parent(file_path(number).text).text));
    write_jpeg(file_path(number).text, picture, number % 3 == 1, number % 4 != 1);
    free(picture.bytes);
}

static int new_folder(void **state)
{
    folder = scratch_path();
    for (int number = 0; number < FILES; number++)
        put_picture(number, 1);
    return 0;
}

static ls_status load(void *self, const ls_settings *settings, ls_assets *assets, ls_dataset *dataset)
{
    LS_TRY(image_load(self, IMAGE_SIMCLR, settings, assets, dataset));
    if (after_loading)
        after_loading();
    return LS_OK;
}

static void fill(const void *self, const ls_sample *sample, float *rows)
{
    static _Thread_local bool counted;
    filling_threads += !counted;
    counted = true;
    late_fills += in_forward && sample->step > 1;
    image_view(self, sample, IMAGE_SIMCLR, rows);
    usleep(100); /* slow enough to be shared out, on any machine */
}

static void label(const void *self, const ls_sample *sample, int32_t *ids)
{
    *ids = ((const image_data *)self)->splits[sample->split].labels[sample->index];
}

typedef struct classifier {
    image_data data;
    ls_dense layer;
} classifier;

static void forward(ls_tape *tape, const void *self)
{
    const classifier *c = self;
    in_forward = true;
    ls_tensor *x = ls_input(tape, (ls_lengths){1}, c->data.format.size * c->data.format.size * IMAGE_CHANNELS, fill);
    in_forward = false;
    ls_softmax_loss(tape, x, c->layer, ls_ids(tape, (ls_lengths){1}, label), 0);
}

static ls_status build(void *self, const ls_settings *settings, const ls_assets *assets, ls_model *model)
{
    classifier *c = self;
    c->layer = ls_dense_layer(model, "fc", c->data.format.size * c->data.format.size * IMAGE_CHANNELS, 2);
    ls_stage(model, (ls_stage_spec){forward});
    return LS_OK;
}

static void release(void *self)
{
    image_free(self);
}

static const ls_recipe recipe = {"images",       .size = sizeof(classifier), .load = load,
                                 .build = build, .release = release,         .more_settings = image_settings};

static ls_status try_loading(image_data *data, image_style style, ls_assets *assets, const char *pairs)
{
    ls_settings *settings = settings_from(&recipe, pairs);
    assert_ok(ls_set(settings, "data", folder.text));
    const ls_status status = image_load(data, style, settings, assets, &(ls_dataset){0});
    ls_settings_free(settings);
    return status;
}

static image_data loaded(const char *pairs)
{
    image_data data = {0};
    ls_assets assets = {json_object()};
    assert_ok(try_loading(&data, IMAGE_SIMCLR, &assets, pairs));
    json_decref(assets.texts);
    return data;
}

static uint64_t hash_views(const char *pairs)
{
    image_data data = loaded(pairs);
    uint64_t hash = 0;
    for (image_style style = IMAGE_PLAIN; style <= IMAGE_MOCO; style++)
        for (ls_sample s = {.step = style, .seed = 7}; s.index < data.splits[LS_TRAIN].count; s.index++) {
            float rows[MOST_FLOATS];
            image_view(&data, &s, style, rows);
            hash = ls_fingerprint(rows, data.format.size * data.format.size * IMAGE_CHANNELS * sizeof *rows, hash);
        }
    image_free(&data);
    return hash;
}

static void views_are_the_stored_ones(void **state)
{
    assert_int_equal(hash_views("image-size=37"), 0x74170d0a1d48470c);
    assert_int_equal(hash_views("image-size=5"), 0x14c66514b8cd726d);
}

static void draws_have_their_distributions(void **state)
{
    enum { DRAWS = 6000, WIDTH = 400, HEIGHT = 300 };
    image_data data = loaded("image-size=40 crop-area=0.2");
    double flips = 0, greys = 0, blurs = 0, jitters = 0, both = 0, sigmas = 0, orders[256] = {0};
    double means[IMAGE_JITTERS] = {0}, lefts = 0, least_area = 1;
    for (int i = 0; i < DRAWS; i++) {
        const ls_sample sample = {.index = i % 50, .view = i / 50 % 2, .step = i / 100};
        const image_draws d = image_draw(&data.format, &sample, IMAGE_MOCO, WIDTH, HEIGHT);
        assert_in_range(d.crop.left, 0, WIDTH - d.crop.width);
        assert_in_range(d.crop.top, 0, HEIGHT - d.crop.height);
        assert_near(log((double)d.crop.width / (double)d.crop.height), 0, log(4.0 / 3) + 0.01);
        least_area = fmin(least_area, (double)(d.crop.width * d.crop.height) / (WIDTH * HEIGHT));
        lefts += ((double)d.crop.left + 0.5) / (double)(WIDTH - d.crop.width + 1);
        flips += d.flip;
        greys += d.grey;
        both += d.grey && d.flip;
        blurs += d.sigma > 0;
        sigmas += d.sigma;
        jitters += d.jitter;
        orders[d.order[0] | d.order[1] << 2 | d.order[2] << 4 | d.order[3] << 6] += d.jitter;
        for (int step = 0; d.jitter && step < IMAGE_JITTERS; step++) {
            const double change = step == IMAGE_HUE ? d.amounts[step] / 25 : (d.amounts[step] - 1) / 0.4;
            assert_near(change, 0, 1.0001);
            means[step] += fabs(change);
        }
    }
    assert_near(least_area, 0.2, 0.005);
    assert_near(lefts / DRAWS, 0.5, 0.02);
    assert_near(flips / DRAWS, 0.5, 0.025);
    assert_near(greys / DRAWS, 0.2, 0.02);
    assert_near(both / DRAWS, 0.1, 0.02);
    assert_near(blurs / DRAWS, 0.5, 0.025);
    assert_near(jitters / DRAWS, 0.8, 0.02);
    assert_near(sigmas / blurs, 1.05, 0.04);
    FOR_EACH (mean, means)
        assert_near(*mean / jitters, 0.5, 0.02);
    int even_orders = 0;
    FOR_EACH (count, orders)
        even_orders += fabs(*count / jitters * 24 - 1) < 0.3;
    assert_int_equal(even_orders, 24);

    const ls_box middle = image_draw(&data.format, &(ls_sample){0}, IMAGE_MOCO, 9001, 30).crop; /* no try can fit */
    assert_memory_equal(&middle, (&(ls_box){4480, 0, 40, 30}), sizeof middle);
    image_free(&data);
}

static void streaming_changes_no_byte(void **state)
{
    static const char *const flags = "data=%s image-size=8 batch=6 grain=1 steps=4 %s";
    const finished_run held = train(&recipe, flags, folder.text, "workers=1");
    const finished_run streamed = train(&recipe, flags, folder.text, "workers=3 image-memory=0");
    const finished_run mixed = train(&recipe, flags, folder.text, "workers=2 cores=3 image-memory=5000");
    assert_true(same_bytes(&held, &streamed));
    assert_true(same_bytes(&held, &mixed));
}

static bool on_cards(void)
{
    const char *cards = getenv("CUDA_VISIBLE_DEVICES");
    return cards && *cards;
}

/* A card's are the host's, and a CPU worker's its own. */
static void a_workers_threads_share_slow_inputs(void **state)
{
    static const char *const flags = "data=%s image-size=8 batch=6 grain=6 steps=6 workers=1 %s";
    const finished_run alone = train(&recipe, flags, folder.text, "cores=1");
    filling_threads = 0;
    const finished_run shared = train(&recipe, flags, folder.text, on_cards() ? "cores=3" : "cores=1 threads=3");
    assert_true(filling_threads >= 2); /* beside this one, which has been counted */
    assert_true(same_bytes(&alone, &shared));
}

/* Those of a step are made during the step before, so its forward pass finds them. */
static void a_card_has_its_inputs_in_advance(void **state)
{
    if (!on_cards())
        skip();
    late_fills = 0;
    train(&recipe, "data=%s image-size=8 batch=4 steps=6 workers=1 cores=1", folder.text);
    assert_int_equal(late_fills, 0);
}

static void replace_file(void)
{
    put_picture(7, 2);
}

static void remove_file(void)
{
    assert_int_equal(unlink(file_path(7).text), 0);
}

static void a_streamed_file_may_not_change(void **state)
{
    char pairs[512];
    snprintf(pairs, sizeof pairs, "data=%s image-size=8 batch=8 grain=4 workers=2 cores=6 image-memory=0", folder.text);
    after_loading = replace_file;
    assert_int_equal(try_training(&recipe, scratch_path(), pairs).status, LS_FAILED);
    assert_error_mentions("b/07.jpg has changed");
    after_loading = remove_file;
    assert_int_equal(try_training(&recipe, scratch_path(), pairs).status, LS_FAILED);
    assert_error_mentions("b/07.jpg cannot be read");
}

static void a_run_keeps_its_format_and_classes(void **state)
{
    image_data data = {0}, bare = {0}, later = {0};
    ls_assets assets = {json_pack("{ss ss ss}", "classes", "z\nb\na\n", "image-size", "9", "normalize", "none")};
    ls_settings *settings = settings_from(&recipe, "");
    assert_ok(try_loading(&data, IMAGE_CROPPED, &assets, ""));
    assert_int_equal(data.splits[LS_TRAIN].labels[0], 2);
    assert_int_equal(data.format.size, 9);
    assert_true(data.format.levels[1][255] == 1);
    assert_ok(image_read_format(&bare, settings, &assets));
    assert_memory_equal(&bare.format, &data.format, sizeof data.format);
    assert_string_equal(ls_name(bare.class_names, (int32_t)bare.classes), "a");
    image_free(&data);

    assert_ok(image_load_new(&later, &bare.format, folder.text, settings));
    assert_int_equal(later.splits[LS_TRAIN].count, FILES);
    assert_string_equal(image_name(&later, LS_TRAIN, FILES / 2).text, file_path(1).text);
    assert_ok(ls_asset_put(&assets, "classes", "a\nz\n"));
    assert_ok(ls_set(settings, "data", folder.text));
    assert_int_equal(image_load(&data, IMAGE_CROPPED, settings, &assets, &(ls_dataset){.trained_on = 1}), LS_BAD_INPUT);
    assert_error_mentions("\"b\", which the model was not trained on");
    image_free(&data);
    data = (image_data){0};
    ls_dataset going_on = {0};
    assert_ok(image_load(&data, IMAGE_CROPPED, settings, &assets, &going_on));
    assert_true(going_on.new_head);
    image_free(&data);
    image_free(&bare);
    image_free(&later);
    json_decref(assets.texts);
    ls_settings_free(settings);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(views_are_the_stored_ones),        cmocka_unit_test(draws_have_their_distributions),
        cmocka_unit_test(streaming_changes_no_byte),        cmocka_unit_test(a_workers_threads_share_slow_inputs),
        cmocka_unit_test(a_card_has_its_inputs_in_advance), cmocka_unit_test(a_run_keeps_its_format_and_classes),
        cmocka_unit_test(a_streamed_file_may_not_change),
    };
    return cmocka_run_group_tests(tests, new_folder, NULL);
}
