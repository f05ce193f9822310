#include "recipes/t5/t5.h"

#include <stdlib.h>

static void train(ls_tape *tape, const void *self)
{
    t5_score(tape, self, t5_read(tape, self));
}

static void evaluate(ls_tape *tape, const void *self)
{
    ls_tensor *encoded = t5_read(tape, self);
    if (!ls_is_asked(tape))
        t5_score(tape, self, encoded);
    t5_answer(tape, self, encoded);
}

static int64_t target_tokens(const void *self, const ls_sample *sample)
{
    return t5_example_of(self, sample)->target_count;
}

/* A target's token has logits as well as a stack, and a search has its beams whatever the input's length. */
static int64_t example_size(const void *self, const ls_sample *sample)
{
    const t5_example *example = t5_example_of(self, sample);
    return example->input_count + 2 * (int64_t)example->target_count + (sample->split == LS_TRAIN ? 0 : 128);
}

static void name_model(ls_dataset *data, const t5_source *source)
{
    const ls_dataset said = *data;
    snprintf(data->remarks, sizeof data->remarks, "Model:   %s%s%s", source->summary, *said.remarks ? "\n" : "",
             said.remarks);
}

static ls_status load(void *context, const ls_settings *settings, ls_assets *assets, ls_dataset *data)
{
    t5 *self = context;
    data->grain = 1;
    data->terms = target_tokens;
    LS_TRY(t5_examples_load(&self->examples, &self->source, settings, assets, data));
    name_model(data, &self->source);
    return t5_fit_to_data(settings, data);
}

static ls_status build(void *context, const ls_settings *settings, const ls_assets *assets, ls_model *model)
{
    t5 *self = context;
    if (!self->source.tokenizer)
        LS_TRY(t5_source_open(&self->source, settings, assets, NULL));
    self->dropout = (float)(ls_is_set(settings, "dropout") ? ls_real(settings, "dropout") : self->source.shape.dropout);
    LS_TRY(t5_declare(self, model));
    ls_stage(model, (ls_stage_spec){.forward = train, .size = example_size});
    ls_phase(model, (ls_phase_spec){LS_EVALUATING});
    ls_stage(model, (ls_stage_spec){.forward = evaluate, .size = example_size});
    return t5_answering_open(self, settings, model);
}

static void release(void *context)
{
    t5 *self = context;
    free(self->encoder.blocks);
    free(self->decoder.blocks);
    t5_examples_free(&self->examples);
    t5_source_close(&self->source);
}

const ls_recipe ls_t5 = {
    .name = "t5",
    .summary = "a pretrained T5 or Flan-T5, fine-tuned to answer questions about tables or on any pairs of texts",
    .settings = t5_settings,
    .size = sizeof(t5),
    .load = load,
    .build = build,
    .release = release,
    .translate = t5_translate,
    .more_settings = t5_trainer_flags,
    .has_models = true,
    .pretrained = t5_source_weight,
    .publish = t5_source_files,
};
