/* Upstream's text files: line i of the inputs holds row i's words or numbers, and line i of the labels its labels. */
#include <math.h>
#include <string.h>

#include "data/numbers.h"
#include "data/words.h"
#include "recipes/lamp/loading/paired.h"

static bool is_blank(const char *text)
{
    while (*text && (unsigned char)*text <= ' ')
        text++;
    return !*text;
}

ls_status lamp_pair_open(lamp_pair *p, const lamp_loading *l, ls_split split)
{
    *p = (lamp_pair){l->schema, .labelled = l->purpose != LAMP_PREDICTING};
    p->drops_empty = l->schema->kind == LAMP_WORDS && l->named_train && split != LS_TEST;
    LS_TRY(ls_lines_open(&p->inputs, l->files[split].text));
    return p->labelled ? ls_lines_open(&p->labels, l->companions[split].text) : LS_OK;
}

void lamp_pair_close(lamp_pair *p)
{
    ls_lines_close(&p->inputs);
    ls_lines_close(&p->labels);
}

/* Only blank lines may follow the end of the other file. */
static ls_status expect_end(ls_lines *longer, const ls_lines *shorter)
{
    if (longer->text && is_blank(longer->text))
        LS_TRY(ls_lines_next_filled(longer));
    if (!longer->text)
        return LS_OK;
    return LS_LINE_FAIL(longer, "%s has ended, after %ld lines. Line i of both files must describe row i",
                        shorter->path, shorter->line);
}

static ls_status next_unlabelled(lamp_pair *p, bool *found)
{
    const bool words = p->schema->kind == LAMP_WORDS;
    LS_TRY(ls_lines_next_filled(&p->inputs));
    *found = p->inputs.text != NULL;
    return *found && words ? ls_prepare_words(&p->inputs, p->schema->keep_case) : LS_OK;
}

ls_status lamp_pair_next(lamp_pair *p, bool *found)
{
    while (p->labelled) {
        LS_TRY(ls_lines_next(&p->inputs));
        LS_TRY(ls_lines_next(&p->labels));
        if (!(*found = p->inputs.text && p->labels.text))
            return p->inputs.text ? expect_end(&p->inputs, &p->labels) : expect_end(&p->labels, &p->inputs);
        if (p->schema->kind == LAMP_WORDS)
            LS_TRY(ls_prepare_words(&p->inputs, p->schema->keep_case));
        LS_TRY(ls_prepare_words(&p->labels, p->schema->keep_case));
        const int blanks = is_blank(p->inputs.text) + is_blank(p->labels.text);
        if (blanks < (p->drops_empty ? 1 : 2))
            return LS_OK;
        p->dropped += blanks == 1;
    }
    return next_unlabelled(p, found);
}

static ls_status take_vector(const lamp_loading *l, ls_lines *inputs)
{
    int64_t count = 0;
    for (const char *word; (word = ls_next_word(&inputs->text)); count++) {
        const float value = ls_parse_float(word);
        if (!isfinite(value))
            return LS_LINE_FAIL(inputs,
                                "\"%.60s\" is not a number within float32, and %s has vectors. Write them as in "
                                "\"0.5 -2 1e-3\", with spaces between",
                                word, l->schema_origin);
        lamp_put_feature(l->rows, (int32_t)count, value);
    }
    if (count != l->schema->features)
        return LS_LINE_FAIL(inputs, "%ld number%s, but a row of %s has %ld", count, ls_plural(count), l->schema_origin,
                            l->schema->features);
    return LS_OK;
}

typedef struct reading {
    const lamp_loading *l;
    lamp_pair pair;
    int64_t cut_rows, known_words, known_labels, last_line;
    ls_names *unknown_labels;
} reading;

static ls_status take_words(reading *r, ls_lines *inputs)
{
    const lamp_loading *l = r->l;
    /* An empty line gets a prediction too, so that row i is still line i. */
    while (!r->pair.labelled && lamp_row_count(l->rows) < inputs->line - 1)
        LS_TRY(lamp_end_row(l->rows, l->schema, inputs->path, inputs->line));
    const char *word;
    for (int64_t count = 0; (word = ls_next_word(&inputs->text)) && count < l->schema->most_words; count++) {
        const int32_t id = ls_name_id(l->schema->feature_ids, word);
        lamp_put_word(l->rows, id - 1);
        r->known_words += id > 0;
    }
    r->cut_rows += word != NULL;
    return LS_OK;
}

static ls_status take_labels(reading *r, ls_lines *labels)
{
    for (const char *word; (word = ls_next_word(&labels->text));) {
        const int32_t id = ls_name_id(r->l->schema->label_ids, word);
        r->known_labels += id > 0;
        if (id)
            lamp_put_label(r->l->rows, id - 1);
        else if (strcmp(word, LAMP_UNKNOWN_WORD) != 0 && !ls_names_add(r->unknown_labels, word))
            return LS_OUT_OF_MEMORY();
    }
    return LS_OK;
}

static ls_status report(const reading *r)
{
    const lamp_loading *l = r->l;
    const lamp_pair *p = &r->pair;
    const lamp_listing strangers = lamp_list_all(r->unknown_labels);
    if (strangers.count && !r->known_labels)
        return LS_FAIL(LS_BAD_INPUT, "%s has %s, and none of the labels that training knows, such as \"%.120s\"",
                       p->labels.path, strangers.text, l->schema->label_names[0]);
    if (strangers.count)
        ls_say(l->settings, "Notice: leaving out the label%s %s of %s, too rare or absent in training.",
               ls_plural(strangers.count), strangers.text, p->labels.path);
    if (l->schema->kind == LAMP_WORDS && !r->known_words && p->inputs.line)
        ls_say(l->settings, "Notice: %s has none of the words that %s has.", p->inputs.path, l->schema_origin);
    if (r->cut_rows)
        ls_say(l->settings, "Notice: cutting %ld row%s of %s to %ld words (--max-seq-len).", r->cut_rows,
               ls_plural(r->cut_rows), p->inputs.path, l->schema->most_words);
    const int64_t blanks = p->labelled ? 0 : r->last_line - lamp_row_count(l->rows);
    if (blanks)
        ls_say(l->settings, "Notice: the row numbers pass over %ld blank line%s of %s.", blanks, ls_plural(blanks),
               p->inputs.path);
    if (p->dropped)
        ls_say(l->settings, "Notice: leaving out %ld row%s of %s with no words or no labels.", p->dropped,
               ls_plural(p->dropped), p->inputs.path);
    return LS_OK;
}

static ls_status read_rows(reading *r)
{
    const lamp_loading *l = r->l;
    lamp_pair *p = &r->pair;
    for (bool found;;) {
        LS_TRY(lamp_pair_next(p, &found));
        if (!found)
            return report(r);
        r->last_line = p->inputs.line;
        LS_TRY(l->schema->kind == LAMP_WORDS ? take_words(r, &p->inputs) : take_vector(l, &p->inputs));
        if (p->labelled)
            LS_TRY(take_labels(r, &p->labels));
        LS_TRY(lamp_end_row(l->rows, l->schema, p->inputs.path, p->inputs.line));
    }
}

ls_status lamp_read_paired(lamp_loading *l, ls_split split)
{
    reading r = {l, .unknown_labels = ls_names_new()};
    ls_status status = lamp_pair_open(&r.pair, l, split);
    if (status == LS_OK)
        status = r.unknown_labels ? read_rows(&r) : LS_OUT_OF_MEMORY();
    ls_names_free(r.unknown_labels);
    lamp_pair_close(&r.pair);
    return status;
}
