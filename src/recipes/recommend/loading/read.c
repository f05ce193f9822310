/* The five kinds of file, read into rows of ids. */
#include <string.h>

#include "base/machine.h"
#include "data/times.h"
#include "data/utf8.h"
#include "recipes/recommend/loading/loading.h"
#include "recipes/recommend/loading/values.h"

enum { MAX_ID_BYTES = 1024, PEAK_ROW_BYTES = 2 * sizeof(rec_row) };

typedef struct field {
    const char *setting;
    const char *spellings; /* while the setting has its default */
    rec_space space;       /* REC_SPACES for the time */
} field;

static const field user = {"user-id-field", "user|uid|customer_id|customer|reviewer_id|visitor_id", REC_USER};
static const field item = {"item-id-field", "item|iid|movie_id|movie|product_id|product|book_id|asin|isbn", REC_ITEM};
static const field moment = {"time-field", "time|ts|date|datetime|event_time|created_at|unix_review_time", REC_SPACES};
static const field head = {"head-entity-id-field", "head", REC_ENTITY};
static const field relation = {"relation-id-field", "relation", REC_RELATION};
static const field tail = {"tail-entity-id-field", "tail", REC_ENTITY};
static const field entity = {"entity-id-field", "entity", REC_ENTITY};

typedef struct reader {
    rec_loading *l;
    int64_t memory;
    const char *date_format;
    rec_value_filter filters[REC_MAX_VALUE_FILTERS];
    int filter_count;
    /* Of the open file. */
    const field *fields[3];
    rec_side *side;
    ls_table table;
    ls_column columns[3 + REC_MAX_VALUE_FILTERS];
    /* Of its present row. */
    int32_t ids[3];
    ls_moment when;
    bool wanted;
} reader;

typedef ls_status row_taker(reader *r);

static ls_status take_side(reader *r)
{
    rec_side *side = r->side;
    if (r->ids[0] < side->count) /* an id's first row counts */
        return LS_OK;
    bool *kept = ls_grow(side->kept, &side->room, (int64_t)r->ids[0] + 1, sizeof *kept);
    if (!kept)
        return LS_OUT_OF_MEMORY();
    side->kept = kept;
    side->count = r->ids[0] + 1;
    kept[r->ids[0]] = r->wanted;
    return LS_OK;
}

static ls_status take_interaction(reader *r)
{
    rec_loading *l = r->l;
    if (l->row_count * PEAK_ROW_BYTES > r->memory)
        return LS_LINE_FAIL(&r->table, "the rows are too many for the %ld MiB of memory here; take a part of them",
                            r->memory / LS_MIB);
    rec_row *rows = ls_grow(l->rows, &l->row_room, l->row_count + 1, sizeof *rows);
    if (!rows)
        return LS_OUT_OF_MEMORY();
    l->rows = rows;
    rows[l->row_count] = (rec_row){r->when.whole,
                                   (uint32_t)r->when.billionths & INT32_MAX,
                                   r->wanted,
                                   (int32_t)l->row_count,
                                   {r->ids[0], r->ids[1]}};
    l->rows_read = ++l->row_count;
    return LS_OK;
}

static ls_status take_triple(reader *r)
{
    rec_loading *l = r->l;
    rec_triple *triples = ls_grow(l->triples, &l->triple_room, l->triple_count + 1, sizeof *triples);
    if (!triples)
        return LS_OUT_OF_MEMORY();
    l->triples = triples;
    triples[l->triple_count] = (rec_triple){r->ids[0], r->ids[1], r->ids[2]};
    l->triple_count += r->wanted;
    return LS_OK;
}

static ls_status take_link(reader *r)
{
    rec_loading *l = r->l;
    struct rec_link *links = ls_grow(l->links, &l->link_room, l->link_count + 1, sizeof *links);
    if (!links)
        return LS_OUT_OF_MEMORY();
    l->links = links;
    links[l->link_count++] = (struct rec_link){r->ids[0], r->ids[1]};
    return LS_OK;
}

/* MovieLens's u.data and ratings.dat. Other files without a header put their columns in any order. */
static const char *movielens_header(const ls_table *t)
{
    bool fits = t->cell_count == 4 && (*t->separator == '\t' || *t->separator == ':');
    for (int i = 0; fits && i < 4; i++)
        fits = *t->cells[i] && !t->cells[i][strspn(t->cells[i], "0123456789.")];
    return fits && strcspn(t->cells[2], ".") == 1 && strlen(t->cells[3]) >= 9 ? "user_id,item_id,rating,timestamp"
                                                                              : NULL;
}

static ls_status read_id(reader *r, int i)
{
    const char *cell = r->columns[i].cell;
    ls_names *tokens = r->l->tokens[r->fields[i]->space];
    const int32_t known = tokens->count;
    if (!(r->ids[i] = ls_names_add(tokens, cell)))
        return LS_OUT_OF_MEMORY();
    if (r->ids[i] < known)
        return LS_OK;
    uint32_t code_points[MAX_ID_BYTES];
    int64_t size = (int64_t)strlen(cell), used;
    if (size > MAX_ID_BYTES || strpbrk(cell, "\t\r\n"))
        return LS_LINE_FAIL(&r->table, "%s has a tab, a line break or over %d bytes; look for a stray quote",
                            r->columns[i].name, MAX_ID_BYTES);
    ls_utf8_decode(code_points, cell, size, &used);
    if (used < size)
        return LS_LINE_FAIL(&r->table,
                            "%s is not UTF-8. Convert the file, for example with `iconv -f WINDOWS-1252 -t UTF-8`",
                            r->columns[i].name);
    return LS_OK;
}

static ls_status read_time(reader *r, const char *cell)
{
    const bool was_date = r->when.is_date;
    if (ls_parse_moment(&r->when, cell, r->date_format) != LS_OK)
        return LS_LINE_FAIL(&r->table, "%s",
                            ls_cell_is_missing(cell) ? "there is no time; fill it in, or remove the row" : ls_error());
    if (r->l->timed && r->when.is_date != was_date)
        return LS_LINE_FAIL(&r->table, "\"%.60s\" mixes dates and numbers as times; write them all one way", cell);
    r->l->timed = true;
    return LS_OK;
}

static ls_status read_rows(reader *r, int filter_count, row_taker *take)
{
    ls_table *t = &r->table;
    LS_TRY(ls_table_open(t));
    if (t->headless)
        ls_say(r->l->settings, "Notice: %s has no header, so it is read as user, item, rating and time.", t->path);
    for (int i = 0; i < filter_count; i++)
        LS_TRY(rec_prepare_value_filter(&r->filters[i], t));
    int ids = 0;
    while (ids < 3 && r->fields[ids] && r->fields[ids] != &moment)
        ids++;
    int64_t rows = 0, gaps = 0, first_gap = 0, useful_line = 0;
    for (bool found;;) {
        LS_TRY(ls_table_next(t, &found));
        if (!found)
            break;
        bool whole = true;
        for (int i = 0; i < ids; i++)
            ls_names_expect(r->l->tokens[r->fields[i]->space], r->columns[i].cell);
        for (int i = 0; i < ids; i++)
            whole &= !ls_cell_is_missing(r->columns[i].cell);
        if (!whole) {
            first_gap = gaps++ ? first_gap : t->line;
            LS_TRY(ls_table_check_idle(t, useful_line));
            continue;
        }
        useful_line = t->line;
        if (++rows > REC_MAX_ROWS)
            return LS_LINE_FAIL(t, "a file may have %d rows at most; take a part of it", REC_MAX_ROWS);
        if (ids < 3 && r->fields[ids] && r->columns[ids].cell)
            LS_TRY(read_time(r, r->columns[ids].cell));
        r->wanted = true;
        for (int i = 0; i < filter_count; i++)
            LS_TRY(rec_apply_value_filter(&r->filters[i], t, &r->wanted));
        for (int i = 0; i < ids; i++)
            LS_TRY(read_id(r, i));
        LS_TRY(take(r));
    }
    if (!rows)
        return LS_FAIL(LS_BAD_INPUT, "%s has %s", t->path, gaps ? "no row with all its ids" : "a header but no rows");
    if (gaps)
        ls_say(r->l->settings, "Notice: %s: left out %ld row%s with an id missing, the first at line %ld.", t->path,
               gaps, ls_plural(gaps), first_gap);
    return LS_OK;
}

static ls_status read_file(reader *r, ls_path path, row_taker *take, const field *a, const field *b, const field *c)
{
    const ls_settings *settings = r->l->settings;
    if (strcmp(path.text, ls_text(settings, "data")) != 0) /* a pipe is read only when it is named */
        LS_TRY(ls_check_file(path.text));
    memcpy(r->fields, (const field *[]){a, b, c}, sizeof r->fields);
    int count = 0;
    for (; count < 3 && r->fields[count]; count++) {
        const field *f = r->fields[count];
        const bool usual = ls_text_is(settings, f->setting, ls_settings_entry(settings, f->setting)->row.fallback);
        r->columns[count] = (ls_column){ls_text(settings, f->setting), usual ? f->spellings : NULL, f->setting,
                                        .optional = f == &moment && !r->l->splitting.by_time};
    }
    const int filter_count = take == take_link ? 0 : r->filter_count;
    for (int i = 0; i < filter_count; i++) {
        r->filters[i].column = &r->columns[count];
        r->columns[count++] = (ls_column){r->filters[i].name, .setting = "val-interval", .optional = true};
    }
    r->table = (ls_table){path.text, r->columns, count, ls_text(settings, "field-separator"),
                          take == take_interaction ? movielens_header : NULL};
    /* A usual separator is not kept as a value, but its origin is. */
    r->table.separator_origin = ls_settings_entry(settings, "field-separator")->origin;
    const ls_status status = read_rows(r, filter_count, take);
    ls_table_close(&r->table);
    return status;
}

static ls_status read_side(reader *r, const field *id, const char *setting, const char *ending)
{
    const ls_path path = rec_companion(r->l, ending);
    if (!ls_switch(r->l->settings, setting))
        return LS_OK;
    r->side = &r->l->sides[id->space];
    r->side->loaded = ls_exists(path.text);
    if (r->side->loaded)
        return read_file(r, path, take_side, id, NULL, NULL);
    ls_say(r->l->settings, "Notice: there is no %s, so the %ss are those of the interactions.", path.text, ending);
    return LS_OK;
}

ls_status rec_read_files(rec_loading *l)
{
    const ls_settings *settings = l->settings;
    reader r = {l, ls_machine_limits().memory, ls_text(settings, "date-format")};
    r.filter_count = rec_list_value_filters(r.filters, settings);
    LS_TRY(read_side(&r, &user, "load-users", "user"));
    LS_TRY(read_side(&r, &item, "load-items", "item"));
    if (l->kind == REC_KNOWLEDGE) {
        LS_TRY(read_file(&r, rec_companion(l, "link"), take_link, &item, &entity, NULL));
        LS_TRY(read_file(&r, rec_companion(l, "kg"), take_triple, &head, &relation, &tail));
    }
    const bool uses_time = l->splitting.by_time ||
                           (!ls_text_is(settings, "rm-dup-inter", "none") && ls_switch(settings, "duplicates-by-time"));
    LS_TRY(read_file(&r, l->path, take_interaction, &user, &item, uses_time ? &moment : NULL));
    for (int i = 0; i < r.filter_count; i++)
        if (!r.filters[i].found)
            return LS_FAIL(LS_BAD_INPUT,
                           "val_interval names %s, which is not a column of %s or of another file that was read; "
                           "--load-users and --load-items read the .user and .item files",
                           r.filters[i].name, l->path.text);
    return LS_OK;
}
