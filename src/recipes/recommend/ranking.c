/* Evaluation: every held-out sample ranks the items once, and each metric is a mean over those samples. */
#include <string.h>

#include "recipes/recommend/recommender.h"

enum { NEGATIVE_SITE = 100, MOST_DRAWS = 64 };

static ls_range wanted_rows(const recommender *r, const ls_sample *sample)
{
    const rec_sample s = rec_sample_of(r, sample->split, sample->index);
    return r->kind == REC_SEQUENTIAL ? (ls_range){s.row, s.row + 1}
                                     : rec_rows(&r->catalogue, s.user, sample->split, sample->split);
}

static int64_t count_wanted(const void *self, const ls_sample *sample)
{
    const ls_range rows = wanted_rows(self, sample);
    return rows.end - rows.begin;
}

static void fill_wanted(const void *self, const ls_sample *sample, int32_t *ids)
{
    const recommender *r = self;
    const ls_range rows = wanted_rows(r, sample);
    memcpy(ids, r->catalogue.item + rows.begin, (size_t)(rows.end - rows.begin) * sizeof *ids);
}

static bool holds(const int32_t *ids, int64_t count, int32_t id)
{
    bool found = false;
    for (int64_t i = 0; i < count && !found; i++)
        found = ids[i] == id;
    return found;
}

static int64_t count_masked(const recommender *r, const ls_sample *sample)
{
    return r->scoring[sample->split].repeatable ? 0 : rec_query_of(r, sample).seen_count;
}

static int64_t count_left_out(const void *self, const ls_sample *sample)
{
    return 1 + count_masked(self, sample);
}

/* The padding, and what the user has had, unless it is wanted again. */
static void fill_left_out(const void *self, const ls_sample *sample, int32_t *ids)
{
    const recommender *r = self;
    const int32_t *seen = rec_query_of(r, sample).seen;
    const ls_range wanted = wanted_rows(r, sample);
    const int64_t count = count_masked(r, sample);
    for (int64_t i = 0; i < count; i++)
        ids[i] = holds(r->catalogue.item + wanted.begin, wanted.end - wanted.begin, seen[i]) ? 0 : seen[i];
    ids[count] = 0;
}

static int64_t count_candidates(const void *self, const ls_sample *sample)
{
    return count_wanted(self, sample) * (1 + ((const recommender *)self)->scoring[sample->split].negatives);
}

/* The wanted items, and some others for each. The draws are the same in every evaluation. A user who has had nearly
 * everything gets fewer others. */
static void fill_candidates(const void *self, const ls_sample *sample, int32_t *ids)
{
    const recommender *r = self;
    const rec_catalogue *c = &r->catalogue;
    const ls_range wanted = wanted_rows(r, sample);
    const int64_t masked = count_masked(r, sample), known = masked + wanted.end - wanted.begin;
    const int64_t rows = c->bounds[3 * r->sizes.users], count = count_candidates(r, sample);
    fill_wanted(r, sample, ids);
    for (int64_t i = wanted.end - wanted.begin; i < count; i++) {
        ids[i] = ids[0];
        for (uint32_t draw = 0; draw < MOST_DRAWS && ids[i] == ids[0]; draw++) {
            const int32_t id = r->scoring[sample->split].by_popularity
                                   ? c->item[rec_random_id(sample, NEGATIVE_SITE + draw, (uint32_t)i, rows + 1) - 1]
                                   : rec_random_id(sample, NEGATIVE_SITE + draw, (uint32_t)i, r->sizes.items);
            ids[i] = holds(c->item + wanted.begin - masked, known, id) ? ids[0] : id;
        }
    }
}

static int64_t deepest(const rec_scoring *scoring)
{
    int64_t k = 0;
    for (int i = 0; i < scoring->k_count; i++)
        k = ls_max(k, scoring->ks[i]);
    return k;
}

static void evaluate(ls_tape *tape, const void *self)
{
    const recommender *r = self;
    const rec_scoring *scoring = &r->scoring[ls_split_of(tape)];
    ls_tensor *listed = scoring->negatives ? ls_ids(tape, (ls_lengths){.of = count_candidates}, fill_candidates)
                                           : ls_ids(tape, (ls_lengths){.of = count_left_out}, fill_left_out);
    ls_tensor *ranking = ls_rank(tape, r->encode(tape, self),
                                 (ls_rank_spec){r->items, deepest(scoring), listed, scoring->negatives > 0});
    ls_tensor *wanted = ls_ids(tape, (ls_lengths){.of = count_wanted}, fill_wanted);
    for (ls_ranking_metric kind = LS_RECALL; kind <= LS_PRECISION; kind++)
        for (int i = 0; scoring->metrics[kind] && i < scoring->k_count; i++)
            ls_measure_ranking(tape, ranking, wanted, kind, scoring->ks[i], r->metrics[kind][i]);
}

ls_status rec_add_evaluation(recommender *r, const ls_settings *settings, ls_model *model, int64_t grain)
{

    for (ls_split split = LS_VALID; split <= LS_TEST; split++)
        LS_TRY(rec_read_scoring(&r->scoring[split], settings, r->kind, split));
    const rec_scoring *scoring = &r->scoring[LS_VALID];
    if (deepest(scoring) > r->sizes.items)
        return LS_FAIL(LS_BAD_INPUT, "topk asks for %ld items, and the data has %ld; lower topk", deepest(scoring),
                       r->sizes.items - 1);
    for (ls_ranking_metric kind = LS_RECALL; kind <= LS_PRECISION; kind++)
        for (int i = 0; scoring->metrics[kind] && i < scoring->k_count; i++) {
            char name[32];
            snprintf(name, sizeof name, "%s@%d", rec_metric_names[kind], scoring->ks[i]);
            r->metrics[kind][i] = ls_metric(model, name, true);
        }
    ls_phase(model, (ls_phase_spec){LS_EVALUATING});
    ls_stage(model, (ls_stage_spec){evaluate, .grain = grain});
    return LS_OK;
}
