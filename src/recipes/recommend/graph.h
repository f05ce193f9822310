/* KGAT's graph: users, then entities, of which the items are the first. */
#pragma once

#include "recipes/recommend/catalogue.h"

/* The distinct (node, relation) at one end of the edges. Far fewer than the edges, so each is worked out once. */
typedef struct rec_views {
    int64_t count;
    int32_t *node, *relation;
    int32_t *of_edge;
} rec_views;

/* A pair is a head and a tail that one edge or more join. A node's pairs are in the order of their tails, so those that
 * lead to users come first. */
typedef struct rec_graph {
    int64_t users, nodes, pairs;
    int32_t *first_pair;  /* of each node, and then the total */
    int32_t *entity_pair; /* each node's first that leads to an entity */
    int32_t *head, *tail; /* of each pair */
    int32_t *first_edge;  /* of each pair, and then the total */
    int32_t *relation;    /* of each edge */
    rec_views heads, tails;
} rec_graph;

/* From the training rows, both ways, and the triples, from head to tail. */
ls_status rec_graph_build(rec_graph *graph, const rec_catalogue *c, ls_arena *arena);
bool rec_graph_joins(const rec_graph *graph, int64_t head, int64_t tail);
/* For each pair: the sum over its edges of 1 / (the edges that leave its head with that relation).
 * `counts` has a zero for each relation, and is left so. */
void rec_graph_even_weights(const rec_graph *graph, int32_t *counts, float *weights);
