/* From --data to splits, and what a run keeps of them in its assets. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/settings.h"
#include "data/utf8.h"
#include "numerics/random.h"
#include "recipes/contrastive/loading/loading.h"

#define USUAL_VAL_FRAC 0.1

static ls_limits limits_for(const ls_settings *settings, const ls_dataset *dataset)
{
    ls_limits limits = ls_machine_limits();
    if (dataset && dataset->memory)
        return (ls_limits){.cpus = dataset->cores, .memory = dataset->memory};
    limits.cpus = ls_is_set(settings, "cores") ? (int)ls_integer(settings, "cores") : limits.cpus;
    limits.memory = ls_is_set(settings, "memory") ? ls_integer(settings, "memory") : limits.memory;
    return limits;
}

static ls_status list_images(const image_loading *l, const char *path)
{
    image_data *data = l->data;
    if (!path)
        return LS_FAIL(LS_BAD_INPUT, "name the images with --data: a folder of JPEG and PNG files, CIFAR or IDX");
    if (!ls_exists(path))
        return LS_FAIL(LS_BAD_INPUT, "%s cannot be read: %s", path, strerror(errno));
    if (!(data->store = calloc(1, sizeof *data->store)) || !(data->store->files = ls_names_new()) ||
        !(data->class_names = ls_names_new()))
        return LS_OUT_OF_MEMORY();
    LS_TRY(image_read_records(l, path));
    if (data->store->kind != IMAGE_FILES) {
        data->classes = l->plain_list || ls_switch(l->settings, "unlabelled") ? 0 : data->classes;
        return data->store->count ? LS_OK : LS_FAIL(LS_BAD_INPUT, "%s has no images", path);
    }
    return ls_is_folder(path) ? image_list_folder(l, path) : image_add(data->store, path, (image_entry){.record = -1});
}

/* The choice ignores --seed, so that runs on one set validate on the same images. */
static ls_status hold_out(image_data *data, double fraction)
{
    struct tally {
        int64_t count, seen;
    } *classes = calloc((size_t)data->classes + 1, sizeof *classes);
    if (!classes)
        return LS_OUT_OF_MEMORY();
    image_entry *const first = data->store->entries, *const end = first + data->store->count;
    for (const image_entry *entry = first; entry < end; entry++)
        classes[data->classes ? entry->label : 0].count += entry->split == LS_TRAIN;
    for (image_entry *entry = first; entry < end; entry++) {
        struct tally *own = &classes[data->classes ? entry->label : 0];
        const int64_t held = ls_min((int64_t)((double)own->count * fraction + 0.5), own->count - 1);
        const ls_address address = {.step = (uint32_t)(own - classes), .site = ls_site(LS_FOR_ORDER, LS_VALID, 1)};
        if (entry->split == LS_TRAIN && ls_random_place(address, own->count, own->seen++) < held)
            entry->split = LS_VALID;
    }
    free(classes);
    return LS_OK;
}

static int64_t count_split(const image_store *store, ls_split split)
{
    int64_t count = 0;
    for (int64_t i = 0; i < store->count; i++)
        count += store->entries[i].split == split;
    return count;
}

/* `named` is for the set that `eval` was given, which must have images to score whatever the run held out. */
static ls_status choose_validation(image_data *data, const ls_settings *settings, bool named)
{
    const bool given = ls_is_set(settings, "val-frac");
    if (count_split(data->store, LS_VALID)) {
        if (given)
            ls_say(settings, "Notice: the data has a folder for validation, so --val-frac does nothing.");
        return LS_OK;
    }
    LS_TRY(hold_out(data, given ? ls_real(settings, "val-frac") : data->classes ? USUAL_VAL_FRAC : 0));
    if (!named || !given || !data->classes || count_split(data->store, LS_TRAIN) < data->store->count)
        return LS_OK;
    ls_say(settings, "Notice: the run's --val-frac holds no image out, so a tenth of each class is scored. If the run "
                     "trained on these images, the scores flatter it.");
    return hold_out(data, USUAL_VAL_FRAC);
}

static ls_status deal(image_data *data)
{
    for (ls_split split = LS_TRAIN; split <= LS_TEST; split++) {
        image_split *own = &data->splits[split];
        const size_t room = (size_t)count_split(data->store, split) + 1;
        if (!(own->places = calloc(room, sizeof *own->places)) ||
            (data->classes && !(own->labels = calloc(room, sizeof *own->labels))))
            return LS_OUT_OF_MEMORY();
        for (int32_t i = 0; i < data->store->count; i++) {
            if (data->store->entries[i].split != split)
                continue;
            if (own->labels)
                own->labels[own->count] = data->store->entries[i].label;
            own->places[own->count++] = i;
        }
    }
    return LS_OK;
}

/* One a line. */
static ls_status parse_classes(ls_names **out, const char *text)
{
    char *copy = strdup(text), *rest = copy;
    bool added = copy && (*out = ls_names_new());
    for (const char *name; added && (name = strsep(&rest, "\n"));)
        added = !*name || ls_names_add(*out, name);
    free(copy);
    return added ? LS_OK : LS_OUT_OF_MEMORY();
}

static ls_status keep_classes(const image_data *data, ls_assets *assets)
{
    for (int32_t id = 1; id <= data->classes; id++)
        if (!ls_is_utf8(ls_name(data->class_names, id)) || strchr(ls_name(data->class_names, id), '\n'))
            return LS_FAIL(LS_BAD_INPUT, "the name of the class \"%s\" is not one line of UTF-8; rename it",
                           ls_name(data->class_names, id));
    char *text = calloc((size_t)data->class_names->bytes + 1, 1), *at = text;
    if (!text)
        return LS_OUT_OF_MEMORY();
    for (int32_t id = 1; id <= data->classes; id++)
        at += sprintf(at, "%s\n", ls_name(data->class_names, id));
    const ls_status status = ls_asset_put(assets, "classes", text);
    free(text);
    return status;
}

static ls_status renumber(const image_data *data, const ls_names *known)
{
    for (image_entry *entry = data->store->entries; entry < data->store->entries + data->store->count; entry++) {
        const char *name = ls_name(data->class_names, entry->label + 1);
        if ((entry->label = ls_name_id(known, name) - 1) < 0)
            return LS_FAIL(LS_BAD_INPUT, "%s is of the class \"%s\", which the model was not trained on",
                           ls_name(data->store->files, entry->file), name);
    }
    return LS_OK;
}

static ls_status match_classes(image_data *data, const char *path, ls_assets *assets)
{
    if (!data->classes)
        return LS_FAIL(LS_BAD_INPUT, "a classifier needs labels, and %s has none; give each class a folder of its own",
                       path);
    if (!ls_asset(assets, "classes") || !*ls_asset(assets, "classes"))
        return keep_classes(data, assets);
    ls_names *known = NULL;
    ls_status status = parse_classes(&known, ls_asset(assets, "classes"));
    if (status == LS_OK)
        status = renumber(data, known);
    ls_names_free(data->class_names);
    data->class_names = known;
    data->classes = known ? known->count - 1 : 0;
    return status;
}

/* Says what is taken over from --init-from. A classifier's head is of use only to one with no other classes. */
static ls_status follow_earlier_run(const image_data *data, image_style training, const ls_settings *settings,
                                    ls_assets *assets, ls_dataset *dataset)
{
    static const char *const taken[] = {"image-size", "normalize"};
    if (!ls_asset(assets, "image-size"))
        return LS_OK;
    for (size_t i = 0; i < LS_COUNT(taken); i++)
        if (!ls_is_set(settings, taken[i]) && ls_asset(assets, taken[i]))
            ls_say(settings, "Notice: --%s is %s, as in the run of --init-from; give it to choose another.", taken[i],
                   ls_asset(assets, taken[i]));
    ls_names *known = NULL;
    const ls_status status = parse_classes(&known, ls_asset(assets, "classes") ? ls_asset(assets, "classes") : "");
    if (status == LS_OK)
        dataset->new_head = training != IMAGE_CROPPED && known->count > 1;
    for (int32_t id = 1; status == LS_OK && training == IMAGE_CROPPED && id <= data->classes; id++)
        dataset->new_head |= !ls_name_id(known, ls_name(data->class_names, id));
    ls_names_free(known);
    LS_TRY(status);
    return dataset->new_head ? ls_asset_put(assets, "classes", "") : LS_OK;
}

/* Of the pixels and labels, in their splits and order: not of any name. */
static uint64_t fingerprint(const image_data *data)
{
    uint64_t hash = (uint64_t)data->classes;
    for (const image_entry *entry = data->store->entries; entry < data->store->entries + data->store->count; entry++) {
        const uint64_t facts[] = {entry->hash, entry->split, data->classes ? (uint64_t)entry->label : 0};
        hash = ls_fingerprint(facts, sizeof facts, hash);
    }
    return hash;
}

static void summarise(const image_data *data, ls_dataset *dataset)
{
    static const char *const kinds[] = {"JPEG and PNG files", "CIFAR-10", "CIFAR-100", "IDX"};
    char classes[48] = "no labels", streamed[64] = "";
    if (data->classes)
        snprintf(classes, sizeof classes, "%ld classes", data->classes);
    if (data->store->streamed)
        snprintf(streamed, sizeof streamed, "; %ld are streamed from their files", data->store->streamed);
    snprintf(dataset->summary, sizeof dataset->summary,
             "%s, %s; %ld training, %ld validation and %ld test images, seen at %ld x %ld%s", kinds[data->store->kind],
             classes, data->splits[LS_TRAIN].count, data->splits[LS_VALID].count, data->splits[LS_TEST].count,
             data->format.size, data->format.size, streamed);
    for (ls_split split = LS_TRAIN; split <= LS_TEST; split++)
        dataset->samples[split] = data->splits[split].count;
    dataset->fingerprint = fingerprint(data);
    dataset->bytes = data->store->bytes;
}

ls_status image_load(image_data *data, image_style training, const ls_settings *settings, ls_assets *assets,
                     ls_dataset *dataset)
{
    const image_loading l = {data, settings, limits_for(settings, dataset)};
    const char *path = ls_text(settings, "data");
    const bool named = dataset->trained_on && ls_settings_entry(settings, "data")->source > LS_FROM_RUN;
    if (named) /* it was said of the run's own data */
        ls_entry_forget((ls_entry *)ls_settings_entry(settings, "unlabelled"), LS_FROM_FILE);
    LS_TRY(list_images(&l, path));
    const bool cifar = data->store->kind == IMAGE_CIFAR_10 || data->store->kind == IMAGE_CIFAR_100;
    const char *normalisation = !cifar ? "imagenet" : training == IMAGE_MOCO ? "cifar-moco" : "cifar";
    LS_TRY(image_settle_format(&data->format, settings, assets, &normalisation));
    if (!dataset->trained_on)
        LS_TRY(follow_earlier_run(data, training, settings, assets, dataset));
    LS_TRY(ls_asset_put(assets, "normalize", normalisation));
    if (training == IMAGE_CROPPED)
        LS_TRY(match_classes(data, path, assets));
    LS_TRY(image_check(&l));
    LS_TRY(choose_validation(data, settings, named));
    LS_TRY(deal(data));
    summarise(data, dataset);
    if (ls_settings_entry(settings, "blur-p")->source == LS_FROM_FLAG &&
        ls_real(settings, "blur-p") > data->format.blur_p)
        ls_say(settings, "Notice: --blur-p does nothing at an --image-size of %d or less.", IMAGE_SMALL_SIZE);
    char size[24];
    snprintf(size, sizeof size, "%ld", data->format.size);
    return ls_asset_put(assets, "image-size", size);
}

ls_status image_read_format(image_data *data, const ls_settings *settings, const ls_assets *assets)
{
    const char *normalisation = NULL;
    if (data->format.size)
        return LS_OK;
    LS_TRY(image_settle_format(&data->format, settings, assets, &normalisation));
    if (!data->format.size)
        return LS_FAIL(LS_BAD_INPUT, "the run's assets are damaged: they have no size of an image");
    if (!ls_asset(assets, "classes"))
        return LS_OK;
    LS_TRY(parse_classes(&data->class_names, ls_asset(assets, "classes")));
    data->classes = data->class_names->count - 1;
    return LS_OK;
}

ls_status image_load_new(image_data *data, const image_format *format, const char *path, const ls_settings *settings)
{
    const image_loading l = {data, settings, limits_for(settings, NULL), .plain_list = true};
    data->format = *format;
    LS_TRY(list_images(&l, path));
    for (int64_t i = 0; i < data->store->count; i++)
        data->store->entries[i].split = LS_TRAIN;
    LS_TRY(image_check(&l));
    return deal(data);
}
