/* Puts each user's rows in order, and cuts them into training, validation and test. */
#include <stdlib.h>

#include "numerics/random.h"
#include "recipes/recommend/loading/loading.h"

ls_status rec_group_by_user(rec_loading *l, int64_t users, int32_t **order, int64_t **starts)
{
    int64_t *at = *starts = ls_arena_zeroed(&l->scratch, (users + 1) * (int64_t)sizeof *at);
    *order = ls_arena_take(&l->scratch, l->row_count * (int64_t)sizeof **order);
    if (!at || !*order)
        return LS_OUT_OF_MEMORY();
    for (int64_t i = 0; i < l->row_count; i++)
        at[l->rows[i].id[REC_USER]]++;
    for (int64_t user = 0; user < users; user++)
        at[user + 1] += at[user];
    for (int64_t i = l->row_count - 1; i >= 0; i--)
        (*order)[--at[l->rows[i].id[REC_USER]]] = (int32_t)i;
    return LS_OK;
}

/* Ties keep the file's order; but RecBole has sorted a sequential model's samples by user before. */
static int by_time(const void *a, const void *b, void *loading)
{
    const rec_loading *l = loading;
    const rec_row *x = &l->rows[*(const int32_t *)a], *y = &l->rows[*(const int32_t *)b];
    int order = rec_compare_times(x, y);
    if (!order && l->kind == REC_SEQUENTIAL)
        order = x->id[REC_USER] - y->id[REC_USER];
    return order ? order : x->place - y->place;
}

/* A random order is a time like any other. Places among a power of four take the same work for any number of rows. */
static void shuffle(rec_loading *l)
{
    const ls_address address = {(uint64_t)ls_integer(l->settings, "seed"), .site = ls_site(LS_FOR_ORDER, 255, 0)};
    for (int64_t i = 0; i < l->row_count; i++) {
        l->rows[i].time = ls_random_place(address, 1 << 30, i);
        l->rows[i].billionths = 0;
    }
}

/* Training keeps at least one sample, and the test split is served before validation. */
static void share_out(int64_t counts[3], const rec_splitting *s, int64_t samples)
{
    double exact[3];
    counts[LS_TRAIN] = samples;
    for (int split = LS_VALID; split <= LS_TEST; split++) {
        /* The ratios are rounded to 15 digits, and a third of 3 must still be 1. */
        exact[split] = s->shares[split] * (s->by_ratio ? (double)samples * (1 + 1e-14) : 1);
        counts[split] = s->by_ratio ? (int64_t)exact[split] : 0;
        counts[LS_TRAIN] -= counts[split];
    }
    for (int split = LS_TEST; split >= LS_VALID; split--) {
        if (exact[split] > 0 && !counts[split] && counts[LS_TRAIN] > 1) {
            counts[split] = 1;
            counts[LS_TRAIN]--;
        }
    }
}

/* Cuts all users' samples as one list. Adds to each user's three counts, and reorders `order`. */
static void count_together(rec_loading *l, int64_t *counts, int32_t *order, const int64_t *starts, int64_t users)
{
    int64_t samples = 0, sizes[3];
    for (int64_t user = 0; user < users; user++)
        for (int64_t i = starts[user] + counts[3 * user]; i < starts[user + 1]; i++)
            order[samples++] = order[i];
    qsort_r(order, (size_t)samples, sizeof *order, by_time, l);
    share_out(sizes, &l->splitting, samples);
    for (int split = LS_TRAIN; split <= LS_TEST; split++)
        for (int64_t i = 0; i < sizes[split]; i++)
            counts[3 * (int64_t)l->rows[*order++].id[REC_USER] + split]++;
}

ls_status rec_split(rec_loading *l, rec_catalogue *c)
{
    const int64_t users = c->sizes.users;
    int32_t *order;
    int64_t *starts, samples = 0;
    if (!l->splitting.by_time)
        shuffle(l);
    LS_TRY(rec_group_by_user(l, users, &order, &starts));
    c->item = ls_arena_take(&c->arena, l->row_count * (int64_t)sizeof *c->item);
    c->bounds = ls_arena_zeroed(&c->arena, (3 * users + 1) * (int64_t)sizeof *c->bounds);
    if (!c->item || !c->bounds)
        return LS_OUT_OF_MEMORY();
    int64_t *counts = c->bounds + 1;
    for (int64_t user = 0; user < users; user++) {
        const int64_t rows = starts[user + 1] - starts[user], context = l->kind == REC_SEQUENTIAL && rows;
        for (int64_t i = starts[user]; i < starts[user + 1]; i++)
            __builtin_prefetch(&l->rows[order[i]].id[REC_ITEM]);
        qsort_r(order + starts[user], (size_t)rows, sizeof *order, by_time, l);
        for (int64_t i = starts[user]; i < starts[user + 1]; i++)
            c->item[i] = l->rows[order[i]].id[REC_ITEM];
        if (l->splitting.by_user)
            share_out(counts + 3 * user, &l->splitting, rows - context);
        counts[3 * user] += context;
        samples += rows - context;
    }
    if (!samples)
        return LS_FAIL(LS_BAD_INPUT, "no user of %s has two interactions, so there is no sequence to learn from",
                       l->path.text);
    if (!l->splitting.by_user)
        count_together(l, counts, order, starts, users);
    for (int64_t i = 0; i < 3 * users; i++)
        c->bounds[i + 1] += c->bounds[i];
    return LS_OK;
}
