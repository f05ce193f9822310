/* T5's forward pass. C leaves the order of a call's arguments open, and the order of ops fixes that of sums in the
 * backward pass, so no call here has two ops among its arguments. */
#include <math.h>
#include <string.h>

#include "recipes/t5/t5.h"

/* A sublayer has two sites of dropout: inside it, and on its result. */
enum { SUBLAYER_SITES = 2, BLOCK_SITES = 3 * SUBLAYER_SITES };
enum { ENCODER_INPUT, ENCODER_OUTPUT, DECODER_INPUT, DECODER_OUTPUT, FIRST_BLOCK_SITE };

static int64_t input_length(const void *self, const ls_sample *sample)
{
    return t5_example_of(self, sample)->input_count;
}

static int64_t target_length(const void *self, const ls_sample *sample)
{
    return t5_example_of(self, sample)->target_count;
}

static void input_ids(const void *self, const ls_sample *sample, int32_t *ids)
{
    const t5_example *example = t5_example_of(self, sample);
    memcpy(ids, example->input, (size_t)example->input_count * sizeof *ids);
}

static void target_ids(const void *self, const ls_sample *sample, int32_t *ids)
{
    const t5_example *example = t5_example_of(self, sample);
    memcpy(ids, example->target, (size_t)example->target_count * sizeof *ids);
}

static void previous_ids(const void *self, const ls_sample *sample, int32_t *ids)
{
    const t5_example *example = t5_example_of(self, sample);
    ids[0] = ((const t5 *)self)->source.shape.start;
    memcpy(ids + 1, example->target, (size_t)(example->target_count - 1) * sizeof *ids);
}

static ls_tensor *normalise(ls_tape *tape, const t5 *self, ls_tensor *x, const ls_shared *weight)
{
    return ls_rms_norm(tape, x, weight, (float)self->source.shape.epsilon);
}

typedef struct attending {
    const t5 *self;
    const t5_attention *weights;
    ls_tensor *encoded; /* NULL in self-attention */
    ls_tiled_spec spec;
} attending;

static ls_tensor *attention_sublayer(ls_tape *tape, ls_tensor *x, const void *context)
{
    const attending *a = context;
    ls_tensor *asking = normalise(tape, a->self, x, a->weights->norm), *read = a->encoded ? a->encoded : asking;
    ls_tensor *queries = ls_linear(tape, asking, (ls_dense){.weight = a->weights->q});
    ls_tensor *keys = ls_linear(tape, read, (ls_dense){.weight = a->weights->k});
    ls_tensor *values = ls_linear(tape, read, (ls_dense){.weight = a->weights->v});
    ls_tensor *found = ls_tiled_attention(tape, queries, keys, values, a->spec);
    return ls_residual(tape, x, found, (ls_dropped_layer){a->weights->o, a->spec.dropout, a->spec.site + 1});
}

static ls_tensor *attend(ls_tape *tape, ls_tensor *x, attending a)
{
    a.spec.heads = a.self->source.shape.heads;
    a.spec.scale = 1;
    a.spec.dropout = a.self->dropout;
    return ls_block(tape, x, attention_sublayer, &a, sizeof a);
}

typedef struct feeding {
    const t5 *self;
    const t5_block *block;
    uint32_t site;
} feeding;

static ls_tensor *feed_forward_sublayer(ls_tape *tape, ls_tensor *x, const void *context)
{
    const feeding *f = context;
    const ls_dropped_layer up = {f->block->up, f->self->dropout, f->site};
    ls_tensor *normalised = normalise(tape, f->self, x, f->block->norm);
    ls_tensor *hidden = f->block->gate ? ls_gated_hidden(tape, normalised, up, f->block->gate, LS_GELU_TANH)
                                       : ls_relu_hidden(tape, normalised, up);
    return ls_residual(tape, x, hidden, (ls_dropped_layer){f->block->down, f->self->dropout, f->site + 1});
}

ls_tensor *t5_feed_forward(ls_tape *tape, const t5 *self, const t5_block *block, ls_tensor *x, uint32_t site)
{
    return ls_block(tape, x, feed_forward_sublayer, &(feeding){self, block, site}, sizeof(feeding));
}

/* The decoder's if there is something `encoded` to attend to. */
static ls_tensor *run_stack(ls_tape *tape, const t5 *self, ls_tensor *ids, ls_tensor *encoded)
{
    const t5_stack *stack = encoded ? &self->decoder : &self->encoder;
    uint32_t site = FIRST_BLOCK_SITE + (encoded ? BLOCK_SITES * (uint32_t)self->encoder.count : 0);
    ls_tensor *x = ls_embedding(tape, ids, self->embedding);
    x = ls_dropout(tape, x, self->dropout, encoded ? DECODER_INPUT : ENCODER_INPUT);
    for (const t5_block *block = stack->blocks; block < stack->blocks + stack->count; block++, site += BLOCK_SITES) {
        const ls_tiled_spec own = {.causal = encoded != NULL, .bias = stack->bias, .site = site};
        x = attend(tape, x, (attending){self, &block->self, NULL, own});
        if (encoded)
            x = attend(tape, x, (attending){self, &block->cross, encoded, {.site = site + SUBLAYER_SITES}});
        x = t5_feed_forward(tape, self, block, x, site + 2 * SUBLAYER_SITES);
    }
    return x;
}

static ls_tensor *encode(ls_tape *tape, ls_tensor *ids, const void *context)
{
    const t5 *self = context;
    ls_tensor *x = normalise(tape, self, run_stack(tape, self, ids, NULL), self->encoder.norm);
    return ls_dropout(tape, x, self->dropout, ENCODER_OUTPUT);
}

ls_tensor *t5_read(ls_tape *tape, const t5 *self)
{
    ls_tensor *ids = ls_ids(tape, (ls_lengths){.of = input_length}, input_ids);
    /* With no backward pass to come, what lies between the sublayers can go too. */
    return ls_split_of(tape) == LS_TRAIN ? encode(tape, ids, self) : ls_block(tape, ids, encode, self, 0);
}

ls_tensor *t5_conclude(ls_tape *tape, const t5 *self, ls_tensor *x)
{
    const t5_shape *shape = &self->source.shape;
    x = ls_dropout(tape, normalise(tape, self, x, self->decoder.norm), self->dropout, DECODER_OUTPUT);
    return shape->scales_output ? ls_scale(tape, x, (float)(1 / sqrt((double)shape->width))) : x;
}

static ls_tensor *decode(ls_tape *tape, const t5 *self, ls_tensor *encoded)
{
    ls_tensor *previous = ls_ids(tape, (ls_lengths){.of = target_length}, previous_ids);
    return encoded ? t5_conclude(tape, self, run_stack(tape, self, previous, encoded)) : NULL;
}

void t5_score(ls_tape *tape, const t5 *self, ls_tensor *encoded)
{
    ls_tensor *x = decode(tape, self, encoded);
    ls_vocabulary_loss(tape, x, self->head, ls_ids(tape, (ls_lengths){.of = target_length}, target_ids));
}
