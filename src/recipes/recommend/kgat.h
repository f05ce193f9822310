/* KGAT: docs/kgat.md. */
#pragma once

#include "recipes/recommend/graph.h"
#include "recipes/recommend/recommender.h"

enum { KGAT_MAX_LAYERS = 16 };

typedef enum kgat_aggregator { KGAT_BI, KGAT_GCN, KGAT_GRAPHSAGE } kgat_aggregator;

/* A stage for each layer, over the nodes whose rows the next one needs. */
typedef struct kgat_tower {
    int first_stage;
    const ls_shared *attention;                 /* a weight for each pair */
    const ls_shared *rows[KGAT_MAX_LAYERS + 1]; /* each layer's; the last layer's are the final vectors */
    const ls_shared *squares;                   /* for the regulariser */
} kgat_tower;

typedef struct kgat {
    recommender common;
    rec_graph graph;
    int32_t *relation_counts;
    int64_t batch;

    int depth;
    int64_t widths[KGAT_MAX_LAYERS + 1], relation_width;
    kgat_aggregator aggregator;
    float dropout, regulariser;
    const ls_shared *users, *entities, *relations, *projections;
    ls_dense first[KGAT_MAX_LAYERS], second[KGAT_MAX_LAYERS];

    kgat_tower training, whole;
    const ls_shared *triple_squares;
    int head_stage, tail_stage; /* whose items are views */
    const ls_shared *head_views, *tail_views, *edge_scores, *pair_scores, *node_totals;
} kgat;

/* kgat_plan.c: a batch of interactions, and the part of the graph that it can see. */
typedef struct kgat_plan {
    int64_t counts[KGAT_MAX_LAYERS + 1]; /* of the nodes that each layer computes, which are the first of `nodes` */
    int32_t *nodes, *place;              /* and each node's place among them, or -1 */
    int32_t (*triples)[3];               /* each sample's places: the user, the item, and another item */
    float (*uses)[3];                    /* how often each of the batch's nodes is each of those */
} kgat_plan;

int64_t kgat_plan_bytes(const kgat *k);
int64_t kgat_make_plan(const void *self, const ls_sample *first, const int64_t *indices, int64_t count, void *plan);
/* An entity from 1 to `count` - 1 that the node does not lead to. */
int32_t kgat_draw_stranger(const kgat *k, const ls_sample *sample, int64_t node, int64_t count);
ls_status kgat_check_strangers(const kgat *k);

/* kgat_layers.c: appends a tower's stages. */
void kgat_add_tower(kgat *k, kgat_tower *tower, ls_model *model);
/* One row for each item, which is a node or a view of one: its embedding. */
ls_tensor *kgat_embed_nodes(ls_tape *tape, const kgat *k);

/* kgat_relations.c: the phase that learns from triples, and the stages that work out the attention. */
void kgat_add_triple_phase(kgat *k, ls_model *model);
const ls_shared *kgat_add_attention(kgat *k, ls_model *model);
/* The loss of a stage with one item: the regulariser of a row of sums of squares. */
void kgat_regularise(ls_tape *tape, const kgat *k, const ls_shared *squares);
