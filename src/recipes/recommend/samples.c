/* From a sample's number to its user and rows. */
#include "recipes/recommend/recommender.h"

enum { HELD_OUT_BATCH = 1 << 16 }; /* it only sets how often the workers meet */

/* A user's first row has nothing before it to predict from. */
static ls_range sample_rows(const recommender *r, int64_t user, ls_split split)
{
    ls_range rows = rec_rows(&r->catalogue, user, split, split);
    if (r->kind == REC_SEQUENTIAL)
        rows.begin = ls_min(ls_max(rows.begin, r->catalogue.bounds[3 * user] + 1), rows.end);
    else if (split != LS_TRAIN)
        rows.end = ls_min(rows.end, rows.begin + 1);
    return rows;
}

ls_status rec_open(recommender *r, rec_kind kind, const ls_settings *settings, ls_assets *assets, ls_dataset *data)
{
    r->kind = kind;
    LS_TRY(rec_load(&r->catalogue, kind, settings, assets, data));
    r->sizes = r->catalogue.sizes;
    for (ls_split split = LS_TRAIN; split <= LS_TEST; split++) {
        int64_t *first = r->first_sample[split] =
            ls_arena_take(&r->arena, (r->sizes.users + 1) * (int64_t)sizeof *first);
        if (!first)
            return LS_OUT_OF_MEMORY();
        first[0] = 0;
        for (int64_t user = 0; user < r->sizes.users; user++) {
            const ls_range rows = sample_rows(r, user, split);
            first[user + 1] = first[user] + rows.end - rows.begin;
        }
        data->samples[split] = first[r->sizes.users];
        data->batch[split] = split == LS_TRAIN ? 0 : HELD_OUT_BATCH;
    }
    return LS_OK;
}

rec_sample rec_sample_of(const recommender *r, ls_split split, int64_t index)
{
    const int64_t *first = r->first_sample[split];
    int64_t user = 0;
    for (int64_t left = r->sizes.users; left > 1; left -= left / 2)
        user += first[user + left / 2] <= index ? left / 2 : 0;
    return (rec_sample){(int32_t)user, sample_rows(r, user, split).begin + index - first[user]};
}

rec_query rec_query_of(const recommender *r, const ls_sample *sample)
{
    if (r->queries)
        return r->queries[sample->index];
    const rec_sample s = rec_sample_of(r, sample->split, sample->index);
    const int64_t first = r->catalogue.bounds[3 * (int64_t)s.user];
    return (rec_query){s.user, r->catalogue.item + first, s.row - first};
}

int32_t rec_random_id(const ls_sample *sample, uint32_t site, uint32_t element, int64_t count)
{
    return (int32_t)(1 + ((uint64_t)ls_sample_random(sample, site, element) * (uint64_t)(count - 1) >> 32));
}

void rec_attach(FILE *file, const void *self)
{
    rec_write(file, &((const recommender *)self)->catalogue);
}

void rec_close(void *self)
{
    recommender *r = self;
    rec_free(&r->catalogue);
    ls_arena_free(&r->arena);
}
