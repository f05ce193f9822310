/* Attention within each sample, which keeps two numbers for each query and head in place of its weights. */
#include "backends/tiled.h"

#include "ops/buckets.h"
#include "ops/linear.h"

typedef struct tiled_node {
    ls_node node;
    ls_tensor *keys, *values;
    const ls_shared *table;
    ls_tiled_args args;
} tiled_node;

static void backward(ls_tape *tape, ls_node *node)
{
    const tiled_node *tiled = (tiled_node *)node;
    ls_tiled_args args = tiled->args;
    const int64_t query_heads = (int64_t)args.rows * args.heads;
    args.q = node->x->value;
    args.k = tiled->keys->value;
    args.v = tiled->values->value;
    args.out = node->out->value;
    args.dy = node->out->gradient;
    const ls_rows *spans = NULL;
    if (tiled->table && !tiled->table->constant) {
        spans = ls_tape_rows(tape, (ls_lengths){.each = args.query_spans});
        args.terms = ls_tape_floats(tape, ls_tiled_term_floats(&args));
    }
    args.work = ls_tape_floats(tape, query_heads);
    args.dq = ls_tape_floats(tape, ls_size(node->x));
    args.dk = ls_tape_floats(tape, ls_size(tiled->keys));
    args.dv = ls_tape_floats(tape, ls_size(tiled->values));
    if (!args.dv)
        return;
    LS_LAUNCH(tape->device, tiled_attention, &args);
    if (spans) {
        ls_sum_row_gradient(tape, tiled->table,
                            (ls_row_gradient){.dy = args.terms,
                                              .cols = (int64_t)args.bucket_count * args.heads,
                                              .grains = spans->grains});
        ls_tape_release(tape, args.terms, ls_tiled_term_floats(&args));
    }
    ls_tape_release(tape, args.work, query_heads);
    ls_tape_release(tape, args.moments, 2 * query_heads);
    ls_give_gradient(tape, node->x, args.dq);
    ls_give_gradient(tape, tiled->keys, args.dk);
    ls_give_gradient(tape, tiled->values, args.dv);
}

static bool measure_samples(ls_tape *tape, ls_tiled_args *args, ls_groups queries, ls_groups keys)
{
    args->query_spans = args->key_spans = 1;
    for (int64_t s = 0; s < keys.count; s++) {
        const int64_t asking = queries.offsets[s + 1] - queries.offsets[s],
                      known = keys.offsets[s + 1] - keys.offsets[s];
        /* Past that, dropout would run out of addresses. */
        const int64_t most = ((int64_t)1 << 32) / args->heads / ls_max(1, ls_ceil_div(known, LS_KEY_RUN));
        if (!LS_REQUIRE(tape, known || !asking, "ls_tiled_attention: a sample has queries and no key") ||
            !LS_REQUIRE(tape, asking <= most,
                        "ls_tiled_attention: a sample has %ld queries; with %ld keys and %d heads it may have %ld",
                        asking, known, args->heads, most))
            return false;
        args->query_spans = (int32_t)ls_max(args->query_spans, ls_ceil_div(asking, LS_SPAN));
        args->key_spans = (int32_t)ls_max(args->key_spans, ls_ceil_div(known, LS_SPAN));
    }
    return true;
}

static bool add_bias(ls_tape *tape, ls_tiled_args *args, ls_position_bias bias)
{
    const ls_slot *slot = ls_tape_slot(tape, "ls_tiled_attention", bias.table);
    if (!slot || !LS_REQUIRE(tape, slot->cols == args->heads, "ls_tiled_attention: %s has %ld columns for %d heads",
                             bias.table->name, slot->cols, args->heads))
        return false;
    const ls_buckets buckets = {slot->rows, bias.max_distance, args->causal};
    if (!LS_REQUIRE(tape, ls_buckets_valid(buckets),
                    "ls_tiled_attention: %ld buckets cannot reach a distance of %ld; give %d to %d buckets, and a "
                    "distance beyond those that have a bucket each, up to %d",
                    buckets.count, buckets.max_distance, args->causal ? 2 : 4, LS_MOST_BUCKETS,
                    LS_MOST_BUCKET_DISTANCE))
        return false;
    const int64_t before = (int64_t)args->query_spans * LS_SPAN, count = before + (int64_t)args->key_spans * LS_SPAN;
    int32_t *by_offset = ls_tape_take(tape, count, sizeof *by_offset);
    if (by_offset)
        ls_fill_buckets(by_offset, buckets, -before, count);
    const int32_t *uploaded = ls_tape_upload(tape, by_offset, count, sizeof *by_offset);
    if (!uploaded)
        return false;
    args->table = slot->value;
    args->buckets = uploaded + before;
    args->bucket_count = (int32_t)buckets.count;
    return true;
}

ls_tensor *ls_tiled_attention(ls_tape *tape, ls_tensor *queries, ls_tensor *keys, ls_tensor *values, ls_tiled_spec spec)
{
    if (!LS_REQUIRE_VALUES(tape, queries) || !LS_REQUIRE_VALUES(tape, keys) || !LS_REQUIRE_VALUES(tape, values) ||
        !LS_REQUIRE_SAME_SHAPE(tape, keys, values) ||
        !LS_REQUIRE(tape,
                    queries->cols == keys->cols && spec.heads > 0 && keys->cols % spec.heads == 0 &&
                        keys->cols / spec.heads <= LS_MOST_HEAD_WIDTH,
                    "ls_tiled_attention needs queries and keys of one width, which the heads divide into parts of %d "
                    "at most",
                    LS_MOST_HEAD_WIDTH) ||
        !LS_REQUIRE(tape, spec.scale > 0, "ls_tiled_attention needs a scale above 0") ||
        !LS_REQUIRE_DROPOUT(tape, spec.dropout, spec.site))
        return NULL;
    const int64_t threshold = tape->pass->batch->step
                                  ? ls_min((int64_t)((double)spec.dropout * LS_DRAW_LEVELS + 0.5), LS_DRAW_LEVELS - 1)
                                  : 0;
    ls_tiled_args args = {.q = queries->value,
                          .k = keys->value,
                          .v = values->value,
                          .queries = ls_tape_offsets(tape, queries->rows->samples),
                          .keys = ls_tape_offsets(tape, keys->rows->samples),
                          .address = ls_tape_dropout_address(tape, spec.site),
                          .samples = (int32_t)keys->rows->samples.count,
                          .rows = (int32_t)queries->rows->count,
                          .heads = (int32_t)spec.heads,
                          .width = (int32_t)(keys->cols / spec.heads),
                          .threshold = (int32_t)threshold,
                          .scale = spec.scale,
                          .keep = (float)LS_DRAW_LEVELS / (float)(LS_DRAW_LEVELS - threshold),
                          .causal = spec.causal};
    const ls_shared *table = spec.bias.table;
    if (!measure_samples(tape, &args, queries->rows->samples, keys->rows->samples) ||
        (table && !add_bias(tape, &args, spec.bias)))
        return NULL;
    args.moments = ls_tape_floats(tape, 2 * queries->rows->count * spec.heads);
    ls_tensor *y = ls_tape_tensor(tape, queries->rows, values->cols,
                                  queries->wants_gradient || keys->wants_gradient || values->wants_gradient ||
                                      (table && !table->constant));
    if (!y)
        return NULL;
    args.out = y->value;
    LS_LAUNCH(tape->device, tiled_attention, &args);
    const tiled_node record = {{backward, y, queries, NULL}, keys, values, table, args};
    ls_tape_record(tape, &record.node, sizeof record);
    return y;
}
