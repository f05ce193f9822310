/* The heads, and each method's step. */
#include <stdlib.h>
#include <string.h>

#include "base/settings.h"
#include "recipes/contrastive/contrastive.h"

enum { LARGEST_FOR_SMALL_STEM = 64 };

image_style contrastive_style(contrastive_method method)
{
    return method == CONTRASTIVE_SIMCLR ? IMAGE_SIMCLR : method == CONTRASTIVE_MOCO ? IMAGE_MOCO : IMAGE_CROPPED;
}

static void fill_view(const void *self, const ls_sample *sample, float *rows)
{
    const contrastive *c = self;
    image_view(&c->data, sample, contrastive_style(c->method), rows);
}

void contrastive_fill_label(const void *self, const ls_sample *sample, int32_t *label)
{
    *label = ((const contrastive *)self)->data.splits[sample->split].labels[sample->index];
}

static ls_tensor *input(ls_tape *tape, const contrastive *c, void (*fill)(const void *, const ls_sample *, float *))
{
    const int64_t size = c->data.format.size;
    return ls_input(tape, (ls_lengths){.each = size * size}, IMAGE_CHANNELS, fill);
}

ls_tensor *contrastive_features(ls_tape *tape, const contrastive *c,
                                void (*fill)(const void *self, const ls_sample *sample, float *rows))
{
    return resnet_encode(tape, &c->encoder.net, input(tape, c, fill));
}

static ls_tensor *embed(ls_tape *tape, const contrastive *c, const contrastive_encoder *e)
{
    ls_tensor *x = resnet_encode(tape, &e->net, input(tape, c, fill_view));
    if (e->hidden_norm)
        x = ls_batch_norm_relu(tape, ls_linear(tape, x, e->hidden), e->hidden_norm, NULL);
    else if (e->hidden.weight)
        x = ls_linear_relu(tape, x, e->hidden);
    x = ls_linear(tape, x, e->output);
    return ls_unit_rows(tape, e->output_norm ? ls_batch_norm(tape, x, e->output_norm) : x);
}

static void contrast_views(ls_tape *tape, const void *self)
{
    const contrastive *c = self;
    ls_nt_xent(tape, embed(tape, c, &c->encoder), c->nt_xent);
}

static void encode_keys(ls_tape *tape, const void *self)
{
    const contrastive *c = self;
    ls_emit(tape, embed(tape, c, &c->key_encoder), c->keys);
}

static void contrast_queries(ls_tape *tape, const void *self)
{
    const contrastive *c = self;
    ls_info_nce(tape, embed(tape, c, &c->encoder), c->keys, c->queue, c->temperature);
}

static void classify(ls_tape *tape, const void *self)
{
    const contrastive *c = self;
    ls_tensor *features = contrastive_features(tape, c, fill_view);
    ls_softmax_loss(tape, features, c->encoder.output, ls_ids(tape, (ls_lengths){.each = 1}, contrastive_fill_label),
                    0);
}

static void declare_encoder(contrastive_encoder *e, const contrastive *c, const ls_settings *settings, ls_model *model)
{
    const int64_t size = c->data.format.size, outputs = ls_integer(settings, "projection-dim");
    const bool small_stem =
        ls_is_set(settings, "stem") ? ls_text_is(settings, "stem", "small") : size <= LARGEST_FOR_SMALL_STEM;
    const int depth = (int)strtol(ls_text(settings, "arch") + strlen("resnet"), NULL, 10);
    resnet_declare(&e->net, model, (resnet_spec){depth, ls_integer(settings, "width"), size, small_stem});
    const int64_t features = e->net.features;
    const ls_init small = {LS_NORMAL, 0.01F}, zero = {LS_CONSTANT, 0};
    if (c->method == CONTRASTIVE_SUPERVISED) {
        e->output = ls_dense_layer(model, "fc", features, c->data.classes);
    } else if (c->method == CONTRASTIVE_SIMCLR) {
        e->hidden = ls_dense_with(model, "projection_head.W1", features, features, small, zero);
        e->hidden_norm = ls_batch_norm_new(model, "projection_head.BN1", features);
        e->output = ls_dense_with(model, "projection_head.W2", features, outputs, small, zero);
        e->output_norm = ls_batch_norm_new(model, "projection_head.BN2", outputs);
    } else if (ls_switch(settings, "mlp")) {
        e->hidden = ls_dense_layer(model, "fc.0", features, features);
        e->output = ls_dense_layer(model, "fc.2", features, outputs);
    } else {
        e->output = ls_dense_layer(model, "fc", features, outputs);
    }
}

static void add_moco(contrastive *c, const ls_settings *settings, ls_model *model)
{
    ls_momentum_begin(model, "encoder_k.", ls_real(settings, "queue-momentum"));
    declare_encoder(&c->key_encoder, c, settings, model);
    ls_momentum_end(model);
    const int64_t views = 1 + ls_switch(settings, "symmetric");
    ls_stage(model, (ls_stage_spec){encode_keys, views, .by_view = true, .first_view = views == 1, .whole_grains = true,
                                    .no_gradient = true});
    c->keys = ls_gathered(model, ls_integer(settings, "projection-dim"));
    c->queue = ls_key_queue(model, "queue", c->keys, ls_integer(settings, "queue-size"));
    ls_stage(model, (ls_stage_spec){contrast_queries, views, .by_view = true, .whole_grains = true});
}

void contrastive_add_training(contrastive *c, const ls_settings *settings, ls_model *model)
{
    c->method = contrastive_method_of(settings);
    c->temperature = (float)ls_real(settings, "temperature");
    declare_encoder(&c->encoder, c, settings, model);
    if (c->method == CONTRASTIVE_SUPERVISED) {
        ls_stage(model, (ls_stage_spec){classify, .whole_grains = true});
    } else if (c->method == CONTRASTIVE_SIMCLR) {
        ls_stage(model, (ls_stage_spec){contrast_views, .views = 2, .by_view = true, .whole_grains = true});
        c->nt_xent = ls_nt_xent_new(model, ls_integer(settings, "projection-dim"), c->temperature);
    } else {
        add_moco(c, settings, model);
    }
}
