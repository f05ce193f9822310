/* Held-out images are classified twice from the encoder's features of the training images: by their nearest neighbours
 * among those, and by a linear layer that was fitted to them. */
#include <stdlib.h>

#include "base/settings.h"
#include "numerics/random.h"
#include "recipes/contrastive/contrastive.h"

#define STANDARD_RATE 0.1
#define ADAM_RATE 0.001

enum { TOP = 5 };

static void fill_known(const void *self, const ls_sample *sample, float *rows)
{
    const contrastive *c = self;
    image_view(&c->data, &(ls_sample){LS_TRAIN, c->scoring.images[sample->index]}, IMAGE_PLAIN, rows);
}

static void fill_held_out(const void *self, const ls_sample *sample, float *rows)
{
    image_view(&((const contrastive *)self)->data, sample, IMAGE_PLAIN, rows);
}

static void encode_known(ls_tape *tape, const void *self)
{
    const contrastive *c = self;
    ls_tensor *features = contrastive_features(tape, c, fill_known);
    ls_emit(tape, features, c->scoring.features);
    ls_emit(tape, ls_unit_rows(tape, features), c->scoring.directions);
}

static void score(ls_tape *tape, const void *self)
{
    const contrastive *c = self;
    const contrastive_scoring *s = &c->scoring;
    ls_tensor *features = contrastive_features(tape, c, fill_held_out);
    ls_tensor *label = ls_ids(tape, (ls_lengths){.each = 1}, contrastive_fill_label);
    if (s->own)
        ls_measure_ranking(tape, ls_rank(tape, features, (ls_rank_spec){c->encoder.output, 1}), label, LS_HIT, 1,
                           s->own);

    ls_tensor *nearest = ls_rank(tape, ls_unit_rows(tape, features), (ls_rank_spec){{s->directions}, s->neighbours});
    ls_tensor *voted = ls_vote(tape, nearest, (ls_vote_spec){s->labels, s->count, c->data.classes, s->temperature}, 1);
    ls_measure_ranking(tape, voted, label, LS_HIT, 1, s->knn);

    ls_tensor *likeliest = ls_rank(tape, features, (ls_rank_spec){s->probe, TOP});
    ls_measure_ranking(tape, likeliest, label, LS_HIT, 1, s->linear);
    ls_measure_ranking(tape, likeliest, label, LS_HIT, TOP, s->linear_top5);
}

/* All of them in order, or as many as --probe-images allows, drawn by the seed. */
static ls_status choose_known(contrastive *c, const ls_settings *settings)
{
    contrastive_scoring *s = &c->scoring;
    const image_split *all = &c->data.splits[LS_TRAIN];
    if (!all->count)
        return LS_FAIL(LS_BAD_INPUT, "k-NN and the linear probe need labelled training images, and this data has "
                                     "only held-out ones; name the whole set with --data");
    s->count = ls_min(all->count, ls_integer(settings, "probe-images"));
    s->images = malloc((size_t)s->count * sizeof *s->images);
    s->labels = malloc((size_t)s->count * sizeof *s->labels);
    if (!s->images || !s->labels)
        return LS_OUT_OF_MEMORY();
    const ls_address address = {(uint64_t)ls_integer(settings, "seed"), 0, ls_site(LS_FOR_INIT, 1, 0), 0};
    for (int64_t i = 0; i < s->count; i++) {
        s->images[i] = (int32_t)(s->count < all->count ? ls_random_place(address, all->count, i) : i);
        s->labels[i] = all->labels[s->images[i]];
    }
    return LS_OK;
}

static ls_probe_spec probe_spec(const contrastive *c, const ls_settings *settings)
{
    const bool adam = ls_text_is(settings, "finetune-optimizer", "adam"), raw = ls_is_set(settings, "finetune-lr");
    return (ls_probe_spec){c->scoring.features,
                           c->scoring.labels,
                           c->data.classes,
                           ls_integer(settings, "finetune-epochs"),
                           raw    ? ls_real(settings, "finetune-lr")
                           : adam ? ADAM_RATE
                                  : STANDARD_RATE,
                           ls_real(settings, "finetune-weight-decay"),
                           adam,
                           .standardise = !raw};
}

ls_status contrastive_add_scores(contrastive *c, const ls_settings *settings, ls_model *model)
{
    contrastive_scoring *s = &c->scoring;
    LS_TRY(choose_known(c, settings));
    s->neighbours = ls_min(ls_integer(settings, "knn-k"), s->count);
    s->temperature = (float)ls_real(settings, "knn-t");
    s->own = c->method == CONTRASTIVE_SUPERVISED ? ls_metric(model, "accuracy", true) : 0;
    s->knn = ls_metric(model, "knn_accuracy", true);
    s->linear = ls_metric(model, "linear_accuracy", true);
    s->linear_top5 = ls_metric(model, "linear_top5", true);

    ls_phase(model, (ls_phase_spec){LS_PREPARING});
    ls_stage(model, (ls_stage_spec){encode_known, .items = s->count, .grain = CONTRASTIVE_PLAIN_GRAIN});
    s->features = ls_gathered(model, c->encoder.net.features);
    s->directions = ls_gathered(model, c->encoder.net.features);
    s->probe = ls_linear_probe(model, probe_spec(c, settings));
    ls_phase(model, (ls_phase_spec){LS_EVALUATING});
    ls_stage(model, (ls_stage_spec){score, .grain = CONTRASTIVE_PLAIN_GRAIN});
    return LS_OK;
}
