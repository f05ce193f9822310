/* What BERT4Rec sees. In training a batch's plan holds its masks; otherwise a mask follows the items seen. */
#include <string.h>

#include "recipes/recommend/bert4rec.h"

enum { MODE_SITE, MASK_SITE, NEGATIVE_SITE, MOST_DRAWS = 1000 };

/* A sample's part of the plan. Its arrays follow: `window` ids, and `most_scored` of each of the others. */
typedef struct masked {
    int32_t length, scored, arrays[];
} masked;

enum { IDS, PLACES, TARGETS, NEGATIVES, ARRAY_COUNT };

static int64_t array_at(const bert4rec *b, int which)
{
    return which == IDS ? 0 : b->window + (which - 1) * b->most_scored;
}

int64_t bert_plan_bytes(const bert4rec *b, int64_t batch)
{
    return batch * (int64_t)(sizeof(masked) + (size_t)array_at(b, ARRAY_COUNT) * sizeof(int32_t));
}

static masked *part_of(const bert4rec *b, const void *plan, int64_t position)
{
    return (masked *)((char *)plan + bert_plan_bytes(b, position));
}

static bool happens(const ls_sample *sample, uint32_t site, uint32_t element, float probability)
{
    return (float)(ls_sample_random(sample, site, element) >> 8) * 0x1p-24F < probability;
}

static int32_t draw_negative(const bert4rec *b, const ls_sample *sample, int32_t place, const int32_t *items,
                             int64_t length)
{
    for (uint32_t draw = 0;; draw++) {
        const int32_t id = rec_random_id(sample, NEGATIVE_SITE + draw, (uint32_t)place, b->common.sizes.items);
        int64_t i = 0;
        while (i < length && items[i] != id)
            i++;
        if (i == length || draw == MOST_DRAWS)
            return id;
    }
}

/* Only the last `most_scored` masks count, and never one in the first place. */
static void mask(const bert4rec *b, const ls_sample *sample, bool only_last, masked *out)
{
    const rec_query query = rec_query_of(&b->common, sample);
    const int32_t length = (int32_t)ls_min(query.seen_count, b->window), token = (int32_t)b->common.sizes.items;
    const int32_t *items = query.seen + query.seen_count - length;
    int32_t *ids = out->arrays, masks = 0;
    for (int32_t i = 0; i < length; i++) {
        const bool hidden = only_last ? i == length - 1 : happens(sample, MASK_SITE, (uint32_t)i, b->mask_ratio);
        ids[i] = hidden ? token : items[i];
        masks += hidden && i > 0;
    }
    out->scored = 0;
    for (int32_t i = 1; i < length; i++) {
        if (ids[i] != token || masks-- > b->most_scored)
            continue;
        out->arrays[array_at(b, PLACES) + out->scored] = i;
        out->arrays[array_at(b, TARGETS) + out->scored] = items[i];
        out->arrays[array_at(b, NEGATIVES) + out->scored++] =
            b->pairwise ? draw_negative(b, sample, i, items, length) : 0;
    }
    out->length = out->scored ? length : 0; /* a sample with nothing to score needs no work */
}

int64_t bert_plan(const void *self, const ls_sample *first, const int64_t *indices, int64_t count, void *plan)
{
    const bert4rec *b = self;
    ls_sample sample = {LS_TRAIN, .step = first->step, .seed = first->seed};
    const bool only_last = happens(&sample, MODE_SITE, 0, b->last_ratio);
    int64_t scored = 0;
    for (int64_t i = 0; i < count; i++) {
        sample.index = indices[i];
        mask(b, &sample, only_last, part_of(b, plan, i));
        scored += part_of(b, plan, i)->scored;
    }
    return scored;
}

/* Evaluation drops the oldest item even from a short sample, as upstream does; a prediction keeps all that fit. */
static int64_t count_items(const void *self, const ls_sample *sample)
{
    const bert4rec *b = self;
    if (sample->plan)
        return part_of(b, sample->plan, sample->position)->length;
    return ls_min(rec_query_of(&b->common, sample).seen_count + (b->common.queries != NULL), b->window);
}

static int64_t count_scored(const void *self, const ls_sample *sample)
{
    return sample->plan ? part_of(self, sample->plan, sample->position)->scored : 1;
}

static void copy_array(const bert4rec *b, const ls_sample *sample, int which, int32_t *out)
{
    const masked *part = part_of(b, sample->plan, sample->position);
    memcpy(out, part->arrays + array_at(b, which), (size_t)(which == IDS ? part->length : part->scored) * sizeof *out);
}

static void fill_items(const void *self, const ls_sample *sample, int32_t *ids)
{
    const bert4rec *b = self;
    if (sample->plan) {
        copy_array(b, sample, IDS, ids);
        return;
    }
    const rec_query query = rec_query_of(&b->common, sample);
    const int64_t kept = count_items(b, sample) - 1;
    memcpy(ids, query.seen + query.seen_count - kept, (size_t)kept * sizeof *ids);
    ids[kept] = (int32_t)b->common.sizes.items;
}

static void fill_positions(const void *self, const ls_sample *sample, int32_t *ids)
{
    for (int32_t i = (int32_t)count_items(self, sample) - 1; i >= 0; i--)
        ids[i] = i;
}

static void fill_scored(const void *self, const ls_sample *sample, int32_t *ids)
{
    if (sample->plan)
        copy_array(self, sample, PLACES, ids);
    else
        *ids = (int32_t)count_items(self, sample) - 1;
}

static void fill_targets(const void *self, const ls_sample *sample, int32_t *ids)
{
    copy_array(self, sample, TARGETS, ids);
}

static void fill_negatives(const void *self, const ls_sample *sample, int32_t *ids)
{
    copy_array(self, sample, NEGATIVES, ids);
}

bert_inputs bert_read_inputs(ls_tape *tape)
{
    bert_inputs inputs = {ls_ids(tape, (ls_lengths){.of = count_items}, fill_items)};
    inputs.positions = ls_ids(tape, (ls_lengths){.of = count_items}, fill_positions);
    inputs.scored = ls_ids(tape, (ls_lengths){.of = count_scored}, fill_scored);
    return inputs;
}

ls_tensor *bert_targets(ls_tape *tape)
{
    return ls_ids(tape, (ls_lengths){.of = count_scored}, fill_targets);
}

ls_tensor *bert_negatives(ls_tape *tape)
{
    return ls_ids(tape, (ls_lengths){.of = count_scored}, fill_negatives);
}
