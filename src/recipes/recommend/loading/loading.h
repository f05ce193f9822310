/* The steps from files to a catalogue. Until they are numbered, ids are those of the tokens as they were read. */
#pragma once

#include "base/files.h"
#include "recipes/recommend/settings.h"

/* No file may have more rows, so that a triple, its reverse and every id fit 31 bits. */
enum { REC_MAX_ROWS = 500000000 };

typedef enum rec_space { REC_USER, REC_ITEM, REC_ENTITY, REC_RELATION, REC_SPACES } rec_space;

typedef struct rec_row {
    int64_t time;
    uint32_t billionths : 31, wanted : 1; /* by val_interval */
    int32_t place;                        /* in the file */
    int32_t id[2];                        /* by rec_space */
} rec_row;

/* A .user or .item file. It is read first, so its ids are those below `count`. */
typedef struct rec_side {
    bool loaded;
    int64_t count, room;
    bool *kept;
} rec_side;

typedef struct rec_loading {
    const ls_settings *settings;
    rec_kind kind;
    rec_splitting splitting;
    ls_path path; /* of the interactions */
    ls_names *tokens[REC_SPACES];
    rec_side sides[2];
    rec_row *rows;
    int64_t row_count, row_room, rows_read;
    bool timed;
    rec_triple *triples;
    int64_t triple_count, triple_room;
    struct rec_link {
        int32_t item, entity;
    } * links;
    int64_t link_count, link_room;
    int32_t *entity_of; /* by item; 0 without a link */
    uint64_t graph_ids; /* a hash of which entity and relation has which id; 0 without a graph */
    ls_arena scratch;
} rec_loading;

ls_status rec_locate(rec_loading *l);
/* The file beside the interactions that has this ending. */
ls_path rec_companion(const rec_loading *l, const char *ending);
ls_status rec_read_files(rec_loading *l);
ls_status rec_filter(rec_loading *l);
ls_status rec_number(rec_loading *l, rec_catalogue *c);
ls_status rec_split(rec_loading *l, rec_catalogue *c);

/* Zeroed, with a place for each id of the space; NULL when out of memory. */
static inline int32_t *rec_table_by_id(rec_loading *l, rec_space space)
{
    return ls_arena_zeroed(&l->scratch, l->tokens[space]->count * (int64_t)sizeof(int32_t));
}

static inline bool rec_is_listed(const rec_side *side, int32_t id)
{
    return id < side->count && side->kept[id];
}

static inline int rec_compare_times(const rec_row *a, const rec_row *b)
{
    return a->time != b->time ? (a->time > b->time) - (a->time < b->time) : (int)a->billionths - (int)b->billionths;
}

/* The rows' indices, user by user and otherwise in order. User u's start at (*starts)[u]. */
ls_status rec_group_by_user(rec_loading *l, int64_t users, int32_t **order, int64_t **starts);
