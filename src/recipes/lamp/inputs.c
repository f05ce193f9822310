/* How a row of the data comes onto the tape. */
#include "recipes/lamp/lamp.h"

static const lamp_examples *examples_of(const void *self, const ls_sample *sample)
{
    return &((const lamp *)self)->data.splits[sample->split];
}

static void fill_vector(const void *self, const ls_sample *sample, float *row)
{
    const lamp *l = self;
    lamp_vector(&l->data.schema, examples_of(self, sample), sample->index, row);
    for (int64_t f = 0; l->scales && f < l->data.schema.features; f++)
        row[f] = (row[f] - l->scales[f].mean) / l->scales[f].deviation;
}

ls_tensor *lamp_input_vector(ls_tape *tape, const lamp *l)
{
    return ls_input(tape, (ls_lengths){.each = 1}, l->data.schema.features, fill_vector);
}

static int64_t count_entries(const void *self, const ls_sample *sample)
{
    return lamp_entries(examples_of(self, sample), sample->index, NULL, NULL);
}

static void fill_features(const void *self, const ls_sample *sample, int32_t *ids)
{
    lamp_entries(examples_of(self, sample), sample->index, ids, NULL);
}

ls_tensor *lamp_input_features(ls_tape *tape)
{
    return ls_ids(tape, (ls_lengths){.of = count_entries}, fill_features);
}

static void fill_values(const void *self, const ls_sample *sample, float *values)
{
    lamp_entries(examples_of(self, sample), sample->index, NULL, values);
}

ls_tensor *lamp_input_values(ls_tape *tape)
{
    return ls_input(tape, (ls_lengths){.of = count_entries}, 1, fill_values);
}

static int64_t count_tokens(const void *self, const ls_sample *sample)
{
    return lamp_token_count(examples_of(self, sample), sample->index);
}

static void fill_tokens(const void *self, const ls_sample *sample, int32_t *ids)
{
    lamp_tokens(examples_of(self, sample), sample->index, ids);
}

ls_tensor *lamp_input_tokens(ls_tape *tape)
{
    return ls_ids(tape, (ls_lengths){.of = count_tokens}, fill_tokens);
}

/* A new row may be longer than any that the table was made for. */
static void fill_positions(const void *self, const ls_sample *sample, int32_t *ids)
{
    const int64_t count = count_tokens(self, sample), last = ((const lamp *)self)->data.schema.most_words + 2;
    for (int64_t i = 0; i < count; i++)
        ids[i] = (int32_t)ls_min(i + 1, last);
}

ls_tensor *lamp_input_positions(ls_tape *tape)
{
    return ls_ids(tape, (ls_lengths){.of = count_tokens}, fill_positions);
}

static void fill_share(const void *self, const ls_sample *sample, float *share)
{
    *share = 1 / (float)count_tokens(self, sample);
}

ls_tensor *lamp_input_share(ls_tape *tape)
{
    return ls_input(tape, (ls_lengths){.each = 1}, 1, fill_share);
}

static int64_t count_labels(const void *self, const ls_sample *sample)
{
    const int64_t *starts = examples_of(self, sample)->labels.starts + sample->index;
    return starts[1] - starts[0];
}

static void fill_labels(const void *self, const ls_sample *sample, int32_t *ids)
{
    const lamp_lists labels = examples_of(self, sample)->labels;
    for (int64_t i = 0; i < count_labels(self, sample); i++)
        ids[i] = labels.at[labels.starts[sample->index] + i];
}

ls_tensor *lamp_input_labels(ls_tape *tape)
{
    return ls_ids(tape, (ls_lengths){.of = count_labels}, fill_labels);
}

static void fill_signs(const void *self, const ls_sample *sample, float *row)
{
    const lamp_lists labels = examples_of(self, sample)->labels;
    for (int64_t i = 0; i < ((const lamp *)self)->data.schema.labels; i++)
        row[i] = 1;
    for (int64_t i = labels.starts[sample->index]; i < labels.starts[sample->index + 1]; i++)
        row[labels.at[i]] = -1;
}

ls_tensor *lamp_input_signs(ls_tape *tape, const lamp *l)
{
    return ls_input(tape, (ls_lengths){.each = 1}, l->data.schema.labels, fill_signs);
}
