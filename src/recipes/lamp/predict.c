/* `predict`: the labels of new rows, with their probabilities. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/memory.h"
#include "base/shell.h"
#include "data/cell.h"
#include "recipes/lamp/lamp.h"

enum { VALUES_AT_ONCE = 1 << 19 /* in one tensor */, MOST_ROWS_AT_ONCE = 256 };

typedef struct candidate {
    float probability;
    int32_t label;
} candidate;

typedef struct printer {
    const lamp_schema *schema;
    FILE *out;
    bool json;
    char separator;
    float threshold;
    int64_t top_k; /* 0 for those that reach the threshold */
    candidate *list;
} printer;

void lamp_suggest_rows(ls_dataset *data, const ls_settings *settings)
{
    const char *path = ls_text(settings, "data");
    const int length =
        snprintf(data->next, sizeof data->next, "--data%c%s", *path == '-' ? '=' : ' ', ls_shell_word(path).text);
    if (length >= (int)sizeof data->next)
        snprintf(data->next, sizeof data->next, "--data ROWS");
}

static ls_tensor *probabilities(ls_tape *tape, const void *self)
{
    return ls_activate(tape, lamp_logits(tape, self), LS_SIGMOID);
}

static int likelier_first(const void *left, const void *right)
{
    const candidate *a = left, *b = right;
    return a->probability > b->probability ? -1 : a->probability < b->probability ? 1 : a->label - b->label;
}

/* The list is cut back whenever it has twice what is wanted, so most labels are never sorted. */
static void list_likeliest(candidate *list, int64_t wanted, const float *row, int64_t labels)
{
    int64_t count = 0;
    float least = -1;
    for (int32_t label = 0; label < labels; label++) {
        if (row[label] > least)
            list[count++] = (candidate){row[label], label};
        if (count == 2 * wanted || label == labels - 1) {
            qsort(list, (size_t)count, sizeof *list, likelier_first);
            count = wanted;
            least = list[wanted - 1].probability;
        }
    }
}

/* A row always gets one label, so that none is missing from the table. */
static ls_status print_row(const printer *p, int64_t number, const float *row)
{
    int64_t predicted = 0;
    for (int64_t label = 0; label < p->schema->labels; label++) {
        if (isnan(row[label]))
            return LS_FAIL(LS_FAILED, "row %ld has no probabilities: its values overflow in the model", number);
        predicted += row[label] >= p->threshold;
    }
    const int64_t count = p->top_k ? p->top_k : ls_max(predicted, 1);
    list_likeliest(p->list, count, row, p->schema->labels);
    json_t *labels = p->json ? json_array() : NULL;
    for (int64_t i = 0; i < count; i++) {
        const char *name = p->schema->label_names[p->list[i].label];
        const double probability = (double)p->list[i].probability;
        if (p->json) {
            json_array_append_new(
                labels, json_pack("{ss sf sb}", "label", name, "probability", probability, "predicted", i < predicted));
            continue;
        }
        fprintf(p->out, "%ld%c%ld%c", number, p->separator, i + 1, p->separator);
        ls_write_cell(p->out, name, p->separator, true);
        fprintf(p->out, "%.6g%c%d\n", probability, p->separator, i < predicted);
    }
    return p->json
               ? ls_json_append(p->out, "the labels", json_pack("{sI so}", "row", (json_int_t)number, "labels", labels))
               : LS_OK;
}

static int64_t rows_at_once(const lamp *l, const ls_settings *settings)
{
    const lamp_schema *schema = &l->data.schema;
    const int64_t inputs = l->graph_encoder ? (schema->most_words + 2) * l->width : schema->features + l->width;
    const int64_t values = ls_max(inputs, schema->labels * (l->graph_decoder ? l->width : 1));
    const int64_t most = ls_is_set(settings, "micro-batch") ? ls_integer(settings, "micro-batch") : MOST_ROWS_AT_ONCE;
    return ls_max(1, ls_min(VALUES_AT_ONCE / values, most));
}

static ls_status print_rows(printer p, const lamp *l, ls_session *session, int64_t at_once, ls_arena *arena)
{
    const lamp_examples all = l->data.splits[LS_TEST];
    const int64_t labels = p.schema->labels;
    float *values = ls_arena_take(arena, at_once * labels * (int64_t)sizeof *values);
    p.list = ls_arena_take(arena, labels * (int64_t)sizeof *p.list);
    if (!values || !p.list)
        return LS_OUT_OF_MEMORY();
    if (!p.json)
        fprintf(p.out, "row%crank%clabel%cprobability%cpredicted\n", p.separator, p.separator, p.separator,
                p.separator);
    lamp part = *l;
    for (int64_t first = 0; first < all.count && !ferror(p.out); first += at_once) {
        const int64_t count = ls_min(at_once, all.count - first);
        part.data.splits[LS_TEST] = (lamp_examples){count, .rows = all.rows, .places = all.places + first};
        LS_TRY(ls_session_run(session, count, false, probabilities, &part, values, count * labels));
        for (int64_t i = 0; i < count; i++)
            LS_TRY(print_row(&p, first + i + 1, values + i * labels));
    }
    return fflush(p.out) == 0 && !ferror(p.out) ? LS_OK
                                                : LS_FAIL(LS_FAILED, "cannot write the labels: %s", strerror(errno));
}

ls_status lamp_predict(void *self, const ls_settings *settings, ls_session *session, FILE *out)
{
    lamp *l = self;
    if (!ls_is_set(settings, "data"))
        return LS_FAIL(LS_BAD_INPUT, "name the rows to label with --data FILE; they need no labels of their own");
    LS_TRY(lamp_load_new_rows(&l->data, settings));
    const char *best = ls_text(settings, "best-metric");
    const char *metric = isnan(ls_session_threshold(session, best)) ? "ebf1" : best;
    const double threshold = ls_session_threshold(session, metric);
    const bool fixed = ls_is_set(settings, "br-threshold");
    ls_say(settings, "A label is predicted from a probability of %g, %s%s.", threshold,
           fixed ? "as --br-threshold says" : "the threshold for ", fixed ? "" : metric);
    const printer p = {&l->data.schema,
                       out,
                       ls_switch(settings, "json"),
                       ls_separator_for(ls_text(settings, "out")),
                       (float)threshold,
                       ls_min(ls_integer(settings, "top-k"), l->data.schema.labels)};
    ls_arena arena = {0};
    const ls_status status = print_rows(p, l, session, rows_at_once(l, settings), &arena);
    ls_arena_free(&arena);
    return status;
}
