/* Runs of ops whose tensors need not be kept. */
#include <string.h>

#include "lockstep/transformer.h"
#include "ops/tape.h"

typedef struct block_node {
    ls_node node;
    ls_block_forward *forward;
    const void *context;
} block_node;

static ls_tensor *run(ls_tape *tape, const block_node *block)
{
    tape->open_blocks++;
    ls_tensor *y = block->forward(tape, block->node.x, block->context);
    tape->open_blocks--;
    const bool made = LS_REQUIRE(tape, y && y->value && y != block->node.x, "ls_block needs a new tensor of values");
    return made ? y : NULL;
}

/* Records nothing, and leaves only the result in memory. */
static ls_tensor *run_and_forget(ls_tape *tape, const block_node *block)
{
    const ls_pass *pass = tape->pass;
    ls_pass forward_only = *pass;
    forward_only.backward = false;
    tape->pass = &forward_only;
    const int64_t first = ls_tape_start_lending(tape);
    ls_tensor *y = run(tape, block);
    const int64_t bytes = ls_tape_recall_loans(tape, first, y ? y->value : NULL);
    tape->forgotten_bytes += pass->backward ? bytes : 0;
    tape->pass = pass;
    return y;
}

/* The same ops run in the same order as if they had been kept, so gradients add in the same order too. */
static void backward(ls_tape *tape, ls_node *node)
{
    ls_node *last = tape->last;
    tape->last = NULL;
    ls_tensor *y = run(tape, (block_node *)node);
    if (y) {
        y->gradient = ls_take_gradient(node->out);
        ls_tape_backward(tape);
    }
    tape->last = last;
}

ls_tensor *ls_block(ls_tape *tape, ls_tensor *x, ls_block_forward *forward, const void *context, size_t size)
{
    if (!LS_REQUIRE(tape, x && forward && (context || !size), "ls_block needs a tensor, a function and its context"))
        return NULL;
    block_node block = {{.backward = backward, .x = x}, forward, context};
    if (!tape->pass->backward)
        return run_and_forget(tape, &block);
    if (!tape->pass->recomputes)
        return run(tape, &block);
    void *copy = size ? ls_tape_take(tape, 1, size) : NULL;
    if (copy)
        block.context = memcpy(copy, context, size);
    block.node.out = run_and_forget(tape, &block);
    if (block.node.out)
        ls_tape_record(tape, &block.node, sizeof block);
    return block.node.out;
}
