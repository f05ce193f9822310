/* KGAT's layers. An item of their stages is a node: one of a batch's plan, or without a plan of the whole graph.
 * No call has two ops among its arguments, since C leaves their order open. */
#include <string.h>

#include "recipes/recommend/kgat.h"

#include "lockstep/contrast.h"

enum { NODE_GRAIN = 128 };

static const kgat_tower *tower_of(const kgat *k, int stage)
{
    return stage >= k->whole.first_stage ? &k->whole : &k->training;
}

/* From 1. */
static int layer_of(const kgat *k, int stage)
{
    return stage - tower_of(k, stage)->first_stage + 1;
}

static int64_t node_of(const kgat *k, const ls_sample *sample)
{
    const int32_t *nodes = sample->plan                     ? ((const kgat_plan *)sample->plan)->nodes
                           : sample->stage == k->head_stage ? k->graph.heads.node
                           : sample->stage == k->tail_stage ? k->graph.tails.node
                                                            : NULL;
    return nodes ? nodes[sample->index] : sample->index;
}

/* Users and entities have a table each, so a node's embedding is a bag of one from one of them. */

static int64_t is_user(const void *self, const ls_sample *sample)
{
    return node_of(self, sample) < ((const kgat *)self)->graph.users;
}

static int64_t is_entity(const void *self, const ls_sample *sample)
{
    return !is_user(self, sample);
}

static void fill_user(const void *self, const ls_sample *sample, int32_t *id)
{
    if (is_user(self, sample))
        *id = (int32_t)node_of(self, sample);
}

static void fill_entity(const void *self, const ls_sample *sample, int32_t *id)
{
    if (is_entity(self, sample))
        *id = (int32_t)(node_of(self, sample) - ((const kgat *)self)->graph.users);
}

ls_tensor *kgat_embed_nodes(ls_tape *tape, const kgat *k)
{
    ls_tensor *user = ls_embedding_bag(tape, ls_ids(tape, (ls_lengths){.of = is_user}, fill_user), k->users, NULL);
    return ls_add(tape, user,
                  ls_embedding_bag(tape, ls_ids(tape, (ls_lengths){.of = is_entity}, fill_entity), k->entities, NULL));
}

static ls_range pairs_of(const kgat *k, const ls_sample *sample, bool to_users)
{
    const rec_graph *g = &k->graph;
    const int64_t node = node_of(k, sample);
    return to_users ? (ls_range){g->first_pair[node], g->entity_pair[node]}
                    : (ls_range){g->entity_pair[node], g->first_pair[node + 1]};
}

static void write_pairs(ls_range pairs, int32_t *ids)
{
    for (int64_t pair = pairs.begin; pair < pairs.end; pair++)
        *ids++ = (int32_t)pair;
}

/* The neighbours' rows in the layer below. */
static void write_tails(const kgat *k, const ls_sample *sample, bool to_users, int32_t *ids)
{
    const ls_range pairs = pairs_of(k, sample, to_users);
    const bool embeddings = layer_of(k, (int)sample->stage) == 1;
    const int32_t *place = sample->plan && !embeddings ? ((const kgat_plan *)sample->plan)->place : NULL;
    const int32_t offset = embeddings && !to_users ? (int32_t)k->graph.users : 0;
    const int64_t count = pairs.end - pairs.begin;
    memcpy(ids, k->graph.tail + pairs.begin, (size_t)count * sizeof *ids);
    for (int64_t i = 0; place && i < count; i++)
        ids[i] = place[ids[i]];
    for (int64_t i = 0; offset && i < count; i++)
        ids[i] -= offset;
}

// clang-format off
static int64_t count_users(const void *k, const ls_sample *s) { return pairs_of(k, s, true).end - pairs_of(k, s, true).begin; }
static int64_t count_entities(const void *k, const ls_sample *s) { return pairs_of(k, s, false).end - pairs_of(k, s, false).begin; }
static void fill_user_pairs(const void *k, const ls_sample *s, int32_t *ids) { write_pairs(pairs_of(k, s, true), ids); }
static void fill_entity_pairs(const void *k, const ls_sample *s, int32_t *ids) { write_pairs(pairs_of(k, s, false), ids); }
static void fill_user_tails(const void *k, const ls_sample *s, int32_t *ids) { write_tails(k, s, true, ids); }
static void fill_entity_tails(const void *k, const ls_sample *s, int32_t *ids) { write_tails(k, s, false, ids); }
// clang-format on

static ls_tensor *sum_neighbours(ls_tape *tape, const kgat_tower *tower, const ls_shared *table, bool users)
{
    const ls_lengths lengths = {.of = users ? count_users : count_entities};
    ls_tensor *weights =
        ls_embedding(tape, ls_ids(tape, lengths, users ? fill_user_pairs : fill_entity_pairs), tower->attention);
    return ls_embedding_bag(tape, ls_ids(tape, lengths, users ? fill_user_tails : fill_entity_tails), table, weights);
}

/* A layer's nodes are the first of the layer below. */
static void fill_place(const void *self, const ls_sample *sample, int32_t *id)
{
    *id = (int32_t)sample->index;
}

static ls_tensor *own_row(ls_tape *tape, const kgat *k, const kgat_tower *tower, int layer)
{
    return layer ? ls_embedding(tape, ls_ids(tape, (ls_lengths){.each = 1}, fill_place), tower->rows[layer])
                 : kgat_embed_nodes(tape, k);
}

static ls_tensor *aggregate(ls_tape *tape, const kgat *k, int layer, ls_tensor *own, ls_tensor *around)
{
    ls_tensor *joined = k->aggregator == KGAT_GRAPHSAGE ? ls_concat(tape, own, around) : ls_add(tape, own, around);
    ls_tensor *y = ls_activate(tape, ls_linear(tape, joined, k->first[layer - 1]), LS_LEAKY_RELU);
    if (k->aggregator != KGAT_BI)
        return y;
    return ls_add(
        tape, y,
        ls_activate(tape, ls_linear(tape, ls_multiply(tape, own, around), k->second[layer - 1]), LS_LEAKY_RELU));
}

static void fill_uses(const void *self, const ls_sample *sample, float *uses)
{
    memcpy(uses, ((const kgat_plan *)sample->plan)->uses[sample->index], 3 * sizeof *uses);
}

static void forward(ls_tape *tape, const void *self)
{
    const kgat *k = self;
    const kgat_tower *tower = tower_of(k, ls_stage_of(tape));
    const int layer = layer_of(k, ls_stage_of(tape));
    ls_tensor *own = own_row(tape, k, tower, layer - 1);
    ls_tensor *around = sum_neighbours(tape, tower, layer > 1 ? tower->rows[layer - 1] : k->users, true);
    around = ls_add(tape, around, sum_neighbours(tape, tower, layer > 1 ? tower->rows[layer - 1] : k->entities, false));
    ls_tensor *y = ls_dropout(tape, aggregate(tape, k, layer, own, around), k->dropout, 0);
    if (layer < k->depth) {
        ls_emit(tape, y, tower->rows[layer]);
        return;
    }
    ls_tensor *final = layer == 1 ? own : kgat_embed_nodes(tape, k);
    for (int below = 1; below <= layer; below++)
        final = ls_concat(tape, final, ls_unit_rows(tape, below < layer ? own_row(tape, k, tower, below) : y));
    ls_emit(tape, final, tower->rows[layer]);
    if (tower->squares) {
        ls_tensor *uses = ls_input(tape, (ls_lengths){.each = 1}, 3, fill_uses);
        ls_emit(tape, ls_multiply(tape, uses, ls_dot(tape, final, final)), tower->squares);
    }
}

/* The tower of training has the model's first stages. */
static int64_t count_nodes(const void *plan, int stage)
{
    return ((const kgat_plan *)plan)->counts[stage + 1];
}

void kgat_add_tower(kgat *k, kgat_tower *tower, ls_model *model)
{
    const bool training = tower == &k->training;
    const int64_t ranked = k->graph.users + k->common.sizes.items;
    int64_t final_width = k->widths[0];
    for (int layer = 1; layer <= k->depth; layer++) {
        const int64_t nodes = layer < k->depth ? k->graph.nodes : training ? ls_min(ranked, 3 * k->batch) : ranked;
        const int stage = ls_stage(model, (ls_stage_spec){forward, .items = nodes, .grain = NODE_GRAIN,
                                                          .count = training ? count_nodes : NULL});
        tower->first_stage = stage - layer + 1;
        final_width += k->widths[layer];
        tower->rows[layer] = ls_gathered(model, layer < k->depth ? k->widths[layer] : final_width);
    }
    tower->squares = training ? ls_summed(model, 3) : NULL;
}
