/* T5's weights, with the names, shapes and fresh values that transformers gives them. */
#include <math.h>
#include <stdlib.h>

#include "recipes/t5/t5.h"

typedef struct builder {
    ls_model *model;
    const t5_shape *shape;
    char prefix[96];
} builder;

/* Its fresh values have a variance of 1 / `fan`. */
static const ls_shared *matrix(const builder *with, const char *name, int64_t rows, int64_t cols, int64_t fan)
{
    char full[160];
    snprintf(full, sizeof full, "%s%s.weight", with->prefix, name);
    return ls_weight(with->model, full, rows, cols,
                     (ls_init){LS_NORMAL, (float)(with->shape->init_factor / sqrt((double)fan))});
}

static const ls_shared *norm(const builder *with, const char *name)
{
    char full[160];
    snprintf(full, sizeof full, "%s%s.weight", with->prefix, name);
    return ls_vector(with->model, full, with->shape->width, (ls_init){LS_CONSTANT, (float)with->shape->init_factor});
}

/* Declares the sublayer's norm, and goes on to the names of its `part`. */
static const ls_shared *begin_sublayer(builder *with, const char *stack, int64_t block, int number, const char *part)
{
    const int length = snprintf(with->prefix, sizeof with->prefix, "%s.block.%ld.layer.%d.", stack, block, number);
    const ls_shared *weight = norm(with, "layer_norm");
    snprintf(with->prefix + length, sizeof with->prefix - (size_t)length, "%s.", part);
    return weight;
}

static void declare_attention(t5_attention *attention, const builder *with)
{
    const int64_t width = with->shape->width, inner = with->shape->heads * with->shape->head_width;
    attention->q = matrix(with, "q", inner, width, width * with->shape->head_width);
    attention->k = matrix(with, "k", inner, width, width);
    attention->v = matrix(with, "v", inner, width, width);
    attention->o = matrix(with, "o", width, inner, inner);
}

static void declare_feed_forward(t5_block *block, const builder *with)
{
    const t5_shape *shape = with->shape;
    block->up = matrix(with, shape->gated ? "wi_0" : "wi", shape->hidden, shape->width, shape->width);
    block->gate = shape->gated ? matrix(with, "wi_1", shape->hidden, shape->width, shape->width) : NULL;
    block->down = matrix(with, "wo", shape->width, shape->hidden, shape->hidden);
}

static ls_status declare_stack(t5_stack *stack, builder with, bool decodes)
{
    const t5_shape *shape = with.shape;
    const char *name = decodes ? "decoder" : "encoder";
    stack->count = decodes ? shape->decoder_blocks : shape->encoder_blocks;
    free(stack->blocks);
    stack->blocks = calloc((size_t)stack->count, sizeof *stack->blocks);
    if (!stack->blocks)
        return LS_OUT_OF_MEMORY();
    for (int64_t i = 0; i < stack->count; i++) {
        t5_block *block = &stack->blocks[i];
        block->self.norm = begin_sublayer(&with, name, i, 0, "SelfAttention");
        declare_attention(&block->self, &with);
        if (i == 0)
            stack->bias =
                (ls_position_bias){matrix(&with, "relative_attention_bias", shape->buckets, shape->heads, shape->width),
                                   shape->max_distance};
        if (decodes) {
            block->cross.norm = begin_sublayer(&with, name, i, 1, "EncDecAttention");
            declare_attention(&block->cross, &with);
        }
        block->norm = begin_sublayer(&with, name, i, decodes ? 2 : 1, "DenseReluDense");
        declare_feed_forward(block, &with);
    }
    snprintf(with.prefix, sizeof with.prefix, "%s.", name);
    stack->norm = norm(&with, "final_layer_norm");
    return LS_OK;
}

ls_status t5_declare(t5 *self, ls_model *model)
{
    const t5_shape *shape = &self->source.shape;
    const builder with = {model, shape};
    self->embedding = matrix(&with, "shared", shape->vocabulary, shape->width, 1);
    LS_TRY(declare_stack(&self->encoder, with, false));
    LS_TRY(declare_stack(&self->decoder, with, true));
    self->head = shape->own_head ? matrix(&with, "lm_head", shape->vocabulary, shape->width, 1) : self->embedding;
    return LS_OK;
}
