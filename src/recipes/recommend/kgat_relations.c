/* The parts of KGAT that look at an edge through its relation's matrix: learning from triples, and the attention.
 * No call has two ops among its arguments, since C leaves their order open. */
#include "recipes/recommend/kgat.h"

enum { PAIR_GRAIN = 4096, NODE_GRAIN = 256 };

static const ls_lengths one_row = {.each = 1};

static const rec_triple *triple_of(const void *self, const ls_sample *sample)
{
    return &((const kgat *)self)->common.catalogue.triples[sample->index];
}

// clang-format off
static void fill_head(const void *self, const ls_sample *sample, int32_t *id) { *id = triple_of(self, sample)->head; }
static void fill_relation(const void *self, const ls_sample *sample, int32_t *id) { *id = triple_of(self, sample)->relation; }
static void fill_tail(const void *self, const ls_sample *sample, int32_t *id) { *id = triple_of(self, sample)->tail; }
static void fill_index(const void *self, const ls_sample *sample, int32_t *id) { *id = (int32_t)sample->index; }
// clang-format on

static void fill_false_tail(const void *self, const ls_sample *sample, int32_t *id)
{
    const kgat *k = self;
    *id = kgat_draw_stranger(k, sample, k->graph.users + triple_of(k, sample)->head, k->common.sizes.entities);
}

static ls_tensor *project(ls_tape *tape, const kgat *k, ls_tensor *ids, ls_tensor *relation)
{
    return ls_transform(tape, ls_embedding(tape, ids, k->entities), relation, k->projections);
}

static ls_tensor *squared_length(ls_tape *tape, ls_tensor *x)
{
    return ls_dot(tape, x, x);
}

static void learn_triples(ls_tape *tape, const void *self)
{
    const kgat *k = self;
    ls_tensor *relation = ls_ids(tape, one_row, fill_relation);
    ls_tensor *head = project(tape, k, ls_ids(tape, one_row, fill_head), relation);
    ls_tensor *tail = project(tape, k, ls_ids(tape, one_row, fill_tail), relation);
    ls_tensor *false_tail = project(tape, k, ls_ids(tape, one_row, fill_false_tail), relation);
    ls_tensor *shift = ls_embedding(tape, relation, k->relations);
    ls_tensor *expected = ls_add(tape, head, shift);
    ls_tensor *near = squared_length(tape, ls_subtract(tape, expected, tail));
    ls_tensor *far = squared_length(tape, ls_subtract(tape, expected, false_tail));
    ls_loss(tape, ls_activate(tape, ls_subtract(tape, near, far), LS_SOFTPLUS));

    ls_tensor *squares = squared_length(tape, head), *const others[] = {shift, tail, false_tail};
    for (size_t i = 0; i < LS_COUNT(others); i++)
        squares = ls_concat(tape, squares, squared_length(tape, others[i]));
    ls_emit(tape, squares, k->triple_squares);
}

/* The sum of the roots, as x / sqrt(x), which is safe at 0. */
void kgat_regularise(ls_tape *tape, const kgat *k, const ls_shared *squares)
{
    ls_tensor *x = ls_embedding(tape, ls_ids(tape, one_row, fill_index), squares);
    ls_loss(tape, ls_scale(tape, ls_dot(tape, x, ls_activate(tape, x, LS_INVERSE_ROOT)), k->regulariser));
}

static void regularise_triples(ls_tape *tape, const void *self)
{
    kgat_regularise(tape, self, ((const kgat *)self)->triple_squares);
}

void kgat_add_triple_phase(kgat *k, ls_model *model)
{
    ls_phase(model, (ls_phase_spec){LS_TRAINING, "triples", k->common.catalogue.triple_count});
    ls_stage(model, (ls_stage_spec){learn_triples});
    k->triple_squares = ls_summed(model, 4);
    ls_stage(model, (ls_stage_spec){regularise_triples, .items = 1});
}

/* The attention: a softmax over each node's pairs, where a pair's score is the sum of its edges'. */

static const rec_graph *graph_of(const void *self)
{
    return &((const kgat *)self)->graph;
}

static int64_t count_edges(const void *self, const ls_sample *pair)
{
    return graph_of(self)->first_edge[pair->index + 1] - graph_of(self)->first_edge[pair->index];
}

static void fill_edges(const void *self, const ls_sample *pair, int32_t *ids)
{
    for (int32_t i = (int32_t)count_edges(self, pair) - 1; i >= 0; i--)
        ids[i] = graph_of(self)->first_edge[pair->index] + i;
}

// clang-format off
static void fill_head_view(const void *k, const ls_sample *edge, int32_t *id) { *id = graph_of(k)->heads.of_edge[edge->index]; }
static void fill_tail_view(const void *k, const ls_sample *edge, int32_t *id) { *id = graph_of(k)->tails.of_edge[edge->index]; }
static void fill_head_relation(const void *k, const ls_sample *view, int32_t *id) { *id = graph_of(k)->heads.relation[view->index]; }
static void fill_tail_relation(const void *k, const ls_sample *view, int32_t *id) { *id = graph_of(k)->tails.relation[view->index]; }
// clang-format on

static void fill_pair_head(const void *self, const ls_sample *pair, int32_t *id)
{
    *id = graph_of(self)->head[pair->index];
}

static int64_t count_pairs(const void *self, const ls_sample *node)
{
    return graph_of(self)->first_pair[node->index + 1] - graph_of(self)->first_pair[node->index];
}

static void fill_pairs(const void *self, const ls_sample *node, int32_t *ids)
{
    for (int32_t i = (int32_t)count_pairs(self, node) - 1; i >= 0; i--)
        ids[i] = graph_of(self)->first_pair[node->index] + i;
}

static void view_heads(ls_tape *tape, const void *self)
{
    const kgat *k = self;
    ls_tensor *relation = ls_ids(tape, one_row, fill_head_relation);
    ls_tensor *head = ls_transform(tape, kgat_embed_nodes(tape, k), relation, k->projections);
    ls_emit(tape, ls_activate(tape, ls_add(tape, head, ls_embedding(tape, relation, k->relations)), LS_TANH),
            k->head_views);
}

static void view_tails(ls_tape *tape, const void *self)
{
    const kgat *k = self;
    ls_tensor *relation = ls_ids(tape, one_row, fill_tail_relation);
    ls_emit(tape, ls_transform(tape, kgat_embed_nodes(tape, k), relation, k->projections), k->tail_views);
}

static void score_edges(ls_tape *tape, const void *self)
{
    const kgat *k = self;
    ls_tensor *heads = ls_ids(tape, one_row, fill_head_view), *tails = ls_ids(tape, one_row, fill_tail_view);
    ls_emit(tape, ls_embedding_dot(tape, tails, k->tail_views, heads, k->head_views), k->edge_scores);
}

static void score_pairs(ls_tape *tape, const void *self)
{
    const kgat *k = self;
    ls_tensor *scores = ls_embedding(tape, ls_ids(tape, (ls_lengths){.of = count_edges}, fill_edges), k->edge_scores);
    ls_emit(tape, ls_pool(tape, scores), k->pair_scores);
}

static void total_nodes(ls_tape *tape, const void *self)
{
    const kgat *k = self;
    ls_tensor *scores = ls_embedding(tape, ls_ids(tape, (ls_lengths){.of = count_pairs}, fill_pairs), k->pair_scores);
    ls_emit(tape, ls_log_sum_exp(tape, scores), k->node_totals);
}

static void weigh_pairs(ls_tape *tape, const void *self)
{
    const kgat *k = self;
    ls_tensor *score = ls_embedding(tape, ls_ids(tape, one_row, fill_index), k->pair_scores);
    ls_tensor *total = ls_embedding(tape, ls_ids(tape, one_row, fill_pair_head), k->node_totals);
    ls_emit(tape, ls_activate(tape, ls_subtract(tape, score, total), LS_EXP), k->whole.attention);
}

const ls_shared *kgat_add_attention(kgat *k, ls_model *model)
{
    const rec_graph *g = &k->graph;
    k->head_stage = ls_stage(model, (ls_stage_spec){view_heads, .items = g->heads.count, .grain = NODE_GRAIN});
    k->head_views = ls_gathered(model, k->relation_width);
    k->tail_stage = ls_stage(model, (ls_stage_spec){view_tails, .items = g->tails.count, .grain = NODE_GRAIN});
    k->tail_views = ls_gathered(model, k->relation_width);
    ls_stage(model, (ls_stage_spec){score_edges, .items = g->first_edge[g->pairs], .grain = PAIR_GRAIN});
    k->edge_scores = ls_gathered(model, 1);
    ls_stage(model, (ls_stage_spec){score_pairs, .items = g->pairs, .grain = PAIR_GRAIN});
    k->pair_scores = ls_gathered(model, 1);
    ls_stage(model, (ls_stage_spec){total_nodes, .items = g->nodes, .grain = NODE_GRAIN});
    k->node_totals = ls_gathered(model, 1);
    ls_stage(model, (ls_stage_spec){weigh_pairs, .items = g->pairs, .grain = PAIR_GRAIN});
    return ls_gathered(model, 1);
}
