/* The recipes' flags, and what becomes of the upstream trainers' other ones. */
#include <string.h>

#include "base/settings.h"
#include "recipes/contrastive/contrastive.h"

#define SCORING LS_EXPERIMENT, LS_FOR_TRAIN | LS_FOR_EVAL
#define MOST 2147483647.0

// clang-format off
#define BOTH_RECIPES \
    {"batch", .fallback = "512", .tiny = "16", .help = "images in a step, over all workers; the default is halved until an epoch has two"}, \
    {"epochs", .tiny = "1", .aliases = "n-epochs"}, \
    {"weight-decay", .aliases = "wd"}, \
    {"momentum", .fallback = "0.9"}, \
    {"schedule", .fallback = "cosine"}, \
    {"warmup-lr", .aliases = "base-lr"}, \
    {"eval-every", .help = "steps between validations, with one more at the end; auto is whole epochs, 20 times at most; 0 is never"}, \
    {"best-metric", .fallback = "knn_accuracy"}, \
    {"grain", .tiny = "4", .aliases = "bn-group", .help = "views in a group of batch norm, and in the smallest share of a batch; auto is 32"}, \
    {"model", .help = "the same as --arch"}, \
    {"config", .aliases = "c|my-config", .help = "a YAML file of these settings, or upstream's config.conf; flags win"}, \
    {"out", .aliases = "results-dir"}, \
    {"arch", LS_CHOICE, .fallback = "resnet18", .choices = "resnet18|resnet34|resnet50|resnet101|resnet152", .aliases = "a", .help = "the encoder"}, \
    {"width", LS_INTEGER, .fallback = "64", .tiny = "4", .min = 1, .max = 1024, .help = "channels in the first of its four layers; each later one has twice as many"}, \
    {"stem", LS_CHOICE, .fallback = "auto", .choices = "auto|small|imagenet", .help = "3 x 3, or 7 x 7 with a stride and pooling; auto is small up to 64 pixels"}, \
    {"projection-dim", LS_INTEGER, .fallback = "128", .tiny = "12", .min = 1, .max = 16384, .aliases = "moco-dim", .help = "the width of what the loss compares"}, \
    {"temperature", LS_REAL, .min = 1e-4, .max = 1e4, .aliases = "moco-t", .help = "divides the loss's cosines"}, \
    {"supervised", LS_SWITCH, .fallback = "false", .help = "the baseline: train the same encoder on the labels"}, \
    {"knn-k", LS_INTEGER, SCORING, "200", .min = 1, .max = 4096, .help = "training images that vote on a held-out one"}, \
    {"knn-t", LS_REAL, SCORING, "0.1", .min = 0.015, .max = 1e4, .help = "a vote weighs exp(cosine / this)"}, \
    {"probe-images", LS_INTEGER, SCORING, "60000", "512", .min = 1, .max = MOST, .help = "the most training images that k-NN and the linear probe use"}, \
    {"finetune-epochs", LS_INTEGER, SCORING, "100", "5", .min = 1, .max = 1e5, .help = "passes of the linear probe over their features"}, \
    {"finetune-lr", LS_REAL, SCORING, "auto", .min = 0, .max = 1e6, .aliases = "finetune-learning-rate", .help = "its rate; auto standardises the features, so that one rate suits any encoder"}, \
    {"finetune-weight-decay", LS_REAL, SCORING, "0", .min = 0, .max = 1e6, .help = "added to its gradient"}, \
    {"finetune-optimizer", LS_CHOICE, SCORING, "sgd", .choices = "sgd|adam", .aliases = "finetune-optimiser", .help = "its optimiser"}, \
    {"top-k", LS_INTEGER, LS_RUN, LS_FOR_PREDICT, "auto", .min = 1, .max = 4095, .help = "neighbours for each image; auto is 5, or embeddings if --out ends in .npy"}, \
    {"among", LS_PATH, LS_RUN, LS_FOR_PREDICT, .help = "the images in which to find neighbours; by default the run's own"}, \
    {"names", LS_PATH, LS_RUN, LS_FOR_PREDICT, .help = "a new text file that names the image of each row of the embeddings"}, \
    {"bn-splits", LS_INTEGER, LS_UPSTREAM, .min = 1, .max = 1 << 24}, \
    {"cos", LS_SWITCH, LS_UPSTREAM}, \
    {"no-distributed", LS_SWITCH, LS_UPSTREAM, LS_FOR_TRAIN | LS_FOR_EVAL | LS_FOR_PREDICT}, \
    {"no-twocrop", LS_SWITCH, LS_UPSTREAM}, \
    {"finetune", LS_SWITCH, LS_UPSTREAM}, \
    {"load-checkpoint-dir", LS_TEXT, LS_UPSTREAM, .aliases = "resume"}

const ls_setting simclr_settings[] = {
    BOTH_RECIPES,
    {"epochs", .fallback = "1000"},
    {"lr", .fallback = "1"},
    {"optimizer", .fallback = "lars"},
    {"nesterov", .fallback = "true"},
    {"weight-decay", .fallback = "1e-6"},
    {"warmup", .help = "steps over which the rate rises from 0; by default 10 epochs, or a tenth of a shorter run"},
    {"temperature", .fallback = "0.5"},
    {0},
};

const ls_setting moco_settings[] = {
    BOTH_RECIPES,
    {"epochs", .fallback = "200"},
    {"lr", .fallback = "0.06"},
    {"optimizer", .fallback = "sgd"},
    {"weight-decay", .fallback = "5e-4"},
    {"temperature", .fallback = "0.1"},
    {"blur-p", .fallback = "0"},
    {"queue-size", LS_INTEGER, .fallback = "auto", .min = 1, .max = 1 << 22, .aliases = "moco-k", .help = "keys that serve as negatives; auto is whole batches, up to 4096 and fewer than the images"},
    {"queue-momentum", LS_REAL, .fallback = "0.99", .min = 0, .max = 1, .aliases = "moco-m", .help = "how much of itself the key encoder keeps in a step"},
    {"mlp", LS_SWITCH, .fallback = "false", .help = "v2's head of two layers, in place of v1's one"},
    {"symmetric", LS_SWITCH, .fallback = "false", .help = "each view is both a query and a key, and the two losses add"},
    {"aug-plus", LS_SWITCH, LS_RUN, .help = "v2's views: --crop-area 0.2 --blur-p 0.5"},
    {"moco-version", LS_CHOICE, LS_RUN, .choices = "1|2|v1|v2", .help = "2 is --mlp --aug-plus --temperature 0.2; 1 is the defaults"},
    {0},
};
// clang-format on

contrastive_method contrastive_method_of(const ls_settings *settings)
{
    return ls_switch(settings, "supervised")             ? CONTRASTIVE_SUPERVISED
           : settings->recipe->settings == moco_settings ? CONTRASTIVE_MOCO
                                                         : CONTRASTIVE_SIMCLR;
}

static ls_status refuse_what_we_lack(const ls_settings *settings)
{
    const char *checkpoint = ls_text(settings, "load-checkpoint-dir");
    const struct {
        const char *name;
        bool given;
        const char *instead;
    } flags[] = {
        {"finetune", ls_switch(settings, "finetune"), "`lockstep eval RUN` fits and scores the linear probe"},
        {"load-checkpoint-dir", checkpoint && *checkpoint && strcmp(checkpoint, "None") != 0,
         "--init-from RUN starts from a run's weights, and repeating a command resumes it"},
        {"no-twocrop", ls_switch(settings, "no-twocrop") && !ls_switch(settings, "supervised"),
         "the loss compares two views, and --supervised trains on one"},
    };
    for (size_t i = 0; i < LS_COUNT(flags); i++)
        if (flags[i].given)
            return LS_FAIL(LS_BAD_INPUT, "%s is not supported; %s", ls_settings_entry(settings, flags[i].name)->origin,
                           flags[i].instead);
    return LS_OK;
}

/* As if it had been given where `cause` was, so that a flag still beats a file and two that disagree are refused. */
static ls_status imply(ls_settings *settings, const char *cause, const char *name, const char *value)
{
    const ls_entry *given = ls_settings_entry(settings, cause);
    char origin[sizeof given->origin];
    snprintf(origin, sizeof origin, "%.*s", (int)(strrchr(given->origin, ' ') - given->origin), given->origin);
    return ls_entry_assign((ls_entry *)ls_settings_entry(settings, name), value, given->source, origin);
}

static ls_status suggest(ls_settings *settings, const char *name, const char *value)
{
    return ls_is_given(settings, name) ? LS_OK : ls_set(settings, name, value);
}

static ls_status choose_version(ls_settings *settings)
{
    if (ls_is_set(settings, "moco-version") && strchr(ls_text(settings, "moco-version"), '2')) {
        LS_TRY(suggest(settings, "mlp", "true"));
        LS_TRY(suggest(settings, "aug-plus", "true"));
        LS_TRY(suggest(settings, "temperature", "0.2"));
    }
    if (!ls_switch(settings, "aug-plus"))
        return LS_OK;
    LS_TRY(suggest(settings, "crop-area", "0.2"));
    return suggest(settings, "blur-p", "0.5");
}

ls_status contrastive_translate(ls_settings *settings)
{
    LS_TRY(refuse_what_we_lack(settings));
    const char *model = ls_text(settings, "model"), *recipe = settings->recipe->name;
    if (model && !ls_same_spelling(model, recipe, strlen(recipe)))
        LS_TRY(imply(settings, "model", "arch", model));
    if (ls_switch(settings, "cos"))
        LS_TRY(imply(settings, "cos", "schedule", "cosine"));
    if (ls_text_is(settings, "optimizer", "adam") || ls_text_is(settings, "optimizer", "adamw")) {
        LS_TRY(suggest(settings, "lr", "0.001"));
        LS_TRY(suggest(settings, "momentum", "0"));
        LS_TRY(suggest(settings, "nesterov", "false"));
    }
    LS_TRY(choose_version(settings));
    return image_translate(settings);
}
