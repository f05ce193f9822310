/* The recipe: its data, and the stages of a step. */
#include "recipes/lamp/lamp.h"

#include <stdlib.h>

enum { GRAIN_ROWS = 324, LARGEST_GRAIN = 16, QUERY_GRAIN = 256 };

static void forward(ls_tape *tape, const void *self)
{
    ls_tensor *logits = lamp_logits(tape, self);
    lamp_loss(tape, self, logits, 1);
    ls_measure_labels(tape, logits, lamp_input_labels(tape));
}

static ls_status load(void *self, const ls_settings *settings, ls_assets *assets, ls_dataset *data)
{
    lamp *l = self;
    LS_TRY(lamp_load_data(&l->data, settings, assets, data));
    LS_TRY(lamp_read_settings(l, settings));
    const int64_t rows = l->graph_decoder   ? l->data.schema.labels
                         : l->graph_encoder ? l->data.schema.most_words + 2
                                            : 1;
    data->grain = ls_min(ls_max((GRAIN_ROWS + rows / 2) / rows, 1), LARGEST_GRAIN);
    data->drop_last = data->drop_full_last = true;
    if (!data->trained_on)
        LS_TRY(lamp_find_scales(l, settings, assets));
    lamp_suggest_rows(data, settings);
    return l->mask == LAMP_PRIOR && !data->trained_on ? lamp_find_prior(&l->data, assets) : LS_OK;
}

static ls_status build(void *self, const ls_settings *settings, const ls_assets *assets, ls_model *model)
{
    lamp *l = self;
    LS_TRY(lamp_read_schema(&l->data, assets));
    LS_TRY(lamp_read_settings(l, settings));
    if (l->mask == LAMP_PRIOR)
        LS_TRY(lamp_read_prior(l, assets));
    if (ls_switch(settings, "standardize"))
        LS_TRY(lamp_read_scales(l, assets));
    lamp_declare_weights(l, model);
    ls_label_metrics(model, l->data.schema.labels, ls_real(settings, "br-threshold"));
    if (l->graph_decoder && !lamp_has_one_key(l)) {
        ls_stage(model, (ls_stage_spec){lamp_ask, .items = l->data.schema.labels, .grain = QUERY_GRAIN});
        l->first_queries = ls_gathered(model, l->heads * l->key_width);
    }
    l->stage = ls_stage(model, (ls_stage_spec){forward});
    return LS_OK;
}

static void release(void *self)
{
    lamp *l = self;
    lamp_free_data(&l->data);
    free(l->prior);
    free(l->scales);
}

const ls_recipe ls_lamp = {
    .name = "lamp",
    .summary = "a multi-label classifier that passes messages between its labels",
    .settings = lamp_settings,
    .size = sizeof(lamp),
    .load = load,
    .build = build,
    .predict = lamp_predict,
    .release = release,
    .translate = lamp_translate,
    .more_settings = lamp_data_settings,
};
