#include "recipes/recommend/graph.h"

#include <stdlib.h>

#include "base/sort.h"
#include "numerics/optimise.h"

/* Edges in the order of their heads. Each is its tail above its relation. */
typedef struct edge_list {
    int64_t *next; /* where each node's next edge goes */
    uint64_t *edges;
} edge_list;

/* Without room for the edges, only counts them. */
static void add_edge(edge_list *list, int64_t head, int64_t tail, int64_t relation)
{
    const int64_t place = list->next[head]++;
    if (list->edges)
        list->edges[place] = (uint64_t)tail << 32 | (uint64_t)relation;
}

static void add_edges(edge_list *list, const rec_catalogue *c)
{
    const int64_t users = c->sizes.users, liking = c->sizes.relations - 1;
    for (int64_t user = 0; user < users; user++) {
        const ls_range rows = rec_rows(c, user, LS_TRAIN, LS_TRAIN);
        for (int64_t row = rows.begin; row < rows.end; row++) {
            add_edge(list, user, users + c->item[row], liking);
            add_edge(list, users + c->item[row], user, liking);
        }
    }
    for (const rec_triple *t = c->triples; t < c->triples + c->triple_count; t++)
        add_edge(list, users + t->head, users + t->tail, t->relation);
}

static int ascending(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void make_pairs(rec_graph *g, const edge_list *list)
{
    for (int64_t node = 0, edge = 0; node < g->nodes; node++) {
        const int64_t first = edge, end = list->next[node];
        qsort(list->edges + first, (size_t)(end - first), sizeof *list->edges, ascending);
        g->first_pair[node] = g->entity_pair[node] = (int32_t)g->pairs;
        for (; edge < end; edge++) {
            const int32_t tail = (int32_t)(list->edges[edge] >> 32);
            g->relation[edge] = (int32_t)list->edges[edge];
            if (edge > first && tail == g->tail[g->pairs - 1])
                continue;
            g->head[g->pairs] = (int32_t)node;
            g->tail[g->pairs] = tail;
            g->first_edge[g->pairs++] = (int32_t)edge;
            g->entity_pair[node] += tail < g->users;
        }
    }
    g->first_pair[g->nodes] = (int32_t)g->pairs;
    g->first_edge[g->pairs] = (int32_t)list->next[g->nodes - 1];
}

/* The views of one relation become neighbours, so that its matrix stays in the cache. */
static bool group_views(rec_views *views, int64_t edges, ls_arena *scratch)
{
    ls_keyed *keyed = ls_arena_take(scratch, 2 * views->count * (int64_t)sizeof *keyed);
    int32_t *nodes = ls_arena_take(scratch, 2 * views->count * (int64_t)sizeof *nodes);
    if (!keyed || !nodes)
        return false;
    int32_t *moved_to = nodes + views->count;
    for (int32_t view = 0; view < views->count; view++) {
        keyed[view] = (ls_keyed){views->relation[view], view};
        nodes[view] = views->node[view];
    }
    keyed = ls_sort_by_id(keyed, keyed + views->count, views->count);
    for (int32_t view = 0; view < views->count; view++) {
        views->relation[view] = keyed[view].id;
        views->node[view] = nodes[keyed[view].value];
        moved_to[keyed[view].value] = view;
    }
    for (int64_t edge = 0; edge < edges; edge++)
        views->of_edge[edge] = moved_to[views->of_edge[edge]];
    return true;
}

/* Users and items find their view of each other by their own numbers; a hash table finds the triples' views. */
static bool number_views(rec_views *views, const rec_graph *g, const int32_t *ends, const rec_catalogue *c,
                         ls_arena *arena, ls_arena *scratch)
{
    const int64_t ranked = g->users + c->sizes.items, most = ranked + c->triple_count, size = 2 * c->triple_count + 1;
    const int32_t liking = (int32_t)c->sizes.relations - 1;
    int32_t *table = ls_arena_zeroed(scratch, size * (int64_t)sizeof *table);
    views->node = ls_arena_take(arena, most * (int64_t)sizeof(int32_t));
    views->relation = ls_arena_take(arena, most * (int64_t)sizeof(int32_t));
    views->of_edge = ls_arena_take(arena, g->first_edge[g->pairs] * (int64_t)sizeof(int32_t));
    if (!table || !views->node || !views->relation || !views->of_edge)
        return false;
    for (; views->count < ranked; views->count++) {
        views->node[views->count] = (int32_t)views->count;
        views->relation[views->count] = liking;
    }
    for (int64_t pair = 0; pair < g->pairs; pair++)
        for (int64_t edge = g->first_edge[pair]; edge < g->first_edge[pair + 1]; edge++) {
            const int32_t node = ends[pair], relation = g->relation[edge];
            views->of_edge[edge] = node;
            if (relation == liking)
                continue;
            int64_t slot = (int64_t)(ls_mix((uint64_t)node << 32 | (uint64_t)relation) % (uint64_t)size);
            while (table[slot] && (views->node[table[slot]] != node || views->relation[table[slot]] != relation))
                slot = (slot + 1) % size;
            if (!table[slot]) {
                views->node[views->count] = node;
                views->relation[views->count] = relation;
                table[slot] = (int32_t)views->count++;
            }
            views->of_edge[edge] = table[slot];
        }
    const bool grouped = group_views(views, g->first_edge[g->pairs], scratch);
    ls_arena_free(scratch);
    return grouped;
}

static ls_status build(rec_graph *g, const rec_catalogue *c, ls_arena *arena, ls_arena *scratch)
{
    edge_list list = {ls_arena_zeroed(scratch, g->nodes * (int64_t)sizeof(int64_t))};
    if (!list.next)
        return LS_OUT_OF_MEMORY();
    add_edges(&list, c);
    int64_t edges = 0;
    for (int64_t node = 0; node < g->nodes; node++) {
        edges += list.next[node];
        list.next[node] = edges - list.next[node];
    }
    if (edges + g->nodes >= INT32_MAX)
        return LS_FAIL(LS_BAD_INPUT, "the graph has %ld nodes and %ld edges; together they must be below 2^31",
                       g->nodes, edges);
    list.edges = ls_arena_take(scratch, edges * (int64_t)sizeof *list.edges);
    int32_t **const arrays[] = {&g->first_pair, &g->entity_pair, &g->head, &g->tail, &g->first_edge, &g->relation};
    for (size_t i = 0; i < LS_COUNT(arrays); i++) {
        *arrays[i] = ls_arena_take(arena, ((i < 2 ? g->nodes : edges) + 1) * (int64_t)sizeof(int32_t));
        if (!*arrays[i] || !list.edges)
            return LS_OUT_OF_MEMORY();
    }
    add_edges(&list, c);
    make_pairs(g, &list);
    ls_arena_free(scratch);
    const bool numbered = number_views(&g->heads, g, g->head, c, arena, scratch) &&
                          number_views(&g->tails, g, g->tail, c, arena, scratch);
    return numbered ? LS_OK : LS_OUT_OF_MEMORY();
}

ls_status rec_graph_build(rec_graph *graph, const rec_catalogue *c, ls_arena *arena)
{
    *graph = (rec_graph){c->sizes.users, c->sizes.users + c->sizes.entities};
    ls_arena scratch = {0};
    const ls_status status = build(graph, c, arena, &scratch);
    ls_arena_free(&scratch);
    return status;
}

bool rec_graph_joins(const rec_graph *graph, int64_t head, int64_t tail)
{
    int64_t pair = graph->first_pair[head], left = graph->first_pair[head + 1] - pair;
    for (; left > 1; left -= left / 2)
        pair += graph->tail[pair + left / 2] <= tail ? left / 2 : 0;
    return left && graph->tail[pair] == tail;
}

void rec_graph_even_weights(const rec_graph *g, int32_t *counts, float *weights)
{
    for (int64_t node = 0; node < g->nodes; node++) {
        const int64_t first = g->first_edge[g->first_pair[node]], end = g->first_edge[g->first_pair[node + 1]];
        for (int64_t edge = first; edge < end; edge++)
            counts[g->relation[edge]]++;
        for (int64_t pair = g->first_pair[node]; pair < g->first_pair[node + 1]; pair++) {
            weights[pair] = 0;
            for (int64_t edge = g->first_edge[pair]; edge < g->first_edge[pair + 1]; edge++)
                weights[pair] += 1 / (float)counts[g->relation[edge]];
        }
        for (int64_t edge = first; edge < end; edge++)
            counts[g->relation[edge]] = 0;
    }
}
