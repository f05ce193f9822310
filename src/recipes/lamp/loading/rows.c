/* Rows in memory. Each takes the smallest of three forms, which its values alone decide, so sparse data stays sparse
 * and equal rows are equal bytes. */
#include <stdlib.h>
#include <string.h>

#include "recipes/lamp/loading/loading.h"

typedef enum form {
    IDS,   /* words in order, or the features that are 1 */
    PAIRS, /* features, each with its value's bits */
    DENSE, /* every value's bits */
} form;

typedef struct entry {
    int32_t index;
    float value;
} entry;

typedef struct column {
    lamp_lists lists;
    int64_t starts_room, room;
    entry *pending; /* the row that is being read */
    int64_t pending_count, pending_room;
} column;

typedef struct lamp_rows {
    int64_t count, longest_bag;
    column inputs, labels;
    uint8_t *forms;
    int64_t forms_room;
    bool out_of_memory;
} lamp_rows;

lamp_rows *lamp_rows_new(void)
{
    return calloc(1, sizeof(lamp_rows));
}

static void free_column(column *c)
{
    free(c->lists.starts);
    free(c->lists.at);
    free(c->pending);
}

void lamp_rows_free(lamp_rows *rows)
{
    if (!rows)
        return;
    free_column(&rows->inputs);
    free_column(&rows->labels);
    free(rows->forms);
    free(rows);
}

static void put(lamp_rows *rows, column *c, entry e)
{
    entry *pending = ls_grow(c->pending, &c->pending_room, c->pending_count + 1, sizeof e);
    if (pending)
        (c->pending = pending)[c->pending_count++] = e;
    else
        rows->out_of_memory = true;
}

void lamp_put_feature(lamp_rows *rows, int32_t feature, float value)
{
    put(rows, &rows->inputs, (entry){feature, value});
}

void lamp_put_word(lamp_rows *rows, int32_t feature)
{
    put(rows, &rows->inputs, (entry){feature < 0 ? LAMP_UNKNOWN - LAMP_FIRST_WORD : feature, 1});
}

void lamp_put_label(lamp_rows *rows, int32_t label)
{
    put(rows, &rows->labels, (entry){label, 1});
}

static int compare_entries(const void *a, const void *b)
{
    return ((const entry *)a)->index - ((const entry *)b)->index;
}

/* Sorts the pending row and drops its repeats. Gives one index that was repeated, or -1. */
static int32_t put_in_order(column *c)
{
    int64_t kept = 1;
    int32_t repeated = -1;
    while (kept < c->pending_count && c->pending[kept - 1].index < c->pending[kept].index)
        kept++;
    if (kept >= c->pending_count)
        return repeated;
    qsort(c->pending, (size_t)c->pending_count, sizeof *c->pending, compare_entries);
    kept = 1;
    for (int64_t i = 1; i < c->pending_count; i++)
        if (c->pending[i].index == c->pending[kept - 1].index)
            repeated = c->pending[i].index;
        else
            c->pending[kept++] = c->pending[i];
    c->pending_count = kept;
    return repeated;
}

static void drop_zeros(column *c)
{
    int64_t kept = 0;
    for (int64_t i = 0; i < c->pending_count; i++) {
        c->pending[kept] = c->pending[i];
        kept += c->pending[i].value != 0;
    }
    c->pending_count = kept;
}

static bool store(column *c, int64_t row, form f, int64_t width)
{
    const int64_t start = row ? c->lists.starts[row] : 0;
    const int64_t size = f == DENSE ? width : (f == PAIRS ? 2 : 1) * c->pending_count;
    int64_t *starts = ls_grow(c->lists.starts, &c->starts_room, row + 2, sizeof *starts);
    c->lists.starts = starts ? starts : c->lists.starts;
    int32_t *at = ls_grow(c->lists.at, &c->room, start + size + 1, sizeof *at);
    c->lists.at = at ? at : c->lists.at;
    if (!starts || !at)
        return false;
    starts[row] = start;
    starts[row + 1] = start + size;
    at += start;
    memset(at, 0, (size_t)size * sizeof *at);
    for (const entry *e = c->pending; c->pending_count; c->pending_count--, e++) {
        if (f != DENSE)
            *at++ = e->index;
        if (f != IDS)
            memcpy(f == DENSE ? at + e->index : at++, &e->value, sizeof e->value);
    }
    return true;
}

ls_status lamp_end_row(lamp_rows *rows, const lamp_schema *schema, const char *path, int64_t line)
{
    column *inputs = &rows->inputs;
    const int32_t repeated = schema->kind == LAMP_WORDS ? -1 : put_in_order(inputs);
    if (repeated >= 0)
        return LS_FAIL(LS_BAD_INPUT, "%s, line %ld: feature %d comes twice", path, line, repeated);
    if (rows->count == LAMP_MAX_ROWS)
        return LS_FAIL(LS_BAD_INPUT, "the data may have %d rows at most", LAMP_MAX_ROWS);
    drop_zeros(inputs);
    put_in_order(&rows->labels);
    int64_t ones = 0;
    while (ones < inputs->pending_count && inputs->pending[ones].value == 1)
        ones++;
    const form f = ones == inputs->pending_count ? IDS : 2 * inputs->pending_count < schema->features ? PAIRS : DENSE;
    if (f != IDS && schema->kind == LAMP_BAG)
        return LS_FAIL(LS_BAD_INPUT,
                       "%s, line %ld: a feature is %g, but the model was trained on features that are all 0 or 1", path,
                       line, (double)inputs->pending[ones].value);
    rows->longest_bag = f != IDS || rows->longest_bag < 0 ? -1 : ls_max(rows->longest_bag, ones);
    uint8_t *forms = ls_grow(rows->forms, &rows->forms_room, rows->count + 1, 1);
    rows->forms = forms ? forms : rows->forms;
    if (rows->out_of_memory || !forms || !store(inputs, rows->count, f, schema->features) ||
        !store(&rows->labels, rows->count, IDS, 0))
        return LS_OUT_OF_MEMORY();
    forms[rows->count++] = (uint8_t)f;
    return LS_OK;
}

int64_t lamp_row_count(const lamp_rows *rows)
{
    return rows->count;
}

int64_t lamp_longest_bag(const lamp_rows *rows)
{
    return rows->longest_bag;
}

int64_t lamp_rows_memory(const lamp_rows *rows)
{
    /* The splits hold a place for each row, and the labels once more. */
    const int64_t words = rows->inputs.lists.starts[rows->count] + 2 * rows->labels.lists.starts[rows->count];
    return (words + rows->count) * (int64_t)sizeof(int32_t) + rows->count * (int64_t)(3 * sizeof(int64_t) + 1);
}

typedef struct span {
    const int32_t *at;
    int64_t size;
} span;

static span span_of(const column *c, int64_t place)
{
    return (span){c->lists.at + c->lists.starts[place], c->lists.starts[place + 1] - c->lists.starts[place]};
}

ls_status lamp_gather_labels(lamp_examples *examples, const lamp_rows *rows)
{
    int64_t *starts = examples->labels.starts = calloc((size_t)examples->count + 1, sizeof *starts);
    for (int64_t i = 0; starts && i < examples->count; i++)
        starts[i + 1] = starts[i] + span_of(&rows->labels, examples->places[i]).size;
    if (!starts || !(examples->labels.at = calloc((size_t)starts[examples->count] + 1, sizeof(int32_t))))
        return LS_OUT_OF_MEMORY();
    for (int64_t i = 0; i < examples->count; i++) {
        const span labels = span_of(&rows->labels, examples->places[i]);
        memcpy(examples->labels.at + starts[i], labels.at, (size_t)labels.size * sizeof *labels.at);
    }
    examples->rows = rows;
    return LS_OK;
}

uint64_t lamp_examples_fingerprint(const lamp_examples *examples, const lamp_rows *rows, uint64_t hash)
{
    hash = ls_fingerprint(&examples->count, sizeof examples->count, hash);
    for (int64_t i = 0; i < examples->count; i++) {
        const int32_t place = examples->places[i];
        const span inputs = span_of(&rows->inputs, place), labels = span_of(&rows->labels, place);
        hash = ls_fingerprint(inputs.at, (size_t)inputs.size * sizeof *inputs.at, hash + rows->forms[place]);
        hash = ls_fingerprint(labels.at, (size_t)labels.size * sizeof *labels.at, hash);
    }
    return hash;
}

void lamp_vector(const lamp_schema *schema, const lamp_examples *examples, int64_t row, float *out)
{
    const span inputs = span_of(&examples->rows->inputs, examples->places[row]);
    const form f = examples->rows->forms[examples->places[row]];
    if (f == DENSE) {
        memcpy(out, inputs.at, (size_t)schema->features * sizeof *out);
        return;
    }
    memset(out, 0, (size_t)schema->features * sizeof *out);
    for (int64_t i = 0; f == IDS && i < inputs.size; i++)
        out[inputs.at[i]] = 1;
    for (int64_t i = 0; f == PAIRS && i < inputs.size; i += 2)
        memcpy(&out[inputs.at[i]], &inputs.at[i + 1], sizeof *out);
}

int64_t lamp_entries(const lamp_examples *examples, int64_t row, int32_t *features, float *values)
{
    const span inputs = span_of(&examples->rows->inputs, examples->places[row]);
    const form f = examples->rows->forms[examples->places[row]];
    int64_t count = 0;
    for (int32_t i = 0; i < inputs.size; i += f == PAIRS ? 2 : 1) {
        entry e = {f == DENSE ? i : inputs.at[i], 1};
        if (f != IDS)
            memcpy(&e.value, &inputs.at[i + (f == PAIRS)], sizeof e.value);
        if (features && e.value != 0)
            features[count] = e.index;
        if (values && e.value != 0)
            values[count] = e.value;
        count += e.value != 0;
    }
    return count;
}

int64_t lamp_token_count(const lamp_examples *examples, int64_t row)
{
    return span_of(&examples->rows->inputs, examples->places[row]).size + 2;
}

void lamp_tokens(const lamp_examples *examples, int64_t row, int32_t *out)
{
    const span inputs = span_of(&examples->rows->inputs, examples->places[row]);
    *out++ = LAMP_OPENING;
    for (int64_t i = 0; i < inputs.size; i++)
        *out++ = LAMP_FIRST_WORD + inputs.at[i];
    *out = LAMP_CLOSING;
}
