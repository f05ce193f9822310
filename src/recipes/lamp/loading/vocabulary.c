/* What upstream's training files hold: words or vectors, and which words and labels. */
#include <stdlib.h>
#include <string.h>

#include "recipes/lamp/loading/paired.h"

typedef struct first_lines {
    int64_t widths[LAMP_SURVEYED_ROWS], count;
    int64_t words, numerals, fractions;
} first_lines;

static int compare_widths(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static ls_status survey(first_lines *f, const char *path)
{
    ls_lines lines;
    ls_status status = ls_lines_open(&lines, path);
    for (; f->count < LAMP_SURVEYED_ROWS && status == LS_OK; f->count++) {
        if ((status = ls_lines_next_filled(&lines)) != LS_OK || !lines.text)
            break;
        for (const char *word; (word = ls_next_word(&lines.text)); f->widths[f->count]++) {
            /* Numbers with other marks between them count too, so that reading can say what is wrong. */
            const bool numeral = !word[strspn(word, "0123456789.+-eE,;[]")] && strpbrk(word, "0123456789");
            f->words++;
            f->numerals += numeral;
            f->fractions += numeral && word[strspn(word, "0123456789")];
        }
    }
    ls_lines_close(&lines);
    qsort(f->widths, (size_t)f->count, sizeof *f->widths, compare_widths);
    return status == LS_OK && !f->count ? LS_FAIL(LS_BAD_INPUT, "%s has no rows", path) : status;
}

static bool holds_words(const lamp_loading *l, const first_lines *f)
{
    if (10 * f->numerals < 9 * f->words)
        return true;
    if (f->fractions)
        return false;
    int64_t usual = 0;
    for (int64_t i = 0; i < f->count; i++)
        usual += f->widths[i] == f->widths[f->count / 2];
    const bool words = 4 * usual < 3 * f->count;
    ls_say(l->settings, "Notice: taking the whole numbers in %s as %s, since its lines %s; --inputs %s says otherwise.",
           l->files[LS_TRAIN].text, words ? "words" : "vectors", words ? "differ in length" : "are equally long",
           words ? "vectors" : "words");
    return words;
}

/* The converter of pickles leaves what upstream's preprocessor was told beside the files. Flags win. */
static ls_status choose_reading(const lamp_loading *l, const first_lines *f)
{
    const ls_settings *settings = l->settings;
    const char *inputs = l->files[LS_TRAIN].text, *kind = NULL;
    ls_path path;
    snprintf(path.text, sizeof path.text, "%.*sjson", (int)(strlen(inputs) - strlen("txt")), inputs);
    json_t *note = NULL;
    json_int_t most_words = ls_integer(settings, "max-seq-len");
    int keep_case = ls_switch(settings, "keep-case");
    if (ls_exists(path.text))
        LS_TRY(ls_json_read(&note, path.text));
    const bool sound = !note || (json_unpack(note, "{ss sb sI}", "inputs", &kind, "keep_case", &keep_case,
                                             "max_seq_len", &most_words) == 0 &&
                                 most_words >= 1 && most_words <= LAMP_MAX_WORDS);
    kind = ls_is_set(settings, "inputs") ? ls_text(settings, "inputs") : kind;
    if (sound && (kind ? strcmp(kind, "words") == 0 : holds_words(l, f))) {
        l->schema->kind = LAMP_WORDS;
        l->schema->most_words = ls_is_given(settings, "max-seq-len") ? ls_integer(settings, "max-seq-len") : most_words;
    }
    l->schema->keep_case = ls_is_given(settings, "keep-case") ? ls_switch(settings, "keep-case") : keep_case;
    json_decref(note);
    return sound ? LS_OK
                 : LS_FAIL(LS_BAD_INPUT,
                           "%s must give inputs, keep_case, and a max_seq_len from 1 to %d; mend it or remove it",
                           path.text, LAMP_MAX_WORDS);
}

typedef struct counter {
    ls_names *names;
    int64_t *counts, room;
} counter;

static ls_status count_line(counter *c, ls_lines *lines, int64_t most)
{
    for (const char *word; most-- > 0 && (word = ls_next_word(&lines->text));) {
        const int32_t known = c->names->count, id = ls_names_add(c->names, word);
        int64_t *counts = ls_grow(c->counts, &c->room, c->names->count, sizeof *counts);
        c->counts = counts ? counts : c->counts;
        if (!id || !counts)
            return LS_OUT_OF_MEMORY();
        counts[id] = id == known ? 1 : counts[id] + 1;
    }
    return LS_OK;
}

static ls_status keep_common(ls_names *kept, const counter *c, int64_t too_few)
{
    const char **sorted = lamp_sorted_names(c->names);
    bool room = sorted != NULL;
    for (int32_t i = 0; room && i < c->names->count - 1; i++)
        if (c->counts[ls_name_id(c->names, sorted[i])] > too_few && strcmp(sorted[i], LAMP_UNKNOWN_WORD) != 0)
            room = ls_names_add(kept, sorted[i]) != 0;
    free(sorted);
    return room ? LS_OK : LS_OUT_OF_MEMORY();
}

static ls_status count_files(const lamp_loading *l, lamp_pair *p, counter *words, counter *labels)
{
    lamp_schema *schema = l->schema;
    const int64_t too_few = ls_integer(l->settings, "min-word-count");
    for (bool found;;) {
        LS_TRY(lamp_pair_next(p, &found));
        if (!found)
            break;
        LS_TRY(count_line(words, &p->inputs, schema->most_words));
        LS_TRY(count_line(labels, &p->labels, INT64_MAX));
    }
    LS_TRY(lamp_schema_open(schema, schema->kind == LAMP_WORDS));
    LS_TRY(keep_common(schema->feature_ids, words, too_few));
    LS_TRY(keep_common(schema->label_ids, labels, too_few));
    lamp_listing joined = {0};
    for (int32_t id = 1; id < schema->label_ids->count; id++)
        if (strpbrk(ls_name(schema->label_ids, id), ",;|"))
            lamp_list(&joined, ls_name(schema->label_ids, id));
    if (joined.count)
        ls_say(l->settings, "Notice: only spaces part the labels in %s, so each of %s is one label.", p->labels.path,
               joined.text);
    if (lamp_schema_close(schema, schema->label_ids->count > 1 ? p->inputs.path : p->labels.path) == LS_OK)
        return LS_OK;
    return LS_FAIL(LS_BAD_INPUT, "%s%s", ls_error(), too_few ? "; change --min-word-count" : "");
}

ls_status lamp_describe_paired(lamp_loading *l)
{
    first_lines f = {0};
    LS_TRY(survey(&f, l->files[LS_TRAIN].text));
    LS_TRY(choose_reading(l, &f));
    l->schema->features = f.widths[f.count / 2];
    lamp_pair p;
    counter words = {ls_names_new()}, labels = {ls_names_new()};
    ls_status status = lamp_pair_open(&p, l, LS_TRAIN);
    if (status == LS_OK)
        status = words.names && labels.names ? count_files(l, &p, &words, &labels) : LS_OUT_OF_MEMORY();
    lamp_pair_close(&p);
    ls_names_free(words.names);
    ls_names_free(labels.names);
    free(words.counts);
    free(labels.counts);
    return status;
}
