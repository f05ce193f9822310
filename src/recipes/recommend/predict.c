/* `predict`: the best items for one user, for a list of items just seen, or for all users. */
#include <errno.h>
#include <string.h>

#include "base/files.h"
#include "data/cell.h"
#include "recipes/recommend/recommender.h"

enum { QUERIES_AT_ONCE = 256 };

typedef struct printer {
    const recommender *r;
    FILE *out;
    bool json, many;
    char separator;
} printer;

ls_status rec_recall_catalogue(recommender *r, rec_kind kind, const ls_settings *settings, const ls_assets *assets)
{
    if (r->catalogue.bounds)
        return LS_OK;
    r->kind = kind;
    /* The run's assets are there already, so loading leaves them as they are. */
    LS_TRY(ls_is_set(settings, "data") ? rec_load(&r->catalogue, kind, settings, (ls_assets *)assets, &(ls_dataset){0})
                                       : rec_read(&r->catalogue, assets));
    r->sizes = r->catalogue.sizes;
    if (kind == REC_KNOWLEDGE && r->sizes.relations < 2)
        return LS_FAIL(LS_BAD_INPUT, "the run's attachment.bin has no graph, so it is another run's; copy it again");
    return LS_OK;
}

static int64_t count_left_out(const void *self, const ls_sample *sample)
{
    const recommender *r = self;
    return 1 + (r->include_seen ? 0 : r->queries[sample->index].seen_count);
}

static void fill_left_out(const void *self, const ls_sample *sample, int32_t *ids)
{
    const recommender *r = self;
    ids[0] = 0;
    memcpy(ids + 1, r->queries[sample->index].seen, (size_t)(count_left_out(r, sample) - 1) * sizeof *ids);
}

static ls_tensor *recommend(ls_tape *tape, const void *self)
{
    const recommender *r = self;
    ls_tensor *left_out = ls_ids(tape, (ls_lengths){.of = count_left_out}, fill_left_out);
    return ls_rank(tape, r->encode(tape, self), (ls_rank_spec){r->items, r->top_k, left_out});
}

static ls_status print_answer(const printer *p, rec_query query, const int32_t *ids, const float *scores)
{
    const rec_catalogue *c = &p->r->catalogue;
    const char *user = query.user ? ls_name(c->user_tokens, query.user) : NULL;
    json_t *list = p->json ? json_array() : NULL;
    for (int64_t i = 0; i < p->r->top_k && ids[i] >= 0; i++) {
        const char *item = ls_name(c->item_tokens, ids[i]);
        if (p->json) {
            json_array_append_new(list, json_pack("{ss sf}", "item", item, "score", (double)scores[i]));
            continue;
        }
        if (p->many) {
            ls_write_cell(p->out, user, p->separator, true);
            fprintf(p->out, "%ld%c", i + 1, p->separator);
        }
        ls_write_cell(p->out, item, p->separator, p->many);
        fprintf(p->out, "%.6g\n", (double)scores[i]);
    }
    return p->json ? ls_json_append(p->out, "the recommendations", json_pack("{ss? so}", "user", user, "items", list))
                   : LS_OK;
}

static rec_query query_of_user(const recommender *r, int64_t user)
{
    const ls_range rows = rec_rows(&r->catalogue, user, LS_TRAIN, LS_TEST);
    return (rec_query){(int32_t)user, r->catalogue.item + rows.begin, rows.end - rows.begin};
}

/* Items that the model has never seen are skipped. */
static ls_status add_items(recommender *r, const ls_settings *settings, rec_query *query)
{
    const char *given = ls_text(settings, "items");
    if (r->kind != REC_SEQUENTIAL)
        return LS_FAIL(LS_BAD_INPUT, "--items needs a model of sequences, such as bert4rec; this one takes --user");
    const int64_t length = (int64_t)strlen(given) + 1;
    char *text = ls_arena_take(&r->arena, length), *rest;
    int32_t *seen = ls_arena_take(&r->arena, (query->seen_count + length) * (int64_t)sizeof *seen);
    if (!text || !seen)
        return LS_OUT_OF_MEMORY();
    for (int64_t i = 0; i < query->seen_count; i++)
        seen[i] = query->seen[i];
    query->seen = seen;
    const char *separators = strchr(given, ',') ? ",[]" : " \t[]";
    for (char *token = strtok_r(memcpy(text, given, (size_t)length), separators, &rest); token;
         token = strtok_r(NULL, separators, &rest)) {
        token += strspn(token, " ");
        for (char *end = token + strlen(token); end > token && end[-1] == ' ';)
            *--end = '\0';
        seen[query->seen_count] = ls_name_id(r->catalogue.item_tokens, token);
        if (seen[query->seen_count])
            query->seen_count++;
        else if (*token)
            ls_say(settings, "Notice: skipping the item %s, which the model does not know.", token);
    }
    return query->seen_count
               ? LS_OK
               : LS_FAIL(LS_BAD_INPUT,
                         "--items names no item that the model knows; give the data's own ids, as in --items 242,302");
}

static ls_status read_query(recommender *r, const ls_settings *settings, rec_query *query)
{
    const char *token = ls_text(settings, "user");
    const int32_t user = token ? ls_name_id(r->catalogue.user_tokens, token) : 0;
    if (token && !user)
        return LS_FAIL(LS_BAD_INPUT,
                       "the run has no user \"%s\"; its filters may have dropped that one. The first is \"%s\"%s",
                       token, ls_name(r->catalogue.user_tokens, 1),
                       r->kind == REC_SEQUENTIAL ? ", and a new user's items go in --items" : "");
    *query = user ? query_of_user(r, user) : (rec_query){0};
    return ls_is_set(settings, "items") ? add_items(r, settings, query) : LS_OK;
}

ls_status rec_predict(void *self, const ls_settings *settings, ls_session *session, FILE *out)
{
    recommender *r = self;
    const char *path = ls_text(settings, "out");
    const bool one = ls_is_set(settings, "user") || ls_is_set(settings, "items");
    if (one ? ls_switch(settings, "all-users")
            : !ls_switch(settings, "all-users") && !path && !ls_is_set(settings, "data"))
        return LS_FAIL(LS_BAD_INPUT, "say whom to recommend to: --user ID, or --items ID,ID for items just seen, or "
                                     "--all-users (which --out FILE implies)");
    const printer p = {r, out, ls_switch(settings, "json"), !one, ls_separator_for(path)};
    r->top_k = ls_min(ls_integer(settings, "top-k"), r->sizes.items - 1);
    r->include_seen = ls_switch(settings, "include-seen");
    rec_query *queries = ls_arena_take(&r->arena, QUERIES_AT_ONCE * sizeof *queries);
    int32_t *ids = ls_arena_take(&r->arena, QUERIES_AT_ONCE * r->top_k * (int64_t)sizeof *ids);
    float *scores = ls_arena_take(&r->arena, QUERIES_AT_ONCE * r->top_k * (int64_t)sizeof *scores);
    if (!queries || !ids || !scores)
        return LS_OUT_OF_MEMORY();
    r->queries = queries;
    if (one)
        LS_TRY(read_query(r, settings, queries));
    else if (!p.json)
        fprintf(out, "user%crank%citem%cscore\n", p.separator, p.separator, p.separator);
    for (int64_t first = 1, end = one ? 2 : r->sizes.users; first < end; first += QUERIES_AT_ONCE) {
        const int64_t count = ls_min(QUERIES_AT_ONCE, end - first);
        for (int64_t i = 0; !one && i < count; i++)
            queries[i] = query_of_user(r, first + i);
        LS_TRY(ls_session_rank(session, count, recommend, r, r->top_k, ids, scores));
        for (int64_t i = 0; i < count; i++)
            LS_TRY(print_answer(&p, queries[i], ids + i * r->top_k, scores + i * r->top_k));
    }
    return fflush(out) == 0 ? LS_OK : LS_FAIL(LS_FAILED, "cannot write the recommendations: %s", strerror(errno));
}
