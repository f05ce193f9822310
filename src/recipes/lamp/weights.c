/* The weights, with upstream's names, shapes and initial values. */
#include <math.h>
#include <string.h>

#include "numerics/scalars.h"
#include "recipes/lamp/lamp.h"

typedef struct name {
    char text[96];
} name;

static name within(const char *outer, const char *inner)
{
    name joined;
    snprintf(joined.text, sizeof joined.text, "%s.%s", outer, inner);
    return joined;
}

static name block(const char *half, int layer, const char *part)
{
    name joined;
    snprintf(joined.text, sizeof joined.text, "%s.layer_stack.%d.%s", half, layer, part);
    return joined;
}

static ls_init glorot(int64_t inputs, int64_t outputs)
{
    return (ls_init){LS_NORMAL, sqrtf(2 / (float)(inputs + outputs))};
}

static lamp_attention declare_attention(const lamp *l, ls_model *model, name at, int64_t heads)
{
    const int64_t d = l->width, keys = heads * l->key_width, values = heads * l->value_width;
    lamp_attention a = {.heads = heads};
    a.query.weight = ls_weight(model, within(at.text, "w_qs.weight").text, keys, d, glorot(d, l->key_width));
    a.key.weight = ls_weight(model, within(at.text, "w_ks.weight").text, keys, d, glorot(d, l->key_width));
    a.value.weight = ls_weight(model, within(at.text, "w_vs.weight").text, values, d, glorot(d, l->value_width));
    if (heads > 1)
        a.out.weight = ls_weight(model, within(at.text, "fc.weight").text, d, values, glorot(values, d));
    a.norm = ls_norm_layer(model, within(at.text, "layer_norm").text, d);
    return a;
}

static lamp_feed_forward declare_feed_forward(const lamp *l, ls_model *model, name at)
{
    lamp_feed_forward f = {ls_pointwise_layer(model, within(at.text, "w_1").text, l->width, l->inner_width)};
    f.outer = ls_pointwise_layer(model, within(at.text, "w_2").text, l->inner_width, l->width);
    f.norm = ls_norm_layer(model, within(at.text, "layer_norm").text, l->width);
    return f;
}

static void clear_padding(float *values, int64_t rows, int64_t cols)
{
    memset(values + LAMP_PADDING * cols, 0, (size_t)cols * sizeof *values);
}

/* By bisection, since libm's powers differ between machines. */
static double root(double x, int64_t degree)
{
    double low = 1, high = x;
    for (int i = 0; i < 80; i++) {
        const double middle = (low + high) / 2;
        *(ls_power(middle, degree) > x ? &high : &low) = middle;
    }
    return low;
}

/* Row 0 is the padding's, and stays zero. A sine is the cosine a quarter of a turn earlier. */
static void write_sinusoids(float *values, int64_t rows, int64_t cols)
{
    const double ratio = root(10000, cols);
    for (int64_t j = 0; j < cols; j++) {
        const double half_period = M_PI * ls_power(ratio, j / 2 * 2);
        for (int64_t p = 1; p < rows; p++) {
            const double phase = fmod((double)p / half_period + (j % 2 ? 0 : 1.5), 2);
            values[p * cols + j] = (float)ls_cos_pi(phase > 1 ? 2 - phase : phase);
        }
    }
}

static void declare_mlp_encoder(lamp *l, ls_model *model)
{
    l->features = ls_dense_layer(model, "encoder.linear1", l->data.schema.features, l->width);
    if (l->data.schema.features > LAMP_MOST_DENSE_FEATURES && !l->scales)
        l->feature_rows = ls_shared_transpose(model, l->features.weight);
}

static void declare_graph_encoder(lamp *l, ls_model *model)
{
    const lamp_schema *schema = &l->data.schema;
    l->words = ls_weight(model, "encoder.src_word_emb.weight", LAMP_FIRST_WORD + schema->features, l->width,
                         (ls_init){LS_NORMAL, 1, clear_padding});
    if (l->has_positions)
        l->positions = ls_shared_detach(model, ls_weight(model, "encoder.position_enc.weight", schema->most_words + 3,
                                                         l->width, (ls_init){LS_CONSTANT, 0, write_sinusoids}));
    for (int i = 0; i < l->encoder_layers; i++) {
        l->encoder[i].attention = declare_attention(l, model, block("encoder", i, "slf_attn"), l->heads);
        l->encoder[i].feed_forward = declare_feed_forward(l, model, block("encoder", i, "pos_ffn"));
    }
}

static void declare_graph_decoder(lamp *l, ls_model *model)
{
    const int64_t labels = l->data.schema.labels;
    l->labels = ls_weight(model, "decoder.tgt_word_emb.weight", labels, l->width, (ls_init){LS_NORMAL, 1});
    for (int i = 0; i < l->decoder_layers; i++) {
        l->from_input[i].attention = declare_attention(l, model, block("decoder", i, "enc_attn"), l->heads);
        l->from_input[i].feed_forward = declare_feed_forward(l, model, block("decoder", i, "pos_ffn1"));
        if (l->labels_attend)
            l->between_labels[i].attention =
                declare_attention(l, model, block("decoder", i, "slf_attn"), l->label_heads);
        l->between_labels[i].feed_forward = declare_feed_forward(l, model, block("decoder", i, "pos_ffn2"));
    }
    l->read_out = ls_weight(model, "tgt_word_proj.linear.weight", labels, l->width, glorot(l->width, labels));
    l->fixed_read_out = l->intermediate_weight > 0 ? ls_shared_detach(model, l->read_out) : NULL;
}

void lamp_declare_weights(lamp *l, ls_model *model)
{
    if (l->graph_encoder)
        declare_graph_encoder(l, model);
    else
        declare_mlp_encoder(l, model);
    if (l->graph_decoder) {
        declare_graph_decoder(l, model);
        return;
    }
    l->hidden = ls_dense_layer(model, "decoder.linear1", l->width, l->width);
    l->output = ls_dense_layer(model, "decoder.linear4", l->width, l->data.schema.labels);
}
