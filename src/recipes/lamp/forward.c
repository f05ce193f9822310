/* The forward pass. No call here has two ops among its arguments, since C leaves their order open. */
#include "recipes/lamp/lamp.h"

#define EPSILON 1e-5F

/* A pass through the encoder or the decoder. Each use of dropout takes the next site. */
typedef struct pass {
    ls_tape *tape;
    const lamp *l;
    float dropout;
    uint32_t site;
} pass;

/* Every block ends here, and nothing reads its input afterwards. */
static ls_tensor *add_and_norm(pass *p, ls_tensor *x, ls_tensor *change, ls_dense layer, ls_dense norm)
{
    ls_tensor *y =
        ls_residual_norm(p->tape, x, change, (ls_residual_spec){layer, p->dropout, p->site++, norm, EPSILON});
    ls_forget(p->tape, x);
    return y;
}

static ls_tensor *feed_forward(pass *p, const lamp_feed_forward *f, ls_tensor *x)
{
    return add_and_norm(p, x, ls_linear_relu(p->tape, x, f->inner), f->outer, f->norm);
}

static ls_tensor *attend(pass *p, const lamp_attention *a, ls_tensor *x, ls_tensor *queries, ls_tensor *memory,
                         ls_attention_mask mask)
{
    ls_tensor *keys = ls_linear(p->tape, memory, a->key);
    ls_tensor *values = ls_linear(p->tape, memory, a->value);
    const ls_attention_spec spec = {a->heads, p->dropout, p->site++, mask};
    return add_and_norm(p, x, ls_attention(p->tape, queries, keys, values, spec), a->out, a->norm);
}

static ls_tensor *attend_within(pass *p, const lamp_attention *a, ls_tensor *x, ls_attention_mask mask)
{
    return attend(p, a, x, ls_linear(p->tape, x, a->query), x, mask);
}

static void fill_ones(float *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        values[i] = 1;
}

static void fill_input_weights(const void *self, const ls_sample *sample, float *rows)
{
    const lamp *l = self;
    fill_ones(rows, l->data.schema.labels * l->heads);
}

static void fill_own_weights(const void *self, const ls_sample *sample, float *rows)
{
    const lamp *l = self;
    fill_ones(rows, l->data.schema.labels * l->label_heads);
}

/* A row for each head, which is 1 in that head's columns. */
static void fill_columns(float *rows, int64_t heads, int64_t width)
{
    for (int64_t i = 0; i < heads * heads; i++)
        for (int64_t c = 0; c < width; c++)
            *rows++ = i / heads == i % heads ? 1.0F : 0.0F;
}

static void fill_input_columns(const void *self, const ls_sample *sample, float *rows)
{
    const lamp *l = self;
    fill_columns(rows, l->heads, l->value_width);
}

static void fill_own_columns(const void *self, const ls_sample *sample, float *rows)
{
    const lamp *l = self;
    fill_columns(rows, l->label_heads, l->value_width);
}

/* The softmax over one key is 1, so there are no queries or keys. Dropout still takes whole heads from each label:
 * each head's value goes through `out` once, and a label adds up those that it keeps. */
static ls_tensor *attend_to_one(pass *p, const lamp_attention *a, ls_tensor *x, ls_tensor *node)
{
    ls_tape *tape = p->tape;
    const ls_lengths heads = {.each = a->heads}, labels = {.each = p->l->data.schema.labels};
    ls_tensor *columns = ls_input(tape, heads, a->heads * p->l->value_width, fill_input_columns);
    ls_tensor *kept = ls_dropout(tape, ls_input(tape, labels, a->heads, fill_input_weights), p->dropout, p->site++);
    ls_tensor *apart = ls_multiply(tape, ls_repeat(tape, ls_linear(tape, node, a->value), heads), columns);
    ls_tensor *parts = a->out.weight ? ls_linear(tape, apart, a->out) : apart;
    return add_and_norm(p, x, ls_blend(tape, kept, parts), (ls_dense){0}, a->norm);
}

/* Likewise when a label's one key is its own. */
static ls_tensor *attend_to_itself(pass *p, const lamp_attention *a, ls_tensor *x)
{
    ls_tape *tape = p->tape;
    const ls_lengths heads = {.each = a->heads}, labels = {.each = p->l->data.schema.labels};
    ls_tensor *columns = ls_input(tape, heads, a->heads * p->l->value_width, fill_own_columns);
    ls_tensor *kept = ls_dropout(tape, ls_input(tape, labels, a->heads, fill_own_weights), p->dropout, p->site++);
    ls_tensor *values = ls_linear(tape, x, a->value);
    return add_and_norm(p, x, ls_multiply(tape, values, ls_blend(tape, kept, columns)), a->out, a->norm);
}

static ls_tensor *encode_tokens(pass *p)
{
    ls_tape *tape = p->tape;
    const lamp *l = p->l;
    ls_tensor *x = ls_embedding(tape, lamp_input_tokens(tape), l->words);
    if (l->has_positions)
        x = ls_add(tape, x, ls_embedding(tape, lamp_input_positions(tape), l->positions));
    for (const lamp_round *r = l->encoder; r < l->encoder + l->encoder_layers; r++) {
        x = attend_within(p, &r->attention, x, (ls_attention_mask){0});
        x = feed_forward(p, &r->feed_forward, x);
    }
    if (l->pooling != LAMP_NO_POOLING)
        x = ls_pool(tape, x);
    return l->pooling == LAMP_MEAN ? ls_multiply(tape, x, lamp_input_share(tape)) : x;
}

static void fill_zero(const void *self, const ls_sample *sample, int32_t *id)
{
    *id = 0;
}

static ls_tensor *encode_features(ls_tape *tape, const lamp *l)
{
    if (!l->feature_rows)
        return ls_linear(tape, lamp_input_vector(tape, l), l->features);
    ls_tensor *features = lamp_input_features(tape);
    ls_tensor *sum = ls_embedding_bag(tape, features, l->feature_rows, lamp_input_values(tape));
    return ls_add(tape, sum, ls_embedding(tape, ls_ids(tape, (ls_lengths){.each = 1}, fill_zero), l->features.bias));
}

static void fill_all_labels(const void *self, const ls_sample *sample, int32_t *ids)
{
    for (int32_t i = 0; i < ((const lamp *)self)->data.schema.labels; i++)
        ids[i] = i;
}

static void fill_own_label(const void *self, const ls_sample *sample, int32_t *id)
{
    *id = (int32_t)sample->index;
}

void lamp_ask(ls_tape *tape, const void *self)
{
    const lamp *l = self;
    ls_tensor *label = ls_embedding(tape, ls_ids(tape, (ls_lengths){.each = 1}, fill_own_label), l->labels);
    ls_emit(tape, ls_linear(tape, label, l->from_input[0].attention.query), l->first_queries);
}

/* The first layer's queries are the same for all samples. A prediction has no stage to make them, and gets the same
 * bits by itself. */
static ls_tensor *read_input(pass *p, int layer, ls_tensor *ids, ls_tensor *nodes, ls_tensor *memory)
{
    const lamp *l = p->l;
    const lamp_attention *a = &l->from_input[layer].attention;
    if (lamp_has_one_key(l))
        return attend_to_one(p, a, nodes, memory);
    const bool asked = layer == 0 && ls_stage_of(p->tape) == l->stage;
    ls_tensor *queries = asked ? ls_embedding(p->tape, ids, l->first_queries) : ls_linear(p->tape, nodes, a->query);
    return attend(p, a, nodes, queries, memory, (ls_attention_mask){0});
}

static ls_tensor *read_labels(pass *p, const lamp_attention *a, ls_tensor *nodes)
{
    const int64_t labels = p->l->data.schema.labels;
    if (p->l->mask == LAMP_INVEYE)
        return attend_to_itself(p, a, nodes);
    return attend_within(p, a, nodes, (ls_attention_mask){p->l->prior, labels, labels});
}

static ls_tensor *read_out(ls_tape *tape, const lamp *l, ls_tensor *nodes, ls_tensor *weights)
{
    return ls_reshape(tape, ls_dot(tape, nodes, weights), l->data.schema.labels);
}

static ls_tensor *pass_messages(pass *p, ls_tensor *memory)
{
    ls_tape *tape = p->tape;
    const lamp *l = p->l;
    ls_tensor *ids = ls_ids(tape, (ls_lengths){.each = l->data.schema.labels}, fill_all_labels);
    const bool intermediate = l->fixed_read_out && ls_split_of(tape) == LS_TRAIN && ls_stage_of(tape) == l->stage;
    ls_tensor *fixed = intermediate ? ls_embedding(tape, ids, l->fixed_read_out) : NULL;
    ls_tensor *nodes = ls_embedding(tape, ids, l->labels);
    for (int i = 0; i < l->decoder_layers; i++) {
        const lamp_round *first = &l->from_input[i], *second = &l->between_labels[i];
        nodes = read_input(p, i, ids, nodes, memory);
        nodes = feed_forward(p, &first->feed_forward, nodes);
        if (l->labels_attend && intermediate)
            lamp_loss(tape, l, read_out(tape, l, nodes, fixed), l->intermediate_weight);
        if (l->labels_attend)
            nodes = read_labels(p, &second->attention, nodes);
        nodes = feed_forward(p, &second->feed_forward, nodes);
        if (intermediate && i + 1 < l->decoder_layers)
            lamp_loss(tape, l, read_out(tape, l, nodes, fixed), l->intermediate_weight);
    }
    return read_out(tape, l, nodes, ls_embedding(tape, ids, l->read_out));
}

ls_tensor *lamp_logits(ls_tape *tape, const void *self)
{
    const lamp *l = self;
    pass p = {tape, l, l->encoder_dropout};
    ls_tensor *memory = l->graph_encoder ? encode_tokens(&p) : encode_features(tape, l);
    p.dropout = l->decoder_dropout;
    if (l->graph_decoder)
        return pass_messages(&p, memory);
    ls_tensor *hidden = ls_linear_relu(tape, memory, l->hidden);
    return ls_linear(tape, ls_dropout(tape, hidden, p.dropout, p.site), l->output);
}

/* The cross-entropy of a logit z is softplus(z) for an absent label, and softplus(-z) for a present one. */
void lamp_loss(ls_tape *tape, const lamp *l, ls_tensor *logits, float weight)
{
    ls_tensor *terms = ls_activate(tape, ls_multiply(tape, logits, lamp_input_signs(tape, l)), LS_SOFTPLUS);
    ls_loss(tape, ls_scale(tape, ls_reshape(tape, terms, 1), weight / (float)l->data.schema.labels));
}
