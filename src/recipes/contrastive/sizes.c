/* The batch, the groups, the queue and the warm-up, which must suit the data and each other. */

#include "base/settings.h"
#include "recipes/contrastive/contrastive.h"

enum { USUAL_QUEUE = 4096, WARMUP_EPOCHS = 10, VALIDATIONS = 20 };

static ls_status set_integer(ls_settings *settings, const char *name, int64_t value)
{
    char text[32];
    snprintf(text, sizeof text, "%ld", value);
    return ls_set(settings, name, text);
}

/* That one encoder sees of each image in a step. */
static int64_t views_of(const ls_settings *settings)
{
    const contrastive_method method = contrastive_method_of(settings);
    return 1 + (method == CONTRASTIVE_SIMCLR || (method == CONTRASTIVE_MOCO && ls_switch(settings, "symmetric")));
}

/* A default batch is halved until an epoch has two, and a default rate with it. */
static ls_status fit_batch(ls_settings *settings, int64_t images)
{
    const int64_t usual = ls_integer(settings, "batch");
    const int64_t queue = ls_is_set(settings, "queue-size") ? ls_integer(settings, "queue-size") : images - 1;
    const bool queues = contrastive_method_of(settings) == CONTRASTIVE_MOCO;
    const int64_t most = queues ? ls_min(images / 2, queue / views_of(settings)) : images / 2;
    int64_t batch = usual;
    while (!ls_is_given(settings, "batch") && batch > 2 && batch > most)
        batch /= 2;
    if (images < 2)
        return LS_FAIL(LS_BAD_INPUT, "training needs 2 images or more, and this data has %ld to train on", images);
    if (batch < 2)
        return LS_FAIL(LS_BAD_INPUT, "--batch must be at least 2, since batch norm compares the images of a batch");
    if (batch > images)
        return LS_FAIL(LS_BAD_INPUT, "%ld training images are too few for a batch of %ld; lower --batch", images,
                       batch);
    if (batch == usual)
        return LS_OK;
    if (!ls_is_given(settings, "lr") && !ls_is_set(settings, "preset"))
        LS_TRY(ls_rewrite(settings, "lr",
                          json_real(ls_json_rounded(ls_real(settings, "lr") * (double)batch / (double)usual))));
    return set_integer(settings, "batch", batch);
}

static ls_status fit_group(ls_settings *settings, int64_t usual)
{
    const int64_t batch = ls_integer(settings, "batch"), splits = ls_integer(settings, "bn-splits");
    const int64_t views = views_of(settings) * batch;
    if (splits && (batch % splits || batch / splits < 2))
        return LS_FAIL(LS_BAD_INPUT, "--bn-splits %ld must divide the batch of %ld into groups of 2 or more", splits,
                       batch);
    if (splits && ls_is_given(settings, "grain") && ls_integer(settings, "grain") != batch / splits)
        return LS_FAIL(LS_BAD_INPUT, "--bn-splits %ld and --bn-group %ld disagree; give one of them", splits,
                       ls_integer(settings, "grain"));
    if (splits)
        return set_integer(settings, "grain", batch / splits);
    const int64_t group = ls_is_set(settings, "grain") ? ls_integer(settings, "grain") : usual;
    if (!ls_is_given(settings, "grain") || !ls_is_set(settings, "grain"))
        return set_integer(settings, "grain", ls_min(group, views));
    if (group < 2)
        return LS_FAIL(LS_BAD_INPUT, "--bn-group must be at least 2, since batch norm compares the views of a group");
    if (group > views)
        return LS_FAIL(
            LS_BAD_INPUT,
            "--bn-group %ld is more than the %ld views that a batch of %ld has for it; lower it, or raise --batch",
            group, views, batch);
    return LS_OK;
}

static ls_status fit_queue(ls_settings *settings, int64_t images)
{
    const int64_t keys = views_of(settings) * ls_integer(settings, "batch"), queue = ls_integer(settings, "queue-size");
    const int64_t fewest = 2 * views_of(settings); /* keys, of the smallest batch */
    if (!queue && fewest >= images)
        return LS_FAIL(LS_BAD_INPUT,
                       "a queue holds %ld keys at least, and should be smaller than the %ld training images; add "
                       "images, or give --queue-size",
                       fewest, images);
    if (!queue && keys >= images)
        return LS_FAIL(LS_BAD_INPUT,
                       "a queue holds a batch's %ld keys at least, and should be smaller than the %ld training images; "
                       "lower --batch",
                       keys, images);
    if (!queue)
        return set_integer(settings, "queue-size", ls_max(ls_min(USUAL_QUEUE, images - 1) / keys, 1) * keys);
    if (queue < keys)
        return LS_FAIL(LS_BAD_INPUT, "a queue of %ld cannot take a batch's %ld keys; raise --queue-size%s", queue, keys,
                       queue < fewest ? "" : ", or lower --batch");
    if (queue >= images)
        ls_say(settings,
               "Warning: the queue of %ld is no smaller than the %ld training images, so an image's own older keys are "
               "among its negatives. Without --queue-size it would be smaller.",
               queue, images);
    return LS_OK;
}

/* A constant schedule can be extended, so there nothing may depend on the run's length. */
static ls_status fit_schedule(ls_settings *settings, ls_dataset *data)
{
    if (ls_text_is(settings, "schedule", "constant"))
        return LS_OK;
    const int64_t epoch_steps = data->samples[LS_TRAIN] / ls_integer(settings, "batch");
    const int64_t steps = ls_total_steps(settings, epoch_steps);
    data->eval_epochs = ls_integer(settings, "patience") ? 1 : ls_ceil_div(steps / epoch_steps, VALIDATIONS);
    const bool warms = contrastive_method_of(settings) == CONTRASTIVE_SIMCLR && !ls_is_given(settings, "warmup") &&
                       !ls_is_given(settings, "warmup-epochs") && !ls_is_given(settings, "warmup-ratio");
    return warms ? set_integer(settings, "warmup", ls_min(WARMUP_EPOCHS * epoch_steps, steps / 10)) : LS_OK;
}

static void count_negatives(const ls_settings *settings, ls_dataset *data)
{
    const int64_t batch = ls_integer(settings, "batch");
    const contrastive_method method = contrastive_method_of(settings);
    if (method == CONTRASTIVE_SIMCLR)
        snprintf(data->remarks, sizeof data->remarks,
                 "Loss:    each view meets all %ld negatives (2 x %ld - 2), on any number of workers", 2 * batch - 2,
                 batch);
    else if (method == CONTRASTIVE_MOCO)
        snprintf(data->remarks, sizeof data->remarks,
                 "Loss:    each query meets all %ld negatives of the one queue, on any number of workers",
                 ls_integer(settings, "queue-size"));
}

ls_status contrastive_fit_sizes(ls_settings *settings, ls_dataset *data, bool scored)
{
    LS_TRY(fit_batch(settings, data->samples[LS_TRAIN]));
    LS_TRY(fit_group(settings, data->grain));
    if (contrastive_method_of(settings) == CONTRASTIVE_MOCO)
        LS_TRY(fit_queue(settings, data->samples[LS_TRAIN]));
    count_negatives(settings, data);
    if (!ls_is_given(settings, "best-metric") && (!scored || ls_switch(settings, "supervised")))
        LS_TRY(ls_set(settings, "best-metric", scored ? "accuracy" : "loss"));
    return fit_schedule(settings, data);
}
