/* What the Python tests need of images:
 *
 *     image-tool jpeg FILE WIDTH HEIGHT CHANNELS baseline|progressive <PIXELS
 *     image-tool plain|cropped|simclr|moco VIEWS OUT.npy SETTING=VALUE...
 *
 * The second loads images as a recipe does. It writes their views, and prints a line of JSON for the set and one for
 * each view. */
#include <stdlib.h>
#include <string.h>

#include "data/npy.h"
#include "job/job.h"
#include "jpeg_writer.h"
#include "lockstep/run.h"
#include "recipes/contrastive/augment.h"
#include "recipes/contrastive/loading/loading.h"

static int32_t number(const char *text)
{
    return (int32_t)strtol(text, NULL, 10);
}

static int make_jpeg(char **words)
{
    ls_picture picture = {NULL, number(words[1]), number(words[2]), number(words[3])};
    const size_t size = (size_t)ls_picture_bytes(picture);
    const bool whole = (picture.bytes = malloc(size)) && fread(picture.bytes, 1, size, stdin) == size;
    if (whole)
        write_jpeg(words[0], picture, strcmp(words[4], "progressive") == 0, false);
    free(picture.bytes);
    return !whole;
}

static ls_status describe(const image_data *data, const ls_sample *sample, image_style style)
{
    const image_split *split = &data->splits[sample->split];
    const ls_picture source = data->store->entries[split->places[sample->index]].picture;
    const image_draws d = image_draw(&data->format, sample, style, source.width, source.height);
    return ls_json_append(stdout, "stdout",
                          json_pack("{si ss ss? s[ii] s[IIII] sb sb sb s[iiii] s[ffff] sf}", "split", sample->split,
                                    "name", image_name(data, sample->split, sample->index).text, "label",
                                    split->labels ? ls_name(data->class_names, split->labels[sample->index] + 1) : NULL,
                                    "source", source.width, source.height, "crop", (json_int_t)d.crop.left,
                                    (json_int_t)d.crop.top, (json_int_t)d.crop.width, (json_int_t)d.crop.height,
                                    "jitter", d.jitter, "grey", d.grey, "flip", d.flip, "order", d.order[0], d.order[1],
                                    d.order[2], d.order[3], "amounts", d.amounts[0], d.amounts[1], d.amounts[2],
                                    d.amounts[3], "sigma", d.sigma));
}

static ls_status write_views(FILE *out, const image_data *data, image_style style, int64_t views)
{
    const int64_t floats = data->format.size * data->format.size * IMAGE_CHANNELS;
    float *rows = calloc((size_t)floats, sizeof *rows);
    ls_status status = rows ? LS_OK : LS_OUT_OF_MEMORY();
    ls_npy_begin(out, data->store->count * views, floats);
    for (ls_sample s = {.step = 1}; s.split <= LS_TEST; s.split++)
        for (s.index = 0; s.index < data->splits[s.split].count; s.index++)
            for (s.view = 0; s.view < views && status == LS_OK; s.view++) {
                image_view(data, &s, style, rows);
                fwrite(rows, sizeof *rows, (size_t)floats, out);
                status = describe(data, &s, style);
            }
    free(rows);
    return status;
}

static ls_status show(image_data *data, ls_settings *settings, ls_assets *assets, char **words)
{
    static const char *const styles[] = {"plain", "cropped", "simclr", "moco"};
    image_style style = IMAGE_PLAIN;
    while (style < IMAGE_MOCO && strcmp(styles[style], words[0]) != 0)
        style++;
    for (char **pair = words + 3; *pair; pair++) {
        ls_entry *entry;
        const char *name = strsep(pair, "=");
        LS_TRY(ls_settings_find(&entry, settings, ~0U, name, name));
        LS_TRY(ls_entry_assign(entry, *pair, LS_FROM_FLAG, name));
    }
    ls_dataset dataset = {0};
    LS_TRY(image_translate(settings));
    LS_TRY(image_load(data, style, settings, assets, &dataset));
    LS_TRY(ls_json_append(stdout, "stdout",
                          json_pack("{ss so sI}", "summary", dataset.summary, "fingerprint",
                                    ls_json_hash(dataset.fingerprint), "bytes", (json_int_t)dataset.bytes)));
    FILE *out = fopen(words[2], "w");
    if (!out)
        return LS_FAIL(LS_FAILED, "cannot write %s", words[2]);
    const ls_status status = write_views(out, data, style, number(words[1]));
    fclose(out);
    return status;
}

int main(int count, char **words)
{
    static const ls_recipe recipe = {"images", .more_settings = image_settings};
    if (count == 7 && strcmp(words[1], "jpeg") == 0)
        return make_jpeg(words + 2);
    image_data data = {0};
    ls_assets assets = {json_object()};
    ls_settings *settings = NULL;
    ls_status status = count < 4 ? LS_FAIL(LS_BAD_INPUT, "see " __FILE__) : ls_settings_new(&settings, &recipe);
    if (status == LS_OK)
        status = show(&data, settings, &assets, words + 1);
    if (status != LS_OK)
        fprintf(stderr, "%s\n", ls_error());
    image_free(&data);
    json_decref(assets.texts);
    ls_settings_free(settings);
    return (int)status;
}
