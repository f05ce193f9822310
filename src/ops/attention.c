/* Attention within each sample, with no padding. */
#include <math.h>

#include "ops/tape.h"

typedef struct attention_node {
    ls_node node;
    ls_tensor *keys, *values;
    ls_attention_args args;
} attention_node;

static int64_t weight_count(const ls_attention_args *args)
{
    return (int64_t)args->rows * args->heads * args->longest;
}

static void backward(ls_tape *tape, ls_node *node)
{
    const attention_node *attention = (attention_node *)node;
    ls_attention_args args = attention->args;
    args.q = node->x->value;
    args.k = attention->keys->value;
    args.v = attention->values->value;
    args.out = node->out->gradient;
    args.work = ls_tape_floats(tape, weight_count(&args));
    args.dq = ls_tape_floats(tape, ls_size(node->x));
    args.dk = ls_tape_floats(tape, ls_size(attention->keys));
    args.dv = ls_tape_floats(tape, ls_size(attention->values));
    if (!args.dv)
        return;
    LS_LAUNCH(tape->device, attention, &args);
    ls_tape_release(tape, args.work, weight_count(&args));
    ls_tape_release(tape, args.weights, weight_count(&args));
    ls_give_gradient(tape, node->x, args.dq);
    ls_give_gradient(tape, attention->keys, args.dk);
    ls_give_gradient(tape, attention->values, args.dv);
}

/* The most keys that a sample has; 0 if the tape has failed. */
static int64_t check_lengths(ls_tape *tape, ls_groups queries, ls_groups keys, ls_attention_mask mask)
{
    int64_t longest = 1;
    for (int64_t s = 0; s < keys.count; s++) {
        const int64_t asking = queries.offsets[s + 1] - queries.offsets[s],
                      known = keys.offsets[s + 1] - keys.offsets[s];
        if (!LS_REQUIRE(
                tape, ls_max(asking, known) <= LS_MOST_ATTENDED && (known || !asking),
                "ls_attention: a sample has %ld queries and %ld keys; it may have up to %d, and a query needs a key",
                asking, known, LS_MOST_ATTENDED))
            return 0;
        if (!LS_REQUIRE(tape, !mask.allowed || (asking == mask.queries && known == mask.keys),
                        "ls_attention: a sample has %ld queries and %ld keys, and the mask %ld and %ld", asking, known,
                        mask.queries, mask.keys))
            return 0;
        longest = ls_max(longest, known);
    }
    return longest;
}

static bool divides(int64_t heads, const ls_tensor *x)
{
    return heads > 0 && x->cols % heads == 0 && x->cols / heads <= LS_MOST_ATTENDED;
}

static const uint32_t *upload_mask(ls_tape *tape, ls_attention_mask mask)
{
    return mask.allowed
               ? ls_tape_upload(tape, mask.allowed, mask.queries * ls_ceil_div(mask.keys, 32), sizeof *mask.allowed)
               : NULL;
}

ls_tensor *ls_attention(ls_tape *tape, ls_tensor *queries, ls_tensor *keys, ls_tensor *values, ls_attention_spec spec)
{
    if (!LS_REQUIRE_VALUES(tape, queries) || !LS_REQUIRE_VALUES(tape, keys) || !LS_REQUIRE_VALUES(tape, values) ||
        !LS_REQUIRE_SAME_ROWS(tape, keys, values) ||
        !LS_REQUIRE(tape, queries->cols == keys->cols && divides(spec.heads, keys) && divides(spec.heads, values),
                    "ls_attention needs queries and keys of one width; the heads divide it, and that of the values, "
                    "into parts of %d at most",
                    LS_MOST_ATTENDED) ||
        !LS_REQUIRE_DROPOUT(tape, spec.dropout, spec.site))
        return NULL;
    const int64_t longest = check_lengths(tape, queries->rows->samples, keys->rows->samples, spec.mask);
    const float probability = tape->pass->batch->step ? spec.dropout : 0;
    ls_attention_args args = {.q = queries->value,
                              .k = keys->value,
                              .v = values->value,
                              .queries = ls_tape_offsets(tape, queries->rows->samples),
                              .keys = ls_tape_offsets(tape, keys->rows->samples),
                              .allowed = upload_mask(tape, spec.mask),
                              .address = ls_tape_dropout_address(tape, spec.site),
                              .samples = (int32_t)keys->rows->samples.count,
                              .rows = (int32_t)queries->rows->count,
                              .key_rows = (int32_t)keys->rows->count,
                              .longest = (int32_t)ls_round_up(longest, 8),
                              .heads = (int32_t)spec.heads,
                              .width = (int32_t)(keys->cols / spec.heads),
                              .value_width = (int32_t)(values->cols / spec.heads),
                              .probability = probability,
                              .keep = 1 / (1 - probability)};
    args.scale = 1 / sqrtf((float)args.width);
    args.weights = ls_tape_floats(tape, weight_count(&args));
    args.work = ls_tape_floats(tape, weight_count(&args));
    ls_tensor *y = ls_tape_tensor(tape, queries->rows, values->cols,
                                  queries->wants_gradient || keys->wants_gradient || values->wants_gradient);
    if (!y)
        return NULL;
    args.out = y->value;
    LS_LAUNCH(tape->device, attention, &args);
    ls_tape_release(tape, args.work, weight_count(&args));
    const attention_node record = {{backward, y, queries, NULL}, keys, values, args};
    ls_tape_record(tape, &record.node, sizeof record);
    return y;
}
