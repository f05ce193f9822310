/* BERT4Rec's settings, weights and forward pass. C leaves the order of a call's arguments open, and the order of ops
 * fixes that of sums in the backward pass, so no call here has two ops among its arguments. */
#include "recipes/recommend/bert4rec.h"

#include "base/settings.h"

enum { GRAIN_ROWS = 800, EVALUATION_GRAIN = 16 };

// clang-format off
static const ls_setting table[] = {
    {"batch", .tiny = "22"},
    {"epochs", .tiny = "1"},
    {"lr", .tiny = "0.01"},
    {"grain", .tiny = "2", .help = "samples in the smallest share of a batch; auto is 800 / --max-item-list-length"},
    {"max-item-list-length", LS_INTEGER, .fallback = "50", .tiny = "10", .min = 2, .max = 1024, 
     .help = "the latest items that a sample holds"},
    {"n-layers", LS_INTEGER, .fallback = "2", .min = 1, .max = BERT_MAX_LAYERS, .help = "Transformer layers"},
    {"n-heads", LS_INTEGER, .fallback = "2", .min = 1, .max = 1024, .help = "attention heads"},
    {"hidden-size", LS_INTEGER, .fallback = "64", .tiny = "16", .min = 1, .max = 16384, .help = "the model's width"},
    {"inner-size", LS_INTEGER, .fallback = "256", .tiny = "32", .min = 1, .max = 65536, .help = "the feed-forward width"},
    {"hidden-dropout-prob", LS_REAL, .fallback = "0.2", .min = 0, .max = 0.999, .help = "dropout on the input and on each sublayer"},
    {"attn-dropout-prob", LS_REAL, .fallback = "0.2", .min = 0, .max = 0.999, .help = "dropout on attention's weights"},
    {"hidden-act", LS_CHOICE, .fallback = "gelu", .choices = "gelu|relu|swish|tanh|sigmoid", .help = "in the feed-forward part"},
    {"layer-norm-eps", LS_REAL, .fallback = "1e-12", .min = 1e-30, .max = 1, .help = "added to each variance"},
    {"initializer-range", LS_REAL, .fallback = "0.02", .min = 0, .max = 100, .help = "the deviation of the first weights"},
    {"mask-ratio", LS_REAL, .fallback = "0.2", .min = 0, .max = 1, .help = "the chance that an item is masked"},
    {"ft-ratio", LS_REAL, .fallback = "0.5", .min = 0, .max = 1, .help = "the chance that a batch masks only each sample's last item"},
    {"loss-type", LS_CHOICE, .fallback = "ce", .choices = "ce|bpr", .help = "softmax over all items, or one negative for each mask"},
    {0},
};
// clang-format on

static ls_tensor *add_and_norm(ls_tape *tape, const bert4rec *b, ls_tensor *x, ls_tensor *change, ls_dense norm,
                               uint32_t site)
{
    return ls_layer_norm(tape, ls_add(tape, x, ls_dropout(tape, change, b->dropout, site)), norm, b->epsilon);
}

/* Gives a row for each row of `asking`, which is `x` or some of it. */
static ls_tensor *transformer_layer(ls_tape *tape, const bert4rec *b, int number, ls_tensor *x, ls_tensor *asking)
{
    const bert_layer *layer = &b->layers[number];
    const uint32_t site = 1 + 3 * (uint32_t)number;
    ls_tensor *queries = ls_linear(tape, asking, layer->query);
    ls_tensor *keys = ls_linear(tape, x, layer->key);
    ls_tensor *values = ls_linear(tape, x, layer->value);
    ls_tensor *found =
        ls_attention(tape, queries, keys, values, (ls_attention_spec){b->heads, b->attention_dropout, site});
    x = add_and_norm(tape, b, asking, ls_linear(tape, found, layer->dense), layer->attention_norm, site + 1);
    ls_tensor *inner = ls_activate(tape, ls_linear(tape, x, layer->inner), b->activation);
    return add_and_norm(tape, b, x, ls_linear(tape, inner, layer->outer), layer->outer_norm, site + 2);
}

/* A row for each scored place. The last layer needs the other places only as keys and values. */
static ls_tensor *encode(ls_tape *tape, const void *self)
{
    const bert4rec *b = self;
    const bert_inputs inputs = bert_read_inputs(tape);
    ls_tensor *x = ls_embedding(tape, inputs.ids, b->embedding);
    x = ls_add(tape, x, ls_embedding(tape, inputs.positions, b->positions));
    x = ls_dropout(tape, ls_layer_norm(tape, x, b->input_norm, b->epsilon), b->dropout, 0);
    for (int i = 0; i < b->layer_count; i++)
        x = transformer_layer(tape, b, i, x, i + 1 < b->layer_count ? x : ls_take(tape, x, inputs.scored));
    return ls_layer_norm(tape, ls_activate(tape, ls_linear(tape, x, b->head), LS_GELU), b->head_norm, b->epsilon);
}

static ls_tensor *score(ls_tape *tape, const bert4rec *b, ls_tensor *z, ls_tensor *items)
{
    ls_tensor *product = ls_dot(tape, z, ls_embedding(tape, items, b->embedding));
    return ls_add(tape, product, ls_embedding(tape, items, b->bias_column));
}

static void forward(ls_tape *tape, const void *self)
{
    const bert4rec *b = self;
    ls_tensor *z = encode(tape, b);
    if (!b->pairwise) {
        ls_softmax_loss(tape, z, b->common.items, bert_targets(tape), 0);
        return;
    }
    ls_tensor *right = score(tape, b, z, bert_targets(tape));
    ls_tensor *wrong = score(tape, b, z, bert_negatives(tape));
    ls_loss(tape, ls_activate(tape, ls_subtract(tape, wrong, right), LS_SOFTPLUS));
}

typedef struct builder {
    ls_model *model;
    ls_init normal;
    char prefix[48];
} builder;

static ls_dense dense(const builder *with, const char *name, int64_t inputs, int64_t outputs)
{
    char full[128];
    snprintf(full, sizeof full, "%s%s", with->prefix, name);
    return ls_dense_with(with->model, full, inputs, outputs, with->normal, (ls_init){LS_CONSTANT, 0});
}

static ls_dense norm(const builder *with, const char *name, int64_t width)
{
    char full[128];
    snprintf(full, sizeof full, "%s%s", with->prefix, name);
    return ls_norm_layer(with->model, full, width);
}

static void declare_layer(bert_layer *layer, builder with, int number, int64_t width, int64_t inner)
{
    snprintf(with.prefix, sizeof with.prefix, "trm_encoder.layer.%d.", number);
    layer->query = dense(&with, "multi_head_attention.query", width, width);
    layer->key = dense(&with, "multi_head_attention.key", width, width);
    layer->value = dense(&with, "multi_head_attention.value", width, width);
    layer->dense = dense(&with, "multi_head_attention.dense", width, width);
    layer->attention_norm = norm(&with, "multi_head_attention.LayerNorm", width);
    layer->inner = dense(&with, "feed_forward.dense_1", width, inner);
    layer->outer = dense(&with, "feed_forward.dense_2", inner, width);
    layer->outer_norm = norm(&with, "feed_forward.LayerNorm", width);
}

static ls_status read_settings(bert4rec *b, const ls_settings *settings)
{
    b->window = ls_integer(settings, "max-item-list-length");
    b->most_scored = (int64_t)(ls_real(settings, "mask-ratio") * (double)b->window);
    b->mask_ratio = (float)ls_real(settings, "mask-ratio");
    b->last_ratio = (float)ls_real(settings, "ft-ratio");
    b->pairwise = ls_text_is(settings, "loss-type", "bpr");
    b->layer_count = (int)ls_integer(settings, "n-layers");
    b->heads = ls_integer(settings, "n-heads");
    b->dropout = (float)ls_real(settings, "hidden-dropout-prob");
    b->attention_dropout = (float)ls_real(settings, "attn-dropout-prob");
    b->epsilon = (float)ls_real(settings, "layer-norm-eps");
    static const char *const activations[] = {
        [LS_RELU] = "relu", [LS_TANH] = "tanh", [LS_SIGMOID] = "sigmoid", [LS_GELU] = "gelu", [LS_SWISH] = "swish"};
    for (b->activation = LS_RELU; !ls_text_is(settings, "hidden-act", activations[b->activation]);)
        b->activation++;
    if (ls_integer(settings, "hidden-size") % b->heads)
        return LS_FAIL(LS_BAD_INPUT, "n_heads (%ld) must divide hidden_size (%ld)", b->heads,
                       ls_integer(settings, "hidden-size"));
    if (!b->most_scored)
        return LS_FAIL(
            LS_BAD_INPUT,
            "mask_ratio times MAX_ITEM_LIST_LENGTH is below 1, so no item would be scored; raise one of them");
    return LS_OK;
}

static ls_status build(void *self, const ls_settings *settings, const ls_assets *assets, ls_model *model)
{
    bert4rec *b = self;
    LS_TRY(read_settings(b, settings));
    LS_TRY(rec_recall_catalogue(&b->common, REC_SEQUENTIAL, settings, assets));
    const int64_t items = b->common.sizes.items, width = ls_integer(settings, "hidden-size");
    const builder with = {model, {LS_NORMAL, (float)ls_real(settings, "initializer-range")}};
    b->common.items.bias = ls_vector(model, "output_bias", items, (ls_init){LS_CONSTANT, 0});
    b->embedding = ls_weight(model, "item_embedding.weight", items + 1, width, with.normal); /* the last is the mask */
    b->positions = ls_weight(model, "position_embedding.weight", b->window, width, with.normal);
    for (int i = 0; i < b->layer_count; i++)
        declare_layer(&b->layers[i], with, i, width, ls_integer(settings, "inner-size"));
    b->input_norm = norm(&with, "LayerNorm", width);
    b->head = dense(&with, "output_ffn", width, width);
    b->head_norm = norm(&with, "output_ln", width);
    b->common.items.weight = ls_shared_rows(model, b->embedding, 0, items);
    b->bias_column = b->pairwise ? ls_shared_transpose(model, b->common.items.bias) : NULL;
    b->common.encode = encode;

    ls_phase(model,
             (ls_phase_spec){.plan = bert_plan, .plan_bytes = bert_plan_bytes(b, ls_integer(settings, "batch"))});
    ls_stage(model, (ls_stage_spec){forward});
    return rec_add_evaluation(&b->common, settings, model, EVALUATION_GRAIN);
}

static ls_status load(void *self, const ls_settings *settings, ls_assets *assets, ls_dataset *data)
{
    LS_TRY(read_settings(self, settings));
    data->grain = ls_max(1, GRAIN_ROWS / ls_integer(settings, "max-item-list-length"));
    return rec_open(self, REC_SEQUENTIAL, settings, assets, data);
}

static ls_status translate(ls_settings *settings)
{
    return rec_translate(settings, REC_SEQUENTIAL);
}

const ls_recipe ls_bert4rec = {
    .name = "bert4rec",
    .summary = "a Transformer that recommends the next item from a user's latest ones",
    .settings = table,
    .size = sizeof(bert4rec),
    .load = load,
    .build = build,
    .predict = rec_predict,
    .release = rec_close,
    .translate = translate,
    .attach = rec_attach,
    .more_settings = rec_settings,
};
