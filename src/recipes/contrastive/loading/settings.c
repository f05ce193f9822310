/* The settings that say where the images are, and how they are read and augmented. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/settings.h"
#include "recipes/contrastive/augment.h"
#include "recipes/contrastive/loading/loading.h"

#define ALL (LS_FOR_TRAIN | LS_FOR_EVAL | LS_FOR_PREDICT)

// clang-format off
const ls_setting image_settings[] = {
    {"data", .help = "a folder of JPEG and PNG files, with or without classes, or of CIFAR's binary or IDX files"},
    {"dataset", LS_CHOICE, LS_RUN, ALL, .choices = "cifar10|cifar100|mnist|fashion-mnist|tinyimagenet|stl10|imagenet",
     .help = "a set in --dataset-path, in place of --data"},
    {"dataset-path", LS_PATH, LS_RUN, ALL, .help = "the folder that holds --dataset"},
    {"image-size", LS_INTEGER, .fallback = "auto", .tiny = "16", .min = 1, .max = IMAGE_MOST_SIZE, .aliases = "crop-dim",
     .help = "the side of a view; auto is the median of the training images' shorter sides, up to 224"},
    {"source-size", LS_INTEGER, .fallback = "auto", .min = 0, .max = LS_LONGEST_SIDE,
     .help = "reduce a file's shorter side to this before any crop; auto is twice --image-size, and 0 is never"},
    {"val-frac", LS_REAL, .fallback = "auto", .min = 0, .max = 0.999,
     .help = "the share of each class that validates, if no folder does; auto is 0.1, or 0 without classes"},
    {"unlabelled", LS_SWITCH, .aliases = "unlabeled", .help = "do not take folders for classes, and ignore labels"},
    {"skip-bad-images", LS_SWITCH, .commands = ALL, .aliases = "skip-bad|skip-bad-files",
     .help = "leave out the files that are truncated, damaged or too large"},
    {"image-memory", LS_BYTES, LS_PLACEMENT, ALL, "auto", .min = 0, .max = 0x1p53,
     .help = "decoded files to keep; the others are read for each view. auto is a quarter of --memory"},
    {"normalize", LS_CHOICE, .fallback = "auto", .choices = "cifar|cifar-moco|imagenet|none", .aliases = "normalise",
     .help = "whose means and deviations scale the colours; auto is CIFAR's for CIFAR, and otherwise ImageNet's"},
    {"crop-area", LS_REAL, .fallback = "0.08", .min = 0, .max = 1, .help = "the least share of an image that a crop takes"},
    {"flip-p", LS_REAL, .fallback = "0.5", .min = 0, .max = 1, .help = "the chance of a mirror image"},
    {"jitter-p", LS_REAL, .fallback = "0.8", .min = 0, .max = 1, .help = "the chance of colour jitter"},
    {"jitter-d", LS_REAL, .fallback = "0.5", .min = 0, .max = 2.5, .help = "its strength"},
    {"grey-p", LS_REAL, .fallback = "0.2", .min = 0, .max = 1, .aliases = "gray-p", .help = "the chance of a grey view"},
    {"blur-p", LS_REAL, .fallback = "0.5", .min = 0, .max = 1, .help = "the chance of a blur, if --image-size is over 32"},
    {"blur-sigma", LS_STRUCTURE, .fallback = "[0.1, 2]", .help = "the least and the most of its deviation, in pixels"},
    {0},
};
// clang-format on

static const struct known_set {
    const char *name;
    image_kind kind;
    const char *folders[4];
} known_sets[] = {
    {"cifar10", IMAGE_CIFAR_10, {IMAGE_CIFAR_10_FOLDER, "cifar10/" IMAGE_CIFAR_10_FOLDER, "cifar10", "cifar-10"}},
    {"cifar100",
     IMAGE_CIFAR_100,
     {IMAGE_CIFAR_100_FOLDER, "cifar100/" IMAGE_CIFAR_100_FOLDER, "cifar100", "cifar-100"}},
    {"mnist", IMAGE_IDX, {"MNIST/raw", "MNIST", "mnist"}},
    {"fashion-mnist", IMAGE_IDX, {"FashionMNIST/raw", "FashionMNIST", "fashion-mnist"}},
    {"tinyimagenet", IMAGE_FILES, {"tiny-imagenet-200", "tinyimagenet"}},
    {"stl10", IMAGE_FILES, {"stl10"}},
    {"imagenet", IMAGE_FILES, {"imagenet"}},
};

/* Upstream's config.conf gives the path as None. */
static const char *dataset_path(const ls_settings *settings)
{
    const char *path = ls_text(settings, "dataset-path");
    return path && strcasecmp(path, "none") == 0 && !ls_exists(path) ? NULL : path;
}

static ls_status find_set(ls_path *out, const struct known_set *set, const char *root)
{
    const bool in_root = set->kind != IMAGE_FILES && image_kind_of(root) == set->kind;
    for (size_t i = 0; !in_root && i < LS_COUNT(set->folders) && set->folders[i]; i++) {
        *out = ls_path_join(root, set->folders[i]);
        if (ls_is_folder(out->text))
            return LS_OK;
    }
    snprintf(out->text, sizeof out->text, "%s", root);
    const bool holds_another = image_kind_of(root) != IMAGE_FILES ||
                               ls_is_folder(ls_path_join(root, IMAGE_CIFAR_10_FOLDER).text) ||
                               ls_is_folder(ls_path_join(root, IMAGE_CIFAR_100_FOLDER).text);
    if (!in_root && holds_another)
        return LS_FAIL(LS_BAD_INPUT, "%s holds another set than %s; change --dataset, or name the folder with --data",
                       root, set->name);
    return LS_OK;
}

/* --data wins over --dataset-path, unless that has the stronger source, and over a --dataset from a weaker one. */
ls_status image_translate(ls_settings *settings)
{
    const ls_entry *own = ls_settings_entry(settings, "data"), *named = ls_settings_entry(settings, "dataset"),
                   *held = ls_settings_entry(settings, "dataset-path");
    const char *data = ls_text(settings, "data"), *root = dataset_path(settings);
    if (data && root && own->source == held->source && !ls_same_file(data, root))
        return LS_FAIL(LS_BAD_INPUT, "%s and %s name different data; give only one of them", own->origin, held->origin);
    if (data && (!root || own->source >= held->source)) {
        if (own->source > named->source)
            return LS_OK;
        root = data;
    }
    const struct known_set *set = NULL;
    for (size_t i = 0; i < LS_COUNT(known_sets); i++)
        set = ls_text_is(settings, "dataset", known_sets[i].name) ? &known_sets[i] : set;
    if (!set)
        return root ? ls_set(settings, "data", root) : LS_OK;
    if (!root)
        return LS_FAIL(LS_BAD_INPUT, "%s: say where %s is, with --dataset_path or --data. Nothing is downloaded",
                       named->origin, set->name);
    ls_path found;
    LS_TRY(find_set(&found, set, root));
    return ls_set(settings, "data", found.text);
}

static ls_status set_levels(image_format *format, const char *name)
{
    static const struct {
        const char *name;
        float means[IMAGE_CHANNELS], deviations[IMAGE_CHANNELS];
    } known[] = {
        {"cifar", {0.49139968F, 0.48215841F, 0.44653091F}, {0.24703223F, 0.24348513F, 0.26158784F}},
        {"cifar-moco", {0.4914F, 0.4822F, 0.4465F}, {0.2023F, 0.1994F, 0.2010F}},
        {"imagenet", {0.485F, 0.456F, 0.406F}, {0.229F, 0.224F, 0.225F}},
        {"none", {0, 0, 0}, {1, 1, 1}},
    };
    for (size_t i = 0; name && i < LS_COUNT(known); i++) {
        if (strcmp(known[i].name, name) != 0)
            continue;
        for (int c = 0; c < IMAGE_CHANNELS; c++)
            for (int level = 0; level < 256; level++)
                format->levels[c][level] = ((float)level / 255 - known[i].means[c]) / known[i].deviations[c];
        return LS_OK;
    }
    return LS_FAIL(LS_BAD_INPUT, "the run's assets are damaged: they name no known normalisation");
}

static ls_status read_sigmas(double sigmas[2], const json_t *given)
{
    bool fits = json_is_number(given) || json_array_size(given) == 2;
    for (size_t i = 0; i < 2; i++) {
        sigmas[i] = json_number_value(json_is_array(given) ? json_array_get(given, i) : given);
        fits = fits && sigmas[i] > 0 && sigmas[i] >= sigmas[0] && sigmas[i] <= IMAGE_MOST_SIGMA;
    }
    return fits ? LS_OK
                : LS_FAIL(LS_BAD_INPUT,
                          "--blur-sigma takes the least and the most, above 0 and up to %d, as in [0.1,2.0]",
                          IMAGE_MOST_SIGMA);
}

void image_set_size(image_format *format, const ls_settings *settings, int64_t size)
{
    format->size = size;
    format->source_size = ls_is_set(settings, "source-size") ? ls_integer(settings, "source-size") : 2 * size;
    format->blur_p = size > IMAGE_SMALL_SIZE ? ls_real(settings, "blur-p") : 0;
}

ls_status image_settle_format(image_format *format, const ls_settings *settings, const ls_assets *assets,
                              const char **normalisation)
{
    const char *kept_size = ls_asset(assets, "image-size"), *kept_levels = ls_asset(assets, "normalize");
    const int64_t size = ls_is_set(settings, "image-size") || !kept_size ? ls_integer(settings, "image-size")
                                                                         : strtoll(kept_size, NULL, 10);
    if (kept_size && (size < 1 || size > IMAGE_MOST_SIZE))
        return LS_FAIL(LS_BAD_INPUT, "the run's assets are damaged: %s is no size of an image", kept_size);
    *format = (image_format){.crop_area = ls_real(settings, "crop-area"),
                             .flip_p = ls_real(settings, "flip-p"),
                             .jitter_p = ls_real(settings, "jitter-p"),
                             .jitter_d = ls_real(settings, "jitter-d"),
                             .grey_p = ls_real(settings, "grey-p")};
    image_set_size(format, settings, size);
    *normalisation = ls_is_set(settings, "normalize") ? ls_text(settings, "normalize")
                     : kept_levels                    ? kept_levels
                                                      : *normalisation;
    LS_TRY(set_levels(format, *normalisation));
    return read_sigmas(format->blur_sigma, ls_structure(settings, "blur-sigma"));
}
