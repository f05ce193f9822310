/* RecBole's filters, in its order. Each clears `wanted` on the rows that it drops. */
#include <stdlib.h>
#include <string.h>

#include "recipes/recommend/intervals.h"
#include "recipes/recommend/loading/loading.h"

/* Gives whether any row went. */
static bool compact(rec_loading *l)
{
    const int64_t before = l->row_count;
    l->row_count = 0;
    for (int64_t i = 0; i < before; i++)
        if (l->rows[i].wanted)
            l->rows[l->row_count++] = l->rows[i];
    return l->row_count < before;
}

static int by_time(const void *a, const void *b)
{
    const int order = rec_compare_times(a, b);
    return order ? order : ((const rec_row *)a)->place - ((const rec_row *)b)->place;
}

/* The rows stay sorted, since RecBole numbers ids by that order. */
static ls_status drop_duplicates(rec_loading *l)
{
    if (ls_text_is(l->settings, "rm-dup-inter", "none"))
        return LS_OK;
    if (l->timed && ls_switch(l->settings, "duplicates-by-time"))
        qsort(l->rows, (size_t)l->row_count, sizeof *l->rows, by_time);
    int32_t *order, *last_user = rec_table_by_id(l, REC_ITEM);
    int64_t *starts;
    LS_TRY(last_user ? rec_group_by_user(l, l->tokens[REC_USER]->count, &order, &starts) : LS_OUT_OF_MEMORY());
    const bool keep_last = ls_text_is(l->settings, "rm-dup-inter", "last");
    for (int64_t i = 0; i < l->row_count; i++) {
        rec_row *row = &l->rows[order[keep_last ? l->row_count - 1 - i : i]];
        row->wanted &= last_user[row->id[REC_ITEM]] != row->id[REC_USER];
        last_user[row->id[REC_ITEM]] = row->id[REC_USER];
    }
    return LS_OK;
}

static ls_status drop_unlisted(rec_loading *l, rec_space space)
{
    if (!l->sides[space].loaded || !ls_switch(l->settings, "filter-inter-by-user-or-item"))
        return LS_OK;
    for (rec_row *row = l->rows; row < l->rows + l->row_count; row++)
        row->wanted = rec_is_listed(&l->sides[space], row->id[space]);
    compact(l);
    if (l->row_count)
        return LS_OK;
    return LS_FAIL(LS_BAD_INPUT, "filter_inter_by_user_or_item leaves no interactions: none has an id that is in %s%s",
                   rec_companion(l, space == REC_USER ? "user" : "item").text,
                   ls_is_set(l->settings, "val-interval") ? " and passes val_interval" : "");
}

/* How often each id of two spaces occurs, and how often it may. */
typedef struct census {
    const char *setting[2];
    rec_space first;
    int32_t *counts[2];
    rec_intervals allowed[2];
    bool dropped[2];
} census;

static ls_status clear_census(census *c, rec_loading *l)
{
    for (int i = 0; i < 2; i++) {
        rec_parse_intervals(&c->allowed[i], ls_structure(l->settings, c->setting[i]));
        if (!c->counts[i] && !(c->counts[i] = rec_table_by_id(l, c->first + i)))
            return LS_OUT_OF_MEMORY();
        memset(c->counts[i], 0, (size_t)l->tokens[c->first + i]->count * sizeof *c->counts[i]);
    }
    return LS_OK;
}

static bool passes(census *c, int which, int32_t id)
{
    const bool within = rec_within(&c->allowed[which], c->counts[which][id]);
    c->dropped[which] |= !within;
    return within;
}

static ls_status refuse_census(const census *c, const rec_loading *l, int64_t before, const char *things)
{
    const bool both = c->dropped[0] && c->dropped[1];
    return LS_FAIL(LS_BAD_INPUT, "--%s %s%s%s%s%s leave%s none of the %ld %s; widen the filter",
                   c->setting[!c->dropped[0]], ls_text(l->settings, c->setting[!c->dropped[0]]), both ? " and --" : "",
                   both ? c->setting[1] : "", both ? " " : "", both ? ls_text(l->settings, c->setting[1]) : "",
                   both ? "" : "s", before, things);
}

static ls_status drop_by_row_counts(rec_loading *l)
{
    census c = {{"user-inter-num-interval", "item-inter-num-interval"}, REC_USER};
    const int64_t before = l->row_count;
    do {
        LS_TRY(clear_census(&c, l));
        for (const rec_row *row = l->rows; row < l->rows + l->row_count; row++)
            for (int i = 0; i < 2; i++)
                c.counts[i][row->id[i]]++;
        for (rec_row *row = l->rows; row < l->rows + l->row_count; row++)
            for (int i = 0; i < 2; i++)
                row->wanted &= passes(&c, i, row->id[i]);
        for (int i = 0; i < 2; i++)
            for (int32_t id = 1; id < l->sides[i].count; id++)
                l->sides[i].kept[id] &= c.counts[i][id] >= c.allowed[i].at[0].low &&
                                        (!c.counts[i][id] || rec_within(&c.allowed[i], c.counts[i][id]));
    } while (compact(l));
    return l->row_count ? LS_OK : refuse_census(&c, l, before, "interactions");
}

/* Leaves the entities' counts in `c`. */
static ls_status drop_by_triple_counts(rec_loading *l, census *c)
{
    const int64_t first = l->triple_count;
    if (!first)
        return LS_FAIL(LS_BAD_INPUT, "val_interval leaves no triples of %s", rec_companion(l, "kg").text);
    int64_t before;
    do {
        LS_TRY(clear_census(c, l));
        const rec_triple *end = l->triples + (before = l->triple_count);
        for (const rec_triple *t = l->triples; t < end; t++) {
            c->counts[0][t->head]++;
            c->counts[0][t->tail]++;
            c->counts[1][t->relation]++;
        }
        l->triple_count = 0;
        for (const rec_triple *t = l->triples; t < end; t++)
            if (passes(c, 0, t->head) && passes(c, 0, t->tail) && passes(c, 1, t->relation))
                l->triples[l->triple_count++] = *t;
    } while (l->triple_count < before);
    return l->triple_count ? LS_OK : refuse_census(c, l, first, "triples");
}

static ls_status drop_unlinked(rec_loading *l, const int32_t *entity_counts)
{
    if (!(l->entity_of = rec_table_by_id(l, REC_ITEM)))
        return LS_OUT_OF_MEMORY();
    for (const struct rec_link *link = l->links; link < l->links + l->link_count; link++)
        l->entity_of[link->item] = entity_counts[link->entity] ? link->entity : 0;
    const int32_t example = l->rows->id[REC_ITEM];
    for (rec_row *row = l->rows; row < l->rows + l->row_count; row++)
        row->wanted = l->entity_of[row->id[REC_ITEM]] != 0;
    compact(l);
    if (l->row_count)
        return LS_OK;
    return LS_FAIL(LS_BAD_INPUT,
                   "%s leaves no interactions: it links none of their items (such as \"%s\") to an entity of the graph "
                   "(such as \"%s\"). Its first link is \"%s\" to \"%s\"",
                   rec_companion(l, "link").text, ls_name(l->tokens[REC_ITEM], example),
                   ls_name(l->tokens[REC_ENTITY], l->triples->head), ls_name(l->tokens[REC_ITEM], l->links->item),
                   ls_name(l->tokens[REC_ENTITY], l->links->entity));
}

ls_status rec_filter(rec_loading *l)
{
    LS_TRY(drop_duplicates(l));
    compact(l);
    if (!l->row_count)
        return LS_FAIL(LS_BAD_INPUT, "%s leaves none of the %ld interactions; widen the filter",
                       ls_settings_entry(l->settings, "val-interval")->origin, l->rows_read);
    LS_TRY(drop_unlisted(l, REC_USER));
    LS_TRY(drop_unlisted(l, REC_ITEM));
    LS_TRY(drop_by_row_counts(l));
    if (l->kind == REC_SEQUENTIAL)
        return LS_OK;
    census c = {{"entity-kg-num-interval", "relation-kg-num-interval"}, REC_ENTITY};
    LS_TRY(drop_by_triple_counts(l, &c));
    return drop_unlinked(l, c.counts[0]);
}
