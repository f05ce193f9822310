/* A batch's negatives and its receptive field: the nodes within as many edges as there are layers. */
#include <string.h>

#include "recipes/recommend/kgat.h"

int32_t kgat_draw_stranger(const kgat *k, const ls_sample *sample, int64_t node, int64_t count)
{
    for (uint32_t draw = 0;; draw++) {
        const int32_t entity = rec_random_id(sample, 0, draw, count);
        if (!rec_graph_joins(&k->graph, node, k->graph.users + entity))
            return entity;
    }
}

ls_status kgat_check_strangers(const kgat *k)
{
    const rec_graph *g = &k->graph;
    for (int64_t node = 0; node < g->nodes; node++) {
        const int64_t known = g->first_pair[node + 1] - g->entity_pair[node];
        if (node < g->users && known >= k->common.sizes.items - 1)
            return LS_FAIL(LS_BAD_INPUT,
                           "the user %s has every item, so there is none to rank below them; filter that user out",
                           ls_name(k->common.catalogue.user_tokens, (int32_t)node));
        if (known >= k->common.sizes.entities - 1)
            return LS_FAIL(LS_BAD_INPUT,
                           "one head of the .kg file leads to every entity, so it has no false tail to learn from");
    }
    return LS_OK;
}

int64_t kgat_plan_bytes(const kgat *k)
{
    return (int64_t)sizeof(kgat_plan) + (2 * k->graph.nodes + 3 * k->batch + 9 * k->batch) * (int64_t)sizeof(int32_t);
}

static void include(kgat_plan *plan, int64_t *count, int64_t node)
{
    if (plan->place[node] < 0) {
        plan->place[node] = (int32_t)*count;
        plan->nodes[(*count)++] = (int32_t)node;
    }
}

/* Nodes with many edges are met first. Mixing them in gives all grains about as much work. */
static void spread_out(kgat_plan *plan, int64_t first, int64_t end)
{
    for (int64_t i = first + 1; i < end; i++) {
        const int64_t other =
            first + (int64_t)((uint64_t)((uint32_t)i * 0x9E3779B9U) * (uint64_t)(i - first + 1) >> 32);
        const int32_t node = plan->nodes[i];
        plan->place[plan->nodes[i] = plan->nodes[other]] = (int32_t)i;
        plan->place[plan->nodes[other] = node] = (int32_t)other;
    }
}

int64_t kgat_make_plan(const void *self, const ls_sample *first, const int64_t *indices, int64_t count, void *memory)
{
    const kgat *k = self;
    const rec_graph *g = &k->graph;
    kgat_plan *plan = memory;
    plan->nodes = (int32_t *)(plan + 1);
    plan->place = memset(plan->nodes + g->nodes, -1, (size_t)g->nodes * sizeof(int32_t));
    plan->triples = (void *)(plan->place + g->nodes);
    plan->uses = (void *)(plan->triples + k->batch);

    int64_t nodes = 0;
    ls_sample sample = *first;
    for (int64_t i = 0; i < count; i++) {
        sample.index = indices[i];
        const rec_sample s = rec_sample_of(&k->common, LS_TRAIN, sample.index);
        plan->triples[i][0] = s.user;
        plan->triples[i][1] = (int32_t)g->users + k->common.catalogue.item[s.row];
        plan->triples[i][2] = (int32_t)g->users + kgat_draw_stranger(k, &sample, s.user, k->common.sizes.items);
        for (int role = 0; role < 3; role++)
            include(plan, &nodes, plan->triples[i][role]);
    }
    spread_out(plan, 0, nodes);
    memset(plan->uses, 0, (size_t)nodes * sizeof *plan->uses);
    for (int64_t i = 0; i < count; i++)
        for (int role = 0; role < 3; role++) {
            plan->triples[i][role] = plan->place[plan->triples[i][role]];
            plan->uses[plan->triples[i][role]][role] += 1;
        }

    plan->counts[k->depth] = nodes;
    for (int64_t layer = k->depth - 1, visited = 0; layer >= 1; layer--) {
        for (; visited < plan->counts[layer + 1]; visited++)
            for (int64_t pair = g->first_pair[plan->nodes[visited]]; pair < g->first_pair[plan->nodes[visited] + 1];
                 pair++)
                include(plan, &nodes, g->tail[pair]);
        spread_out(plan, visited, nodes);
        plan->counts[layer] = nodes;
    }
    return count;
}
