/* Ids as RecBole gives them, so that its classes can load our weights: by first appearance, after the filters. */
#include <string.h>

#include "recipes/recommend/loading/loading.h"

typedef struct numbering {
    const ls_names *old;
    ls_names *new;
    int32_t *id; /* by old id */
} numbering;

static bool admit(const numbering *n, int32_t old)
{
    return n->id[old] || (n->id[old] = ls_names_add(n->new, ls_name(n->old, old)));
}

/* Gives the new id of each old one. */
static ls_status number_space(rec_loading *l, rec_space space, ls_names **out, int32_t **new_id)
{
    const numbering n = {l->tokens[space], *out = ls_names_new(), *new_id = rec_table_by_id(l, space)};
    const rec_side *side = &l->sides[space];
    bool ok = n.new &&n.id;
    /* Items without a link, which only the .item file can hold, come first. */
    for (int32_t id = 1; ok && space == REC_ITEM && l->entity_of && id < side->count; id++)
        ok = !side->kept[id] || l->entity_of[id] || admit(&n, id);
    for (rec_row *row = l->rows; ok && row < l->rows + l->row_count; row++) {
        ok = admit(&n, row->id[space]);
        row->id[space] = n.id[row->id[space]];
    }
    for (int32_t id = 1; ok && id < side->count; id++)
        ok = !side->kept[id] || admit(&n, id);
    return ok ? LS_OK : LS_OUT_OF_MEMORY();
}

static int32_t id_or_next(int32_t *id, int64_t *count)
{
    return *id ? *id : (*id = (int32_t)(*count)++);
}

/* A sum, so that the order in which the tokens were read does not count. */
static uint64_t hash_ids(const rec_loading *l, rec_space space, const int32_t *new_id)
{
    uint64_t sum = 0;
    for (int32_t old = 1; old < l->tokens[space]->count; old++) {
        const char *token = ls_name(l->tokens[space], old);
        if (new_id[old])
            sum += ls_fingerprint(token, strlen(token), ls_fingerprint(&new_id[old], sizeof *new_id, space));
    }
    return sum;
}

static ls_status number_graph(rec_loading *l, rec_catalogue *c, const int32_t *item_id)
{
    const bool reversed = ls_switch(l->settings, "kg-reverse-r");
    const int64_t count = l->triple_count;
    int32_t *entity_id = rec_table_by_id(l, REC_ENTITY), *relation_id = rec_table_by_id(l, REC_RELATION);
    c->triple_count = reversed ? 2 * count : count;
    c->triples = ls_arena_take(&c->arena, c->triple_count * (int64_t)sizeof *c->triples);
    if (!entity_id || !relation_id || !c->triples)
        return LS_OUT_OF_MEMORY();
    for (const struct rec_link *link = l->links; link < l->links + l->link_count; link++)
        if (item_id[link->item] && l->entity_of[link->item] == link->entity)
            entity_id[link->entity] = item_id[link->item];
    c->sizes.entities = c->sizes.items;
    c->sizes.relations = 1;
    for (int64_t i = 0; i < count; i++) {
        c->triples[i].head = id_or_next(&entity_id[l->triples[i].head], &c->sizes.entities);
        c->triples[i].relation = id_or_next(&relation_id[l->triples[i].relation], &c->sizes.relations);
    }
    const int32_t named = (int32_t)c->sizes.relations - 1;
    for (int64_t i = 0; i < count; i++) {
        rec_triple *t = &c->triples[i];
        t->tail = id_or_next(&entity_id[l->triples[i].tail], &c->sizes.entities);
        if (reversed)
            t[count] = (rec_triple){t->tail, t->relation + named, t->head};
    }
    c->sizes.relations += (reversed ? named : 0) + 1;
    l->graph_ids = hash_ids(l, REC_ENTITY, entity_id) + hash_ids(l, REC_RELATION, relation_id);
    return LS_OK;
}

ls_status rec_number(rec_loading *l, rec_catalogue *c)
{
    int32_t *user_id, *item_id;
    LS_TRY(number_space(l, REC_USER, &c->user_tokens, &user_id));
    LS_TRY(number_space(l, REC_ITEM, &c->item_tokens, &item_id));
    c->sizes = (rec_sizes){c->user_tokens->count, c->item_tokens->count};
    return l->kind == REC_KNOWLEDGE ? number_graph(l, c, item_id) : LS_OK;
}
