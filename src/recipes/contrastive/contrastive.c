/* The two recipes. */
#include "recipes/contrastive/contrastive.h"

#include <stdlib.h>
#include <string.h>

enum { GROUP = 32, HELD_OUT_BATCH = 1024 };

/* Only scores read held-out images, and they need labels. */
static void choose_scored(contrastive *c, const ls_settings *settings, ls_dataset *data)
{
    const int64_t held_out = data->samples[LS_VALID] + data->samples[LS_TEST];
    c->scored = c->data.classes && held_out;
    if (c->scored || !held_out)
        return;
    ls_say(settings, "Notice: left out %ld held-out image%s, since there are no labels to score by.", held_out,
           ls_plural(held_out));
    data->samples[LS_VALID] = data->samples[LS_TEST] = 0;
}

static void remark_on_scores(const contrastive *c, const ls_settings *settings, ls_dataset *data)
{
    char line[256];
    if (c->scored)
        snprintf(line, sizeof line, "k-NN and a linear probe, each time from the features of %ld training images",
                 ls_min(data->samples[LS_TRAIN], ls_integer(settings, "probe-images")));
    else
        snprintf(line, sizeof line, "none, since %s; `eval RUN --data PATH` scores on a labelled set",
                 c->data.classes ? "no image is held out" : "the images have no labels");
    const size_t used = strlen(data->remarks);
    snprintf(data->remarks + used, sizeof data->remarks - used, "%sScores:  %s", used ? "\n" : "", line);
}

static ls_status load(void *self, const ls_settings *settings, ls_assets *assets, ls_dataset *data)
{
    contrastive *c = self;
    LS_TRY(image_load(&c->data, contrastive_style(contrastive_method_of(settings)), settings, assets, data));
    data->grain = GROUP;
    data->head = "fc|projection_head";
    data->drop_last = true;
    data->batch[LS_VALID] = data->batch[LS_TEST] = HELD_OUT_BATCH;
    if (data->trained_on && !c->data.classes)
        return LS_FAIL(LS_BAD_INPUT,
                       "k-NN and the linear probe need labels, and the images of %s %s; name a labelled set "
                       "with --data, such as a folder with a folder for each class",
                       ls_text(settings, "data"),
                       ls_switch(settings, "unlabelled") ? "were taken as --unlabelled" : "have none");
    choose_scored(c, settings, data);
    /* The settings are the job's own copy, and run.json should hold what was chosen. */
    if (!data->trained_on)
        LS_TRY(contrastive_fit_sizes((ls_settings *)settings, data, c->scored));
    remark_on_scores(c, settings, data);
    contrastive_suggest_images(data, settings);
    return LS_OK;
}

static ls_status build(void *self, const ls_settings *settings, const ls_assets *assets, ls_model *model)
{
    contrastive *c = self;
    const bool predicting = !c->data.store;
    LS_TRY(image_read_format(&c->data, settings, assets));
    contrastive_add_training(c, settings, model);
    if (predicting)
        return contrastive_add_gallery(c, settings, assets, model);
    return c->scored ? contrastive_add_scores(c, settings, model) : LS_OK;
}

static void release(void *self)
{
    contrastive *c = self;
    image_free(&c->data);
    image_free(&c->gallery);
    free(c->scoring.images);
    free(c->scoring.labels);
}

const ls_recipe ls_simclr = {
    .name = "simclr",
    .summary = "a ResNet that learns from unlabelled images, by telling each view's twin from the rest of the batch",
    .settings = simclr_settings,
    .size = sizeof(contrastive),
    .load = load,
    .build = build,
    .predict = contrastive_predict,
    .release = release,
    .translate = contrastive_translate,
    .more_settings = image_settings,
    .has_models = true,
};

const ls_recipe ls_moco = {
    .name = "moco",
    .summary = "the same against a queue of earlier images, so that a small batch will do",
    .settings = moco_settings,
    .size = sizeof(contrastive),
    .load = load,
    .build = build,
    .predict = contrastive_predict,
    .release = release,
    .translate = contrastive_translate,
    .more_settings = image_settings,
    .has_models = true,
};
