/* The blocks of a Transformer that normalises before each sublayer. */
#ifndef LOCKSTEP_TRANSFORMER_H
#define LOCKSTEP_TRANSFORMER_H

#include <stddef.h>

#include "lockstep/decode.h"

/* weight * x / sqrt(mean(x^2) + epsilon) along each row. */
LS_API ls_tensor *ls_rms_norm(ls_tape *tape, ls_tensor *x, const ls_shared *weight, float epsilon);

/* A product with a weight, and the dropout that follows it. */
typedef struct ls_dropped_layer {
    const ls_shared *weight;
    float dropout;
    uint32_t site;
} ls_dropped_layer;

/* The end of a sublayer: x + ls_dropout(ls_linear(change)), in the memory of one tensor. */
LS_API ls_tensor *ls_residual(ls_tape *tape, ls_tensor *x, ls_tensor *change, ls_dropped_layer layer);
/* ls_dropout(ls_linear_relu(x)), in the memory of one tensor. */
LS_API ls_tensor *ls_relu_hidden(ls_tape *tape, ls_tensor *x, ls_dropped_layer layer);
/* ls_dropout(ls_activate(ls_linear(x)) * ls_linear(x, gate)), in the memory of three. */
LS_API ls_tensor *ls_gated_hidden(ls_tape *tape, ls_tensor *x, ls_dropped_layer layer, const ls_shared *gate,
                                  ls_activation activation);

/* ls_softmax_loss for a large vocabulary. The logits of a few grains at a time are made, scored, turned into their
 * gradient and dropped. */
LS_API void ls_vocabulary_loss(ls_tape *tape, ls_tensor *x, const ls_shared *head, ls_tensor *targets);

/* Composes ops that have no effect but their result: no inputs, losses, metrics or layers with state. */
typedef ls_tensor *ls_block_forward(ls_tape *tape, ls_tensor *x, const void *context);

/* forward(tape, x, context), of whose tensors only the result may be used afterwards. When memory is short the others
 * are dropped, and the backward pass makes them again, to the same bits, from a copy of the context's `size` bytes. */
LS_API ls_tensor *ls_block(ls_tape *tape, ls_tensor *x, ls_block_forward *forward, const void *context, size_t size);

#endif
