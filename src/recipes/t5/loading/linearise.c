/* A question and its table as one text, shortened as UnifiedSKG shortens it. Pieces never span a space, so the count of
 * a text is the sum of those of its parts. */
#include <stdlib.h>
#include <zlib.h>

#include "numerics/random.h"
#include "recipes/t5/loading/loading.h"

enum { CELL_PIECES = 15, NEIGHBOURS = 2 };

static const char *mark_before(int64_t column)
{
    return column ? " | " : " ";
}

/* 0 when out of memory. Frees `text`. */
static int32_t add_text(t5_table *t, char *text)
{
    const int32_t id = text ? ls_names_add(t->texts, text) : 0;
    free(text);
    return id;
}

static char *lowered(ls_span text)
{
    ls_string small = {0};
    ls_append_lowered(&small, text);
    return ls_string_take(&small);
}

static ls_status shorten_cell(t5_table *t, int64_t cell, t5_encoder *encoder)
{
    int32_t id = t->cells[cell];
    int64_t pieces, mark;
    LS_TRY(t5_count_pieces(&pieces, encoder, ls_name(t->texts, id)));
    if (cell >= t->width && pieces >= CELL_PIECES) {
        char *start = t5_first_pieces(encoder->tokenizer, ls_name(t->texts, id), CELL_PIECES);
        if (start)
            start[ls_trimmed(ls_span_of(start)).end - start] = '\0';
        id = add_text(t, start);
        LS_TRY(t5_count_pieces(&pieces, encoder, ls_name(t->texts, id)));
    }
    LS_TRY(t5_count_pieces(&mark, encoder, mark_before(cell % t->width)));
    t->pieces[cell / t->width] += mark + pieces;
    t->short_cells[cell] = id;
    t->small_cells[cell] = add_text(t, lowered(ls_span_of(ls_name(t->texts, id))));
    return id && t->small_cells[cell] ? LS_OK : LS_OUT_OF_MEMORY();
}

ls_status t5_shorten_cells(t5_table *t, t5_encoder *encoder)
{
    const int64_t cells = t->rows * t->width;
    t->short_cells = calloc((size_t)cells, sizeof *t->short_cells);
    t->small_cells = calloc((size_t)cells, sizeof *t->small_cells);
    t->pieces = calloc((size_t)t->rows, sizeof *t->pieces);
    if (!t->short_cells || !t->small_cells || !t->pieces)
        return LS_OUT_OF_MEMORY();
    for (int64_t cell = 0; cell < cells; cell++)
        LS_TRY(shorten_cell(t, cell, encoder));
    return LS_OK;
}

typedef struct shortening {
    const t5_question *q;
    t5_encoder *encoder;
    bool *is_key;     /* by the id of a text of the table */
    bool *is_dropped; /* by row */
    int64_t *loose;   /* the rows that may be dropped */
    ls_string word;
} shortening;

static int32_t id_in_table(shortening *s, ls_span text)
{
    s->word.size = 0;
    ls_append(&s->word, text);
    return s->word.failed ? 0 : ls_name_id(s->q->table->texts, s->word.text);
}

static void mark_question(shortening *s)
{
    ls_span rest = ls_span_of(s->q->row->input), stripped = rest;
    for (ls_span word; ls_span_size(word = ls_take_word(&rest));)
        s->is_key[id_in_table(s, word)] = true;
    stripped.at += strspn(stripped.at, "?!.,");
    while (stripped.end > stripped.at && strchr("?!.,", stripped.end[-1]))
        stripped.end--;
    while (stripped.at)
        s->is_key[id_in_table(s, ls_take_until(&stripped, ' '))] = true;
}

static void write_target(ls_string *out, shortening *s)
{
    const t5_table *t = s->q->table;
    for (ls_span rest = ls_span_of(s->q->row->target); rest.at;) {
        ls_span answer = ls_take_until(&rest, '|');
        const int32_t id = s->q->training ? id_in_table(s, answer) : 0;
        for (int64_t cell = t->width; id && cell < t->rows * t->width; cell++)
            if (t->cells[cell] == id)
                answer = ls_span_of(ls_name(t->texts, t->short_cells[cell]));
        const int64_t start = out->size;
        ls_append_lowered(out, answer);
        if (s->q->training && !out->failed)
            s->is_key[ls_name_id(t->texts, out->text + start)] = true;
        ls_append_text(out, rest.at ? ", " : "");
    }
}

static int64_t find_loose_rows(shortening *s)
{
    const t5_table *t = s->q->table;
    int64_t count = 0, free_from = 1;
    for (int64_t row = 1; row < t->rows; row++) {
        bool has_key = false;
        for (int64_t column = 0; column < t->width; column++)
            has_key |= s->is_key[t->small_cells[row * t->width + column]];
        while (has_key && count && s->loose[count - 1] >= row - NEIGHBOURS)
            count--;
        free_from = has_key ? row + NEIGHBOURS + 1 : free_from;
        if (row >= free_from)
            s->loose[count++] = row;
    }
    return count;
}

/* The draws follow the question's words, and not its place, so that `predict` makes the same ones. */
static ls_status drop_rows(shortening *s, int64_t budget)
{
    const t5_table *t = s->q->table;
    const char *question = s->q->row->input;
    int64_t around, all = 0;
    LS_TRY(t5_count_pieces(&around, s->encoder, "row 100 : "));
    for (int64_t row = 1; row < t->rows; row++)
        all += around + t->pieces[row];
    if (all < budget || !all)
        return LS_OK;
    mark_question(s);
    const int64_t loose = find_loose_rows(s);
    const int64_t draws = ls_min(loose, (int64_t)((double)(t->rows - 1) * (1 - (double)budget / (double)all)));
    const ls_address address = {s->q->seed, .site = ls_site(LS_FOR_SAMPLE, 255, 0),
                                .sample = (uint32_t)crc32_z(0, (const Bytef *)question, strlen(question))};
    for (uint32_t draw = 0; draw < draws; draw++)
        s->is_dropped[s->loose[ls_random_word(address, draw) * (uint64_t)loose >> 32]] = true;
    return LS_OK;
}

static void write_row(ls_string *out, const t5_table *t, const char *label, int64_t row)
{
    ls_append_text(out, " ");
    ls_append_text(out, label);
    for (int64_t column = 0; column < t->width; column++) {
        ls_append_text(out, mark_before(column));
        ls_append_text(out, ls_name(t->texts, t->small_cells[row * t->width + column]));
    }
}

static ls_status write_input(t5_texts *out, shortening *s)
{
    const t5_table *t = s->q->table;
    int64_t asked, labelled, kept = 0;
    LS_TRY(t5_count_pieces(&asked, s->encoder, s->q->row->input));
    LS_TRY(t5_count_pieces(&labelled, s->encoder, "col :"));
    int64_t budget = s->q->limit - asked - labelled - t->pieces[0];
    LS_TRY(drop_rows(s, budget));
    ls_append_lowered(&out->input, ls_span_of(s->q->row->input));
    ls_append_text(&out->input, " ; structured knowledge:");
    write_row(&out->input, t, "col :", 0);
    for (int64_t row = 1; row < t->rows; row++) {
        if (s->is_dropped[row])
            continue;
        char label[32];
        snprintf(label, sizeof label, "row %ld :", kept + 1);
        LS_TRY(t5_count_pieces(&labelled, s->encoder, label));
        if ((budget -= labelled + t->pieces[row]) < 0)
            break;
        write_row(&out->input, t, label, row);
        kept++;
    }
    out->lost_rows = kept < t->rows - 1;
    if (out->input.failed || out->target.failed || s->word.failed)
        return LS_OUT_OF_MEMORY();
    out->input.size = ls_trimmed(ls_span_of(out->input.text)).end - out->input.text;
    out->input.text[out->input.size] = '\0';
    return LS_OK;
}

ls_status t5_linearise(t5_texts *out, const t5_question *q, t5_encoder *encoder)
{
    const size_t rows = (size_t)q->table->rows;
    shortening s = {q, encoder, calloc((size_t)q->table->texts->count, sizeof(bool)), calloc(rows, sizeof(bool)),
                    calloc(rows, sizeof(int64_t))};
    const bool has_room = s.is_key && s.is_dropped && s.loose;
    if (has_room && q->row->target)
        write_target(&out->target, &s);
    const ls_status status = has_room ? write_input(out, &s) : LS_OUT_OF_MEMORY();
    free(s.is_key);
    free(s.is_dropped);
    free(s.loose);
    free(s.word.text);
    return status;
}
